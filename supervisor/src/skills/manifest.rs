//! A `SKILL.md`: its frontmatter, as people really write it, and its instructions.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::config::parse_json5;

pub const FILE: &str = "SKILL.md";
pub const MAX_BYTES: usize = 256 << 10;
const MAX_NAME_CHARS: usize = 64;
const MAX_REMEMBERED: usize = 512;
const MAX_REMEMBERED_BYTES: usize = 4 << 10;

#[derive(Debug, Clone, Default)]
pub struct Manifest {
    pub name: String,
    /// On one line.
    pub description: String,
    /// Its name under `skills.entries`.
    pub key: String,
    pub homepage: Option<String>,
    pub is_for_users: bool,
    pub is_for_models: bool,
    /// The tool that its command is meant for.
    pub tool: Option<String>,
    pub primary_env: Option<String>,
    pub always: bool,
    pub requires: Requirements,
    pub body: String,
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Requirements {
    pub bins: Vec<String>,
    pub any_bins: Vec<String>,
    pub env: Vec<String>,
    pub config: Vec<String>,
    pub os: Vec<String>,
    /// Our own addition: the skill is about these, and is no use without them.
    pub tools: Vec<String>,
}

impl Manifest {
    /// `folder` is the name to fall back on.
    pub fn parse(text: &str, folder: &str) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "{FILE} is over the limit of {} KiB", MAX_BYTES >> 10);
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        let mut lines = text.trim_start().lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        ensure!(
            lines.next().is_some_and(is_fence) && lines.clone().any(is_fence),
            "{FILE} must begin with its name and description between two lines of ---"
        );
        let fields = remembered_fields(lines.by_ref().take_while(|line| !is_fence(line)).collect());

        let name = line(&fields["name"]).unwrap_or_else(|| folder.to_owned());
        ensure!(
            name.contains(char::is_alphanumeric) && name.chars().count() <= MAX_NAME_CHARS,
            "the name must have a letter or digit, and up to {MAX_NAME_CHARS} characters"
        );
        // Gates that cannot be read must not count as absent.
        let metadata = match &fields["metadata"] {
            Value::String(text) => parse_json5(text).ok().context("its metadata is neither YAML nor JSON5")?,
            other => other.clone(),
        };
        let own = metadata.get("openclaw").unwrap_or(&metadata["clawdbot"]);
        let required = |key| list(&own["requires"][key]);
        Ok(Self {
            description: line(&fields["description"]).with_context(|| format!("{FILE} has no description"))?,
            key: line(&own["skillKey"]).unwrap_or_else(|| name.clone()),
            name,
            homepage: line(&fields["homepage"]).or(line(&own["homepage"])),
            is_for_users: flag(&fields["user-invocable"]) != Some(false),
            is_for_models: flag(&fields["disable-model-invocation"]) != Some(true),
            tool: line(&fields["command-tool"]).filter(|_| fields["command-dispatch"] == "tool"),
            primary_env: line(&own["primaryEnv"]),
            always: flag(&own["always"]) == Some(true),
            requires: Requirements {
                bins: required("bins"),
                any_bins: required("anyBins"),
                env: required("env"),
                config: required("config"),
                os: list(&own["os"]),
                tools: required("tools"),
            },
            body: lines.collect::<Vec<_>>().join("\n").trim().to_owned(),
        })
    }

    pub fn slug(&self) -> String {
        slug(&self.name)
    }
}

/// `name` as a folder or a command spells it.
pub fn slug(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// Skills are read afresh for each turn, and parsing their YAML would be most of that.
fn remembered_fields(lines: Vec<&str>) -> Arc<Value> {
    static KNOWN: Mutex<BTreeMap<String, Arc<Value>>> = Mutex::new(BTreeMap::new());
    let (text, parse) = (lines.join("\n"), || Arc::new(fields(lines.iter().copied())));
    if text.len() > MAX_REMEMBERED_BYTES {
        return parse();
    }
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.len() >= MAX_REMEMBERED && !known.contains_key(&text) {
        known.pop_first();
    }
    known.entry(text).or_insert_with(parse).clone()
}

/// Each key is read by itself, as YAML or else as plain text, so that a colon in the description spoils nothing.
fn fields<'a>(lines: impl Iterator<Item = &'a str>) -> Value {
    let mut entries: Vec<(&str, String)> = Vec::new();
    for line in lines {
        let is_key = |key: &str| key.starts_with(char::is_alphabetic) && !key.trim_end().contains(' ');
        match (line.split_once(':').filter(|(key, _)| is_key(key)), entries.last_mut()) {
            (Some((key, value)), _) => entries.push((key.trim_end(), value.to_owned())),
            (None, Some((_, value))) => value.extend(["\n", line]),
            (None, None) => {}
        }
    }
    let parse = |(key, text): (&str, String)| {
        let yaml = || serde_saphyr::from_str::<Value>(&format!("key: {text}\n")).ok().map(|mut it| it["key"].take());
        let value = match key {
            "metadata" => parse_json5(&text).ok().or_else(yaml),
            "name" | "description" => yaml().filter(|value| value.is_string() || value.is_null()),
            _ => yaml(),
        };
        (key.to_owned(), value.unwrap_or_else(|| text.trim().into()))
    };
    Value::Object(entries.into_iter().map(parse).collect::<Map<_, _>>())
}

fn line(value: &Value) -> Option<String> {
    let words = value.as_str()?.split(|letter: char| letter.is_whitespace() || letter.is_control());
    Some(words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}

fn flag(value: &Value) -> Option<bool> {
    match line(value).unwrap_or_else(|| value.to_string()).to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A list, or one text with commas.
fn list(value: &Value) -> Vec<String> {
    let texts = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().filter_map(line);
    texts.flat_map(|text| text.split(',').map(|item| item.trim().to_owned()).collect::<Vec<_>>()).collect()
}
