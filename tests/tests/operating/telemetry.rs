//! What an OpenTelemetry collector is sent, as the official classes decode it.

use std::path::PathBuf;
use std::process::Stdio;

use openclaw_tests::{Scene, assert_has, assert_lacks, eventually, in_time, peers};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

struct Collector {
    url: String,
    /// It refuses everything while this file exists.
    outage: PathBuf,
    lines: Lines<BufReader<ChildStdout>>,
    seen: Vec<Value>,
    _process: Child,
}

impl Collector {
    async fn start(scene: &Scene) -> Option<Self> {
        let python = peers::installed("opentelemetry-proto", peers::folder().join("otlp/bin/python"))?;
        let (outage, mut command) = (scene.root.join("outage"), Command::new(python));
        command.arg(crate::server("otlp-collector.py")).arg(&outage).stdout(Stdio::piped()).kill_on_drop(true);
        let mut process = command.spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let port = in_time("the collector's port", lines.next_line()).await.unwrap().unwrap();
        Some(Self { url: format!("http://127.0.0.1:{port}"), outage, lines, seen: Vec::new(), _process: process })
    }

    /// The first request, earlier or to come, that got `status` and holds `text`.
    async fn request(&mut self, status: u16, text: &str) -> Value {
        let wait = async {
            loop {
                if let Some(found) = self.seen.iter().find(|it| it["status"] == status && it.to_string().contains(text))
                {
                    return found.clone();
                }
                let request: Value = serde_json::from_str(&self.lines.next_line().await.unwrap().unwrap()).unwrap();
                assert_eq!(request["unknownBytes"], 0, "{request}");
                assert_eq!(request["headers"]["content-type"], "application/x-protobuf");
                self.seen.push(request);
            }
        };
        in_time(text, wait).await
    }
}

#[track_caller]
fn find<'a>(list: &'a Value, key: &str, name: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item[key] == name).unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

fn attribute<'a>(owner: &'a Value, name: &str) -> &'a Value {
    &find(&owner["attributes"], "key", name)["value"]["stringValue"]
}

#[tokio::test]
async fn a_stop_sends_the_last_traces_metrics_and_logs_and_nothing_that_was_said() {
    let mut scene = Scene::new(json!({})).await;
    let Some(mut collector) = Collector::start(&scene).await else { return };
    scene.env.push(("OTEL_EXPORTER_OTLP_HEADERS".into(), "x-team=a%20b+c=".into()));
    let otel = json!({"enabled": true, "endpoint": format!("{}/otlp/v1/traces", collector.url), "logs": true,
        "serviceName": "mini", "headers": {"x-key": "dummy"}, "flushIntervalMs": 3_600_000});
    scene.configure(json!({"diagnostics": {"otel": otel}}));
    let (supervisor, mut operator) = scene.run().await;
    operator.ask_and_answer(r#"CALL: exec {"command":"touch private"}"#, "allow-once").await;
    supervisor.terminate().await;

    let traces = collector.request(200, "/otlp/v1/traces").await;
    assert_eq!((&traces["headers"]["x-key"], &traces["headers"]["x-team"]), (&json!("dummy"), &json!("a b+c=")));
    let traces = &traces["body"]["resourceSpans"][0];
    assert_eq!(attribute(&traces["resource"], "service.name"), "mini");
    let spans = &traces["scopeSpans"][0]["spans"];
    let (run, call) = (find(spans, "name", "openclaw.run"), find(spans, "name", "openclaw.tool.execution"));
    assert_eq!((&call["traceId"], &call["parentSpanId"]), (&run["traceId"], &run["spanId"]));
    assert_eq!([&run["traceId"], &run["spanId"]].map(|id| id.as_str().unwrap().len()), [24, 12]);
    assert_eq!([attribute(run, "openclaw.model"), attribute(call, "openclaw.toolName")], ["m1", "exec"]);
    let times =
        [&run["startTimeUnixNano"], &call["startTimeUnixNano"], &call["endTimeUnixNano"], &run["endTimeUnixNano"]];
    assert!(times.map(|time| time.as_str().unwrap().parse::<u64>().unwrap()).is_sorted());

    let metrics = collector.request(200, "/otlp/v1/metrics").await;
    let metrics = &metrics["body"]["resourceMetrics"][0]["scopeMetrics"][0]["metrics"];
    let runs = &find(metrics, "name", "openclaw.run.completed")["sum"];
    assert_eq!((&runs["dataPoints"][0]["asDouble"], &runs["isMonotonic"]), (&json!(1.0), &json!(true)));
    assert_eq!(runs["aggregationTemporality"], "AGGREGATION_TEMPORALITY_CUMULATIVE");
    let time = &find(metrics, "name", "openclaw.run.duration_ms")["histogram"]["dataPoints"][0];
    assert_eq!((&time["count"], &time["explicitBounds"][0]), (&json!("1"), &json!(10.0)));
    assert_eq!(time["bucketCounts"].as_array().unwrap().len(), time["explicitBounds"].as_array().unwrap().len() + 1);
    assert_eq!(find(metrics, "name", "openclaw.sessions")["gauge"]["dataPoints"][0]["asDouble"], 1.0);

    let logs = collector.request(200, "/otlp/v1/logs").await;
    let records = &logs["body"]["resourceLogs"][0]["scopeLogs"][0]["logRecords"];
    assert_eq!(find(records, "severityText", "INFO")["severityNumber"], "SEVERITY_NUMBER_INFO");
    assert_has(&logs, "approvals");
    assert_lacks(json!(collector.seen), "private");
}

#[tokio::test]
async fn it_is_off_until_enabled_and_outlasts_an_outage() {
    let mut scene = Scene::new(json!({})).await;
    let Some(mut collector) = Collector::start(&scene).await else { return };
    let otel = json!({"endpoint": format!("{}/off", collector.url), "flushIntervalMs": 1000, "logs": true, "captureContent": true});
    scene.configure(json!({"diagnostics": {"otel": otel}}));
    scene.start().await.terminate().await;

    let (_supervisor, mut operator) = scene.run().await;
    std::fs::write(&collector.outage, "").unwrap();
    scene.reconfigure(json!({"diagnostics": {"otel": {"enabled": true, "endpoint": collector.url}}})).await;
    collector.request(503, "/v1/metrics").await;
    operator.ask("hello").await;
    let refused = collector.request(503, "/v1/traces").await;
    std::fs::remove_file(&collector.outage).unwrap();
    assert_eq!(collector.request(200, "/v1/traces").await["body"], refused["body"]);
    collector.request(200, "a turn ended").await;
    assert_eq!(scene.log().matches("cannot send telemetry").count(), 1);
    assert_lacks(json!(collector.seen), "/off");
}

#[tokio::test]
async fn a_pause_is_kept_and_a_rejected_part_is_logged() {
    let mut scene = Scene::new(json!({})).await;
    let Some(mut collector) = Collector::start(&scene).await else { return };
    let otel =
        |path: &str| json!({"enabled": true, "endpoint": format!("{}/{path}", collector.url), "flushIntervalMs": 1000});
    let [paused, partly] = ["paused", "partly"].map(|path| json!({"diagnostics": {"otel": otel(path)}}));
    std::fs::write(&collector.outage, "Fri, 01 Jan 2100 00:00:00 GMT").unwrap();
    scene.configure(paused);
    let supervisor = scene.start().await;
    collector.request(503, "/paused").await;
    eventually("the refusal", async || scene.log().contains("cannot send telemetry").then_some(())).await;
    // A stop would send what is due.
    supervisor.terminate().await;

    std::fs::remove_file(&collector.outage).unwrap();
    scene.configure(partly);
    let _supervisor = scene.start().await;
    collector.request(200, "/partly").await;
    assert_eq!(collector.seen.len(), 2, "it sent more during the pause");
    eventually("the warning", async || scene.log().contains("objects to a part").then_some(())).await;
}

#[tokio::test]
async fn wrong_settings_are_named() {
    let mut scene = Scene::new(json!({"diagnostics": {"otel": {"enabled": true}}})).await;
    assert_has(scene.cli(&["config", "check"]).await.stderr, "it needs an endpoint");
    scene.configure(json!({"diagnostics": {"otel": {"protocol": "grpc"}}}));
    assert_has(scene.cli(&["config", "check"]).await.stderr, "http/protobuf");
    scene.configure(json!({"diagnostics": {"otel": {"sampleRate": 20}}}));
    assert_has(
        scene.cli(&["config", "check"]).await.failure(),
        "diagnostics.otel.sampleRate: expected a number from 0",
    );
}
