//! The system prompt, transcripts, resets and the archive.

use std::os::unix::fs::symlink;

use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

#[tokio::test]
async fn the_system_prompt_is_stable_ordered_and_within_budget() {
    let scene = Scene::new(json!({"agents": {"defaults": {"bootstrapMaxChars": 200}}})).await;
    for (name, text) in
        [("MEMORY.md", "m".repeat(5000)), ("SOUL.md", "\u{feff}be\r\nkind".into()), ("AGENTS.md", "use tabs".into())]
    {
        scene.write(scene.workspace.join(name), text);
    }
    symlink("AGENTS.md", scene.workspace.join("CLAUDE.md")).unwrap();
    symlink(scene.write("private", "outside the workspace"), scene.workspace.join("USER.md")).unwrap();
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("one").await;
    operator.ask("two").await;

    let requests = scene.model.requests().await;
    let (first, second) = (requests[0]["messages"].as_array().unwrap(), requests[1]["messages"].as_array().unwrap());
    assert_eq!((&first[..], &requests[0]["tools"]), (&second[..first.len()], &requests[1]["tools"]));
    let prompt = first[0]["content"].as_str().unwrap();
    let headings: Vec<_> = prompt.lines().filter_map(|line| line.strip_prefix("# ")?.split(' ').next()).collect();
    assert_eq!(headings, ["AGENTS.md", "SOUL.md", "USER.md", "MEMORY.md"]);
    assert_has(prompt, "\n\nbe\nkind\n\n");
    assert_has(prompt, "MEMORY.md (cut to fit");
    assert_lacks(prompt, &"m".repeat(200));
    assert_lacks(prompt, "outside the workspace");
}

#[tokio::test]
async fn export_writes_a_linked_transcript_through_resets() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let long = format!("{}\nend", "x".repeat(700_000));
    for text in ["RUN: echo hi", "/reset", &long, &long] {
        operator.ask(text).await;
    }
    let jsonl = scene.cli(&["sessions", "export", "main"]).await.ok();
    let lines: Vec<Value> = jsonl.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let kinds: Vec<_> =
        lines.iter().map(|line| line["message"]["role"].as_str().or(line["type"].as_str()).unwrap()).collect();
    assert_eq!(
        kinds,
        ["session", "user", "assistant", "toolResult", "assistant", "reset", "user", "assistant", "user", "assistant"]
    );
    assert_eq!(
        (&lines[0]["version"], &lines[0]["cwd"], &lines[1]["parentId"]),
        (&json!(4), &json!(scene.workspace), &Value::Null)
    );
    assert!(lines[1..].windows(2).all(|pair| pair[1]["parentId"] == pair[0]["id"]));
    assert_eq!(lines[1]["message"]["content"], "RUN: echo hi");
    assert_eq!(lines[2]["message"]["content"][0]["arguments"], json!({"command": "echo hi"}));

    let page = operator.call("chat.history", json!({"sessionKey": "main", "limit": 1})).await;
    assert_eq!(
        (&page["hasMore"], &page["totalMessages"], &page["messages"][0]["__openclaw"]["seq"]),
        (&json!(true), &json!(4), &json!(4))
    );
    assert_has(scene.cli(&["sessions", "export", "other"]).await.failure(), "no session agent:main:other");
}

#[tokio::test]
async fn old_sessions_start_afresh_and_older_ones_are_archived() {
    let scene = Scene::new(json!({"session": {"reset": {"mode": "daily"}, "maintenance": {"pruneAfter": "7d"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    for name in ["today", "yesterday", "bygone"] {
        operator.ask_in(name, &format!("said in {name}")).await;
    }
    supervisor.terminate().await;
    // There is no other way to let days pass.
    let database = rusqlite::Connection::open(scene.state.join("state.db")).unwrap();
    for (name, days) in [("yesterday", 2), ("bygone", 8)] {
        let sql = "UPDATE sessions SET updated_at = updated_at - ?1, last_turn_at = last_turn_at - ?1 WHERE key = 'agent:main:' || ?2";
        assert_eq!(database.execute(sql, (days * 86_400_000_i64, name)).unwrap(), 1);
    }

    let (_supervisor, mut operator) = scene.run().await;
    eventually("the pruning", async || (scene.cli(&["sessions", "--json"]).await.json()["count"] == 2).then_some(()))
        .await;
    let archived = std::fs::read_dir(scene.state.join("archive")).unwrap().next().unwrap().unwrap().path();
    assert_has(std::fs::read_to_string(archived).unwrap(), "ECHO: said in bygone");
    operator.ask_in("yesterday", "hello").await;
    assert_lacks(scene.model.last_request().await, "said in");
    assert_has(scene.cli(&["sessions", "export", "yesterday"]).await.ok(), r#""reason":"daily""#);

    operator.send("today", "! touch busy").await;
    operator.approval().await;
    assert_has(scene.cli(&["sessions", "delete", "today"]).await.failure(), "stop it first");
    assert_has(scene.cli(&["sessions", "delete", "yesterday"]).await.ok(), "archive");
}

#[tokio::test]
async fn each_agent_has_its_own_sessions_and_workspace() {
    let agents = json!({"list": [{"id": "Home"}, {"id": "work", "default": true, "workspace": "~/job"}]});
    let scene = Scene::new(json!({"agents": agents})).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.call("agents.list", Value::Null).await["defaultId"], "work");
    assert_eq!(scene.cli(&["send", "! pwd"]).await.ok().trim(), scene.home.join("job").to_str().unwrap());
    assert_has(scene.cli(&["send", "--agent", "home", "--session", "Notes", "! pwd"]).await.ok(), "workspace-home");
    let listed = scene.cli(&["sessions", "list", "--agent", "home", "--json"]).await.json();
    assert_eq!((&listed["count"], &listed["sessions"][0]["key"]), (&json!(1), &json!("agent:home:notes")));
    assert_has(
        scene.cli(&["send", "--agent", "home", "--session", "agent:work:x", "hi"]).await.failure(),
        "does not belong",
    );
}

#[tokio::test]
async fn a_photo_a_long_paste_or_an_absurd_tool_call_costs_no_memory() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("remember the zebra").await;
    operator.ask(&format!("{}\npasted", "x".repeat(400_000))).await;
    operator.ask(&format!(r#"CALL: read {{"path": {}{}}}"#, "[".repeat(124), "]".repeat(124))).await;
    let photo = json!([{"mimeType": "image/jpeg", "content": format!("/9j/{}", "QUJD".repeat(100_000))}]);
    operator.call("chat.send", json!({"message": "look", "idempotencyKey": "photo", "attachments": photo})).await;
    operator.reply("photo").await;
    for _ in 0..4 {
        operator.ask("next").await;
        let request = scene.model.last_request().await.to_string();
        assert_eq!((request.contains("remember the zebra"), request.contains("QUJDQUJD")), (true, true));
    }
    assert_eq!(operator.history("main", "user").await[1].len(), 400_007, "the transcript stays whole");
}

#[tokio::test]
async fn a_session_that_the_send_policy_denies_says_nothing() {
    let policy = json!({"rules": [{"action": "deny", "match": {"keyPrefix": "quiet"}}]});
    let scene = Scene::new(json!({"session": {"sendPolicy": policy}})).await;
    let _supervisor = scene.start().await;
    assert_has(scene.cli(&["send", "--session", "quiet", "hello"]).await.failure(), "sendPolicy");
    assert_eq!(scene.cli(&["send", "hello"]).await.ok(), "ECHO: hello\n");
}
