//! What a model tells the browser, and what a page makes the browser say.

use openclaw_backends::parse_json;
use serde_json::json;

use crate::browser::{key_events, message, outline, request::View};

pub fn key(chord: &str) {
    let Ok([down, up]) = key_events(chord) else { return };
    assert!(!chord.is_empty() && down["key"] != "");
    assert!(["key", "code", "modifiers"].iter().all(|field| down[field] == up[field]));
    assert!(down["text"] == "" || matches!(down["modifiers"].as_u64(), Some(0 | 8)), "a shortcut typed its letter");
}

/// The node and the backends each mend half a surrogate pair, and must agree.
pub fn devtools(json: &str) {
    assert_eq!(message::parse(json.as_bytes()), parse_json(json.as_bytes()).ok());
    let id = json.len() as u64;
    assert_eq!(message::leading_id(format!(r#"{{"id":{id},{json}"#).as_bytes()), Some(id));
}

/// The input is a node of the accessibility tree, and also all that a page may choose of one.
pub fn outline(input: &str) {
    let chosen = json!({"value": input});
    let properties = ["invalid", "url"].map(|name| json!({"name": name, "value": chosen}));
    let field = json!({"role": {"value": "textbox"}, "name": chosen, "value": chosen, "properties": properties});
    let view = View { interactive: false, urls: true };
    let (line, value) = outline::describe(&field, "", &view).unwrap();
    assert!(line.starts_with("textbox") && !(line + &value).contains(['\n', '\r']), "a page wrote a line of its own");
    if let Ok(node) = serde_json::from_str(input) {
        let is_shown = |view| outline::describe(&node, "above", &view).is_some();
        assert!(is_shown(View { interactive: true, urls: false }) <= is_shown(view));
    }
}
