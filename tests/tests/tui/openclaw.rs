//! OpenClaw's own `tui`, pointed at us.

use openclaw_tests::openclaw::once_started;
use openclaw_tests::{Scene, TOKEN, assert_has, assert_lacks, peers};
use serde_json::{Value, json};

use crate::pane::Pane;

#[tokio::test]
async fn its_tui_chats_approves_stops_and_switches() {
    let Some(script) = peers::program("openclaw") else { return };
    let Some(node) = peers::installed("Node.js 24", peers::folder().join("bin/node24")) else { return };
    let scene = Scene::new(json!({"models": {"providers": {"mock": {"models": [{"id": "m1"}, {"id": "m2"}]}}}})).await;
    let Some(pane) = Pane::open(&scene) else { return };
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("said before").await;
    let quiet = json!({"update": {"checkOnStart": false}, "discovery": {"mdns": {"mode": "off"}}});
    scene.write("client/.openclaw/openclaw.json", quiet.to_string());
    pane.resize(100, 120);
    let (node, script, url) = (node.display(), script.display(), &supervisor.url);
    pane.say(&format!("clear; HOME=$PWD/client OPENCLAW_OFFLINE=1 {node} {script} tui --url {url} --token {TOKEN}"));
    once_started(async || pane.screen().contains("ECHO: said before").then_some(())).await;
    let idle = async |text: &str| pane.finds(text, |screen| screen.contains(text) && screen.contains("| idle")).await;
    assert_lacks(idle("| m1 |").await, "failed");

    pane.say("hello there");
    idle("ECHO: hello there").await;

    pane.say("RUN: touch made");
    pane.sees("Allow once").await;
    assert_has(pane.screen(), ": touch made");
    // Its command line lists both kinds of approval, and must not find this one twice.
    assert_eq!(operator.call("plugin.approval.list", Value::Null).await, json!([]));
    pane.press(&["Up", "Up", "Enter"]);
    assert_has(idle("RESULT:").await, "allowed once");
    assert!(scene.read("made").is_some());

    pane.say("RUN: touch other");
    pane.sees("Allow once").await;
    let approval = operator.approval().await;
    operator.answer(&approval, "deny").await;
    pane.loses("Allow once").await;
    idle("denied").await;

    pane.say("SLOW: 600000");
    scene.model.hears("SLOW").await;
    pane.press(&["Escape"]);
    pane.sees("run aborted").await;

    for (command, answer) in [
        ("/model mock/m2", "model set to mock/m2"),
        ("/think high", "thinking set to high"),
        ("/verbose full", "verbose full"),
        ("/elevated on", "no session setting elevatedLevel"),
        ("/whoami", "an owner, and may approve"),
    ] {
        pane.paste(command);
        pane.press(&["Enter"]);
        pane.sees(answer).await;
    }
    pane.say("once more");
    // `/verbose` had it load the history over what it had shown.
    let screen = idle("ECHO: once more").await;
    for text in ["\nhello there", "ECHO: hello there", "RUN: touch made", "RESULT: Denied"] {
        assert_eq!(screen.matches(text).count(), 1, "{text:?} in {screen}");
    }
    let request = scene.model.last_request().await;
    assert_eq!((&request["model"], &request["reasoning_effort"]), (&json!("m2"), &json!("high")));

    pane.paste("/new");
    pane.press(&["Enter"]);
    pane.sees("new session: agent:main:tui-").await;
    pane.press(&["C-p"]);
    assert_has(pane.sees("just now").await, "Filter:");
}
