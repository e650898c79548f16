//! The heartbeat.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{assert_has, eventually};
use serde_json::{Value, json};

fn heartbeat(changes: Value) -> Value {
    json!({"agents": {"defaults": {"heartbeat": changes}}})
}

fn beats(stage: &Stage) -> u32 {
    let sql = "SELECT count(*) FROM inbox WHERE run_id LIKE 'heartbeat:%'";
    stage.database().query_row(sql, [], |row| row.get(0)).unwrap()
}

/// Lets two beats go by.
async fn stays_silent(stage: &Stage) {
    let before = beats(stage);
    tokio::time::sleep(Duration::from_millis(2300)).await;
    assert_eq!(beats(stage), before);
}

#[tokio::test]
async fn it_beats_only_when_there_is_something_to_do_and_tells_only_news() {
    let mut stage = Stage::start(telegram().await, json!({})).await;
    let mut operator = stage.supervisor().operator().await;
    let file = stage.scene.workspace.join("HEARTBEAT.md");
    stage.scene.write(&file, "\u{feff}# Checks\r\n\r\n<!-- add\r\nsome -->\r\n- [ ]\r\n");
    stage.scene.reconfigure(heartbeat(json!({"every": "1s"}))).await;
    stays_silent(&stage).await;

    // Outside its hours nothing beats, and what waits for a beat goes on waiting.
    let hour = |later| (Utc::now() + TimeDelta::hours(later)).format("%H:%M").to_string();
    stage
        .scene
        .reconfigure(heartbeat(json!({"activeHours": {"start": hour(2), "end": hour(-2), "timezone": "UTC"}})))
        .await;
    stage.scene.write(&file, "All is well. HEARTBEAT_OK");
    operator.call("wake", json!({"text": "the parcel came", "mode": "next-heartbeat"})).await;
    stays_silent(&stage).await;
    assert_eq!(stage.scene.model.requests().await.len(), 0);

    let busy = operator.send("main", "SLOW: 100000").await;
    stage.scene.reconfigure(heartbeat(json!({"activeHours": {"start": hour(-2), "end": hour(2)}}))).await;
    stays_silent(&stage).await;
    operator.call("chat.abort", json!({"runId": busy})).await;
    stage.sees(ALICE, "ECHO: the parcel came").await;
    eventually("two beats", async || (beats(&stage) >= 2).then_some(())).await;
    assert_has(json!(operator.history("main", "assistant").await), "HEARTBEAT_OK");

    stage.scene.write(&file, "# Checks\n\nThe disk is full.");
    stage.sees(ALICE, "ECHO: The disk is full.").await;
    assert_eq!(stage.count(ALICE, "All is well").await, 0);
}
