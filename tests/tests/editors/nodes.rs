//! Another machine, from an editor and over MCP.

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, assert_has, peers};
use serde_json::json;

use crate::driver::{Driver, project};
use crate::mcp::client;

#[tokio::test]
async fn an_editor_picks_a_node_and_an_mcp_client_runs_on_one_through_the_gate() {
    let scene = Scene::new(json!({})).await;
    let (folder, (supervisor, mut operator)) = (project(&scene), scene.run().await);
    let node = NodeHome::new(&scene, "buildbox");
    let _running = node.start(&supervisor).await;
    let on_node = node.work.to_str().unwrap();

    let Some(mut editor) = Driver::editor(&scene, &[]).await else { return };
    let opened = editor.call("session/new", json!({"cwd": folder, "mcpServers": []})).await;
    assert_eq!(opened["configOptions"][3]["options"][1]["value"], "buildbox");
    let session = &opened["sessionId"];
    let choice = |value: &str| json!({"sessionId": session, "configId": "node", "value": value});
    assert_has(editor.refusal("session/set_config_option", choice("nowhere")).await, "buildbox");
    editor.call("session/set_config_option", choice("buildbox")).await;
    let reply = editor.say(session, "RUN: pwd").await;
    assert_has(&reply, "does not work in");
    assert_has(&reply, &format!("RESULT: {on_node}"));
    editor.call("session/set_config_option", choice("default")).await;
    assert_eq!(editor.say(session, "RUN: ls").await, "RESULT: notes.txt");

    let Some(mut client) = client(&scene, &[peers::supervisor().to_str().unwrap(), "mcp"]) else { return };
    assert_eq!(client.tool("nodes_list", json!({})).await["nodes"][0]["displayName"], "buildbox");
    let command = |command: &str| json!({"node": "buildbox", "command": command});
    assert_has(&client.tool("node_run", command("pwd")).await["reply"], on_node);
    let run = client.tool("node_run", command("touch made && realpath made")).await;
    assert_eq!(run["status"], "awaiting_approval");
    let approval = operator.approval().await;
    assert_eq!(approval["request"]["machine"], "buildbox");
    operator.answer(&approval, "allow-once").await;
    let made = client.tool("run_wait", json!({"run_id": run["run_id"]})).await["reply"].take();
    assert_has(&made, on_node);
    assert!(std::path::Path::new(made.as_str().unwrap()).exists());
    assert_has(client.tool_error("node_run", json!({"node": "nowhere", "command": "pwd"})).await, "no node");
}
