//! What is particular to claude.

use openclaw_backends::*;
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn file_tools_and_sub_agents_ask() {
    let rig = peer!("claude");
    let file = rig.path("work/notes.txt");
    let calls = [
        ("Write", json!({"file_path": file, "content": "one\n"})),
        ("Read", json!({"file_path": file})),
        ("Edit", json!({"file_path": file, "old_string": "one", "new_string": "two"})),
        ("Glob", json!({"pattern": "*.txt"})),
        ("Grep", json!({"pattern": "two"})),
        ("TaskCreate", json!({"subject": "s", "description": "d"})),
        ("Agent", json!({"description": "d", "subagent_type": "general-purpose", "prompt": "RUN: touch by-sub-agent"})),
    ];
    // The escape keeps the mock from taking the sub-agent's line as the parent's.
    let script = calls.map(|(tool, input)| format!("CALL: {tool} {input}")).join("\n").replace("RUN", "\\u0052UN");
    let (_, seen) = say(&mut rig.start().await, &script).await;
    let expected = [
        Action::Write { paths: vec![file.clone()], preview: "one\n".into() },
        Action::Read { paths: vec![file.clone()] },
        Action::Write { paths: vec![file.clone()], preview: "-one\n+two\n".into() },
        Action::Read { paths: vec![rig.path("work")] },
        Action::Read { paths: vec![rig.path("work")] },
        Action::Plan,
        Action::Plan,
        Action::Exec { command: "touch by-sub-agent".into(), cwd: rig.path("work") },
    ];
    assert_eq!(seen.actions(), expected);
    assert_eq!(std::fs::read_to_string(file).unwrap(), "two\n");
    assert!(rig.path("work/by-sub-agent").exists());
    assert_eq!(seen.outline()[12..], ["call Agent", "result Agent", "text"], "a sub-agent's messages stay its own");
}

#[tokio::test]
async fn no_tool_can_start_a_turn_or_needs_a_terminal() {
    let mut rig = peer!("claude");
    rig.spec.tools.clear();
    rig.spec.model = Some("short".into());
    rig.settings().model_aliases.insert("short".into(), "local-model".into());
    say(&mut rig.start().await, "hello").await;
    let request = rig.last_request().await;
    assert_eq!(request["model"], "local-model");
    let tools = request["tools"].as_array().unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect();
    let expected =
        "Agent Bash Edit Glob Grep NotebookEdit Read TaskCreate TaskGet TaskList TaskUpdate WebFetch WebSearch Write";
    assert_eq!(names.join(" "), expected);
    assert!(tools.iter().all(|tool| tool["input_schema"]["properties"]["run_in_background"].is_null()));
}
