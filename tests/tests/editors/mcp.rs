//! The official MCP client, over both transports.

use openclaw_tests::platforms::{Platform, User};
use openclaw_tests::{Scene, TOKEN, assert_has, connect_request, peers};
use serde_json::{Value, json};

use crate::chats::{ALICE, chat, on_telegram, sees};
use crate::driver::Driver;

pub fn client(scene: &Scene, arguments: &[&str]) -> Option<Driver> {
    Driver::start(scene, "mcp-client.mjs", "@modelcontextprotocol/sdk", arguments)
}

async fn token(scene: &Scene) -> String {
    scene.cli(&["mcp", "token"]).await.ok().trim().to_owned()
}

impl Driver {
    pub async fn tool(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.call("callTool", json!({"name": name, "arguments": arguments})).await;
        assert_eq!(result["isError"], false, "{result}");
        result["structuredContent"].take()
    }

    pub async fn tool_error(&mut self, name: &str, arguments: Value) -> Value {
        let mut result = self.call("callTool", json!({"name": name, "arguments": arguments})).await;
        assert_eq!(result["isError"], true, "{result}");
        result["content"].take()
    }
}

#[tokio::test]
async fn the_official_client_lists_and_calls_our_tools_over_both_transports() {
    let (scene, telegram) = on_telegram(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    chat(&telegram, User::Alice, ALICE, "marmot").await;
    let (program, url, token) =
        (peers::supervisor(), format!("http://127.0.0.1:{}/mcp", scene.port), token(&scene).await);

    for (way, arguments) in [("stdio", [program.to_str().unwrap(), "mcp"]), ("http", [&url, &token])] {
        let Some(mut client) = client(&scene, &arguments) else { return };
        let tools = client.call("listTools", json!({})).await["tools"].take();
        let names: Vec<_> = tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect();
        let expected = "agents_list agent_run run_wait run_cancel conversations_list messages_read messages_send nodes_list node_run";
        assert_eq!(names.join(" "), expected);
        assert_eq!(client.tool("agents_list", json!({})).await["agents"][0]["id"], "main");

        let hello = json!({"message": "hello", "session_key": way, "idempotency_key": way});
        for _ in 0..2 {
            assert_eq!(client.tool("agent_run", hello.clone()).await["reply"], "ECHO: hello");
        }
        for word in ["one", "two"] {
            let blanks = json!({"message": word, "agent": "", "session_key": "", "idempotency_key": ""});
            let run = client.tool("agent_run", blanks).await;
            assert_eq!(
                (&run["reply"], &run["session_key"]),
                (&json!(format!("ECHO: {word}")), &json!("agent:main:mcp"))
            );
        }
        let found = client.tool("conversations_list", json!({"search": way})).await;
        let read = client.tool("messages_read", json!({"session_key": found["conversations"][0]["session_key"]})).await;
        let texts: Vec<_> = read["messages"].as_array().unwrap().iter().map(|message| &message["text"]).collect();
        assert_eq!(texts, ["hello", "ECHO: hello"]);

        let alice = telegram.sender_id(User::Alice).parse::<u64>().unwrap();
        let named =
            json!({"channel": "telegram", "to": alice, "text": format!("named by {way}"), "idempotency_key": way});
        assert_eq!(client.tool("messages_send", named.clone()).await["status"], "sent");
        assert_eq!(client.tool("messages_send", named).await["status"], "repeat");
        client.tool("messages_send", json!({"session_key": "main", "text": format!("reply by {way}")})).await;
        sees(&telegram, ALICE, &format!("named by {way}")).await;
        sees(&telegram, ALICE, &format!("reply by {way}")).await;

        let run = client.tool("agent_run", json!({"message": format!("RUN: touch {way}")})).await;
        assert_eq!((&run["status"], &run["asks"]), (&json!("awaiting_approval"), &json!(format!("touch {way}"))));
        let approval = operator.approval().await;
        operator.answer(&approval, "allow-once").await;
        assert_eq!(client.tool("run_wait", json!({"run_id": run["run_id"]})).await["status"], "ok");
        assert!(scene.read(way).is_some());

        let run = client.tool("agent_run", json!({"message": "SLOW: 600000", "wait_seconds": 0})).await;
        assert_eq!(run["status"], "running");
        client.tool("run_cancel", json!({"run_id": run["run_id"]})).await;
        assert_eq!(client.tool("run_wait", json!({"run_id": run["run_id"]})).await["status"], "aborted");
        assert_has(client.tool_error("agent_run", json!({"prompt": "hello"})).await, "unknown field `prompt`");
        assert_has(client.tool_error("agent_run", json!({"message": "hi", "agent": "x"})).await, "unknown agent");
        assert_eq!(client.refusal("callTool", json!({"name": "permissions_respond"})).await["code"], -32602);
    }
}

#[tokio::test]
async fn its_credential_approves_nothing_and_opens_no_other_door() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let status = async |path: &str, token: &str, origin: Option<&str>| {
        let request = reqwest::Client::new().post(format!("http://127.0.0.1:{}/{path}", scene.port)).bearer_auth(token);
        let request = origin.into_iter().fold(request, |request, origin| request.header("origin", origin));
        let request = request.header("accept", "application/json, text/event-stream");
        request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})).send().await.unwrap().status()
    };
    assert_eq!(status("mcp", "", None).await, 401, "there is no token yet");
    let token = token(&scene).await;
    assert_eq!(status("mcp", &token, None).await, 200);
    assert_eq!(status("mcp", &token, Some("https://site.test")).await, 403);
    assert_eq!(status("mcp", TOKEN, None).await, 401);
    assert_eq!(status("rpc", &token, None).await, 401);
    let mut connect = connect_request(&["operator.approvals"]);
    connect.auth.token = Some(token.clone());
    let endpoint = openclaw_protocol::client::Endpoint { url: supervisor.url.clone(), connect, device: None };
    assert_has(openclaw_protocol::client::Client::connect(endpoint).await.err().unwrap(), "token mismatch");

    let program = peers::supervisor();
    let Some(mut client) = client(&scene, &[program.to_str().unwrap(), "mcp", "serve", "--no-start"]) else { return };
    let run = client.tool("agent_run", json!({"message": "RUN: touch made"})).await;
    let approval = operator.approval().await;
    let id = approval["id"].as_str().unwrap();
    let approve = json!({"message": format!("/approve {id} allow-always")});
    assert_has(client.tool_error("agent_run", approve).await, "You may not approve");
    assert_eq!(operator.approval().await["id"], id);

    // A wait outlasts the supervisor.
    let waiting = client.send("callTool", json!({"name": "run_wait", "arguments": {"run_id": run["run_id"]}})).await;
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.answer(&approval, "deny").await;
    assert_eq!(client.result(waiting).await["structuredContent"]["status"], "ok");
    assert_eq!(scene.read("made"), None);

    scene.cli(&["mcp", "token", "--rotate"]).await.ok();
    assert_eq!(status("mcp", &token, None).await, 401);
    client.tool("agents_list", json!({})).await;
}
