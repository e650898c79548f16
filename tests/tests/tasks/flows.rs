use openclaw_tests::{Scene, assert_has, eventually};
use serde_json::{Value, json};

use crate::{all_is_quiet, lines, results, spawn, task_is, tasks, unasked};

#[tokio::test]
async fn a_flow_passes_results_on_stops_dependants_and_resumes_after_a_crash() {
    let mut scene = Scene::new(unasked(json!({}))).await;
    let (supervisor, mut operator) = scene.run().await;
    // As a person saves it: with a byte order mark, CRLF and a comment, and in no order.
    let flow = "\u{feff}{ sessionKey: 'main', tasks: [ // the plan\r
        { label: 'last', task: 'RUN: echo last >> log', after: ['first', 'held'] },\r
        { label: 'first', task: 'RUN: echo first >> log; echo $((6 * 7))' },\r
        { label: 'held', task: 'RUN: touch approved', after: ['first'] },\r
        { label: 'broken', task: 'FAIL: 400' },\r
        { label: 'dependant', task: 'RUN: echo dependant >> log', after: ['broken'] },\r
        { label: 'further', task: 'RUN: echo further >> log', after: ['dependant'] },\r
    ] }";
    scene.reconfigure(json!({"tools": {"exec": {"ask": "on-miss", "alwaysAsk": ["touch"]}}})).await;
    let file = scene.write("flow.json5", flow);
    assert_has(scene.cli(&["tasks", "start", file.to_str().unwrap()]).await.ok(), "Started the flow");
    let approval = operator.approval().await;
    assert_has(&task_is(&mut operator, "further", "cancelled").await["result"], "that it waited for was cancelled");

    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(&task_is(&mut operator, "last", "queued").await["progressSummary"], "waiting for");
    operator.answer(&approval, "allow-once").await;
    let last = task_is(&mut operator, "last", "succeeded").await;
    all_is_quiet(&mut operator).await;
    assert_eq!(lines(&scene, "log"), ["first", "last"]);
    assert_has(operator.history(last["childSessionKey"].as_str().unwrap(), "user").await.concat(), "RESULT: 42");
    assert_eq!(results(&mut operator, "main").await.len(), 6);

    let page = operator.call("tasks.list", json!({"status": "completed", "limit": 2})).await;
    let rest = operator.call("tasks.list", json!({"status": ["succeeded"], "cursor": page["nextCursor"]})).await;
    assert_eq!((rest["tasks"][0]["title"].clone(), rest["nextCursor"].clone()), (json!("first"), Value::Null));
}

#[tokio::test]
async fn the_longest_chain_can_be_stopped_at_its_head() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let link = |at: u32| json!({"label": at.to_string(), "task": "x", "after": [(at - 1).to_string()]});
    let chain: Vec<_> =
        [json!({"label": "0", "task": "RUN: touch made"})].into_iter().chain((1..100).map(link)).collect();

    let started = operator.call("tasks.start", json!({"tasks": chain})).await;
    operator.call("tasks.cancel", json!({"taskId": started["tasks"][0]["id"]})).await;
    // There is neither a session nor a chat to tell.
    assert_eq!(task_is(&mut operator, "99", "cancelled").await["deliveryStatus"], "not_applicable");

    operator.call("tasks.start", json!({"tasks": chain, "sessionKey": "main"})).await;
    let own = operator.call("tasks.list", json!({"sessionKey": "main", "limit": 500})).await;
    assert_eq!(own["tasks"].as_array().unwrap().len(), 100);
    assert_eq!(operator.ask("/subagents stop all").await, "Stopped 100.");
    all_is_quiet(&mut operator).await;
    assert_eq!(results(&mut operator, "main").await, [""; 0]);
}

#[tokio::test]
async fn a_flow_with_a_mistake_starts_nothing() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let good = json!({"label": "good", "task": "hello"});
    let mistakes = [
        (
            json!([good, {"label": "a", "task": "x", "after": ["b"]}, {"label": "b", "task": "x", "after": ["a"]}]),
            "wait for each other",
        ),
        (json!([good, good]), "two tasks have the label"),
        (json!([good, {"task": "x", "agentId": "nobody"}]), "unknown agent"),
        (json!([good, {"task": "x", "dependsOn": ["good"]}]), "no key \"dependsOn\""),
        (json!([good, {"task": "x", "thinking": "hard"}]), "hard"),
        (json!([]), "1 to 100 tasks"),
        (json!(vec![json!({"task": "x"}); 101]), "1 to 100 tasks"),
    ];
    for (orders, problem) in mistakes {
        assert_has(operator.try_call("tasks.start", json!({"tasks": orders})).await.unwrap_err(), problem);
    }
    assert_eq!(tasks(&mut operator).await, [] as [Value; 0]);

    assert_eq!(scene.cli(&["call", "agent", r#"{message: "by a client"}"#]).await.json()["status"], "ok");
    assert_eq!(task_is(&mut operator, "by a client", "succeeded").await["kind"], "cli");
}

#[tokio::test]
async fn no_flow_or_subagent_starts_past_a_thousand_open_tasks() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    // Its head waits for an approval, and the others for its head.
    let flow = |size: usize| {
        let mut tasks = vec![json!({"task": "x", "after": ["head"], "notify": "silent"}); size];
        tasks[0] = json!({"label": "head", "task": "RUN: touch made", "notify": "silent"});
        json!({"tasks": tasks})
    };
    for size in [100; 9].into_iter().chain([99]) {
        operator.call("tasks.start", flow(size)).await;
    }
    assert_has(operator.try_call("tasks.start", flow(2)).await.unwrap_err(), "at most 1000 tasks may be open");
    assert_eq!(operator.call("status", Value::Null).await["openTasks"], 999);

    let last = operator.call("tasks.start", flow(1)).await;
    assert_has(operator.ask(&spawn("refused", "hello", json!({}))).await, "at most 1000 tasks may be open");
    operator.call("tasks.cancel", json!({"taskId": last["tasks"][0]["id"]})).await;
    let has_room = async || (operator.call("status", Value::Null).await["openTasks"] == 999).then_some(());
    eventually("the cancelled task to end", has_room).await;
    assert_has(operator.ask(&spawn("admitted", "hello", json!({}))).await, "accepted");
}

#[tokio::test]
async fn long_results_share_what_one_task_is_given() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let labels = ["a", "b", "c", "d", "e", "f"];
    let long =
        |label: &str| json!({"label": label, "task": format!("{label}-head {} {label}-tail", "~".repeat(29_000))});
    let mut orders = labels.map(long).to_vec();
    orders.push(json!({"label": "last", "task": "hello", "after": labels}));
    operator.call("tasks.start", json!({"tasks": orders})).await;

    let last = task_is(&mut operator, "last", "succeeded").await;
    let given = operator.history(last["childSessionKey"].as_str().unwrap(), "user").await.concat();
    let passed_on = given.matches('~').count();
    assert!((110_000..=120_000).contains(&passed_on), "{passed_on}");
    for label in labels {
        ["head", "tail"].iter().for_each(|end| assert_has(&given, &format!("{label}-{end}")));
    }
}
