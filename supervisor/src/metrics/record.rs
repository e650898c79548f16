//! What the other parts report. It counts once its commit has succeeded.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::catalogue::*;
use super::registry::{Labels, counted, labels};
use super::spans::{self, Span};
use crate::clock::{self, Millis};
use crate::inbox::{Origin, Outcome, Status};
use crate::store::Tx;
use crate::store::audit::Record;
use crate::store::budgets::Spend;
use crate::store::inbox::{InboxId, Received};

/// When each running turn began, and on which model.
static TURNS: Mutex<BTreeMap<InboxId, (Millis, String)>> = Mutex::new(BTreeMap::new());

pub fn called(method: &str) {
    counted().add(CALLS, &labels(&[("method", method)]), 1.0);
}

pub fn received(tx: &Tx, message: &Received) {
    let origin = &message.envelope.origin;
    count(tx, RECEIVED, &[("channel", origin.channel()), ("source", trigger(origin))], 1.0);
}

pub fn began(tx: &Tx, messages: &[Received], model: Option<&str>) {
    let Some(first) = messages.first() else { return };
    let (turn, now, model) = (first.id, clock::now(), model.unwrap_or_default().to_owned());
    let lane = if trigger(&first.envelope.origin) == "subagent" { "subagent" } else { "main" };
    messages.iter().for_each(|message| count(tx, WAIT, &[("lane", lane)], seconds(message.received_at, now)));
    tx.after_commit(move || drop(TURNS.lock().insert(turn, (now, model))));
}

pub fn spent(tx: &Tx, agent: &str, model: &str, spend: &Spend) {
    let (provider, model) = split(model);
    let whose = [("agent", agent), ("model", model), ("provider", provider)];
    let Spend { input, output, cache_read, cache_write, cost, .. } = *spend;
    for (kind, tokens) in
        [("input", input), ("output", output), ("cache_read", cache_read), ("cache_write", cache_write)]
    {
        count(tx, TOKENS, &[&whose[..], &[("token_type", kind)]].concat(), tokens as f64);
    }
    count(tx, COST, &whose, cost);
}

pub fn decided(tx: &Tx, record: &Record) {
    count(tx, if record.allowed { TOOLS } else { BLOCKED }, &[("tool", &record.tool)], 1.0);
}

/// A permitted call has ended.
pub fn concluded(tx: &Tx, record: &Record) {
    let (start, end, attributes) = (record.at_ms, clock::now(), labels(&[("tool", &record.tool)]));
    count(tx, TOOL_TIME, &[("tool", &record.tool)], seconds(start, end));
    let span = Span::of_call(record.turn, record.id, start..end, attributes);
    tx.after_commit(move || spans::keep(span));
}

pub fn settled(tx: &Tx, messages: &[Received], outcome: &Outcome) {
    let (now, failed) = (clock::now(), outcome.status == Status::Error);
    let ending = match outcome.status {
        Status::Ok => "completed",
        Status::Error => "error",
        Status::Aborted => "aborted",
        Status::Dropped | Status::Summarized => "skipped",
    };
    for message in messages {
        let (origin, turn) = (&message.envelope.origin, message.id);
        let which = [("channel", origin.channel()), ("outcome", ending)];
        count(tx, PROCESSED, &which, 1.0);
        count(tx, MESSAGE_TIME, &which, seconds(message.received_at, now));

        let Some((start, first_choice)) = TURNS.lock().get(&turn).cloned() else { continue };
        let name = outcome.model.clone().unwrap_or(first_choice);
        let (provider, model) = split(&name);
        let which = [&which[..], &[("model", model), ("provider", provider), ("trigger", trigger(origin))]].concat();
        count(tx, RUNS, &which, 1.0);
        count(tx, RUN_TIME, &which, seconds(start, now));

        let code = outcome.code.as_deref().map(|code| ("errorCategory", code));
        let attributes: Labels =
            labels(&[&which[..], &[("agent", message.session_key.agent())], code.as_slice()].concat());
        let span = Span { failed, usage: Some(outcome.usage), ..Span::of_turn(turn, start..now, attributes) };
        let (session, tokens) = (message.session_key.clone(), outcome.usage.total_tokens);
        tx.after_commit(move || {
            TURNS.lock().remove(&turn);
            spans::keep(span);
            tracing::info!(
                session = session.as_str(),
                outcome = ending,
                model = name,
                ms = now - start,
                tokens,
                "a turn ended"
            );
        });
    }
}

fn count(tx: &Tx, metric: &'static Metric, pairs: &[(&'static str, &str)], value: f64) {
    let labels = labels(pairs);
    tx.after_commit(move || counted().add(metric, &labels, value));
}

/// `user`, or the kind of work without its id: `cron`, `heartbeat`, `hook`, `subagent`, ...
fn trigger(origin: &Origin) -> &str {
    match origin.as_delegate() {
        None => "user",
        Some(delegate) if delegate.depth > 0 => "subagent",
        Some(delegate) => delegate.name.split(':').next().unwrap_or_default(),
    }
}

/// A `! COMMAND` has neither a provider nor a model.
fn split(model: &str) -> (&str, &str) {
    model.split_once('/').unwrap_or(("none", "none"))
}

/// The clock may have been set back meanwhile.
fn seconds(from: Millis, to: Millis) -> f64 {
    (to - from).max(0) as f64 / 1e3
}
