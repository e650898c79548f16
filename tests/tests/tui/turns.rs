//! Streaming, stopping, other people's turns, and a supervisor that goes away.

use openclaw_tests::{assert_has, assert_lacks};
use serde_json::json;

use crate::dictation::Dictation;
use crate::pane::Desk;

#[tokio::test]
async fn a_reply_streams_around_its_tool_call_and_can_be_joined_halfway() {
    let (scene, model) = Dictation::scene().await;
    let Some(desk) = Desk::at(scene).await else { return };
    desk.pane.say("go");
    model.say("First I **look** around. ");
    assert_has(desk.pane.sees("First I look").await, "Esc stops");
    model.call("exec", json!({"command": "echo found"}));
    model.say("Then I tell you ");
    desk.pane.sees("Then I tell").await;

    desk.pane.press(&["C-d"]);
    desk.pane.sees("The turn goes on").await;
    desk.pane.launch("").await;
    assert_has(desk.pane.sees("│ found").await, "Esc stops");
    model.say("the rest ");
    assert_eq!(desk.pane.sees("Then I tell you the").await.matches("First I").count(), 1);
    model.end("of it.");
    let whole =
        "› go\n\n  First I look around.\n\n● $ echo found\n  │ found\n\n  Then I tell you the rest of it.\n\n\n";
    desk.pane.settles_on(whole).await;
}

#[tokio::test]
async fn escape_stops_a_turn_and_what_waits_behind_it() {
    let Some(mut desk) = Desk::open(json!({})).await else { return };
    desk.pane.say("SLOW: 600000");
    desk.scene.model.hears("SLOW").await;
    desk.pane.say("later");
    desk.pane.sees("› later  (queued)").await;
    desk.pane.press(&["Escape"]);
    assert_eq!(desk.pane.settles_on("Stopped.").await.matches("Stopped.").count(), 1);
    desk.pane.say("again");
    desk.pane.settles_on("ECHO: again").await;
    assert_eq!(desk.operator.history("main", "assistant").await, ["ECHO: again"]);
}

#[tokio::test]
async fn a_message_steered_into_a_turn_is_shown_once_in_its_place() {
    let (scene, model) = Dictation::scene().await;
    let Some(desk) = Desk::at(scene).await else { return };
    desk.pane.say("go");
    model.say("Looking now. ");
    desk.pane.sees("Looking").await;
    desk.pane.say("and hurry");
    desk.pane.sees("(queued)").await;
    model.call("exec", json!({"command": "echo found"}));
    model.end("Both done.");
    let screen = desk.pane.settles_on("│ found\n\n› and hurry\n\n  Both done.\n\n\n").await;
    assert_eq!((screen.matches("Both done").count(), screen.matches("and hurry").count()), (1, 1));
}

#[tokio::test]
async fn other_clients_turns_appear_and_failures_are_told() {
    let Some(mut desk) = Desk::open(json!({"limits": {"messageBytes": 100}})).await else { return };
    desk.operator.ask_in("elsewhere", "not for here").await;
    desk.operator.ask("THINK: a private thought\nfrom afar").await;
    let screen = desk.pane.settles_on("ECHO: from afar").await;
    assert_has(&screen, "› operator (test): THINK");
    assert_lacks(&screen, "not for here");
    assert_lacks(&screen, "~ a private thought");
    desk.pane.press(&["C-t"]);
    desk.pane.sees("~ a private thought").await;

    desk.pane.say("FAIL: 400");
    desk.pane.settles_on("mock failure 400").await;
    desk.pane.say(&"long ".repeat(30));
    let screen = desk.pane.settles_on("Not sent: the message is over the limit").await;
    assert_has(screen, "─\n› long long");
}

#[tokio::test]
async fn it_outlasts_a_crash_with_its_approval_and_what_was_typed_meanwhile() {
    let Some(Desk { scene, supervisor, pane, .. }) = Desk::open(json!({})).await else { return };
    pane.say("! touch made");
    pane.sees("y allow once").await;
    supervisor.kill().await;
    pane.sees("Reconnecting").await;
    pane.say("while you were out");
    pane.sees("(not sent yet)").await;

    let (_supervisor, mut operator) = scene.run().await;
    pane.finds("the card again", |screen| screen.contains("y allow once") && screen.contains("(queued)")).await;
    pane.say("y");
    let screen = pane.settles_on("ECHO: while you were out").await;
    assert_eq!((screen.matches("› ! touch made").count(), screen.matches("› while you").count()), (1, 1));
    assert!(scene.read("made").is_some());
    assert_eq!(operator.history("main", "user").await, ["! touch made", "while you were out"]);
}
