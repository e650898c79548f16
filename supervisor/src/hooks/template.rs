//! A mapping's `{{placeholders}}`.

use serde_json::{Map, Value};

use crate::clock;

/// What a request holds: its `payload`, `headers`, `query` and `path`.
pub struct Fields(pub Value);

impl Fields {
    /// For a setting, such as a session key.
    pub fn fill(&self, template: &str) -> String {
        let value = |name| match self.get(name) {
            Value::Null => String::new(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        pieces(template).map(|(text, name)| text.to_owned() + &name.map(value).unwrap_or_default()).collect()
    }

    /// For a prompt. The placeholders stay in it, and the values go beside it as untrusted data.
    pub fn named_in(&self, template: &str) -> Map<String, Value> {
        pieces(template).filter_map(|(_, name)| name).map(|name| (format!("{{{{{name}}}}}"), self.get(name))).collect()
    }

    fn get(&self, name: &str) -> Value {
        if name == "now" {
            return clock::rfc3339(clock::now()).into();
        }
        let name = if name.starts_with("headers.") { name.to_ascii_lowercase() } else { name.to_owned() };
        let keys: Vec<_> = name.split(['.', '[', ']']).filter(|key| !key.is_empty()).collect();
        let root = if keys.first().is_some_and(|key| self.0.get(key).is_some()) { &self.0 } else { &self.0["payload"] };
        let found = keys
            .into_iter()
            .try_fold(root, |value, key| value.get(key).or_else(|| value.get(key.parse::<usize>().ok()?)));
        found.cloned().unwrap_or_default()
    }
}

/// Plain text, and the name of the placeholder that follows it.
fn pieces(template: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    template.split_inclusive("}}").map(|piece| {
        match piece.strip_suffix("}}").and_then(|piece| piece.rsplit_once("{{")) {
            Some((text, name)) => (text, Some(name.trim())),
            None => (piece, None),
        }
    })
}
