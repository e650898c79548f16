//! Whole sessions on a node.

use std::fs;

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, on_clis, peers, processes};
use serde_json::json;

use crate::{audit_log, call, read};

fn node_with_peers(scene: &Scene, name: &str) -> NodeHome {
    let mut node = NodeHome::new(scene, name);
    let peers = peers::folder().join("node_modules/.bin");
    node.env.push(("PATH".into(), format!("{}:{}", std::env::var("PATH").unwrap(), peers.display())));
    node
}

async fn an_agent_on_a_node_holds_no_key_and_ends_with_either_side(backend: Backend) {
    let config = json!({"agents": {"entries": {"main": {"node": "lab", "workspace": "app"}}}, "tools": {"exec": {"mode": "full"}}});
    let Some(scene) = Scene::with_backend(backend, config).await else { return };
    let (supervisor, mut operator) = scene.run().await;
    let node = node_with_peers(&scene, "lab");
    let running = node.start(&supervisor).await;

    assert_has(operator.ask("RUN: echo first-words | tee made").await, "first-words");
    assert_eq!(read(&node, "app/made").unwrap(), "first-words\n");
    let tree = processes::descendants(running.pid());
    if cfg!(target_os = "linux") {
        let environment =
            |id| String::from_utf8_lossy(&fs::read(format!("/proc/{id}/environ")).unwrap_or_default()).into_owned();
        let seen: String = tree.iter().map(|process| environment(process.id) + &process.command).collect();
        assert_has(&seen, "HTTPS_PROXY");
        assert_lacks(&seen, Scene::MODEL_KEY);
    }

    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
    let (_supervisor, mut operator) = scene.run().await;
    let marker = processes::marker();
    let run = operator.send("main", &format!("RUN: sleep {marker}")).await;
    processes::wait_for_sleepers(&marker, 1).await;
    assert_has(scene.model.last_request().await, "first-words");
    let tree = processes::descendants(running.pid());
    running.kill().await;
    processes::wait_until_gone(&tree).await;
    let (status, text) = operator.outcome(&run).await;
    assert_eq!(status, "error");
    assert_has(text, "The link to the node lab was lost");
}
on_clis!(an_agent_on_a_node_holds_no_key_and_ends_with_either_side);

#[tokio::test]
async fn a_label_gives_the_least_busy_node_and_a_session_stays_there_with_its_tools() {
    let config =
        json!({"agents": {"entries": {"main": {"node": "pool"}, "far": {"node": "a", "workspace": "~/private"}}}});
    let mut scene = Scene::new(config).await;
    scene.configure(json!({"tools": {"exec": {"mode": "full"}}}));
    let (supervisor, mut operator) = scene.run().await;
    let nodes = ["a", "b"].map(|name| NodeHome::new(&scene, name));
    let mut running = Vec::new();
    for node in &nodes {
        let invite = operator.call("node.invite.create", json!({"url": supervisor.url, "labels": ["pool"]})).await;
        let arguments = ["join", invite["code"].as_str().unwrap(), "--name", &node.name];
        running.push(node.connected(&supervisor, || node.spawn(&mut node.command(&arguments))).await);
    }

    operator.ask(&call("write", json!({"path": "notes", "content": "one\n"}))).await;
    let home = nodes.iter().position(|node| read(node, "notes").is_some()).unwrap();
    let marker = processes::marker();
    let busy = operator.send("main", &format!("! sleep {marker}")).await;
    processes::wait_for_sleepers(&marker, 1).await;
    assert_eq!(operator.ask_in("agent:main:second", "! pwd").await, nodes[1 - home].work.to_str().unwrap());
    operator.send("main", "/stop").await;
    operator.outcome(&busy).await;

    supervisor.terminate().await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask_in("agent:main:second", "! pwd").await, nodes[1 - home].work.to_str().unwrap());
    let edit = call("edit", json!({"path": "notes", "edits": [{"oldText": "one", "newText": "two"}]}));
    assert_eq!(operator.ask(&format!("{edit}\n{}", call("read", json!({"path": "notes"})))).await, "RESULT: two");
    assert_has(
        operator.ask(&call("read", json!({"path": nodes[home].state.join("device-key")}))).await,
        "Permission denied",
    );
    let run = operator.send("agent:far:main", "! pwd").await;
    assert_has(operator.outcome(&run).await.1, "outside the node's roots");
}

#[tokio::test]
async fn a_host_that_a_command_on_a_node_wants_is_put_to_a_person() {
    let scene = Scene::new(json!({"agents": {"entries": {"main": {"node": "lab", "sandbox": {"hosts": ["localhost"]}}}}, "tools": {"exec": {"mode": "full"}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    let _running = node.start(&supervisor).await;

    let (card, reply) = operator.ask_and_answer("! curl -sS http://packages.test/", "deny").await;
    assert_eq!([&card["command"], &card["machine"]], ["connect to packages.test:80", "lab"]);
    assert_has(reply, "The sandbox blocked a connection to packages.test");
    assert_has(audit_log(&node), r#""host":"packages.test","port":80,"allowed":false"#);
    // The supervisor's entry does not open the node's loopback.
    assert_has(
        operator.ask(&format!("! curl -sS --noproxy '' {}/requests", scene.model.url)).await,
        "local or private address",
    );
}

#[tokio::test]
async fn a_login_is_kept_on_the_node_and_an_agent_needs_the_owners_leave_where_there_are_rules() {
    let mut scene =
        Scene::new(json!({"agents": {"entries": {"main": {"node": "lab", "model": "claude-cli/default"}}}})).await;
    let mut node = NodeHome::new(&scene, "lab");
    // It signs in as claude does, and as an agent it says which login it was given and stops.
    let script = r#"if [ "$1" = auth ]; then echo dummy-login > "$CLAUDE_CONFIG_DIR/.credentials.json"
        else cat "$(env | sed -n 's/^CLAUDE.*=\(.*account\)$/\1/p')/.credentials.json" >&2; exit 1; fi"#;
    let program = scene.write_script("programs/claude", script);
    scene.configure(json!({"agents": {"defaults": {"cliBackends": {"claude-cli": {"command": program}}}}}));
    node.env.push(("PATH".into(), "/usr/bin:/bin".into()));
    node.configure(json!({"exec": {"deny": ["rm"]}}));
    let (supervisor, mut operator) = scene.run().await;
    assert_has(scene.cli(&["login", "claude", "--node", "lab"]).await.failure(), "0 nodes are called lab");
    let running = node.start(&supervisor).await;

    assert_has(scene.cli(&["login", "claude", "--node", "lab"]).await.ok(), "on lab");
    assert!(!scene.state.join("logins/claude-cli/shared/account").exists());
    assert_has(operator.ask_in_vain("hello").await, "only if its owner adds it to `agents`");
    running.terminate().await;
    node.configure(json!({"exec": {"deny": ["rm"]}, "agents": [program]}));
    let _running = node.start(&supervisor).await;
    assert_has(operator.ask_in_vain("hello").await, "dummy-login");
}
