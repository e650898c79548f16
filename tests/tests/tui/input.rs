//! The editor.

use std::os::unix::fs::PermissionsExt;

use openclaw_tests::{Scene, assert_has};
use serde_json::json;

use crate::pane::Desk;

#[tokio::test]
async fn lines_are_written_pasted_and_edited() {
    let Some(mut desk) = Desk::open(json!({})).await else { return };
    let pane = &desk.pane;
    pane.write("one");
    pane.press(&["C-j"]);
    pane.say("two\\");
    pane.write("three wrong");
    pane.press(&["C-w", "BSpace", "M-Enter"]);
    pane.paste("/exit\n\tindented\nlast");
    pane.sees("› one\n  two\n  three\n  /exit\n      indented\n  last\n").await;
    pane.press(&["Up", "Up", "Up", "C-a", "DC", "T", "Enter"]);
    pane.settles_on("ECHO: last").await;
    assert_eq!(desk.operator.history("main", "user").await, ["one\ntwo\nThree\n/exit\n\tindented\nlast"]);

    let long = format!("{}its final line", "a line of a long log\n".repeat(10_000));
    pane.paste(&long);
    pane.press(&["Enter"]);
    desk.scene.model.hears("its final line").await;
    assert_eq!(desk.operator.history("main", "user").await[1], long);
}

#[tokio::test]
async fn the_cursor_knows_wide_and_joined_characters() {
    let Some(mut desk) = Desk::open(json!({})).await else { return };
    let pane = &desk.pane;
    pane.write("日本e\u{301}🙂語");
    pane.press(&["Left", "Left"]);
    pane.finds("the cursor after the accent", |it| it.contains("語") && pane.tell("#{cursor_x}") == "7").await;
    pane.press(&["BSpace", "End"]);
    pane.write(&"字".repeat(40));
    let screen = pane.sees(&format!("› 日本🙂語{}\n  {}\n", "字".repeat(34), "字".repeat(6))).await;
    assert_eq!((screen.lines().count(), pane.tell("#{cursor_x}")), (40, "14".into()));
    pane.press(&["Enter"]);
    pane.settles_on("ECHO:").await;
    assert_eq!(desk.operator.history("main", "user").await, [format!("日本🙂語{}", "字".repeat(40))]);
}

#[tokio::test]
async fn history_keeps_the_draft_and_outlasts_the_program() {
    let Some(desk) = Desk::open(json!({})).await else { return };
    let pane = &desk.pane;
    for text in ["first", "second"] {
        pane.say(text);
        pane.settles_on(&format!("ECHO: {text}")).await;
    }
    pane.write("draft");
    pane.press(&["Up", "Up", "Up"]);
    pane.sees("─\n› first\n─").await;
    pane.press(&["Down", "Down"]);
    pane.sees("─\n› draft\n─").await;
    pane.press(&["C-c"]);
    assert_has(pane.sees("Ctrl+C again").await, "─\n›\n─");
    pane.press(&["C-c"]);
    pane.sees("shell>").await;

    let file = desk.scene.state.join("tui-history.jsonl");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let saved = std::fs::read_to_string(&file).unwrap();
    desk.scene.write(&file, format!("\u{feff}{}\"cut of", saved.replace('\n', "\r\n")));
    pane.launch("").await;
    pane.press(&["Up", "Up"]);
    pane.sees("─\n› first\n─").await;
}

#[tokio::test]
async fn a_burst_of_keys_is_taken_whole() {
    let Some(desk) = Desk::open(json!({})).await else { return };
    desk.pane.write(&format!("{}and no more", "word ".repeat(1500)));
    desk.pane.sees("no more").await;
}

#[tokio::test]
async fn a_plugins_command_is_offered_completed_and_explained() {
    let mut scene = Scene::new(json!({})).await;
    scene.add_greeter();
    let Some(Desk { pane, .. }) = &Desk::at(scene).await else { return };
    pane.write("/gre");
    pane.sees("say hello").await;
    pane.press(&["Tab", "x"]);
    pane.sees("› /greet x").await;
    pane.press(&["C-c"]);
    pane.say("/help");
    pane.finds("the help", |screen| screen.contains("Ctrl+O") && screen.contains("say hello")).await;
}
