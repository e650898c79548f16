//! What tools are said to take, to have done, and to have failed at.

use std::path::Path;

use serde_json::{Map, Value, json};

use crate::bridge::{plan::Steps, tool_calls::describe};
use crate::explain::complaint::path_in;
use crate::tools::schema::acceptable;
use crate::web::search::providers::PROVIDERS;

pub fn complaint(line: &str) {
    if let Some(path) = path_in(line) {
        assert!(path != Path::new("") && line.contains(path.to_str().unwrap()));
    }
}

/// Each line is a call as `[name, arguments, output]`.
pub fn tool_call(input: &str) {
    let mut steps = Steps::default();
    for (name, arguments, output) in
        input.lines().filter_map(|line| serde_json::from_str::<(String, Value, String)>(line).ok())
    {
        let call = describe("id", &name, &arguments, Path::new("/work"));
        assert!(call.title.chars().count() < 240 && !call.title.contains('\x1b'));
        assert!(call.locations.iter().all(|location| location.path.is_absolute()));
        assert!(steps.change(&name, &arguments, &output).is_none_or(|plan| plan.entries.len() <= 200));
    }
}

pub fn tool_schema(json: &str) {
    let Ok(schema) = serde_json::from_str::<Map<String, Value>>(json) else { return };
    let own = schema.get("properties").and_then(Value::as_object).cloned().unwrap_or_default();
    let (shown, renamed) = acceptable(schema);
    let properties = shown["properties"].as_object().unwrap();
    for name in properties.keys() {
        assert!(
            (1..=64).contains(&name.len()) && name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it))
        );
    }
    let restored = renamed.restore(properties.keys().map(|name| (name.clone(), json!(1))).collect());
    assert!(restored.len() == properties.len() && own.keys().all(|name| restored.contains_key(name)));
    assert_eq!(acceptable(shown.as_object().unwrap().clone()).0, shown);
}

pub fn search_results(body: &str) {
    PROVIDERS.iter().for_each(|provider| drop((provider.results)(body)));

    // The input is also the address of a hit, which DuckDuckGo wraps in one of its own.
    let wrapped: String = url::form_urlencoded::byte_serialize(body.as_bytes()).collect();
    let link = format!(r#"<a class="result__a" href="//duckduckgo.com/l/?uddg={wrapped}&amp;rut=1">A</a>"#);
    let page = format!(r#"<div class="results"><div class="result">{link}</div></div>"#);
    let found = (PROVIDERS.iter().find(|provider| provider.id == "duckduckgo").unwrap().results)(&page).unwrap();
    assert_eq!(found.hits.iter().map(|hit| &hit["url"]).collect::<Vec<_>>(), [body]);
}
