//! Links that break, die in silence or are refused.

use openclaw_tests::platforms::User::Alice;
use openclaw_tests::platforms::{Fault, Platform};
use openclaw_tests::{Backend, assert_has, assert_lacks, eventually};
use serde_json::json;

use crate::stage::{ALICE, Stage, telegram};

async fn recovers(stage: &Stage, text: &str) {
    stage.health("the channel to recover", |health| health["state"] == "healthy").await;
    stage.platform.listening().await;
    stage.chat(Alice, ALICE, text).await;
}

on_every_platform!(a_closed_or_dead_link_is_replaced);
async fn a_closed_or_dead_link_is_replaced(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({"pingSeconds": 2})).await;
    for fault in [Fault::Disconnect, Fault::Freeze] {
        let before = stage.platform.connections();
        assert!(stage.platform.inject(fault).await);
        eventually("a new link", async || (stage.platform.connections() > before).then_some(())).await;
        recovers(&stage, &format!("after {fault:?}")).await;
    }
}

on_every_platform!(status_names_why_a_channel_is_down);
async fn status_names_why_a_channel_is_down(platform: Box<dyn Platform>) {
    let faults = [(Fault::Revoke, "revoked"), (Fault::Conflict, "409"), (Fault::MissingIntent, "missing intent")];
    let pace = if platform.has_webhook() { json!({"pingSeconds": 2}) } else { json!({}) };
    let mut stage = Stage::start(platform, pace).await;
    for (fault, cause) in faults {
        if stage.platform.inject(fault).await {
            let names_it = |error: &str| error.contains(cause);
            let is_down = |health: &serde_json::Value| {
                health["state"] == "unhealthy" && health["lastError"].as_str().is_some_and(names_it)
            };
            stage.health(cause, is_down).await;
            assert_has(stage.scene.cli(&["status"]).await.ok(), cause);
            stage.platform.inject(Fault::Heal).await;
            recovers(&stage, &format!("after {fault:?}")).await;
            // A fresh process, so that the next fault starts with no backoff.
            stage.drained().await;
            stage.kill().await;
            stage.resume().await;
        }
    }
}

#[tokio::test]
async fn only_the_failing_account_restarts_and_a_quiet_one_is_left_alone() {
    let (quiet, failing) = (telegram().await, telegram().await);
    let mut stage =
        Stage::prepare(quiet, Backend::Embedded, json!({"accounts": {"other": failing.config()}})).await.unwrap();
    stage.scene.configure(json!({"channels": {"discord": {"token": "${NOT_SET}"}}}));
    let stage = stage.started().await;
    failing.listening().await;
    stage.platform.listening().await;
    failing.inject(Fault::Conflict).await;
    stage
        .health("the conflict to last", |health| health["accountId"] == "other" && health["state"] == "unhealthy")
        .await;
    stage.chat(Alice, ALICE, "unaffected").await;
    assert_eq!(stage.health("its health", |health| health["accountId"] == "default").await["restarts"], 0);

    let status = stage.scene.cli(&["channels", "status"]).await.ok();
    assert_has(&status, "discord/default: unhealthy");
    assert_has(&status, "NOT_SET");
    assert_lacks(status + &stage.scene.log(), openclaw_tests::platforms::telegram::TOKEN);
}
