//! A channel in another language, as a supervised and confined process.

use openclaw_tests::{Operator, Scene, assert_has, eventually, processes};
use serde_json::{Value, json};

/// Hands over one message, which holds what it could read of `probe`, and then never pings again.
const PLUGIN: &str = r#"#!/usr/bin/env python3
import json, sys

def write(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)

def fail(frame, **kind):
    write(id=frame["id"], error={"code": -32000, "message": "refused", "data": kind})

def note(name, text):
    with open(name, "a") as file:
        file.write(text + "\n")

for line in sys.stdin:
    frame = json.loads(line)
    method, params = frame.get("method"), frame.get("params")
    if method == "initialize":
        config = params["setup"]["config"]
        if config.get("crash"):
            sys.exit("cannot find the modem")
        write(id=frame["id"], result={"version": 1, "capabilities": {}})
    elif method == "listen" and "limit" in config:
        note("cursors", "limited")
        fail(frame, type="rateLimited", waitMs=config["limit"])
    elif method == "listen":
        try:
            text = open(config["probe"]).read()
        except OSError:
            text = "confined"
        note("cursors", str(params["cursor"]))
        write(method="alive")
        message = {"type": "message", "id": "1", "chat": {"kind": "direct", "id": "7"}, "sender": {"id": "7"}, "text": text}
        write(id="first", method="deliver", params={"event": message, "cursor": "after-1"})
    elif method == "perform":
        note("sent", params["text"]["plain"])
        if config.get("unsure"):
            fail(frame, type="unconfirmed")
        else:
            write(id=frame["id"], result={"type": "sent", "message": "2"})
"#;

async fn scene(keys: Value) -> Scene {
    let mut scene = Scene::new(json!({"channels": {"pager": keys}})).await;
    let command = scene.write_script("plugin/pager", "");
    scene.write(&command, PLUGIN);
    let probe = scene.config_file();
    scene.configure(json!({"channels": {"pager": {"plugin": {"command": command}, "allowFrom": [7], "probe": probe}}}));
    scene
}

fn lines(scene: &Scene, name: &str) -> Vec<String> {
    let text = std::fs::read_to_string(scene.state.join("channels/pager/default").join(name)).unwrap_or_default();
    text.lines().map(String::from).collect()
}

async fn failure(operator: &mut Operator) -> Value {
    let look = async || {
        operator.call("channels.status", Value::Null).await["accounts"][0]["lastError"].as_str().map(Value::from)
    };
    eventually("a failure", look).await
}

#[tokio::test]
async fn a_plugin_is_confined_restarted_when_it_falls_silent_and_ends_with_the_supervisor() {
    let scene = scene(json!({"pingSeconds": 1})).await;
    let (supervisor, mut operator) = scene.run().await;
    assert_has(failure(&mut operator).await, "stale");
    let restarted = async || (lines(&scene, "cursors").len() > 1 && !lines(&scene, "sent").is_empty()).then_some(());
    eventually("the restart", restarted).await;
    assert_eq!(lines(&scene, "cursors")[..2], ["None", "after-1"]);
    assert_eq!(lines(&scene, "sent")[0], "ECHO: confined");
    assert_eq!(scene.model.requests().await.len(), 1, "a message that is handed over twice is answered once");

    let running = async || Some(processes::descendants(supervisor.id)).filter(|tree| !tree.is_empty());
    let tree = eventually("its process", running).await;
    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
}

#[tokio::test]
async fn a_plugin_that_crashes_or_is_missing_is_explained() {
    let mut scene = scene(json!({"crash": true})).await;
    let (_supervisor, mut operator) = scene.run().await;
    eventually("its last words", async || failure(&mut operator).await.to_string().contains("the modem").then_some(()))
        .await;
    scene.reconfigure(json!({"channels": {"pager": {"plugin": {"command": "no-such-plugin"}}}})).await;
    let names_setting =
        async || failure(&mut operator).await.to_string().contains("channels.pager.plugin.command").then_some(());
    eventually("the fix", names_setting).await;
}

#[tokio::test]
async fn a_send_that_is_never_confirmed_is_made_twice_and_no_more() {
    let scene = scene(json!({"unsure": true})).await;
    let _supervisor = scene.start().await;
    eventually("its end", async || scene.log().contains("unknown whether").then_some(())).await;
    assert_eq!(lines(&scene, "sent"), ["ECHO: confined"; 2]);
}

#[tokio::test]
async fn a_rate_limit_on_listening_outlives_a_restart() {
    let scene = scene(json!({"limit": 3_600_000})).await;
    let (supervisor, mut operator) = scene.run().await;
    assert_has(failure(&mut operator).await, "refused");
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(failure(&mut operator).await, "rate limited (429)");
    assert_eq!(lines(&scene, "cursors"), ["limited"]);
}
