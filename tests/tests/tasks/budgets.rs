//! The scripted model reports 10 tokens in and 5 out for each call.

use openclaw_tests::platforms::User;
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, eventually, on_all_backends};
use serde_json::{Value, json};

use crate::{lines, unasked};

/// A dollar for each call.
fn priced() -> Value {
    json!({"models": {"providers": {"mock": {"models": [{"id": "m1", "cost": {"input": 50_000, "output": 100_000}}]}}}})
}

#[tokio::test]
async fn the_owner_is_warned_at_four_fifths_and_told_once_at_the_cap() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(priced());
    stage.scene.configure(json!({"budget": {"monthly": {"cost": 5}}}));
    let mut stage = stage.started().await;
    let mut operator = stage.supervisor().operator().await;
    for _ in 0..4 {
        operator.ask("hello").await;
    }
    stage.sees(ALICE, "nearly used up: $4.00 of $5.00 for all agents").await;
    operator.ask("hello").await;
    stage.sees(ALICE, "The budget is used up: $5.00 of $5.00").await;
    stage.drained().await;

    stage.kill().await;
    stage.resume().await;
    let mut operator = stage.supervisor().operator().await;
    for _ in 0..2 {
        assert_has(operator.ask_in_vain("hello").await, "until you raise budget.monthly.cost");
    }
    assert_has(operator.ask("! echo free").await, "free");
    stage.say(User::Alice, ALICE, "/usage").await;
    stage.sees(ALICE, "Today: 5 turns, 75 tokens, $5.00").await;
    assert_eq!((stage.count(ALICE, "used up").await, stage.scene.model.requests().await.len()), (2, 5));
    assert_eq!(operator.call("status", Value::Null).await["errors"], json!({"budget": 2}));

    stage.scene.reconfigure(json!({"budget": {"monthly": {"cost": 100}}})).await;
    operator.ask_in("other", "hello").await;
    let usage = stage.scene.cli(&["usage", "--by", "session", "--json"]).await.json();
    let rows: Vec<_> =
        usage["rows"].as_array().unwrap().iter().map(|row| json!([row["name"], row["totalCost"]])).collect();
    assert_eq!(rows, [json!(["agent:main:main", 5.0]), json!(["agent:main:other", 1.0])]);
    assert_has(stage.scene.cli(&["usage"]).await.ok(), "budget.monthly.cost  all agents  $6.00  $100.00");
}

#[tokio::test]
async fn a_looping_job_stops_at_its_budget() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(priced());
    stage.scene.configure(unasked(json!({"budget": {"jobs": {"*": {"monthly": {"cost": 5}}}}})));
    let mut stage = stage.started().await;
    let add = [
        "cron",
        "add",
        "--name",
        "loop",
        "--every",
        "1s",
        "--no-deliver",
        "--message",
        "RUN: echo ran >> log",
        "--json",
    ];
    let id = stage.scene.cli(&add).await.json()["id"].as_str().unwrap().to_owned();

    // A run takes two calls, so the third is ended before its command.
    let pause = format!("The budget is used up: $5.00 of $5.00 for the job cron:{id}");
    stage.sees(ALICE, &pause).await;
    stage.drained().await;
    stage.kill().await;
    stage.resume().await;
    let mut operator = stage.supervisor().operator().await;
    let refused = json!({"id": id, "status": "skipped", "query": "budget"});
    let before = operator.call("cron.runs", refused.clone()).await["total"].as_u64().unwrap();
    let more =
        async || operator.call("cron.runs", refused.clone()).await["total"].as_u64().filter(|n| *n >= before + 3);
    eventually("three more instants to pass", more).await;
    assert_eq!((stage.scene.model.requests().await.len(), lines(&stage.scene, "log").len()), (5, 2));
    assert_eq!((stage.count(ALICE, "nearly used up").await, stage.texts(ALICE).await.len()), (1, 2));
    assert_has(stage.scene.log(), &pause);
    assert_lacks(stage.scene.log(), "\\");

    assert_eq!(operator.ask("people go on").await, "ECHO: people go on");
    let usage = stage.scene.cli(&["usage", "--by", "job", "--json"]).await.json();
    let row = &usage["rows"][0];
    assert_eq!(json!([row["name"], row["turns"], row["totalCost"]]), json!([format!("cron:{id}"), 3, 5.0]));
    stage.scene.reconfigure(json!({"budget": {"jobs": {id: {"monthly": {"cost": 7}}}}})).await;
    stage.sees(ALICE, "$7.00 of $7.00").await;
    assert_eq!(lines(&stage.scene, "log").len(), 3);
}

#[tokio::test]
async fn a_turn_that_goes_on_after_a_restart_counts_once() {
    let scene = Scene::new(json!({"budget": {"monthly": {"turns": 1}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "RUN: touch made").await;
    let approval = operator.approval().await;
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;
    assert_eq!(scene.read("made").as_deref(), Some(""));
    assert_eq!(operator.call("usage.cost", json!({})).await["totals"]["turns"], 1);
}

#[tokio::test]
async fn a_model_on_ones_own_server_can_be_free() {
    let free = json!({"models": [{"id": "m1", "cost": {"input": 0, "output": 0}}]});
    let scene = Scene::new(json!({"models": {"providers": {"mock": free}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    let totals = &operator.call("usage.cost", json!({"agentId": "Main"})).await["totals"];
    assert_eq!(json!([totals["totalTokens"], totals["unpricedTokens"]]), json!([15, 0]));
}

async fn a_turn_is_ended_between_its_steps(backend: Backend) {
    let config = unasked(json!({"agents": {"defaults": {"budget": {"daily": {"tokens": 40}}}}}));
    let Some(scene) = Scene::with_backend(backend, config).await else { return };
    let (_supervisor, mut operator) = scene.run().await;
    let steps: Vec<_> = (1..=8).map(|step| format!("RUN: echo {step} >> log")).collect();
    assert_has(operator.ask_in_vain(&steps.join("\n")).await, "agents.defaults.budget.daily.tokens");
    // A CLI reports a call's usage after it has asked to run that call's command.
    assert!((2..=3).contains(&lines(&scene, "log").len()), "{:?}", lines(&scene, "log"));
}
on_all_backends!(a_turn_is_ended_between_its_steps);

#[tokio::test]
async fn an_unknown_price_is_not_zero_and_each_agent_has_its_own_cap() {
    let mut scene = Scene::new(json!({
        "budget": {"unknownPrice": {"input": 100_000, "output": 0}},
        "agents": {"entries": {"main": {"budget": {"daily": {"cost": 1}}}, "helper": {"budget": {"daily": {"turns": 2}}}}},
    }))
    .await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    assert_has(operator.ask_in_vain("hello").await, "$1.00 of $1.00 for the agent main");
    assert_has(scene.cli(&["usage", "--by", "model"]).await.ok(), "unknown");
    for expected in ["ok", "ok", "error"] {
        let run = operator.send("agent:helper:main", "hello").await;
        assert_eq!(operator.outcome(&run).await.0, expected);
    }

    for (budget, problem) in [
        (json!({"daily": {"costs": 1}}), "unknown field `costs`"),
        (json!({"daily": {"costs": null, "cost": "$5"}}), "US dollars as a number"),
    ] {
        scene.configure(json!({"budget": budget}));
        assert_has(scene.cli(&["config", "check"]).await.failure(), problem);
    }
}
