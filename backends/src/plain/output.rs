//! Finds the reply, the conversation's id and the usage in what a plain CLI printed.

use serde_json::{Deserializer, Value};

use crate::failure::excerpt;
use crate::json::Fields;
use crate::{OutputFormat, Usage};

const SESSION_FIELDS: [&str; 5] = ["session_id", "sessionId", "conversation_id", "conversationId", "thread_id"];
const SESSION_ID_LIMIT: usize = 256;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Output {
    pub text: String,
    pub session: Option<String>,
    pub usage: Usage,
    /// A failure that the program reported and did not recover from.
    pub error: Option<String>,
}

impl Output {
    /// Output that holds no JSON object is the reply as it stands, whatever the format.
    pub fn parse(printed: &str, format: OutputFormat, session_fields: &[String]) -> Self {
        let records: Vec<Value> = match format {
            OutputFormat::Text => Vec::new(),
            OutputFormat::Json => {
                // A banner may come first.
                let start = if printed.starts_with('{') { 0 } else { printed.find("\n{").unwrap_or_default() };
                Deserializer::from_str(&printed[start..])
                    .into_iter()
                    .map_while(Result::ok)
                    .filter(Value::is_object)
                    .collect()
            }
            OutputFormat::Jsonl => {
                printed.lines().filter_map(|line| serde_json::from_str(line).ok()).filter(Value::is_object).collect()
            }
        };
        if records.is_empty() {
            return Self { text: printed.trim_end().to_owned(), ..Self::default() };
        }
        let mut output = Self::default();
        for record in &records {
            output.add(record, session_fields);
        }
        output
    }

    fn add(&mut self, record: &Value, session_fields: &[String]) {
        let id = if session_fields.is_empty() {
            record.first_text(&SESSION_FIELDS)
        } else {
            record.first_text(session_fields)
        };
        // It becomes an argument of the next turn.
        if let Some(id) = id.filter(|id| !id.starts_with('-') && !id.contains('\0') && id.len() <= SESSION_ID_LIMIT) {
            self.session = Some(id.to_owned());
        }
        if let Some(usage) = [&record["usage"], &record["stats"]].into_iter().find(|usage| usage.is_object()) {
            let count = |keys: [&str; 2]| usage.count(keys[0]).max(usage.count(keys[1]));
            self.usage = Usage::new(
                count(["input_tokens", "prompt_tokens"]),
                count(["output_tokens", "completion_tokens"]),
                0,
                0,
            );
        }

        let error = record["error"].as_str().or(record["error"]["message"].as_str()).filter(|error| !error.is_empty());
        if error.is_some() || record["is_error"] == true {
            self.error = Some(error.map(str::to_owned).or_else(|| said(record)).unwrap_or_default());
        } else if let Some(text) = said(record) {
            self.error = None;
            if record["delta"] != true {
                self.text.clear();
            }
            self.text.push_str(&text);
        }
    }
}

/// What the assistant says in `record`, unless that is an echo of the user, a thought or a tool's business.
fn said(record: &Value) -> Option<String> {
    let kind = record.text("type");
    let is_aside =
        ["user", "system", "tool", "reasoning", "thinking", "error"].iter().any(|aside| kind.contains(aside));
    if is_aside || !matches!(record.text("role"), "" | "assistant" | "model") {
        return None;
    }
    if let Some(inner) = [&record["item"], &record["message"]].into_iter().find(|inner| inner.is_object()) {
        return said(inner);
    }
    let text = record
        .first_text(&["result", "response", "text", "message"])
        .map_or_else(|| record.block_text("content"), str::to_owned);
    (!text.is_empty()).then_some(text)
}

/// What a program did that failed with `complaint` on its stdout.
pub(super) fn failed(complaint: &str) -> String {
    match complaint.trim() {
        "" => "failed".to_owned(),
        complaint => format!("failed, printing \"{}\"", excerpt(complaint, 600)),
    }
}
