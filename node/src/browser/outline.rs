//! One node of the accessibility tree as a line of text.

use std::fmt::Write;

use serde_json::{Value, json};

use super::request::View;
use super::{clip, text};

const MAX_NAME_CHARS: usize = 1000;
/// Without a name or the focus, these only hold other things.
const WRAPPERS: [&str; 11] = [
    "generic",
    "none",
    "paragraph",
    "strong",
    "emphasis",
    "rowgroup",
    "LabelText",
    "MenuListPopup",
    "LayoutTable",
    "LayoutTableRow",
    "sectionheader",
];
const NEVER_SHOWN: [&str; 5] = ["RootWebArea", "InlineTextBox", "LineBreak", "ListMarker", "LayoutTableCell"];
const STATES: [&str; 9] =
    ["level", "checked", "pressed", "selected", "expanded", "disabled", "required", "readonly", "invalid"];

/// What goes before the reference and what goes after it, if the node is worth a line.
pub fn describe(node: &Value, above: &str, view: &View) -> Option<(String, String)> {
    let (role, name, takes_focus) = (text(&node["role"]["value"]), name(node), has(node, "focusable"));
    let is_dull = match role {
        "StaticText" => above.contains(&name),
        _ => NEVER_SHOWN.contains(&role) || WRAPPERS.contains(&role) && name.is_empty() && !takes_focus,
    };
    if node["ignored"] == true || is_dull || view.interactive && !takes_focus && !has(node, "disabled") {
        return None;
    }
    let mut line = if role == "StaticText" { "text".to_owned() } else { role.to_lowercase() };
    if !name.is_empty() {
        let _ = write!(line, " {}", json!(name));
    }
    for state in STATES.into_iter().chain(view.urls.then_some("url")).filter(|state| has(node, state)) {
        let _ = match property(node, state).unwrap_or_default().as_str() {
            _ if state == "level" && role != "heading" => Ok(()),
            "true" => write!(line, " [{state}]"),
            value => write!(line, " [{state}={}]", clip(value, 300).replace(char::is_control, " ")),
        };
    }
    let value = match &node["value"]["value"] {
        Value::String(value) if !value.is_empty() => format!(": {}", json!(clip(value, MAX_NAME_CHARS))),
        Value::Number(value) => format!(": {value}"),
        _ => String::new(),
    };
    Some((line, value))
}

pub fn name(node: &Value) -> String {
    clip(&text(&node["name"]["value"]).split_whitespace().collect::<Vec<_>>().join(" "), MAX_NAME_CHARS)
}

pub fn property(node: &Value, name: &str) -> Option<String> {
    let value = &node["properties"].as_array()?.iter().find(|property| property["name"] == name)?["value"]["value"];
    Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

pub fn has(node: &Value, name: &str) -> bool {
    property(node, name).is_some_and(|value| value != "false")
}
