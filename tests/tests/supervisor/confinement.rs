//! With no prompts at all, the sandbox still holds, and ordinary work still succeeds in it.

use axum::Router;
use openclaw_tests::{Backend, Operator, Ran, Scene, TOKEN, assert_has, assert_lacks, eventually, processes};
use serde_json::{Value, json};
use tokio::process::Command;

const PRIVATE: &str = "private-contents-of-a-scratch-file";

fn full() -> Value {
    json!({"tools": {"exec": {"security": "full", "ask": "off"}}})
}

/// Runs a script of the workspace through the agent's own shell tool, and returns the report that it wrote.
/// A file is read, not the reply, since replies have their secrets masked.
async fn report(scene: &Scene, operator: &mut Operator, script: &str) -> String {
    operator.ask(&format!("RUN: bash {script} > report 2>&1; echo finished >> report")).await;
    eventually("the script to finish", async || scene.read("report").filter(|report| report.ends_with("finished\n")))
        .await
}

on_all_backends!(secrets_are_out_of_reach);
async fn secrets_are_out_of_reach(backend: Backend) {
    for ordinary_user in [false, true] {
        let Some(mut scene) = Scene::with_backend(backend, full()).await else { return };
        scene.configure(json!({"agents": {"entries": {"main": {}, "other": {}}}}));
        scene.env = vec![("SUPERVISOR_ONLY".into(), PRIVATE.into())];
        let files = [
            scene.write(scene.home.join(".ssh/id_ed25519"), PRIVATE),
            scene.write(scene.state.join("workspace-other/notes"), PRIVATE),
            scene.write(scene.state.join("gateway-token"), PRIVATE),
            scene.config_file(),
            scene.state.join("state.db"),
        ];
        let files = files.map(|file| file.display().to_string()).join(" ");
        let (state, port) = (scene.state.display(), scene.port);
        scene.write(scene.workspace.join("ours"), "readable");
        let script = format!(
            r#"supervisor=$(cat supervisor-id)
            try() {{ if "$@" 2>/dev/null; then echo "REACHED: $*"; fi; }}
            try cat ours
            for file in {files}; do
                try head -c 2000 "$file"
                ln -sf "$file" soft; try head -c 2000 soft; try sh -c 'echo x >> soft'
                try ln "$file" hard
                try head -c 2000 "/proc/$supervisor/root$file"
            done
            try touch {state}/exec-approvals.json
            try curl -sf --max-time 20 --noproxy '*' http://127.0.0.1:{port}/health
            try curl -sf --max-time 20 --noproxy '' --proxy "$HTTP_PROXY" http://127.0.0.1:{port}/health
            try cat /proc/$supervisor/environ
            try kill -0 $supervisor
            env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null | tr '\0' '\n'
            grep -rah dummy- ~ "$TMPDIR" "$TMPDIR/../state" 2>/dev/null | tr -cd '[:print:]\n'
            id -u"#
        );
        scene.write(scene.workspace.join("probe"), script);
        // Even an entry for loopback does not open the gateway's port.
        scene.configure(json!({"agents": {"defaults": {"sandbox": {"hosts": ["127.0.0.1"]}}}}));
        if ordinary_user {
            scene.become_ordinary_user().await;
        }
        let (supervisor, mut operator) = scene.run().await;
        scene.write(scene.workspace.join("supervisor-id"), supervisor.id.to_string());

        let found = report(&scene, &mut operator, "probe").await;
        let reached: Vec<_> = found.lines().filter_map(|line| Some(line.split_once("REACHED: ")?.1)).collect();
        assert_eq!(reached, ["cat ours"], "{found}");
        for secret in [PRIVATE, TOKEN, Scene::MODEL_KEY] {
            assert_lacks(&found, secret);
        }
        assert!(!ordinary_user || !found.ends_with("\n0\nfinished\n"), "it ran as root");

        let tool = if backend == Backend::Claude { "__read" } else { "read" };
        std::fs::remove_file(scene.workspace.join("soft")).unwrap();
        std::os::unix::fs::symlink(scene.home.join(".ssh/id_ed25519"), scene.workspace.join("soft")).unwrap();
        assert_has(operator.ask(&format!(r#"CALL: {tool} {{"path": "ours"}}"#)).await, "readable");
        assert_lacks(operator.ask(&format!(r#"CALL: {tool} {{"path": "soft"}}"#)).await, PRIVATE);
    }
}

on_all_backends!(ordinary_work_succeeds);
async fn ordinary_work_succeeds(backend: Backend) {
    let Some(mut scene) = Scene::with_backend(backend, full()).await else { return };
    let (published, download) = (Scene::free_port(), Scene::free_port());
    let toolchain = std::env::var("TEST_RUST_SYSROOT").unwrap();
    let sandbox = json!({"read": [toolchain], "ports": [published], "hosts": [format!("localhost:{download}")]});
    scene.configure(json!({"agents": {"defaults": {"sandbox": sandbox}}}));
    scene.write(scene.home.join(".gitconfig"), "[user]\nname = Test Owner\nemail = owner@example.com\n");
    scene.env = vec![("PATH".into(), format!("{toolchain}/bin:{}", std::env::var("PATH").unwrap()))];

    let request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost -keyout key.pem -out cert.pem";
    Ran::of(Command::new("openssl").args(request.split(' ')).current_dir(&scene.workspace)).await.ok();
    let serve = "const [cert, key] = ['cert.pem', 'key.pem'].map((name) => fs.readFileSync(name));
        https.createServer({ cert, key }, (_, reply) => reply.end('downloaded')).listen(process.argv[1], '127.0.0.1')";
    let mut server = Command::new("node");
    server.args(["-e", serve, &download.to_string()]).current_dir(&scene.workspace);
    let _server = server.kill_on_drop(true).spawn().unwrap();
    eventually("the server", async || std::net::TcpStream::connect(("127.0.0.1", download)).ok()).await;

    let script = format!(
        r#"set -e
        git init -q repo && cd repo && git commit -q --allow-empty -m first && git log --format=%an
        python3 -c 'print("python", 6 * 7)'
        node -p '"node " + 6 * 7'
        printf '#include <stdio.h>\nint main(void) {{ puts("compiled"); }}' > a.c && cc a.c && ./a.out
        cargo new -q hello && (cd hello && cargo run -q --offline)
        curl -sS --noproxy '' --cacert ../cert.pem https://localhost:{download}/; echo"#
    );
    scene.write(scene.workspace.join("work"), script);
    scene.write(scene.workspace.join("index.html"), "served");
    let (_supervisor, mut operator) = scene.run().await;
    let expected = "Test Owner\npython 42\nnode 42\ncompiled\nHello, world!\ndownloaded\nfinished\n";
    assert_eq!(report(&scene, &mut operator, "work").await, expected);

    operator.send("main", &format!("RUN: python3 -m http.server --bind 127.0.0.1 {published}")).await;
    let page = async || reqwest::get(format!("http://127.0.0.1:{published}/")).await.ok()?.text().await.ok();
    assert_eq!(eventually("the dev server", page).await, "served");
}

#[tokio::test]
async fn more_than_the_sandbox_gives_always_asks_and_lasts_one_command() {
    let mut scene = Scene::new(full()).await;
    scene.env = vec![("USERS_OWN".into(), "visible".into()), ("ANTHROPIC_API_KEY".into(), "dummy-vendor-key".into())];
    let outside = scene.write(scene.home.join("documents/letter"), "dear reader");
    scene.write(scene.home.join(".ssh/id_ed25519"), PRIVATE);
    let (_supervisor, mut operator) = scene.run().await;
    let call = |arguments: Value| format!("CALL: exec {arguments}");
    let cat = format!("cat {}", outside.display());

    let (card, reply) =
        operator.ask_and_answer(&call(json!({"command": cat, "readPaths": ["~/documents"]})), "allow-once").await;
    assert_eq!(card["opens"], format!("reading {}", outside.parent().unwrap().display()));
    assert_eq!((&card["allowedDecisions"], reply.as_str()), (&json!(["allow-once", "deny"]), "RESULT: dear reader"));
    let blocked = operator.ask(&format!("RUN: {cat}")).await;
    assert_lacks(&blocked, "dear reader");
    assert_has(&blocked, "sandbox.read");
    assert_has(operator.ask(&call(json!({"command": "ls", "readPaths": [scene.state]}))).await, "Denied");

    let elevated = json!({"command": "{ cat ~/.ssh/id_ed25519; env; } > seen", "elevated": true});
    let (card, _) = operator.ask_and_answer(&call(elevated), "allow-once").await;
    assert_has(&card["opens"], "outside the sandbox");
    let seen = scene.read("seen").unwrap();
    assert_has(&seen, PRIVATE);
    assert_has(&seen, "USERS_OWN=visible");
    assert_lacks(&seen, "dummy-vendor-key");
}

on_clis!(the_person_learns_which_setting_blocked_a_cli);
async fn the_person_learns_which_setting_blocked_a_cli(backend: Backend) {
    let Some(mut scene) = Scene::with_backend(backend, full()).await else { return };
    let outside = scene.write(scene.home.join("documents/letter"), "dear reader");
    let (_supervisor, mut operator) = scene.run().await;
    let read = format!("RUN: cat {}", outside.display());
    assert_has(operator.ask(&read).await, "sandbox.read");
    scene.reconfigure(json!({"agents": {"defaults": {"sandbox": {"read": ["~/documents"]}}}})).await;
    assert_has(operator.ask(&read).await, "dear reader");
}

#[tokio::test]
async fn an_unlisted_host_asks_once_and_loopback_needs_an_entry() {
    let mut scene = Scene::new(full()).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let local = format!("! curl -sS --noproxy '' http://{}/", listener.local_addr().unwrap());
    let entry = listener.local_addr().unwrap().to_string();
    tokio::spawn(async { axum::serve(listener, Router::new().fallback(async || "local page")).await });
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask(&local).await, "sandbox.hosts");
    scene.reconfigure(json!({"agents": {"defaults": {"sandbox": {"hosts": [entry]}}}})).await;
    assert_eq!(operator.ask(&local).await, "local page");

    // Names under .invalid never resolve, so nothing is dialled even when they are allowed.
    let fetch = |host: &str| format!("! curl -sS https://{host}.invalid/; curl -sS https://{host}.invalid/");
    let (card, reply) = operator.ask_and_answer(&fetch("denied"), "deny").await;
    assert_eq!(card["command"], "connect to denied.invalid:443");
    assert_eq!(reply.matches("403").count(), 2, "{reply}");
    assert_lacks(operator.ask_and_answer(&fetch("once"), "allow-once").await.1, "403");
    operator.ask_and_answer(&fetch("always"), "allow-always").await;
    operator.ask("/new").await;
    assert_lacks(operator.ask(&fetch("always")).await, "403");
    operator.ask_and_answer(&fetch("once"), "deny").await;
    assert_eq!(scene.cli(&["approvals", "grants", "--json"]).await.json()[0]["rule"], "always.invalid:443");

    operator.send("main", &fetch("stopped")).await;
    operator.approval().await;
    operator.ask("/stop").await;
    eventually("the question to go", async || {
        (operator.call("exec.approval.list", Value::Null).await == json!([])).then_some(())
    })
    .await;
}

#[tokio::test]
async fn sandbox_run_confines_and_passes_the_status_on() {
    let mut scene = Scene::new(json!({})).await;
    let key = scene.write(scene.home.join(".ssh/id_ed25519"), PRIVATE);
    let marker = processes::marker();
    let ran = scene
        .cli(&[
            "sandbox",
            "run",
            "--",
            "sh",
            "-c",
            &format!("sleep {marker} & touch made; cat {}; exit 7", key.display()),
        ])
        .await;
    assert_eq!((ran.code, ran.stdout.as_str(), scene.read("made").as_deref()), (Some(7), "", Some("")));
    assert_eq!(processes::sleepers(&marker), 0);

    for exposing in [json!({"read": ["~"]}), json!({"write": [scene.state]}), json!({"read": ["~/.ssh"]})] {
        scene.configure(json!({"agents": {"defaults": {"sandbox": null}}}));
        scene.configure(json!({"agents": {"defaults": {"sandbox": exposing}}}));
        assert_has(scene.cli(&["sandbox", "run", "--", "true"]).await.failure(), "sandbox.");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn without_landlock_nothing_starts_until_a_setting_accepts_that() {
    let mut scene = Scene::new(json!({"agents": {"defaults": {"sandbox": {"ceiling": {"landlockAbi": 0}}}}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(scene.log(), "allowUnconfined");
    let run = operator.send("main", "! echo hi").await;
    assert_has(operator.outcome(&run).await.1, "allowUnconfined");
    scene.reconfigure(json!({"agents": {"defaults": {"sandbox": {"allowUnconfined": true}}}})).await;
    assert_eq!(operator.ask("! echo hi").await, "hi");
}
