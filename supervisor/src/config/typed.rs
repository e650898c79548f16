//! A value as it is typed on a command line, where text has no quotes.

use anyhow::{Result, bail};
use openclaw_schema::admits;
use serde_json::Value;

use super::parse_json5;
use super::schema::Place;

pub fn value(given: String, place: &Place, strict_json: bool) -> Result<Value> {
    let takes = |name| !matches!(place, Place::Setting(setting) if !admits(setting, name));
    let wants_text = takes("string") && !strict_json;
    Ok(match parse_json5(&given) {
        // A password of digits is still text, and so is an id that a number would spell differently.
        Ok(Value::Number(number)) if wants_text && (!takes("integer") || number.to_string() != given) => given.into(),
        Ok(Value::Bool(_)) if wants_text && !takes("boolean") => given.into(),
        Ok(value) => value,
        Err(problem) if strict_json || given.starts_with(['{', '[']) => {
            bail!("the value, in line {problem}. To store it as text, put it in double quotes")
        }
        Err(_) => given.into(),
    })
}
