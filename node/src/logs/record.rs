//! One entry of the log.

use std::fmt::{Debug, Write};

use chrono::{SecondsFormat, Utc};
use openclaw_policies::display::escape;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tracing::Event;
use tracing::field::{Field, Visit};

use super::{Level, Mask};
use crate::head_and_tail;

const MAX_TEXT_CHARS: usize = 16_000;

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// RFC 3339, in UTC.
    pub time: String,
    pub level: Level,
    #[serde(default)]
    pub subsystem: String,
    pub message: String,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub fields: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub milestone: Option<Milestone>,
    /// In the record that opens a file after a rotation: how many bytes all earlier files held.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Milestone {
    Started,
    Failed,
}

impl Record {
    pub(super) fn new(level: Level, subsystem: &str, message: &str, mask: Mask) -> Self {
        Self {
            time: Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true),
            level,
            subsystem: subsystem.to_owned(),
            message: clean(message, mask),
            fields: Map::new(),
            milestone: None,
            offset: None,
        }
    }

    pub(super) fn of(event: &Event, mask: Mask) -> Self {
        let metadata = event.metadata();
        let mut modules = metadata.target().split("::");
        let package = modules.next().unwrap_or_default();
        let subsystem = match package {
            "openclaw_supervisor" | "openclaw_node" => modules.next().unwrap_or("daemon"),
            _ => package.trim_start_matches("openclaw_"),
        };
        let mut filling = Filling(Self::new((*metadata.level()).into(), subsystem, "", mask), mask);
        event.record(&mut filling);
        filling.0
    }

    /// `None` for a line that a crash has cut short.
    pub fn parse(line: &str) -> Option<Self> {
        serde_json::from_str(line).ok()
    }

    /// With its line end.
    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }

    /// Further lines are indented, so that nobody's text can pass for a record.
    pub(super) fn to_text(&self, time: &str) -> String {
        let level = format!("{:?}", self.level).to_uppercase();
        let mut text = format!("{time} {level:>5} {}", self.message);
        self.fields.iter().for_each(|(name, value)| write!(text, " {name}={value}").unwrap_or_default());
        escape(&text).replace('\n', "\n    ")
    }
}

/// Masked before it is cut or quoted, as either could hide a secret from the mask.
fn clean(text: &str, mask: Mask) -> String {
    head_and_tail(&mask(text), MAX_TEXT_CHARS).into_owned()
}

struct Filling(Record, Mask);

impl Filling {
    fn add(&mut self, field: &Field, value: impl Into<Value>) {
        self.0.fields.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Filling {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.0.message = clean(value, self.1),
            _ => self.add(field, clean(value, self.1)),
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }
}
