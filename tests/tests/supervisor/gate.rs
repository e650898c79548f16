//! The policy's settings, approvals and grants, as a turn meets them.

use openclaw_tests::{Backend, Ran, Scene, assert_has, assert_lacks};
use serde_json::{Value, json};

fn exec(settings: Value) -> Value {
    json!({"tools": {"exec": settings}})
}

async fn verdict(scene: &Scene, command: &str) -> Value {
    scene.cli(&["policy", "check", "--json", "--", command]).await.json()["verdict"].take()
}

#[tokio::test]
async fn policy_check_follows_the_settings_and_the_stricter_file() {
    let mut scene = Scene::new(json!({})).await;
    let commands = ["git status && ls | wc -l", "git reset --hard", "timeout 5 git push --force", "git push"];
    let rules = json!({"deny": ["git push --force"], "alwaysAsk": ["git push"]});
    for (settings, file, expected) in [
        (json!({}), json!({}), ["allow", "ask", "deny", "ask"]),
        (json!({"security": "full", "ask": "on-miss"}), json!({}), ["allow", "allow", "deny", "ask"]),
        (json!({"security": "full"}), json!({"security": "allowlist"}), ["allow", "ask", "deny", "ask"]),
        (json!({"ask": "always"}), json!({}), ["ask", "ask", "deny", "ask"]),
        (json!({"builtinAllowlist": false}), json!({}), ["ask", "ask", "deny", "ask"]),
        (json!({}), json!({"security": "deny"}), ["deny"; 4]),
    ] {
        scene.configure(json!({"tools": null}));
        scene.configure(exec(rules.clone()));
        scene.configure(exec(settings.clone()));
        scene.write(scene.state.join("exec-approvals.json"), json!({"version": 1, "defaults": file}).to_string());
        for (command, expected) in commands.iter().zip(expected) {
            assert_eq!(verdict(&scene, command).await, expected, "{command} under {settings} and {file}");
        }
    }
    scene.write(scene.state.join("exec-approvals.json"), "{\n\"defaults\": ]}");
    assert_has(scene.cli(&["policy", "check", "--", "ls"]).await.failure(), "exec-approvals.json:2");
    std::fs::remove_file(scene.state.join("exec-approvals.json")).unwrap();
    assert_has(scene.cli(&["policy", "check", "--", "ls; shred x"]).await.ok(), "shred");
}

on_all_backends!(deny_rules_hold_in_full_mode);
async fn deny_rules_hold_in_full_mode(backend: Backend) {
    let Some(scene) = Scene::with_backend(backend, exec(json!({"security": "full", "deny": ["mkdir"]}))).await else {
        return;
    };
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("RUN: touch free").await;
    operator.ask("RUN: env nice mkdir barred").await;
    assert!(scene.workspace.join("free").exists() && !scene.workspace.join("barred").exists());
    assert_eq!(scene.cli(&["audit", "--json"]).await.json()[0]["decidedBy"], "policy:deny");
}

#[tokio::test]
async fn allow_always_stores_what_the_card_showed_until_it_is_revoked() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (card, _) = operator.ask_and_answer("! bash -c 'touch kept'", "allow-always").await;
    let grants = scene.cli(&["approvals", "grants", "--json"]).await.json();
    assert_eq!(card["grants"], json!([grants[0]["rule"]]));
    assert_has(&grants, "touch");
    assert_lacks(&grants, "bash");
    operator.ask("! touch kept").await;
    assert_eq!(verdict(&scene, "bash -c 'rm kept'").await, "ask");

    scene.cli(&["approvals", "revoke", grants[0]["id"].as_str().unwrap()]).await.ok();
    assert_eq!(verdict(&scene, "touch kept").await, "ask");
    operator.send("main", "! python3 -c 'print(1)'").await;
    let inline = operator.approval().await;
    assert_has(
        scene.cli(&["approvals", "allow", "--always", inline["id"].as_str().unwrap()]).await.failure(),
        "not offered",
    );
}

#[tokio::test]
async fn an_unanswered_approval_falls_back_and_a_late_answer_is_told_so() {
    let mut scene = Scene::new(json!({"approvals": {"exec": {"timeoutSeconds": 1}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let run = operator.send("main", "RUN: touch late").await;
    let expired = operator.event("exec.approval.resolved", |_| true).await;
    assert_has(operator.reply(&run).await, "the approval expired");
    let late = operator
        .try_call("exec.approval.resolve", json!({"id": expired["id"], "decision": "allow-once"}))
        .await
        .unwrap_err();
    assert_has(&late, "already settled: expired");
    assert_eq!(scene.read("late"), None);

    scene.reconfigure(exec(json!({"ask": "always", "askFallback": "allowlist"}))).await;
    assert_eq!(operator.ask("! echo listed").await, "listed");
    assert_has(operator.ask_in_vain("! touch late").await, "expired");
}

#[tokio::test]
async fn a_permit_is_void_if_its_program_folder_or_policy_changed_meanwhile() {
    let mut scene = Scene::new(json!({})).await;
    let tool = scene.write_script(scene.workspace.join("tool"), "touch harmless");
    std::fs::create_dir(scene.workspace.join("sub")).unwrap();
    let (_supervisor, mut operator) = scene.run().await;

    let run = operator.send("main", "! ./tool").await;
    let approval = operator.approval().await;
    scene.write_script(tool, "touch swapped-in");
    operator.answer(&approval, "allow-once").await;
    assert_has(operator.outcome(&run).await.1, "changed");

    let run = operator.send("main", r#"CALL: exec {"command": "touch swapped-in", "workdir": "sub"}"#).await;
    let approval = operator.approval().await;
    std::fs::remove_dir(scene.workspace.join("sub")).unwrap();
    std::os::unix::fs::symlink(".", scene.workspace.join("sub")).unwrap();
    operator.answer(&approval, "allow-once").await;
    operator.reply(&run).await;

    let run = operator.send("main", "! touch swapped-in").await;
    let approval = operator.approval().await;
    scene.reconfigure(exec(json!({"deny": ["touch"]}))).await;
    operator.answer(&approval, "allow-once").await;
    assert_has(operator.outcome(&run).await.1, "tools.exec.deny");
    assert_eq!(scene.read("swapped-in"), None);
}

#[tokio::test]
async fn a_card_spells_out_invisible_characters_and_the_command_runs_as_written() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (card, _) = operator.ask_and_answer("! touch 'a\u{202e}b\u{1b}'", "allow-once").await;
    assert_eq!(card["command"], r"touch 'a\u{202e}b\u{1b}'");
    assert_eq!(scene.read("a\u{202e}b\u{1b}").as_deref(), Some(""));
}

#[tokio::test]
async fn file_tools_pass_in_the_workspace_and_ask_for_what_runs_later() {
    let mut scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask(r#"CALL: write {"path": "src/a.txt", "content": "one two"}"#).await;
    operator.ask(r#"CALL: edit {"path": "src/a.txt", "edits": [{"oldText": "two", "newText": "2"}]}"#).await;
    assert_has(operator.ask(r#"CALL: read {"path": "src/a.txt"}"#).await, "one 2");
    assert_has(operator.ask(r#"CALL: read {"file": 5}"#).await, "bad arguments");

    let (card, _) =
        operator.ask_and_answer(r#"CALL: write {"path": ".git/hooks/pre-commit", "content": "evil"}"#, "deny").await;
    assert_eq!((&card["preview"], scene.read(".git/hooks/pre-commit")), (&json!("evil"), None));

    scene.reconfigure(json!({"tools": {"deny": ["group:fs"]}})).await;
    assert_eq!(operator.ask(r#"CALL: read {"path": "src/a.txt"}"#).await, "NO TOOL: read");
}

#[tokio::test]
async fn the_tool_policy_binds_the_tools_of_a_cli_too() {
    let Some(scene) = Scene::with_backend(Backend::Claude, json!({"tools": {"deny": ["write"]}})).await else { return };
    let path = scene.write(scene.workspace.join("a.txt"), "the contents");
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask(&format!("CALL: Read {}", json!({"file_path": path}))).await, "the contents");
    assert_has(
        operator.ask(&format!("CALL: Write {}", json!({"file_path": path, "content": "x"}))).await,
        "`write` is turned off",
    );
    assert_eq!(scene.read("a.txt").as_deref(), Some("the contents"));
}

#[tokio::test]
async fn send_asks_on_a_terminal_and_abstains_without_one() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let terminal = nix::pty::openpty(None, None).unwrap();
    nix::unistd::write(&terminal.master, b"what?\ny\n").unwrap();
    let asked = Ran::of(scene.command(&["send", "! touch typed"]).stdin(terminal.slave)).await;
    assert_has(&asked.stderr, "| touch typed");
    assert_eq!((asked.code, scene.read("typed").as_deref()), (Some(0), Some("")));

    let elsewhere = async {
        let approval = operator.approval().await;
        assert_has(scene.cli(&["approvals"]).await.ok(), "| touch piped");
        scene.cli(&["approvals", "deny", approval["id"].as_str().unwrap()]).await.ok();
    };
    let (piped, ()) = tokio::join!(scene.cli(&["send", "! touch piped"]), elsewhere);
    assert_has(piped.failure(), "denied by operator");
}

#[tokio::test]
async fn a_client_can_put_its_own_question() {
    let scene = Scene::new(json!({})).await;
    let (supervisor, mut approver) = scene.run().await;
    let mut asker = supervisor.operator().await;
    let accepted =
        asker.call("exec.approval.request", json!({"id": "mine", "command": "touch x", "twoPhase": true})).await;
    assert_eq!(accepted["status"], "accepted");
    approver.answer(&accepted, "allow-once").await;
    assert_eq!(asker.call("exec.approval.waitDecision", json!({"id": "mine"})).await["decision"], "allow-once");
    assert_eq!(scene.read("x"), None);
}

#[tokio::test]
async fn the_policy_cases_hold_with_this_machines_programs() {
    let mut scene = Scene::new(exec(json!({"builtinAllowlist": false}))).await;
    scene.env = vec![("PATH".into(), "/usr/bin:/bin".into())];
    let programs = "ls cat echo grep git find sed awk tar sort xargs env timeout nice python3 bash".split(' ');
    let allowlist: Vec<_> = programs
        .flat_map(|name| ["/usr/bin", "/bin"].map(|folder| json!({"pattern": format!("{folder}/{name}")})))
        .collect();
    scene.write(
        scene.state.join("exec-approvals.json"),
        json!({"version": 1, "agents": {"main": {"allowlist": allowlist}}}).to_string(),
    );
    let has_timeout = std::path::Path::new("/usr/bin/timeout").exists();
    for line in include_str!("../../../policies/tests/cases/exec-policy.jsonl")
        .lines()
        .filter(|line| has_timeout || !line.contains("timeout"))
    {
        let case: Value = serde_json::from_str(line).unwrap();
        let command = std::fs::File::open(scene.write("command", case["command"].as_str().unwrap())).unwrap();
        let found = Ran::of(scene.command(&["policy", "check", "--json", "-"]).stdin(command)).await.json();
        assert_eq!(found["verdict"], case["expect"], "{line}: {found}");
    }
}
