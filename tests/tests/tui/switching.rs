//! Commands, and the pickers of session, agent and model.

use openclaw_tests::{assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::pane::Desk;

fn two_of_each() -> Value {
    json!({"agents": {"entries": {"main": {}, "reviewer": {"model": "mock/m2"}}},
        "models": {"providers": {"mock": {"models": [{"id": "m1"}, {"id": "m2"}]}}}})
}

#[tokio::test]
async fn session_agent_and_model_are_picked_or_named() {
    let Some(mut desk) = Desk::open(two_of_each()).await else { return };
    let pane = &desk.pane;
    pane.say("in main");
    pane.settles_on("ECHO: in main").await;
    pane.say("/session Notes");
    assert_lacks(pane.sees("agent:main:notes · mock/m1").await, "in main");

    pane.press(&["C-l"]);
    pane.sees("› mock/m1 ").await;
    pane.press(&["Down", "Enter"]);
    pane.sees("agent:main:notes · mock/m2").await;
    pane.say("in notes");
    pane.settles_on("ECHO: in notes").await;
    assert_eq!(desk.scene.model.last_request().await["model"], "m2");

    pane.say("/agent nobody");
    pane.sees("there is no agent \"nobody\"; choose one of main, reviewer").await;
    pane.press(&["C-g"]);
    pane.sees("reviewer  mock/m2").await;
    pane.say("rev");
    pane.sees("agent:reviewer:main · mock/m2").await;
    pane.say("in review");
    pane.settles_on("ECHO: in review").await;
    assert_eq!(desk.operator.history("agent:reviewer:main", "user").await, ["in review"]);

    pane.say("/sessions");
    pane.sees("agent:main:notes").await;
    pane.say("main:main");
    assert_lacks(pane.sees("ECHO: in main").await, "in review");

    pane.say("/new fresh start");
    assert_has(pane.settles_on("ECHO: fresh start").await, "agent:main:tui-");
    assert_eq!(desk.operator.history("main", "user").await, ["in main"]);
}

#[tokio::test]
async fn commands_complete_and_are_answered_with_no_model() {
    let Some(desk) = Desk::open(json!({})).await else { return };
    let pane = &desk.pane;
    pane.write("/s");
    assert_has(pane.sees("/session").await, "/stop");
    pane.write("ta");
    pane.press(&["Tab", "Enter"]);
    pane.settles_on("› /status\n\n  Session: agent:main:main").await;
    pane.say("!echo '**as it is**'");
    pane.settles_on("\n  **as it is**").await;
    pane.say("/model nothing/known");
    pane.settles_on("✗").await;
    pane.say("/help");
    assert_has(pane.sees("unfold tool calls").await, "/compact");
    pane.say("/reset");
    assert_lacks(pane.settles_on("New conversation.").await, "unfold tool calls");
    assert_eq!(desk.scene.model.requests().await, [Value::Null; 0]);
}

#[tokio::test]
async fn flags_choose_where_to_begin_and_wrong_ones_name_the_fix() {
    let Some(desk) = Desk::open(two_of_each()).await else { return };
    let pane = &desk.pane;
    pane.say("/quit");
    pane.sees("shell>").await;
    pane.say("openclaw-supervisor tui --agent nobody; echo status $?");
    assert_has(pane.sees("status 1").await, "choose one of main, reviewer");
    pane.launch("--agent reviewer --session pr --thinking high --message 'look at this'").await;
    assert_has(pane.settles_on("ECHO: look at this").await, "agent:reviewer:pr");
    assert_eq!(desk.scene.model.last_request().await["reasoning_effort"], "high");
    assert_has(desk.scene.cli(&["tui"]).await.failure(), "needs a terminal");
}
