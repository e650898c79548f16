//! The life of a stdio server, its sandbox, and its faults.

use openclaw_tests::platforms::User;
use openclaw_tests::stage::{ALICE, BOB, Stage, telegram};
use openclaw_tests::{
    Backend, Operator, PATIENCE, Scene, Supervisor, assert_has, assert_lacks, eventually, merge, processes,
};
use serde_json::{Value, json};

use crate::{call, names, offered};

const SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/mcp-server.mjs");

fn entry(more: Value) -> Value {
    let mut entry = json!({"command": "node", "args": [SERVER], "connectionTimeoutMs": PATIENCE.as_millis()});
    merge(&mut entry, more);
    entry
}

fn servers(servers: Value) -> Value {
    json!({"mcp": {"servers": servers}, "tools": {"alsoAllow": ["bundle-mcp"]}})
}

fn running(supervisor: &Supervisor) -> Vec<processes::Process> {
    let mut all = processes::descendants(supervisor.id);
    all.retain(|process| process.command.contains(SERVER));
    all
}

/// `None` while the server is failing.
async fn state(scene: &Scene, operator: &mut Operator) -> Option<Value> {
    let block: Value = serde_json::from_str(call(scene, operator, "odd__state {}").await.lines().nth(1)?).ok()?;
    serde_json::from_str(block["result"].as_str()?).ok()
}

#[tokio::test]
async fn a_server_starts_when_needed_follows_a_reload_and_ends_when_idle() {
    let mut scene = Scene::new(servers(json!({"odd": entry(json!({"env": {"PLAIN": 1}}))}))).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("! true").await;
    assert!(running(&supervisor).is_empty());

    let tools = offered(&scene, &mut operator).await;
    assert_eq!(tools.len(), 11);
    for tool in &tools {
        let name = tool["name"].as_str().unwrap();
        assert!(name.len() <= 49 && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)), "{name}");
        assert_eq!(tool["parameters"], json!({"type": "object", "properties": {"path": {"type": "string"}}}));
    }
    for (index, result) in [(8, "with a dot"), (9, "with a slash"), (10, "long")] {
        let name = tools[index]["name"].as_str().unwrap();
        assert_has(call(&scene, &mut operator, &format!("{name} {{}}")).await, &format!("\"result\":\"{result}\""));
    }
    assert_eq!(call(&scene, &mut operator, "odd__escape {}").await.matches("<<<END_UNTRUSTED>>>").count(), 1);
    call(&scene, &mut operator, "odd__grow {}").await;
    eventually("the new tool", async || names(&scene, &mut operator).await.pop().filter(|name| name == "odd__grown"))
        .await;

    // An edit elsewhere leaves it running; a policy can name a tool by its whole name.
    let first = state(&scene, &mut operator).await.unwrap();
    assert_eq!(first["env"], "1");
    scene.reconfigure(json!({"tools": {"deny": ["odd__di*", format!("odd__{}", "long_".repeat(20))]}})).await;
    assert_eq!(names(&scene, &mut operator).await.len(), 10);
    assert_eq!(state(&scene, &mut operator).await.unwrap()["processId"], first["processId"]);

    let old = running(&supervisor);
    scene.reconfigure(json!({"mcp": {"servers": {"odd": {"env": {"PLAIN": "two"}}}}})).await;
    processes::wait_until_gone(&old).await;
    assert_eq!(state(&scene, &mut operator).await.unwrap()["env"], "two");

    let old = running(&supervisor);
    scene.reconfigure(json!({"mcp": {"sessionIdleTtlMs": 1}})).await;
    processes::wait_until_gone(&old).await;
    scene.reconfigure(json!({"mcp": {"sessionIdleTtlMs": 0}})).await;
    assert_has(names(&scene, &mut operator).await.join(" "), "odd__state");
    assert!(running(&supervisor).is_empty(), "its tools are known, so only a call starts it");
    state(&scene, &mut operator).await.unwrap();

    let tree = running(&supervisor);
    assert!(!tree.is_empty());
    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
}

#[tokio::test]
async fn a_server_and_an_agent_are_out_of_each_others_reach() {
    let token = "dummy-mcp-token-0123456789";
    let mut scene = Scene::new(servers(json!({
        "odd": entry(json!({"env": {"API_TOKEN": "${MCP_TOKEN}", "DATABASE_URL": "postgres://app:dummy-db-word@db/app"}})),
        "openclaw": entry(json!({"sandbox": {"workspaceAccess": "ro"}, "toolFilter": {"include": ["cat"]}})),
        "unset": entry(json!({"env": {"API_TOKEN": "${NOT_SET}"}})),
        "oauth": {"url": "http://127.0.0.1:1/mcp", "auth": "oauth"},
        "others": entry(json!({"agents": ["reviewer"]})),
        "ODD": entry(json!({})),
    })))
    .await;
    scene.configure(json!({"tools": {"exec": {"security": "full"}}}));
    scene.env.push(("MCP_TOKEN".into(), token.into()));
    let note = scene.write(scene.workspace.join("note"), "in the workspace");
    let (_supervisor, mut operator) = scene.run().await;
    let mut prefixes: Vec<_> =
        names(&scene, &mut operator).await.iter().map(|name| name.split("__").next().unwrap().to_owned()).collect();
    prefixes.dedup();
    assert_eq!(prefixes, ["odd", "openclaw-server"]);
    let listed = scene.cli(&["mcp", "list", "--json"]).await.json()["servers"].take();
    assert_eq!(
        listed[1],
        json!({"name": "openclaw", "state": "running", "error": null, "tools": ["openclaw-server__cat"]})
    );
    assert_has(&listed[2]["error"], "NOT_SET");
    assert_has(scene.cli(&["mcp", "list"]).await.ok(), "oauth: OAuth is not supported");
    assert_has(scene.log(), "this server is off: OAuth is not supported");
    assert_has(scene.log(), "mcp.servers.ODD: this server is off: its tools would be named like");

    let cat = |server: &str, path| format!("{server}__cat {}", json!({"path": path}));
    assert_has(call(&scene, &mut operator, &cat("odd", &note)).await, "EACCES");
    assert_has(call(&scene, &mut operator, &cat("openclaw-server", &note)).await, "in the workspace");
    assert_has(call(&scene, &mut operator, &cat("openclaw-server", &scene.config_file())).await, "EACCES");
    let told = call(&scene, &mut operator, "odd__secret {}").await;
    assert_has(told, "it is [redacted], for postgres://app:[redacted]@db/app");

    let home = state(&scene, &mut operator).await.unwrap()["home"].take();
    let look = format!("RUN: ls {home} 2>&1 | grep -c denied; cat /proc/*/environ 2>/dev/null | grep -ac API_TOKEN=");
    assert_has(operator.ask(&look).await, "RESULT: 1\n0");
}

#[tokio::test]
async fn a_dead_or_slow_server_costs_little_and_comes_back() {
    let way = |way: &str| entry(json!({"args": [SERVER, way]}));
    let mut mute = way("mute");
    mute["connectionTimeoutMs"] = json!(500);
    let mut scene = Scene::new(servers(json!({
        "mute": mute, "flood": way("flood"), "crash": way("crash"), "missing": {"command": "no-such-server"},
        "odd": entry(json!({})),
    })))
    .await;
    let (_supervisor, mut operator) = scene.run().await;
    assert!(names(&scene, &mut operator).await.iter().all(|name| name.starts_with("odd__")));
    for told in ["not ready within 500ms", "more than 100,000 lines", "no database", "no-such-server\\\" was not found"]
    {
        eventually(told, async || scene.log().contains(told).then_some(())).await;
    }
    let rest = json!({"mute": null, "flood": null, "crash": null, "missing": null, "odd": {"requestTimeoutMs": 2000}});
    scene.reconfigure(json!({"mcp": {"servers": rest}})).await;

    let mut before = eventually("the server", async || state(&scene, &mut operator).await).await;
    assert_has(call(&scene, &mut operator, "odd__wait {}").await, "no answer within 2s (requestTimeoutMs)");
    let is_cancelled = async || state(&scene, &mut operator).await.filter(|state| state["cancelled"] != 0);
    assert_eq!(eventually("the cancellation", is_cancelled).await["processId"], before["processId"]);
    for (tool, told) in [("die", "stopped during the call"), ("freeze", "no answer within")] {
        let failures = scene.log().matches("server odd failed").count();
        assert_has(call(&scene, &mut operator, &format!("odd__{tool} {{}}")).await, told);
        eventually("its end", async || (scene.log().matches("server odd failed").count() > failures).then_some(()))
            .await;
        let after = eventually("a new server", async || state(&scene, &mut operator).await).await;
        assert_ne!(after["processId"], before["processId"]);
        before = after;
    }
}

#[tokio::test]
async fn guests_get_only_what_is_opened_to_them_and_a_session_has_its_own_servers() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    let only = |tool: &str, guests: bool| entry(json!({"toolFilter": {"include": [tool]}, "guests": guests}));
    stage.scene.configure(servers(json!({"private": only("cat", false), "public": only("state", true)})));
    let mut stage = stage.started().await;
    stage.chat(User::Bob, BOB, "from a guest").await;
    let request = stage.scene.model.last_request().await;
    assert_has(&request["tools"], "public__state");
    assert_lacks(&request["tools"], "private__");
    stage.chat(User::Alice, ALICE, "from the owner").await;

    stage.kill().await;
    let setup = json!({"mcpServers": {"editor": only("cat", false), "Private": only("die", false)}});
    stage
        .database()
        .execute("UPDATE sessions SET setup = ? WHERE key = 'agent:main:main'", [setup.to_string()])
        .unwrap();
    stage.resume().await;
    let (scene, mut operator) = (&stage.scene, stage.supervisor().operator().await);
    assert_eq!(names(scene, &mut operator).await, ["private__cat", "public__state", "editor__cat"]);
    scene.write(scene.workspace.join("note"), "in the workspace");
    assert_has(call(scene, &mut operator, r#"editor__cat {"path": "note"}"#).await, "in the workspace");
    operator.ask_in("other", "hello").await;
    assert_lacks(&scene.model.last_request().await["tools"], "editor__");
}

#[tokio::test]
async fn a_subagent_gets_no_server_that_is_closed_to_its_parent() {
    let only = |tool: &str, agents: Value| entry(json!({"toolFilter": {"include": [tool]}, "agents": agents}));
    let both = only("state", json!(["main", "helper"]));
    let mut scene = Scene::new(servers(json!({"own": only("cat", json!(["helper"])), "both": both}))).await;
    scene.configure(json!({"agents": {"entries": {"main": {}, "helper": {}}}}));
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask_in("agent:helper:main", "hello").await;
    assert_has(&scene.model.last_request().await["tools"], "own__cat");

    operator.ask(r#"CALL: sessions_spawn {"agentId": "helper", "task": "CALL: both__state {}"}"#).await;
    let has_called = |request: &Value| {
        request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .any(|it| it["role"] == "tool" && it.to_string().contains("processId"))
    };
    let request =
        eventually("the subagent's call", async || scene.model.requests().await.into_iter().find(has_called)).await;
    assert_lacks(&request["tools"], "own__");
}

#[tokio::test]
async fn a_schema_that_providers_refuse_is_mended_and_the_server_gets_its_own_names() {
    let odd = entry(json!({"env": {"SEARCH": 1}, "toolFilter": {"include": ["search"]}}));
    let scene = Scene::new(servers(json!({"odd": odd}))).await;
    let (_supervisor, mut operator) = scene.run().await;
    let properties = json!({
        "_top": {"type": "string"}, "_top_2": {"type": "number"}, "ids__": {"anyOf": [{"type": "array", "items": {}}]},
    });
    assert_eq!(
        offered(&scene, &mut operator).await[0]["parameters"],
        json!({"type": "object", "properties": properties, "required": ["_top_2"]})
    );
    let told = call(&scene, &mut operator, r#"odd__search {"_top": "a", "_top_2": 3, "ids__": [7]}"#).await;
    assert_has(told, "$top,3 _top,a ids[],7");
}

#[tokio::test]
async fn a_server_without_initialize_is_greeted_in_the_newer_way() {
    let scene = Scene::new(servers(json!({"odd": entry(json!({"args": [SERVER, "stateless"]}))}))).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(call(&scene, &mut operator, "odd__state {}").await, "processId");
}

#[tokio::test]
async fn the_list_says_why_a_server_fails_each_time_and_tries_it_again() {
    let mut scene = Scene::new(json!({})).await;
    let late = scene.root.join("bin/late");
    scene.configure(servers(json!({
        "crash": entry(json!({"args": [SERVER, "crash"]})),
        "joined": {"command": "node server.js"},
        "late": entry(json!({"command": late, "toolFilter": {"include": ["cat"]}})),
        "down": {"url": format!("http://127.0.0.1:{}/mcp", Scene::free_port())},
        "typo": entry(json!({"cwd": "~/nowhere"})),
        "nosy": {"command": "ls", "args": [scene.workspace]},
    })));
    let _supervisor = scene.start().await;
    for _ in 0..3 {
        let listed = scene.cli(&["mcp", "list", "--json"]).await.json()["servers"].take();
        let causes = [
            "no database",
            "Arguments belong in args",
            "was not found",
            "Connection refused",
            "its cwd \\\"~/nowhere\\\" is not a folder",
            "and .workspaceAccess",
        ];
        for (index, told) in causes.into_iter().enumerate() {
            assert_eq!(listed[index]["state"], "failed");
            assert_has(&listed[index]["error"], told);
        }
    }
    scene.write_script(&late, r#"exec node "$@""#);
    assert_eq!(
        scene.cli(&["mcp", "list", "--json"]).await.json()["servers"][2],
        json!({"name": "late", "state": "running", "error": null, "tools": ["late__cat"]})
    );
}
