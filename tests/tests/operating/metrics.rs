//! What Prometheus is given.

use std::fs::File;

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{Ran, Scene, TOKEN, assert_has, assert_lacks, peers, platforms::User};
use serde_json::json;
use tokio::process::Command;

async fn scrape(scene: &Scene, path: &str, token: &str) -> (u16, String) {
    let request = reqwest::Client::new().get(format!("http://127.0.0.1:{}{path}", scene.port)).bearer_auth(token);
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[track_caller]
fn value(page: &str, series: &str) -> f64 {
    let found = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.unwrap_or_else(|| panic!("no {series} in:\n{page}")).parse().unwrap()
}

#[tokio::test]
async fn they_count_what_happened_and_pass_promtool() {
    let stage = Stage::start(telegram().await, json!({})).await;
    let (scene, mut operator) = (&stage.scene, stage.supervisor().operator().await);
    let node = NodeHome::new(scene, "box");
    let _node = node.start(stage.supervisor()).await;
    stage.chat(User::Alice, ALICE, "private words").await;
    operator.ask(r#"CALL: exec {"command":"ls"}"#).await;
    operator.ask_and_answer(r#"CALL: exec {"command":"touch private"}"#, "deny").await;
    operator.send("main", r#"CALL: exec {"command":"touch waiting"}"#).await;
    operator.approval().await;

    let (status, page) = scrape(scene, "/metrics", TOKEN).await;
    assert_eq!(status, 200);
    let run = r#"channel="webchat",outcome="completed",model="m1",provider="mock",trigger="user""#;
    for (series, expected) in [
        (r#"openclaw_message_received_total{channel="webchat",source="user"}"#, 3.0),
        (r#"openclaw_message_processed_total{channel="telegram",outcome="completed"}"#, 1.0),
        (&format!("openclaw_run_completed_total{{{run}}}"), 2.0),
        (&format!("openclaw_run_duration_seconds_bucket{{{run},le=\"+Inf\"}}"), 2.0),
        (r#"openclaw_tool_execution_total{tool="exec"}"#, 1.0),
        (r#"openclaw_tool_execution_duration_seconds_count{tool="exec"}"#, 1.0),
        (r#"openclaw_tool_execution_blocked_total{tool="exec"}"#, 1.0),
        (r#"openclaw_gateway_rpc_requests_total{method="chat.send"}"#, 3.0),
        (r#"openclaw_channel_up{account="default",channel="telegram"}"#, 1.0),
        (r#"openclaw_node_up{node="box"}"#, 1.0),
        ("openclaw_approvals_pending", 1.0),
    ] {
        assert_eq!(value(&page, series), expected, "{series}");
    }
    let read = r#"openclaw_model_tokens_total{agent="main",model="m1",provider="mock",token_type="input"}"#;
    let stored = stage.database().query_row("SELECT sum(input) FROM usage_turns", [], |row| row.get::<_, f64>(0));
    assert_eq!(value(&page, read), stored.unwrap());
    assert!(value(&page, read) > 0.0 && value(&page, "openclaw_database_bytes") > 0.0);
    assert_lacks(&page, "private");

    let Some(promtool) = peers::installed("promtool", peers::folder().join("prometheus/usr/bin/promtool")) else {
        return;
    };
    let page = File::open(scene.write("page", page)).unwrap();
    Ran::of(Command::new(promtool).args(["check", "metrics"]).stdin(page)).await.ok();
}

#[tokio::test]
async fn they_need_a_credential_and_keep_odd_names_in_their_quotes() {
    let model = "a\"b\\c";
    let config = json!({"models": {"providers": {"mock": {"models": [{"id": model}]}}},
        "agents": {"defaults": {"model": format!("mock/{model}")}}});
    let mut scene = Scene::new(config).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    assert_has(scrape(&scene, "/api/diagnostics/prometheus", TOKEN).await.1, r#"model="a\"b\\c""#);

    let (status, refusal) = scrape(&scene, "/metrics", "wrong").await;
    assert_eq!(status, 401);
    assert_lacks(refusal, "openclaw_");
    scene.reconfigure(json!({"diagnostics": {"enabled": false}})).await;
    assert_eq!(scrape(&scene, "/metrics", TOKEN).await.0, 404);
}
