//! Jobs that an agent makes, and their rights.

use openclaw_tests::platforms::{Place, User};
use openclaw_tests::stage::{ALICE, BOB, Stage, mention, telegram};
use openclaw_tests::{Backend, Operator, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::{add, run, turn};

fn call(arguments: Value) -> String {
    format!("CALL: cron {arguments}")
}

async fn named(operator: &mut Operator, name: &str) -> String {
    let find =
        async || Some(operator.call("cron.list", json!({"query": name})).await["jobs"][0]["id"].as_str()?.to_owned());
    eventually("the job", find).await
}

#[tokio::test]
async fn claude_makes_a_job_from_a_chat_and_the_result_arrives_there() {
    let Some(stage) = Stage::prepare(telegram().await, Backend::Claude, json!({})).await else { return };
    let stage = stage.started().await;
    let reminder = json!({"action": "add", "name": "tea", "at": "2s", "message": "the tea is ready"});
    stage.say(User::Alice, ALICE, call(reminder).as_str()).await;
    stage.sees(ALICE, "nextRuns").await;
    stage.sees(ALICE, "ECHO: the tea is ready").await;
    assert_eq!(stage.supervisor().operator().await.call("cron.status", Value::Null).await["jobs"], 0);
}

#[tokio::test]
async fn a_job_has_no_more_rights_than_its_maker_or_its_editor() {
    let mut stage = Stage::start(telegram().await, json!({})).await;
    let mut operator = stage.supervisor().operator().await;
    stage.scene.write(stage.scene.workspace.join("diary"), "private words");
    let private =
        add(&mut operator, turn("RUN: cat diary"), json!({"name": "private", "delivery": {"mode": "none"}})).await;
    assert_has(&run(&mut operator, &private).await["summary"], "private words");

    stage.say(User::Bob, BOB, call(json!({"action": "list"})).as_str()).await;
    stage.sees(BOB, "NO TOOL").await;

    // In a group the owner is a guest, and so is the job, whoever runs or edits it later.
    let in_group = async |arguments: Value, answer: &str| {
        stage.say(User::Alice, Place::Group, mention(&call(arguments))).await;
        stage.sees(Place::Group, answer).await.text
    };
    in_group(json!({"action": "add", "name": "shared", "every": "1h", "command": "cat diary"}), "nextRuns").await;
    let spec = stage.scene.model.last_request().await["tools"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["function"]["name"] == "cron")
        .cloned();
    assert!(spec.unwrap().to_string().len() < 900);
    assert_lacks(in_group(json!({"action": "list"}), "shared").await, "private");
    in_group(json!({"action": "run", "id": private}), "unknown cron job id").await;
    in_group(json!({"action": "add", "every": "1h", "message": "x", "session": "main"}), "would reach more").await;
    let to_bob = json!({"action": "add", "every": "1h", "message": "x", "to": stage.platform.sender_id(User::Bob)});
    in_group(to_bob.clone(), "can reach another chat").await;
    let shared = named(&mut operator, "shared").await;
    operator.call("cron.update", json!({"id": shared, "patch": {"schedule": {"everyMs": 7_200_000}}})).await;
    assert_has(run(&mut operator, &shared).await, "No such file");
    stage.sees(Place::Group, "No such file").await;

    // From the owner's own chat, another chat takes a yes.
    stage.say(User::Alice, ALICE, call(to_bob).as_str()).await;
    let card = stage.card(ALICE, "the job would send to").await;
    stage.answer(User::Alice, ALICE, &card, "Deny").await;
    stage.sees(ALICE, "RESULT: Denied").await;

    // A job that may only schedule edits one that may do anything, which then has the editor's limits.
    let edit = call(json!({"action": "update", "id": private, "name": "edited"}));
    let payload = json!({"kind": "agentTurn", "message": edit, "toolsAllow": ["cron"]});
    let editor = add(&mut operator, payload, json!({})).await;
    operator.call("cron.run", json!({"id": editor})).await;
    let approval = operator.approval().await;
    assert_has(&approval, "work that nobody typed");
    operator.answer(&approval, "allow-once").await;
    named(&mut operator, "edited").await;
    assert_has(&run(&mut operator, &private).await["summary"], "NO TOOL");

    let bob = stage.who(User::Bob);
    stage.scene.reconfigure(json!({"commands": {"ownerAllowFrom": [bob]}})).await;
    operator.call("cron.update", json!({"id": shared, "patch": {"schedule": {"everyMs": 1000}}})).await;
    stage.sees(BOB, "is no longer in commands.ownerAllowFrom").await;
    assert_eq!(operator.call("cron.get", json!({"id": shared})).await["enabled"], false);
}
