//! Changes settings in the config file, and leaves its comments and layout as they are.

use std::fs;

use anyhow::{Context, Result, anyhow, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;

use super::{KeyPath, parse_json5};
use crate::home::{Home, read_optional, replace_file};

/// Hands `change` the object at `path`, which is made if it is not there. A running supervisor reloads by itself.
pub fn object(home: &Home, path: &KeyPath, change: impl FnOnce(&CstObject) -> Result<()>) -> Result<()> {
    home.create()?;
    // A config that is a link stays one.
    let file = home.config.canonicalize().unwrap_or_else(|_| home.config.clone());
    let stored = read_optional(&file)?.unwrap_or_else(|| "{}\n".to_owned());
    let text = stored.trim_start_matches('\u{feff}');
    let root = CstRootNode::parse(text, &ParseOptions::default())
        .map_err(|error| anyhow!("{} cannot be edited for you: {error}", file.display()))?;

    let (mut object, mut keys) = (root.object_value_or_set(), path.0.iter().peekable());
    while let Some(key) = keys.next() {
        ensure!(
            object.get(key).is_some() || object.get("$include").is_none(),
            "{path} may be set in an included file, so make this change there by hand"
        );
        object = match object.array_value(key) {
            Some(list) => keys.next().and_then(|at| list.elements().get(at.parse::<usize>().ok()?)?.as_object()),
            None => object.object_value_or_create(key),
        }
        .with_context(|| format!("{path} is no object in {}, so make this change by hand", file.display()))?;
    }
    ensure!(object.get("$include").is_none(), "{path} is set in an included file, so make this change there by hand");
    change(&object)?;

    let edited = format!("{}{root}", &stored[..stored.len() - text.len()]);
    parse_json5(&edited).map_err(|problem| anyhow!("the edit would break {}:{problem}", file.display()))?;
    let permissions = fs::metadata(&file).map(|before| before.permissions());
    replace_file(&file, edited.as_bytes())?;
    permissions.map_or(Ok(()), |permissions| Ok(fs::set_permissions(&file, permissions)?))
}

pub fn set(object: &CstObject, key: &str, value: &Value) {
    match object.get(key) {
        Some(member) => member.set_value(input(value)),
        None => drop(object.append(key, input(value))),
    }
}

/// Members that say nothing are left out.
pub fn input(value: &Value) -> CstInputValue {
    fn is_blank(value: &Value) -> bool {
        let is_blank_object = value.as_object().is_some_and(|members| members.values().all(is_blank));
        value.is_null() || is_blank_object || value.as_array().is_some_and(Vec::is_empty)
    }
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => {
            let given = members.iter().filter(|(_, member)| !is_blank(member));
            CstInputValue::Object(given.map(|(key, member)| (key.clone(), input(member))).collect())
        }
    }
}
