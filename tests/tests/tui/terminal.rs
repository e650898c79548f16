//! The terminal is as it was, however the program ends.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::json;

use crate::pane::Pane;

const MODES: &str = "#{alternate_on} #{mouse_any_flag} #{cursor_flag} #{wrap_flag}";

/// `exec` keeps the process id that the shell has written down.
async fn launch(pane: &Pane, scene: &Scene) -> Pid {
    pane.say("clear; stty -g > before; sh -c 'echo $$ > pid; exec openclaw-supervisor tui'");
    pane.sees("Give the agent a task").await;
    assert_eq!(pane.tell(MODES), "1 1 1 0");
    Pid::from_raw(std::fs::read_to_string(scene.root.join("pid")).unwrap().trim().parse().unwrap())
}

async fn assert_restored(pane: &Pane, status: u8) {
    pane.sees("shell>").await;
    pane.say("echo status $?; stty -g | cmp - before && echo modes' are back'");
    assert_has(pane.sees("modes are back").await, &format!("status {status}\n"));
    assert_eq!(pane.tell(MODES), "0 0 1 1");
}

#[tokio::test]
async fn every_way_out_gives_the_terminal_back() {
    let scene = Scene::new(json!({})).await;
    let Some(pane) = Pane::open(&scene) else { return };
    pane.say("openclaw-supervisor tui");
    pane.sees("cannot reach the supervisor").await;
    let _supervisor = scene.start().await;

    launch(&pane, &scene).await;
    pane.press(&["C-d"]);
    assert_restored(&pane, 0).await;
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT] {
        kill(launch(&pane, &scene).await, signal).unwrap();
        assert_restored(&pane, 128 + signal as u8).await;
    }

    let process = launch(&pane, &scene).await;
    pane.press(&["C-z"]);
    assert_restored(&pane, 128 + Signal::SIGTSTP as u8).await;
    pane.say("fg");
    pane.sees("Give the agent a task").await;
    pane.say("/mouse");
    pane.sees("The mouse selects.").await;
    assert_eq!(pane.tell(MODES), "1 0 1 0");

    drop(pane);
    let state = || std::process::Command::new("ps").args(["-o", "stat=", "-p", &process.to_string()]).output();
    let has_ended = async || matches!(state().unwrap().stdout.first(), None | Some(b'Z')).then_some(());
    eventually("the chat to end with its terminal", has_ended).await;
}

#[tokio::test]
async fn no_color_is_obeyed() {
    let scene = Scene::new(json!({})).await;
    let Some(pane) = Pane::open(&scene) else { return };
    let _supervisor = scene.start().await;
    pane.say("export NO_COLOR=1");
    pane.launch("--message '`code` and **bold**'").await;
    pane.settles_on("ECHO: code and bold").await;
    assert_has(pane.coloured(), "\x1b[1mbold");
    assert_lacks(pane.coloured(), "38;5");
}
