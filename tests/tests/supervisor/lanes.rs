//! Queue modes, the limit on turns, and chat commands.

use openclaw_tests::{Operator, Scene, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

/// Starts a turn that stays at its approval until the test answers that.
async fn hold(operator: &mut Operator) -> (String, Value) {
    (operator.send("main", "RUN: touch held").await, operator.approval().await)
}

#[tokio::test]
async fn each_mode_treats_waiting_messages_its_own_way() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    for (mode, seen, replies) in [
        ("followup", vec!["one", "two"], ["ECHO: one", "ECHO: two"]),
        ("collect debounce:50ms", vec!["one\n\ntwo"], ["ECHO: two", "ECHO: two"]),
        ("steer", vec!["one", "two"], ["ECHO: two", "ECHO: two"]),
        ("queue", vec!["one", "two"], ["ECHO: two", "ECHO: two"]),
        ("steer-backlog", vec!["one", "two", "one", "two"], ["ECHO: one", "ECHO: two"]),
    ] {
        operator.ask("/new").await;
        operator.ask(&format!("/queue {mode}")).await;
        let (_, approval) = hold(&mut operator).await;
        let runs = [operator.send("main", "one").await, operator.send("main", "two").await];
        operator.answer(&approval, "allow-once").await;
        assert_eq!([operator.reply(&runs[0]).await, operator.reply(&runs[1]).await], replies, "{mode}");
        assert_eq!(operator.history("main", "user").await[1..], seen, "{mode}");
    }
    assert_has(operator.ask_in_vain("/queue sideways").await, "steer-backlog");
}

#[tokio::test]
async fn the_global_limit_holds_but_not_for_a_turn_that_waits_for_a_person() {
    let mut scene = Scene::new(json!({"agents": {"defaults": {"maxConcurrent": 1}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    hold(&mut operator).await;
    assert_eq!(operator.ask_in("second", "passes").await, "ECHO: passes");

    let slow = operator.send("second", "SLOW: 600000").await;
    scene.model.hears("SLOW").await;
    let waiting = operator.send("third", "waits for a slot").await;
    assert_eq!(operator.call("agent.wait", json!({"runId": waiting, "timeoutMs": 300})).await["status"], "timeout");
    assert_lacks(json!(scene.model.requests().await), "waits for a slot");
    scene.reconfigure(json!({"agents": {"defaults": {"maxConcurrent": 2}}})).await;
    operator.reply(&waiting).await;
    assert_has(
        operator.try_call("chat.abort", json!({"sessionKey": "third", "runId": slow})).await.unwrap_err(),
        "belongs to",
    );
    assert_eq!(
        operator.call("chat.abort", json!({"sessionKey": "second", "runId": slow})).await["runIds"],
        json!([slow])
    );
    assert_eq!(operator.outcome(&slow).await.0, "aborted");
}

#[tokio::test]
async fn requests_on_one_connection_keep_their_order() {
    let scene = Scene::new(json!({"messages": {"queue": {"mode": "followup"}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let texts: Vec<_> = (0..15).map(|number| number.to_string()).collect();
    let batch: Vec<_> = texts
        .iter()
        .map(|text| json!({"jsonrpc": "2.0", "method": "chat.send", "params": {"message": text}}))
        .collect();
    let rpc =
        reqwest::Client::new().post(format!("http://127.0.0.1:{}/rpc", scene.port)).bearer_auth(openclaw_tests::TOKEN);
    rpc.json(&batch).send().await.unwrap();
    eventually("every answer", async || {
        (operator.history("main", "assistant").await.len() == texts.len()).then_some(())
    })
    .await;
    assert_eq!(operator.history("main", "user").await, texts);
}

#[tokio::test]
async fn commands_answer_while_a_turn_waits_and_call_no_model() {
    let models = json!({"mock/m2": {"alias": "second"}});
    let scene =
        Scene::new(json!({"agents": {"defaults": {"models": models}}, "session": {"resetTriggers": ["/fresh"]}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (run, approval) = hold(&mut operator).await;
    let id = approval["id"].as_str().unwrap();
    assert_has(operator.ask("/status").await, &format!("Awaiting approval {id}: touch held"));
    assert_has(operator.ask("/help").await, "/approve");
    assert_has(operator.ask("/WhoAmI").await, "agent:main:main");
    assert_has(operator.ask_in_vain("/approve").await, "Usage");
    assert_has(operator.ask_in_vain("/approve 0000 deny").await, "no approval");
    assert_has(operator.ask_in_vain("/model nothing/here").await, "mock/m1");
    assert_has(operator.ask("/model second").await, "mock/m2");
    assert_eq!(scene.model.requests().await.len(), 1);

    assert_has(operator.ask(&format!("/approve {id} allow")).await, "allowed once");
    assert_has(operator.ask(&format!("/approve {id} deny")).await, "already settled: allowed once");
    operator.reply(&run).await;
    assert_eq!(scene.read("held").as_deref(), Some(""));

    for text in ["yes", "/usr/bin is a folder", "!!!"] {
        assert_eq!(operator.ask(text).await, format!("ECHO: {text}"));
    }
    assert_eq!(scene.model.last_request().await["model"], "m2");
    operator.ask("/model default").await;
    assert_eq!(operator.ask("/fresh a first message").await, "ECHO: a first message");
    let request = scene.model.last_request().await;
    assert_eq!((&request["model"], request["messages"].as_array().unwrap().len()), (&json!("m1"), 2));
}
