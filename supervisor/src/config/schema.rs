//! The config's JSON Schema, and what it says of a path.

use openclaw_schema::admits;
use serde_json::Value;

use super::KeyPath;

pub struct Schema(pub Value);

pub enum Place<'a> {
    Setting(&'a Value),
    /// Inside a setting whose type reads it by hand.
    Within,
    /// Nothing reads the path's key number `depth`, which `parent` would hold.
    Unknown {
        parent: &'a Value,
        depth: usize,
    },
}

impl Schema {
    pub fn at(&self, path: &KeyPath) -> Place<'_> {
        let mut parent = &self.0;
        for (depth, key) in path.0.iter().enumerate() {
            let item = parent.get("items").filter(|_| key.parse::<usize>().is_ok());
            parent = match parent["properties"].get(key).or(parent.get("additionalProperties")).or(item) {
                _ if key == "$include" => return Place::Within,
                Some(child) => child,
                None if parent["properties"].is_null() && admits(parent, "object") => return Place::Within,
                None => return Place::Unknown { parent, depth },
            };
        }
        Place::Setting(parent)
    }
}

/// The words that a setting chooses between, if it is such a one.
pub fn choices(setting: &Value) -> &[Value] {
    setting["anyOf"][0]["enum"].as_array().map_or(&[], Vec::as_slice)
}
