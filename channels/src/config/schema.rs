//! The schema of `channels`, made by noting what the loader asks for.

use std::{cell::RefCell, path::Path, rc::Rc};

use serde_json::{Value, json};

use super::{Loaded, Loader, OWN_PLUGINS, Section, Settings, read_defaults};
use crate::Adapter;

/// Stands for any name: of an account, a group or a topic.
pub(super) const ANY: &str = "*";

#[derive(Clone, Default)]
pub(super) struct Notes(Rc<RefCell<Value>>);

impl Notes {
    pub(super) fn add(&self, path: &[String], schema: Value) {
        let mut root = self.0.borrow_mut();
        let place = path.iter().fold(&mut *root, |object, key| {
            if object["type"].is_null() {
                object["type"] = json!(["object", "null"]);
            }
            openclaw_schema::admit(object, "object");
            if key == ANY { &mut object["additionalProperties"] } else { &mut object["properties"][key] }
        });
        if place.is_null() {
            *place = schema;
        }
    }

    fn section(&self, keys: &Value) -> Section {
        Section { path: Vec::new(), keys: keys.as_object().cloned().unwrap_or_default(), notes: Some(self.clone()) }
    }
}

pub fn schema(adapters: &[Adapter]) -> Value {
    let defaults = Notes::default();
    let _ = read_defaults(&mut defaults.section(&json!({})));
    let mut schema = json!({
        "type": "object",
        "properties": {"defaults": defaults.0.take()},
        "additionalProperties": channel("plugin", None),
    });
    let built_in = adapters.iter().map(|adapter| (adapter.name, Some(adapter)));
    for (name, adapter) in built_in.chain(OWN_PLUGINS.map(|name| (name, None))) {
        schema["properties"][name] = channel(name, adapter);
    }
    schema
}

fn channel(name: &str, adapter: Option<&Adapter>) -> Value {
    let notes = Notes::default();
    // Some keys are read only if they are there, and `streaming` has two forms.
    for streaming in [json!(false), json!({})] {
        let keys = json!({"enabled": false, "plugin": {"command": name}, "streaming": streaming,
            "groups": {}, "guilds": {}, "channels": {}, "rooms": {}, "teams": {}});
        let loader = Loader { name, adapter, state_dir: Path::new(""), loaded: &mut Loaded::default() };
        let _ = loader.channel(notes.section(&keys), Settings::default());
    }
    let own = adapter.map(|adapter| (adapter.schema)()).unwrap_or_default();
    for (key, schema) in own["properties"].as_object().into_iter().flatten() {
        notes.add(std::slice::from_ref(key), schema.clone());
    }
    let mut schema = notes.0.take();
    let mut account = schema.clone();
    if let Some(keys) = account["properties"].as_object_mut() {
        keys.retain(|key, _| !["accounts", "defaultAccount", "plugin"].contains(&key.as_str()));
    }
    schema["properties"]["accounts"] = json!({"type": "object", "additionalProperties": account});
    schema
}
