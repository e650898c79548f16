//! Cards in the conversation, and who may answer them when.

use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, on_all_backends};
use serde_json::{Value, json};

use crate::pane::Desk;

on_all_backends!(a_turn_asks_and_goes_on_once_allowed);
async fn a_turn_asks_and_goes_on_once_allowed(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, json!({})).await else { return };
    let Some(mut desk) = Desk::at(scene).await else { return };
    desk.pane.say("hello there");
    desk.pane.settles_on("ECHO: hello there").await;

    desk.pane.say("RUN: sh -c 'echo $((6 * 7)) | tee made'");
    let screen = desk.pane.sees("y allow once").await;
    assert_has(&screen, "┃ May this run?\n┃ sh -c 'echo $((6 * 7)) | tee made'");
    assert_has(&screen, "┃ Why");
    assert_eq!(desk.scene.read("made"), None);

    desk.pane.say("y");
    let screen = desk.pane.settles_on("RESULT:").await;
    assert_has(&screen, "● $ sh -c");
    assert_has(&screen, "allowed once by operator (tui)");
    assert_lacks(&screen, "May this run?");
    assert_eq!(screen.matches("RESULT:").count(), 1);
    assert_eq!(desk.scene.read("made").as_deref(), Some("42\n"));
    assert_eq!(desk.operator.history("main", "user").await.len(), 2);
}

#[tokio::test]
async fn a_shell_command_can_be_denied_or_allowed_for_good() {
    let Some(desk) = Desk::open(json!({})).await else { return };
    desk.pane.say("! touch one");
    desk.pane.sees("n deny").await;
    desk.pane.say("n");
    desk.pane.settles_on("denied by operator (tui): touch one").await;
    assert_eq!(desk.scene.read("one"), None);

    desk.pane.say("! touch two");
    desk.pane.sees("a always").await;
    desk.pane.say("a");
    desk.pane.settles_on("allowed always").await;
    desk.pane.say("! touch two && ls -1 two one");
    desk.pane.settles_on("No such file").await;
    assert!(desk.scene.read("two").is_some());
}

#[tokio::test]
async fn an_answer_counts_only_for_the_card_that_it_was_begun_under() {
    let Some(mut desk) = Desk::open(json!({})).await else { return };
    desk.pane.write("yes");
    desk.pane.sees("› yes").await;
    desk.operator.send("main", "! touch first").await;
    desk.pane.sees("┃ touch first").await;
    desk.pane.press(&["Enter"]);
    desk.pane.sees("Read this approval first").await;
    let first = desk.operator.approval().await;

    desk.operator.send("other", "! touch second").await;
    desk.pane.sees("1 more after this").await;
    desk.pane.write("y");
    desk.pane.sees("› y\n").await;
    desk.operator.answer(&first, "deny").await;
    assert_has(desk.pane.sees("┃ touch second").await, "agent:main:other");
    desk.pane.press(&["Enter"]);
    desk.pane.sees("Read this approval first").await;

    // Words that begin like an answer are a message.
    desk.pane.say("and now?");
    desk.pane.sees("ECHO: and now?").await;
    assert_eq!(desk.operator.call("exec.approval.list", Value::Null).await[0]["request"]["command"], "touch second");
    assert_eq!((desk.scene.read("first"), desk.scene.read("second")), (None, None));

    desk.pane.say("y");
    desk.pane.sees("allowed once by operator (tui): touch second").await;
    desk.pane.say("yes");
    desk.pane.sees("ECHO: yes").await;
}

#[tokio::test]
async fn a_card_taller_than_the_screen_says_so_and_can_be_read_whole() {
    let Some(mut desk) = Desk::open(json!({})).await else { return };
    desk.operator.send("main", &format!("! touch hidden\n{}", "echo harmless\n".repeat(50))).await;
    assert_lacks(desk.pane.sees("Scroll for the rest").await, "┃ touch hidden");
    desk.pane.press(&["Home"]);
    desk.pane.sees("┃ touch hidden").await;
    desk.pane.resize(30, 20);
    desk.pane.sees("Scroll · y a n then Enter").await;
}
