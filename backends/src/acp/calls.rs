//! The tool calls of one turn, which an agent reports piece by piece, on their way into the transcript.

use std::collections::HashMap;

use openclaw_acp::client::{Diff, Report, Status};
use serde_json::{Value, json};

use super::actions;
use crate::failure::excerpt;
use crate::recorder::Recorder;
use crate::{ToolOutput, ToolSpec};

const RESULT_CHARS: usize = 100_000;
const DIFF_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Calls {
    open: HashMap<String, Call>,
    /// How many there have been, of the agent's own and through us.
    pub count: usize,
}

#[derive(Default)]
pub(super) struct Call {
    pub report: Report,
    pub is_ours: bool,
    is_recorded: bool,
}

impl Calls {
    /// Adds to what is known of a call, and records it once it is about to run: until then its arguments still grow.
    pub async fn learn(&mut self, news: Report, is_asking: bool, tools: &[ToolSpec], to: &mut Recorder<'_>) -> &Call {
        let call = self.open.entry(news.id.clone()).or_insert_with(|| {
            self.count += 1;
            Call { report: Report { id: news.id.clone(), ..Report::default() }, ..Call::default() }
        });
        call.report.merge(news);
        call.is_ours = actions::is_ours(&call.report, tools);
        let is_due = is_asking || call.report.status.is_some_and(|status| status != Status::Pending);
        if is_due && !call.is_recorded && !call.is_ours {
            call.is_recorded = true;
            to.said("").await;
            to.called(&call.report.id, &actions::name(&call.report), arguments(&call.report)).await;
            // What it says from here on is the result.
            call.report.text.take_if(|_| !is_asking && call.report.status == Some(Status::Running));
        }
        call
    }

    pub fn knows(&self, id: &str) -> bool {
        self.open.contains_key(id)
    }

    /// Records the result, if the call has ended.
    pub async fn settle(&mut self, id: &str, to: &mut Recorder<'_>) -> bool {
        let has_ended = |call: &Call| matches!(call.report.status, Some(Status::Completed | Status::Failed));
        if !self.open.get(id).is_some_and(has_ended) {
            return false;
        }
        let report = self.open.remove(id).unwrap_or_default().report;
        let text = match (report.output, report.text) {
            (Some(Value::String(text)), _) | (_, Some(text)) => text,
            (output, None) => output.map(|output| output.to_string()).unwrap_or_default(),
        };
        let text = excerpt(&text, RESULT_CHARS);
        let output = if report.status == Some(Status::Failed) { ToolOutput::error(text) } else { ToolOutput::ok(text) };
        to.returned(id, output).await;
        true
    }

    /// An id for a call that reaches us without one.
    pub fn next_id(&mut self) -> String {
        self.count += 1;
        format!("acp_{}", uuid::Uuid::new_v4().simple())
    }
}

/// The raw input, and under `_acp` what an editor shows.
pub(super) fn arguments(report: &Report) -> Value {
    let mut arguments = match report.input.clone() {
        Some(input) if input.is_object() => input,
        Some(input) => json!({"input": input}),
        None => json!({}),
    };
    let is_small = |diff: &&Diff| diff.new_text.len() + diff.old_text.as_ref().map_or(0, String::len) <= DIFF_BYTES;
    let locations: Value = report.locations.iter().map(|path| json!({"path": path})).collect();
    let diffs: Vec<_> = report.diffs.iter().filter(is_small).collect();
    arguments["_acp"] = json!({"title": report.title, "kind": report.kind, "locations": locations, "diffs": diffs});
    arguments
}
