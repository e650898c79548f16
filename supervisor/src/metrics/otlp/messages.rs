//! OTLP's three requests. The numbers are those of the fields in `opentelemetry/proto/*/v1`.

use chrono::DateTime;
use openclaw_node::logs::{Level, Record};

use super::protobuf::Message;
use crate::clock::{self, Millis};
use crate::metrics::catalogue::{BUCKETS, Kind};
use crate::metrics::registry::{Labels, Readings, Series};
use crate::metrics::settings::Collector;
use crate::metrics::spans::{INSTANCE, Span};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CUMULATIVE: u64 = 2;
const INTERNAL: u64 = 1;
const ERROR: u64 = 2;

pub fn traces(collector: &Collector, spans: &[Span]) -> Vec<u8> {
    let span = |span: &Span| {
        let tokens = span.usage.iter().flat_map(|usage| [("input", usage.input), ("output", usage.output)]);
        let tokens = tokens.map(|(kind, count)| pair(&format!("openclaw.tokens.{kind}"), new().number(3, count)));
        let named = new().bytes(1, span.trace).bytes(2, span.id).bytes(4, span.parent.map_or(Vec::new(), Vec::from));
        let timed = named.bytes(5, span.name).number(6, INTERNAL).fixed(7, nanos(span.time.start));
        let timed = timed.fixed(8, nanos(span.time.end.max(span.time.start)));
        timed.each(9, attributes(&span.attributes).chain(tokens)).each(15, span.failed.then(|| new().number(3, ERROR)))
    };
    request(collector, spans.iter().map(span))
}

pub fn metrics(collector: &Collector, readings: &Readings, since: Millis) -> Vec<u8> {
    let now = clock::now();
    let point = || new().fixed(2, nanos(since)).fixed(3, nanos(now));
    let number = |(labels, series): (&Labels, &Series)| point().double(4, series.sum).each(7, attributes(labels));
    let durations = |(labels, series): (&Labels, &Series)| {
        let totals = point().fixed(4, series.counts.iter().sum()).double(5, series.sum * 1e3);
        let bounds = BUCKETS.map(|bound| (bound * 1e3).to_bits());
        totals.packed(6, series.counts).packed(7, bounds).each(9, attributes(labels))
    };
    let metrics = readings.0.iter().map(|(metric, all)| {
        let named = new().bytes(1, format!("{}{}", collector.prefix, metric.otel_name)).bytes(2, metric.help);
        match metric.kind {
            Kind::Gauge => named.one(5, new().each(1, all.iter().map(number))),
            Kind::Counter => named.one(7, new().each(1, all.iter().map(number)).number(2, CUMULATIVE).number(3, 1)),
            Kind::Durations => {
                named.bytes(3, "ms").one(9, new().each(1, all.iter().map(durations)).number(2, CUMULATIVE))
            }
        }
    });
    request(collector, metrics)
}

pub fn logs(collector: &Collector, records: &[Record]) -> Vec<u8> {
    let record = |record: &Record| {
        let at = DateTime::parse_from_rfc3339(&record.time).map_or(0, |time| time.timestamp_millis());
        let (severity, word) = match record.level {
            Level::Trace | Level::Silent => (1, "TRACE"),
            Level::Debug => (5, "DEBUG"),
            Level::Info => (9, "INFO"),
            Level::Warn => (13, "WARN"),
            Level::Error => (17, "ERROR"),
        };
        // A record can quote a command, or name a person.
        let body = if collector.has_content { record.message.as_str() } else { "log" };
        let fields = record.fields.iter().filter(|_| collector.has_content).map(|(name, value)| {
            pair(&format!("openclaw.{name}"), value.as_str().map_or_else(|| text(&value.to_string()), text))
        });
        let attributes = fields.chain([pair("openclaw.subsystem", text(&record.subsystem))]);
        new().fixed(1, nanos(at)).number(2, severity).bytes(3, word).one(5, text(body)).each(6, attributes)
    };
    request(collector, records.iter().map(record))
}

/// Every signal nests alike: one resource, one scope, and the items.
fn request(collector: &Collector, items: impl Iterator<Item = Message>) -> Vec<u8> {
    let about = [("name", collector.service.as_str()), ("version", VERSION), ("instance.id", INSTANCE.as_str())];
    let resource = new().each(1, about.map(|(key, value)| pair(&format!("service.{key}"), text(value))));
    let scoped = new().one(1, new().bytes(1, "openclaw").bytes(2, VERSION)).each(2, items);
    new().one(1, new().one(1, resource).one(2, scoped)).0
}

fn attributes(labels: &Labels) -> impl Iterator<Item = Message> {
    labels.iter().map(|(label, value)| {
        // OpenClaw names these two otherwise than it does for Prometheus.
        let name = match *label {
            "token_type" => "token",
            "tool" => "toolName",
            other => other,
        };
        pair(&format!("openclaw.{name}"), text(value))
    })
}

fn pair(key: &str, value: Message) -> Message {
    new().bytes(1, key).one(2, value)
}

fn text(value: &str) -> Message {
    new().bytes(1, value)
}

fn new() -> Message {
    Message::default()
}

fn nanos(at: Millis) -> u64 {
    at.unsigned_abs().saturating_mul(1_000_000)
}
