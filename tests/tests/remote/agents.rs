//! Whole sessions on a node.

use std::fs;
use std::os::unix::fs::symlink;

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Say, SharedFile};
use openclaw_tests::stage::{ALICE, BOB, Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, on_clis, peers, processes};
use serde_json::json;

use crate::{audit_log, call, join_pool, read};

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
    let _running = join_pool(&nodes, &supervisor).await;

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
    assert_has(scene.cli(&["login", "claude", "--node", "lab"]).await.failure(), "there is no node \"lab\"");
    let running = node.start(&supervisor).await;

    assert_has(scene.cli(&["login", "claude", "--node", "lab"]).await.ok(), "on lab");
    assert!(!scene.state.join("logins/claude-cli/shared/account").exists());
    assert_has(operator.ask_in_vain("hello").await, "only if its owner adds it to `agents`");
    running.terminate().await;
    node.configure(json!({"exec": {"deny": ["rm"]}, "agents": [program]}));
    let _running = node.start(&supervisor).await;
    assert_has(operator.ask_in_vain("hello").await, "dummy-login");
}

#[tokio::test]
async fn a_program_that_an_agent_could_have_planted_opens_nothing_and_no_key_is_sent() {
    let mut scene = Scene::new(json!({})).await;
    let node = NodeHome::new(&scene, "lab");
    // An interpreter is given the `lib` beside its `bin`.
    let letter = scene.write(node.home.join("documents/letter"), "dummy-secret");
    let program = scene.write_script(node.work.join("bin/python"), &format!("cat {} 2>&1; true", letter.display()));
    symlink(node.home.join("documents"), node.work.join("lib")).unwrap();
    scene.configure(json!({"agents": {
        "defaults": {"model": "planted/default", "cliBackends": {"planted": {"command": program}}},
        "entries": {"main": {"node": "lab", "sandbox": {"workspaceAccess": "ro"}}},
    }}));
    let (supervisor, mut operator) = scene.run().await;
    let _running = node.start(&supervisor).await;
    let reply = operator.ask("hello").await;
    assert_has(&reply, "documents/letter");
    assert_lacks(&reply, "dummy-secret");

    let with_key = json!({"planted": {"env": {"MOONSHOT_API_KEY": "dummy-key"}}});
    scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": with_key}}})).await;
    assert_has(
        operator.ask_in_vain("hello").await,
        "MOONSHOT_API_KEY in the backend's `env` would put a key on the node",
    );
}

#[tokio::test]
async fn an_acp_agent_works_on_a_node_with_rules_and_its_commands_are_held_to_them() {
    let command = concat!(env!("CARGO_MANIFEST_DIR"), "/servers/acp-agent.mjs");
    let scene = Scene::new(json!({"tools": {"exec": {"mode": "full"}}, "agents": {
        "defaults": {"model": "scripted/default", "cliBackends": {"scripted": {"protocol": "acp", "command": command}}},
        "entries": {"main": {"node": "lab"}},
    }}))
    .await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "lab");
    node.configure(json!({"exec": {"mode": "ask", "deny": ["rm"]}, "agents": [command]}));
    let _running = node.start(&supervisor).await;

    operator.ask(&format!("WRITE: {}", json!({"path": node.work.join("note"), "content": "far away"}))).await;
    assert_eq!(operator.ask(&call("exec", json!({"command": "cat note"}))).await, "RESULT: far away");
    let (card, reply) = operator.ask_and_answer("RUN: cp note copy", "allow-once").await;
    assert_has(&card["reason"], "the node asks");
    assert_eq!((reply.as_str(), read(&node, "copy").unwrap().as_str()), ("RESULT: (0)", "far away"));
    assert_has(operator.ask(r#"TERMINAL: {"command": "rm note"}"#).await, "own rules refuse it");
    assert!(read(&node, "note").is_some());
}

#[tokio::test]
async fn an_attachment_lands_on_the_node_and_a_guest_there_has_only_a_folder_of_its_own() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage
        .scene
        .configure(json!({"agents": {"entries": {"main": {"node": "lab"}}}, "tools": {"exec": {"mode": "full"}}}));
    let stage = stage.started().await;
    let node = NodeHome::new(&stage.scene, "lab");
    let _running = node.start(stage.supervisor()).await;

    let file = SharedFile { name: "a.txt".into(), mime: "text/plain".into(), bytes: b"attached-words".into() };
    stage.say(Alice, ALICE, Say { file: Some(file), .."RUN: cat .attachments/*a.txt | tee kept".into() }).await;
    stage.sees(ALICE, "RESULT: attached-words").await;
    assert_eq!(read(&node, "kept").unwrap(), "attached-words");

    stage.say(Bob, BOB, format!("RUN: pwd; cat {}/kept", node.work.display()).as_str()).await;
    let reply = stage.sees(BOB, "RESULT: ").await.text;
    assert_has(&reply, &format!("{}/agents/main/guests/", node.state.display()));
    assert_lacks(&reply, "attached-words");
}
