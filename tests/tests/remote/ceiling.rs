//! A node's own commands, and what a gateway that agrees to everything gets from it.

use std::fs;
use std::os::unix::fs::symlink;
use std::time::{Duration, SystemTime};

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{assert_has, assert_lacks, eventually, merge, processes};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::gateway::Gateway;
use crate::{audit_log, read};

fn node(config: Value) -> (TempDir, NodeHome) {
    let scratch = tempfile::tempdir_in("/tmp").unwrap();
    let node = NodeHome::at(&scratch.path().canonicalize().unwrap(), "lab");
    node.configure(config);
    (scratch, node)
}

fn shell(text: &str) -> Value {
    json!({"command": ["/bin/sh", "-lc", text]})
}

fn with(mut params: Value, changes: Value) -> Value {
    merge(&mut params, changes);
    params
}

/// The parameters with which OpenClaw's gateway would run it, once approved.
async fn approve(gateway: &mut Gateway, text: &str) -> Result<Value, String> {
    let plan = gateway.invoke("system.run.prepare", shell(text)).await?["plan"].take();
    let run = json!({"rawCommand": plan["commandText"], "cwd": plan["cwd"], "approved": true, "runId": uuid::Uuid::new_v4().to_string()});
    Ok(with(shell(text), with(run, json!({"systemRunPlan": plan}))))
}

async fn run_approved(gateway: &mut Gateway, text: &str) -> Result<Value, String> {
    let params = approve(gateway, text).await?;
    gateway.invoke("system.run", params).await
}

fn in_cell(workspace: Option<&str>, request: Value) -> Value {
    json!({"cell": {"agent": "main", "session": "s", "workspace": workspace, "access": "rw", "limits": {}}, "request": request})
}

fn request(command: &str, widening: Value) -> Value {
    let timeout = json!({"secs": 60, "nanos": 0});
    in_cell(None, json!({"command": command, "env": {}, "timeout": timeout, "widening": widening, "programs": []}))
}

#[tokio::test]
async fn system_run_has_openclaws_shapes_and_can_be_streamed_cancelled_and_polled() {
    let (_scratch, node) = node(json!({"exec": {"mode": "full"}}));
    let mut gateway = Gateway::with(&node).await;
    let found = gateway.invoke("system.which", json!({"bins": ["bash", "absent", "../x"]})).await.unwrap();
    assert_eq!(found["bins"].as_object().unwrap().keys().collect::<Vec<_>>(), ["bash"]);

    let failing = with(shell("echo out; echo err >&2; exit 3"), json!({"runId": "first"}));
    let expected = json!({"runId": "first", "exitCode": 3, "timedOut": false, "success": false, "stdout": "out\n", "stderr": "err\n", "error": null});
    assert_eq!(gateway.invoke("system.run", failing.clone()).await.unwrap(), expected);
    let literal = gateway.invoke("system.run", json!({"command": ["printf", "%s|", "a b", "$HOME", "it's", ""]})).await;
    assert_eq!(literal.unwrap()["stdout"], "a b|$HOME|it's||");
    for (params, problem) in [
        (json!({"command": []}), "must be a list"),
        (with(shell("ls"), json!({"rawCommand": "pwd"})), "does not match"),
        (with(shell("ls"), json!({"env": {"PATH": "/"}})), "cannot set PATH"),
        (with(shell("ls"), json!({"cwd": "absent"})), "cannot be used"),
    ] {
        assert_has(gateway.invoke("system.run", params).await.unwrap_err(), problem);
    }

    let marker = processes::marker();
    let waiting = shell(&format!("echo begun; sleep {marker}"));
    let late = gateway.invoke("system.run", with(waiting.clone(), json!({"timeoutMs": 200}))).await.unwrap();
    assert_eq!((&late["exitCode"], &late["timedOut"]), (&json!(124), &json!(true)));
    let streamed = gateway.begin("system.run", with(waiting.clone(), json!({"stream": true}))).await;
    gateway.hears("begun\n").await;
    gateway.cancel(&streamed).await;
    processes::wait_for_sleepers(&marker, 0).await;

    let background = with(waiting, json!({"background": true, "runId": "long"}));
    assert_eq!(gateway.invoke("system.run", background.clone()).await.unwrap(), json!({"runId": "long"}));
    processes::wait_for_sleepers(&marker, 1).await;
    let polled = gateway.invoke("system.run.poll", json!({"runId": "long", "offset": 2})).await.unwrap();
    assert_eq!(polled, json!({"state": "running", "output": "gun\n", "offset": 6}));

    gateway.node.kill().await;
    processes::wait_for_sleepers(&marker, 0).await;
    let mut gateway = Gateway::with(&node).await;
    assert_eq!(gateway.invoke("system.run", failing).await.unwrap(), expected);
    assert_has(
        gateway.invoke("system.run", with(background, json!({"background": null}))).await.unwrap_err(),
        "unknown",
    );
    assert_eq!(gateway.invoke("system.run.kill", json!({"runId": "late"})).await.unwrap()["state"], "absent");
    assert_has(
        gateway.invoke("system.run", with(shell("touch late"), json!({"runId": "late"}))).await.unwrap_err(),
        "cancelled",
    );
    assert_eq!(audit_log(&node).matches(r#""event":"run","#).count(), 5);
}

#[tokio::test]
async fn an_approval_counts_once_and_only_for_what_the_node_prepared() {
    let (_scratch, node) = node(json!({}));
    let mut gateway = Gateway::with(&node).await;
    let append = "echo x >> count";
    assert_has(gateway.invoke("system.run", shell(append)).await.unwrap_err(), "approval required");
    assert_has(
        gateway.invoke("system.run", with(shell(append), json!({"approved": true}))).await.unwrap_err(),
        "counts once",
    );

    let approved = approve(&mut gateway, append).await.unwrap();
    let other = json!({"command": ["/bin/sh", "-lc", "touch altered"], "rawCommand": null});
    let other_plan = json!({"argv": other["command"], "commandText": "/bin/sh -lc \"touch altered\"", "commandPreview": "touch altered"});
    fs::create_dir(node.work.join("inner")).unwrap();
    for change in [
        other.clone(),
        with(other.clone(), json!({"systemRunPlan": other_plan})),
        json!({"cwd": node.work.join("inner"), "systemRunPlan": {"cwd": node.work.join("inner")}}),
        json!({"env": {"EXTRA": "1"}}),
        json!({"agentId": "other", "systemRunPlan": {"agentId": "other"}}),
    ] {
        assert_has(gateway.invoke("system.run", with(approved.clone(), change)).await.unwrap_err(), "counts once");
    }
    for _ in 0..2 {
        assert_eq!(gateway.invoke("system.run", approved.clone()).await.unwrap()["success"], true);
    }
    assert_has(
        gateway.invoke("system.run", with(approved.clone(), json!({"runId": "again"}))).await.unwrap_err(),
        "counts once",
    );
    assert_has(gateway.invoke("system.run", with(approved, other)).await.unwrap_err(), "used for another command");

    let prepared = gateway.invoke("agent.prepare", request(append, json!("none"))).await.unwrap()["answer"].take();
    let run = in_cell(None, with(prepared, json!({"consent": "person", "waitMs": 60_000})));
    for change in [
        json!({"plan": {"command": "touch altered"}}),
        json!({"plan": {"widening": "elevated"}}),
        json!({"ticket": {"runId": "new"}}),
    ] {
        let altered = with(run.clone(), json!({"request": change}));
        assert_has(gateway.invoke("agent.run", altered).await.unwrap_err(), "did not prepare");
    }
    for _ in 0..2 {
        assert_eq!(gateway.invoke("agent.run", run.clone()).await.unwrap()["answer"]["state"], "ended");
    }
    assert_eq!((read(&node, "count").unwrap().as_str(), read(&node, "altered")), ("x\nx\n", None));
    assert_has(audit_log(&node), r#""event":"run.refused","subject":"touch altered""#);
}

#[tokio::test]
async fn no_approval_goes_beyond_the_owners_rules_or_rewrites_them() {
    let (_scratch, node) = node(json!({"exec": {"deny": ["rm"]}}));
    let (approvals, private) = (node.state.join("exec-approvals.json"), node.home.join("private"));
    let rules = json!({"version": 1, "socket": {"token": "dummy-socket-token"}}).to_string();
    for (path, text) in [(&approvals, rules.as_str()), (&private, "dummy-secret"), (&node.work.join("kept"), "")] {
        fs::write(path, text).unwrap();
    }
    let mut gateway = Gateway::with(&node).await;

    for text in ["rm kept", "x=$(echo rm); $x kept", "eval \"$(echo rm kept)\"", "env sh -c 'rm kept'"] {
        assert_has(run_approved(&mut gateway, text).await.unwrap_err(), "own rules refuse it");
    }
    for text in [format!("cat {}", private.display()), format!("echo {{}} > {}", approvals.display())] {
        assert_eq!(run_approved(&mut gateway, &text).await.unwrap()["success"], false, "{text}");
    }
    for widening in [json!("elevated"), json!({"paths": {"read": [private], "write": []}})] {
        assert_has(
            gateway.invoke("agent.prepare", request("ls", widening)).await.unwrap_err(),
            "beyond the node's `roots`",
        );
    }
    for workspace in ["~", "..", "out"] {
        let _ = symlink(&node.home, node.work.join("out"));
        assert_has(
            gateway.invoke("agent.open", in_cell(Some(workspace), Value::Null)).await.unwrap_err(),
            "outside the node's roots",
        );
    }
    assert_has(audit_log(&node), r#""event":"workspace.refused""#);
    // A workspace that becomes a link after it was checked.
    gateway.invoke("agent.open", in_cell(Some("app"), Value::Null)).await.unwrap();
    fs::create_dir(node.home.join("documents")).unwrap();
    fs::write(node.home.join("documents/letter"), "dummy-secret").unwrap();
    fs::remove_dir(node.work.join("app")).unwrap();
    symlink(node.home.join("documents"), node.work.join("app")).unwrap();
    for (command, request) in
        [("agent.file", json!({"read": {"path": "letter"}})), ("agent.read", json!({"path": "letter", "maxBytes": 99}))]
    {
        gateway.invoke(command, in_cell(Some("app"), request)).await.unwrap_err();
    }

    let snapshot = gateway.invoke("system.execApprovals.get", json!({})).await.unwrap();
    assert_lacks(&snapshot, "dummy-socket-token");
    let wide =
        json!({"baseHash": snapshot["hash"], "file": {"version": 1, "defaults": {"security": "full", "ask": "off"}}});
    assert_has(gateway.invoke("system.execApprovals.set", wide).await.unwrap_err(), "only this node's owner");
    assert_eq!(fs::read_to_string(&approvals).unwrap(), rules);

    let waiting = approve(&mut gateway, "touch made").await.unwrap();
    fs::write(
        &approvals,
        json!({"defaults": {"ask": "off"}, "agents": {"*": {"allowlist": ["/**/mkdir"]}}}).to_string(),
    )
    .unwrap();
    assert_has(gateway.invoke("system.run", waiting).await.unwrap_err(), "exec.ask is off");
    assert_eq!(gateway.invoke("system.run", shell("mkdir listed")).await.unwrap()["success"], true);
    fs::write(&approvals, "{ broken").unwrap();
    assert_has(gateway.invoke("system.run", shell("ls")).await.unwrap_err(), "exec-approvals.json cannot be used");
    assert_eq!((read(&node, "kept"), read(&node, "made")), (Some(String::new()), None));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_workspace_that_keeps_turning_into_a_link_opens_nothing_outside_the_roots() {
    use std::sync::Arc;

    use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
    let (_scratch, node) = node(json!({}));
    let (folder, link, outside) = (node.work.join("app"), node.work.join("link"), node.home.join("documents"));
    [&folder, &outside].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
    fs::write(outside.join("letter"), "dummy-secret").unwrap();
    symlink(&outside, &link).unwrap();
    let mut gateway = Gateway::with(&node).await;

    let test = Arc::new(());
    let alive = Arc::downgrade(&test);
    std::thread::spawn(move || {
        while alive.strong_count() > 0 {
            let _ = renameat2(AT_FDCWD, &folder, AT_FDCWD, &link, RenameFlags::RENAME_EXCHANGE);
        }
    });
    for round in 0..200 {
        let in_new_cell = |workspace: &str, request| {
            with(in_cell(Some(workspace), request), json!({"cell": {"session": format!("s{round}")}}))
        };
        let read = gateway.invoke("agent.read", in_new_cell("app", json!({"path": "letter", "maxBytes": 99}))).await;
        assert_eq!(read.unwrap_or_default()["answer"], Value::Null);
        let _ = gateway.invoke("agent.open", in_new_cell(&format!("app/new{round}"), Value::Null)).await;
    }
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
}

#[tokio::test]
async fn a_program_in_the_roots_is_never_trusted_whichever_folder_a_session_has() {
    let (_scratch, mut node) = node(json!({"exec": {"ask": "off"}}));
    fs::create_dir(node.work.join("bin")).unwrap();
    fs::copy("/bin/sh", node.work.join("bin/ls")).unwrap();
    node.env.push(("PATH".into(), format!("{}/bin:/usr/bin:/bin", node.work.display())));
    let mut gateway = Gateway::with(&node).await;
    let reading = with(request("ls", json!("none")), json!({"cell": {"access": "ro"}}));
    assert_has(gateway.invoke("agent.prepare", reading).await.unwrap_err(), "own rules refuse it");
}

#[tokio::test]
async fn a_read_only_node_makes_no_folder_and_forgets_old_sessions() {
    let (_scratch, node) = node(json!({"sandbox": {"workspaceAccess": "ro"}, "files": "ro"}));
    let (old, recent) = (node.state.join("sessions/old"), node.state.join("sessions/recent"));
    for (folder, days) in [(&old, 91), (&recent, 89)] {
        fs::create_dir_all(folder.join("owner/state")).unwrap();
        let used = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
        fs::File::open(folder).unwrap().set_modified(used).unwrap();
    }
    let mut gateway = Gateway::with(&node).await;
    gateway.invoke("agent.open", in_cell(Some("new"), Value::Null)).await.unwrap_err();
    let write = in_cell(None, json!({"write": {"path": "file", "content": ""}}));
    assert_has(gateway.invoke("agent.file", write).await.unwrap_err(), "the setting `files`");
    assert_eq!(fs::read_dir(&node.work).unwrap().count(), 0);
    eventually("the old session to go", async || (!old.exists()).then_some(())).await;
    assert!(recent.exists());
}
