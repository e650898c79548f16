//! The JSON Schema of a tool's arguments. Every request to a model holds them all, so they are kept as text.

use std::sync::Arc;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

#[derive(Clone, Debug, Serialize)]
pub struct Schema(Arc<RawValue>);

/// What an argument may be.
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Text,
    Integer,
    Flag,
    OneOf(&'a [&'a str]),
    ListOf(&'a Self),
    /// An object with any members.
    Object,
    /// An object whose members all have this kind.
    MapOf(&'a Self),
    /// An object with these members, of which the first list names those that are required.
    Record(&'a [&'a str], &'a [(&'a str, Self)]),
    /// With words for the model.
    Described(&'a Self, &'a str),
}

impl Schema {
    pub fn of(schema: &impl Serialize) -> Self {
        Self(to_raw_value(schema).unwrap_or_default().into())
    }

    pub(crate) fn text(&self) -> &str {
        self.0.get()
    }
}

impl From<Value> for Schema {
    fn from(schema: Value) -> Self {
        Self::of(&schema)
    }
}

impl PartialEq for Schema {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Serialize for Argument<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.write(&mut map)?;
        map.end()
    }
}

impl Argument<'_> {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        let kind = match self {
            Self::Text | Self::OneOf(_) => "string",
            Self::Integer => "integer",
            Self::Flag => "boolean",
            Self::ListOf(_) => "array",
            Self::Object | Self::MapOf(_) | Self::Record(..) => "object",
            Self::Described(argument, words) => {
                argument.write(map)?;
                return map.serialize_entry("description", words);
            }
        };
        map.serialize_entry("type", kind)?;
        match self {
            Self::OneOf(choices) => map.serialize_entry("enum", choices),
            Self::ListOf(item) => map.serialize_entry("items", item),
            Self::MapOf(member) => map.serialize_entry("additionalProperties", member),
            Self::Record(required, members) => {
                if !required.is_empty() {
                    map.serialize_entry("required", required)?;
                }
                map.serialize_entry("properties", &Members(members))
            }
            _ => Ok(()),
        }
    }
}

struct Members<'a>(&'a [(&'a str, Argument<'a>)]);

impl Serialize for Members<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::Argument::*;
    use super::*;

    #[test]
    fn arguments_are_written_as_json_schema() {
        let members = [
            ("mode", Described(&OneOf(&["a", "b"]), "Say \"which\".")),
            ("env", MapOf(&Text)),
            ("steps", ListOf(&Record(&[], &[("n", Integer), ("last", Flag), ("more", Object)]))),
        ];
        let step = json!({"n": {"type": "integer"}, "last": {"type": "boolean"}, "more": {"type": "object"}});
        let expected = json!({"type": "object", "required": ["mode"], "properties": {
            "mode": {"type": "string", "enum": ["a", "b"], "description": "Say \"which\"."},
            "env": {"type": "object", "additionalProperties": {"type": "string"}},
            "steps": {"type": "array", "items": {"type": "object", "properties": step}},
        }});
        let schema = Schema::of(&Record(&["mode"], &members));
        assert_eq!(schema.text(), expected.to_string());
        assert_eq!(json!(schema), expected);
    }
}
