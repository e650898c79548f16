//! What holds for every platform that delivers by webhook.

use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Platform, Posting, VECTORS};
use openclaw_tests::{assert_has, assert_lacks};
use serde_json::json;

use crate::stage::{ALICE, BOB, Stage};

/// The status, and whether the answer says that an event was stored.
pub async fn outcome(posting: &Posting) -> (u16, bool) {
    let response = posting.send().await.unwrap();
    (response.status().as_u16(), response.headers().contains_key("x-openclaw-delivery-accepted"))
}

on_every_platform!(a_forged_webhook_is_refused, with webhook);
async fn a_forged_webhook_is_refused(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    let caught = stage.platform.intercept(Alice, ALICE, "disputed".into()).unwrap();
    assert!(!caught.forgeries.is_empty());
    for (flaw, forgery) in &caught.forgeries {
        assert_eq!(outcome(forgery).await, (401, false), "{flaw}");
    }
    stage.chat(Alice, ALICE, "afterwards").await;
    assert_lacks(json!(stage.scene.model.requests().await), "disputed");
    assert_has(stage.scene.log(), "refused a request to the webhook");

    assert_eq!(outcome(&caught.genuine).await, (200, true));
    stage.sees(ALICE, "ECHO: disputed").await;
}

on_every_platform!(a_replayed_webhook_is_refused_across_a_restart, with webhook);
async fn a_replayed_webhook_is_refused_across_a_restart(platform: Box<dyn Platform>) {
    let (name, alice, bob) = (platform.name(), platform.sender_id(Alice), platform.sender_id(Bob));
    let mut stage = Stage::start(platform, json!({"dmPolicy": "allowlist", "allowFrom": [alice]})).await;
    let admitted = stage.platform.intercept(Alice, ALICE, "only once".into()).unwrap().genuine;
    // The inbox keeps no trace of this one, so only the receiver can tell its replay.
    let turned_away = stage.platform.intercept(Bob, BOB, "too early".into()).unwrap().genuine;
    for posting in [&admitted, &turned_away] {
        assert_eq!((outcome(posting).await, outcome(posting).await), ((200, true), (200, false)));
    }
    stage.sees(ALICE, "ECHO: only once").await;
    stage.drained().await;
    stage.kill().await;
    stage.scene.configure(json!({"channels": {name: {"allowFrom": [alice, bob]}}}));
    stage.resume().await;

    assert_eq!((outcome(&admitted).await, outcome(&turned_away).await), ((200, false), (200, false)));
    stage.chat(Alice, ALICE, "next").await;
    stage.chat(Bob, BOB, "let in").await;
    assert_eq!(stage.texts(ALICE).await, ["ECHO: only once", "ECHO: next"]);
    assert_eq!(stage.texts(BOB).await, ["ECHO: let in"]);
}

on_every_platform!(a_request_that_the_sdk_verified_is_accepted,
    whatsapp_cloud: whatsapp_cloud::WhatsAppCloud, msteams: msteams::Teams,
    googlechat: googlechat::GoogleChat, line: line::Line;);
async fn a_request_that_the_sdk_verified_is_accepted(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    let part = |name: &str| VECTORS["requests"][stage.platform.name()][name].as_str().unwrap();
    let url = stage.platform.config()["webhookUrl"].as_str().unwrap().into();
    let posting = Posting { url, body: part("body").into(), ..Posting::default() };
    assert_eq!(outcome(&posting.clone().with(part("header"), part("value"))).await.0, 200);
    let (start, end) = part("value").split_at(part("value").len() - 9);
    let changed = format!("{start}{}{}", if end.starts_with('0') { '1' } else { '0' }, &end[1..]);
    assert_eq!(outcome(&posting.with(part("header"), changed)).await.0, 401);
}
