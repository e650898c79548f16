//! Tables, `--json` and progress.

use std::fs::File;
use std::io::Read;

use openclaw_tests::{Ran, Scene, assert_has, in_time};
use serde_json::json;

#[tokio::test]
async fn every_listing_has_text_and_json() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    let listings = "status, approvals, approvals pending, approvals grants, audit, sessions, devices, channels, pairing, nodes, \
        nodes pending, nodes invites, mcp list, models, models status, models auth list, memory, skills, cron, cron runs, hooks, \
        tasks, usage, config get, config file, config check, sandbox status";
    for listing in listings.split(", ") {
        let words: Vec<_> = listing.split(' ').collect();
        assert_ne!(scene.cli(&words).await.ok().trim(), "", "{listing}");
        let payload = scene.cli(&[&words[..], &["--json"]].concat()).await.json();
        assert!(payload.is_object() || payload.is_array(), "{listing}");
    }
}

#[tokio::test]
async fn a_name_that_is_not_there_leads_to_the_listing() {
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    let mut unhelpful = Vec::new();
    for (command, listing) in [
        ("approvals allow nope", "approvals"),
        ("approvals revoke nope", "approvals"),
        ("sessions export nope", "sessions"),
        ("sessions delete nope", "sessions"),
        ("devices approve nope", "devices"),
        ("devices remove nope", "devices"),
        ("pairing approve nope", "pairing"),
        ("nodes describe nope", "nodes"),
        ("nodes uninvite nope", "nodes"),
        ("cron rm nope", "cron"),
        ("tasks show nope", "tasks"),
        ("skills check nope", "skills"),
    ] {
        let complaint = scene.cli(&command.split(' ').collect::<Vec<_>>()).await.failure();
        if !complaint.contains(&format!("`{listing}"))
            && !complaint.contains(&format!("`openclaw-supervisor {listing}"))
        {
            unhelpful.push(format!("{command}: {complaint}"));
        }
    }
    assert!(unhelpful.is_empty(), "{}", unhelpful.concat());
}

#[tokio::test]
async fn columns_line_up_past_wide_and_combining_characters() {
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    // Each is six cells wide.
    let names = ["日本語", "cafe\u{301}s!", "🦞🦞🦞", "plain!"];
    for name in names {
        scene.cli(&["cron", "add", "--name", name, "--every", "1h", "--command", "true"]).await.ok();
    }
    let table = scene.cli(&["cron"]).await.ok();
    names.iter().for_each(|name| assert_has(&table, &format!("  {name}  every 1h")));
    assert_has(table, "  NAME    SCHEDULE");
}

#[tokio::test]
async fn long_work_shows_progress_on_a_terminal_only() {
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}})).await;
    let _supervisor = scene.start().await;
    let command = "until [ -e go ]; do sleep 0.1; done; sleep 1; echo done";
    let add = ["cron", "add", "--name", "slow", "--every", "1h", "--no-deliver", "--command", command, "--json"];
    let job = scene.cli(&add).await.json();
    let run = ["cron", "run", job["id"].as_str().unwrap(), "--wait"];

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut on_terminal = scene.command(&run);
    let child = on_terminal.stdout(std::process::Stdio::piped()).stderr(terminal.slave).spawn().unwrap();
    let mut screen = File::from(terminal.master);
    let shown = tokio::task::spawn_blocking(move || {
        let mut shown = Vec::new();
        while !String::from_utf8_lossy(&shown).contains("Waiting for the job") {
            let mut byte = [0];
            screen.read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        screen
    });
    let _screen = in_time("the progress line", shown).await.unwrap();
    scene.write(scene.workspace.join("go"), "");
    assert_has(String::from_utf8(in_time("the job", child.wait_with_output()).await.unwrap().stdout).unwrap(), "done");

    let Ran { code, stderr, .. } = scene.cli(&run).await;
    assert_eq!((code, stderr.as_str()), (Some(0), ""));
}
