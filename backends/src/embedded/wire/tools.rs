//! The `tools` of a request, in each format's shape. The schemas go in as the text that they are.

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::ToolSpec;

pub(super) type Written = Option<Box<RawValue>>;

/// A tool, and the key under which its schema goes.
struct Declared<'a>(&'a ToolSpec, &'static str);

pub(super) fn anthropic(tools: &[ToolSpec]) -> Written {
    to_raw_value(&declared(tools, "input_schema").collect::<Vec<_>>()).ok()
}

pub(super) fn completions(tools: &[ToolSpec]) -> Written {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "function")]
    struct Function<'a> {
        function: Declared<'a>,
    }
    to_raw_value(&declared(tools, "parameters").map(|function| Function { function }).collect::<Vec<_>>()).ok()
}

pub(super) fn responses(tools: &[ToolSpec]) -> Written {
    #[derive(Serialize)]
    #[serde(tag = "type", rename = "function")]
    struct Function<'a> {
        #[serde(flatten)]
        tool: Declared<'a>,
        /// Strict schemas, which are the default here, would make every argument required.
        strict: bool,
    }
    to_raw_value(&declared(tools, "parameters").map(|tool| Function { tool, strict: false }).collect::<Vec<_>>()).ok()
}

pub(super) fn gemini(tools: &[ToolSpec]) -> Written {
    let declarations: Vec<_> = declared(tools, "parametersJsonSchema").collect();
    to_raw_value(&[BTreeMap::from([("functionDeclarations", declarations)])]).ok()
}

fn declared<'a>(tools: &'a [ToolSpec], schema_key: &'static str) -> impl Iterator<Item = Declared<'a>> {
    tools.iter().map(move |tool| Declared(tool, schema_key))
}

impl Serialize for Declared<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Self(tool, schema_key), mut map) = (self, serializer.serialize_map(Some(3))?);
        map.serialize_entry("name", &tool.name)?;
        map.serialize_entry("description", &tool.description)?;
        map.serialize_entry(schema_key, &tool.schema)?;
        map.end()
    }
}
