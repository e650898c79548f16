//! Derives the config's JSON Schema from the types that read it.

use openclaw_policies::tools::ToolLayer;
use openclaw_schema::{admit, admits, of};
use serde_json::{Value, json};

use super::secrets::{Reference, SecretSettings};
use super::{Config, KeyPath, ModelChain, Schema, is_credential};

impl Schema {
    pub fn derive() -> Self {
        let mut root = of::<Config>();
        let sections = &mut root["properties"];
        sections["channels"] = openclaw_channels::config::schema(openclaw_channels::ADAPTERS);
        sections["plugins"]["properties"]["entries"]["additionalProperties"] = of::<crate::plugins::Entry>();
        sections["secrets"] = of::<SecretSettings>();
        let variable = json!({"type": ["string", "number", "boolean", "object"], "writeOnly": true});
        let variables = json!({"type": "object", "additionalProperties": variable});
        sections["env"] =
            json!({"type": "object", "properties": {"vars": variables}, "additionalProperties": variable});
        sections["$schema"] = json!({"type": "string"});
        sections["meta"] = json!({"type": "object"});
        sections["wizard"] = json!({"type": "object"});
        super::media::describe(&mut root);
        widen(&mut root, &KeyPath::default());

        let mut reference = of::<Reference>();
        admit(&mut reference, "string");
        admit(&mut reference, "null");
        root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        root["title"] = "openclaw-supervisor".into();
        root["definitions"] = json!({
            "reference": {"anyOf": [reference, {"type": "object", "required": ["$include"]}]},
            "variable": {"type": "string", "pattern": "\\$\\{[A-Z_][A-Z0-9_]*\\}"},
        });
        Self(root)
    }
}

/// Adds what the loader replaces before the types see it: variables, secret references and includes.
fn widen(schema: &mut Value, path: &KeyPath) {
    // The channels pass a group's tool rules on unread.
    if matches!(&path.0[..], [first, .., last] if first == "channels" && last == "tools") {
        *schema = of::<Option<ToolLayer>>();
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, inner) in keywords.iter_mut() {
        match (keyword.as_str(), inner) {
            ("properties", Value::Object(fields)) => {
                fields.iter_mut().for_each(|(key, field)| widen(field, &path.child(key)));
            }
            ("additionalProperties" | "items", inner) => widen(inner, &path.child("*")),
            _ => {}
        }
    }
    if let Some(required) = keywords.shift_remove("required") {
        schema["anyOf"] = json!([{"required": required}, {"required": ["$include"]}]);
    } else if let Some(words) = keywords.shift_remove("enum") {
        schema["anyOf"] = json!([{"enum": words}, {"$ref": "#/definitions/variable"}]);
    } else if admits(schema, "array") && !admits(schema, "object") {
        admit(schema, "object");
        (schema["properties"], schema["required"]) = (json!({}), json!(["$include"]));
    } else if is_credential(path) && (schema["type"] == "string" || schema["type"] == json!(["string", "null"])) {
        admit(schema, "object");
        schema["allOf"] = json!([{"$ref": "#/definitions/reference"}]);
    } else if is_credential(path) && admits(schema, "string") {
        admit(schema, "object");
    } else if schema["type"][0] == "string"
        && schema["type"][1] != "null"
        && path.0.last().is_some_and(|key| key == "model")
    {
        // Its reader takes a name or an object, and so shows no fields.
        admit(schema, "object");
        schema["properties"] = of::<ModelChain>()["properties"].take();
    }
}
