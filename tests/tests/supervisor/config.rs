//! Reading, checking and reloading the config, and keeping its secrets.

use std::os::unix::fs::PermissionsExt;

use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

#[tokio::test]
async fn with_nothing_at_all_it_sets_itself_up_and_runs_commands() {
    let mut scene = Scene::new(json!({})).await;
    std::fs::remove_dir_all(&scene.state).unwrap();
    scene.env = vec![("OPENCLAW_GATEWAY_PORT".into(), scene.port.to_string())];
    let _supervisor = scene.start().await;
    let mode = |name: &str| scene.state.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("."), mode("gateway-token"), mode("workspace")], [0o700, 0o600, 0o700]);
    assert_has(scene.log(), "send 'hello'");
    assert_lacks(scene.log(), std::fs::read_to_string(scene.state.join("gateway-token")).unwrap().trim());

    assert_eq!(scene.cli(&["send", "! echo hi"]).await.ok(), "hi\n");
    assert_has(scene.cli(&["send", "hello"]).await.failure(), "openclaw-supervisor login claude");
    assert!(!scene.config_file().exists() && !scene.state.join("exec-approvals.json").exists());
    assert_eq!(scene.cli(&["no-such-command"]).await.code, Some(2));
}

#[tokio::test]
async fn a_mistake_is_named_with_its_file_and_line() {
    let scene = Scene::new(json!({})).await;
    scene.write(scene.state.join("part.json5"), "{\n  queue: {\n    mode: 'sideways' } }");
    scene.write(scene.state.join("loop.json5"), "{ $include: 'loop.json5' }");
    scene.write("outside.json5", "{}");
    for (text, complaint) in [
        ("{\n gateway: {\n  port: 70000 } }", "openclaw.json:3: gateway.port: invalid value: integer `70000`"),
        ("{\n\n gateway: { port: 1 ", "openclaw.json:3: not valid JSON5"),
        ("{}\n{}", "openclaw.json:2: not valid JSON5"),
        ("{ tools: {},\n tools: {} }", "\"tools\" is given twice"),
        ("[]", "expected an object"),
        ("{ tools: { exec: { deny: ['git\u{a0}push'] } } }", "tools.exec.deny.0: the rule holds U+00A0"),
        ("{ tools: { exec: { deny: ['git push —force'] } } }", "the rule holds U+2014"),
        ("{ tools: { exec: { alwaysAsk: ['rm\u{200b}'] } } }", "the rule holds U+200B"),
        (" \n", "the file is empty"),
        (
            "{ secrets: { providers: { p: { source: 'exec', command: 'workspace/get' } } } }",
            "p.command: an agent can write",
        ),
        (
            "{ agents: { entries: { a: { workspace: '~/a' } } },
               secrets: { providers: { p: { source: 'exec', command: '/bin/sh', args: ['~/a/get'] } } } }",
            "openclaw.json:2: secrets.providers.p.args.0: an agent can write",
        ),
        (
            "{ messages: { $include: './part.json5' } }",
            "part.json5:3: messages.queue.mode: unknown variant `sideways`, expected one of",
        ),
        ("{ $include: 'loop.json5' }", "includes itself"),
        ("{\n $include: 'absent.json5' }", "openclaw.json:2: $include: cannot read absent.json5"),
        ("{ $include: '../../outside.json5' }", "OPENCLAW_INCLUDE_ROOTS"),
        ("{ agents: { list: [{ id: 'a' },\n { id: 'a/b' }] } }", "openclaw.json:2: agents.list.1: expected an id"),
        (
            "{ bindings: [{ agentId: 'ghost', match: { channel: 'irc' } }] }",
            "bindings.0.agentId: unknown agent \"ghost\"",
        ),
        ("{ tools: { exec: { security: 'none' } } }", "tools.exec.security: unknown variant"),
        ("{ tools: { exec: { deny: ['${NOT_SET}'] } } }", "tools.exec.deny.0: the variable NOT_SET is not set"),
        ("{ gateway: { auth: { token: '${NOT_SET}' } } }", "gateway.auth.token: the variable NOT_SET is not set"),
        ("{ gateway: { auth: { token: '' } } }", "empty"),
        (&format!("{{ a: {} }}", "[".repeat(100_000)), "nested too deeply"),
    ] {
        scene.write(scene.config_file(), text);
        assert_has(scene.cli(&["config", "check"]).await.failure(), complaint);
    }
}

#[tokio::test]
async fn both_generations_load_and_what_is_ignored_is_named() {
    let scene = Scene::new(json!({})).await;
    let march = "\u{feff}// saved on Windows\r\n{
        meta: { lastTouchedVersion: '2026.3.28', sessionKey: 'agent:main:main' },
        agents: { defaults: { timeoutSeconds: 0, model: { primary: 'claude-cli/opus', fallbacks: [] }, memorySearch: { apiKey: '${NOT_SET}' } },
            list: [{ id: 'main', default: true }] },
        tools: { exec: { security: 'allowlist', ask: 'on-miss', timeoutSec: 60 } },
        messages: { queue: { mode: 'steer-backlog', debounceMs: 1000 } },
        session: { idleMinutes: 60, resetByType: { dm: { mode: 'daily' } }, maintenance: { pruneDays: 14 } },
        gateway: { mode: 'local', bind: 'lan', tls: { enabled: true } },
        models: { providers: { spare: { baseUrl: 'http://127.0.0.1:1', apiKey: '${NOT_SET}' } } },
    }\r\n";
    scene.write(scene.config_file(), march);
    let report = scene.cli(&["config", "check", "--json"]).await.json();
    let settings: Vec<_> = report["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line.as_str().unwrap().split(": ").nth(1).unwrap())
        .collect();
    assert_eq!(settings, ["agents.defaults.memorySearch.apiKey", "models.providers.spare.apiKey"]);

    let port = scene.port.to_string();
    let mut scene = scene;
    scene.env = vec![("OPENCLAW_GATEWAY_PORT".into(), port)];
    let _supervisor = scene.start().await;
    assert_has(scene.log(), "other machines must use wss://");
    assert_has(scene.cli(&["send", "/status"]).await.ok(), "Session: agent:main:main");
    assert_eq!(scene.cli(&["send", "! echo in time"]).await.ok(), "in time\n");
    assert_has(scene.cli(&["send", "/model spare/m"]).await.failure(), "NOT_SET is not set");
}

#[tokio::test]
async fn secrets_come_from_every_source_and_show_nowhere() {
    let secret = |source: &str| format!("{source}-$secret-0123456789");
    let reference = |source: &str, id: &str| json!({"source": source, "provider": source, "id": id});
    let mut scene = Scene::new(json!({})).await;
    scene.write(scene.state.join("vault.json"), json!({"keys": {"model": secret("file")}}).to_string());
    scene.write(scene.state.join(".env"), format!("FROM_DOTENV={}\n", secret("dotenv")));
    let answer = json!({"protocolVersion": 1, "values": {"it": secret("exec")}});
    let command = scene.write_script("bin/vault", &format!("grep -q '\"ids\":\\[\"it\"\\]' && echo '{answer}'"));
    scene.env = vec![("FROM_ENV".into(), secret("env"))];

    // A provider that rejects the key, and quotes every header in its complaint.
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, (heard, mut hearing)) =
        (format!("http://{}/v1", listener.local_addr().unwrap()), tokio::sync::mpsc::unbounded_channel());
    let complain = move |headers: axum::http::HeaderMap, _body: String| async move {
        let quoted =
            ["authorization", "x-env", "x-exec", "x-dotenv"].map(|name| headers[name].to_str().unwrap()).join(" ");
        heard.send(quoted.clone()).unwrap();
        (axum::http::StatusCode::BAD_REQUEST, axum::Json(json!({"error": {"message": format!("rejected {quoted}")}})))
    };
    tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(complain)).await });

    let headers =
        json!({"x-env": reference("env", "FROM_ENV"), "x-exec": reference("exec", "it"), "x-dotenv": "${FROM_DOTENV}"});
    scene.write(
        scene.state.join("provider.json5"),
        json!({"baseUrl": url, "apiKey": reference("file", "/keys/model"), "headers": headers}).to_string(),
    );
    scene.configure(json!({"models": {"providers": {"mock": null}}}));
    scene.configure(json!({
        "models": {"providers": {"mock": {"$include": "provider.json5"}}},
        "secrets": {"providers": {"file": {"source": "file", "path": "vault.json"}, "exec": {"source": "exec", "command": command}}},
    }));
    let (_supervisor, mut operator) = scene.run().await;
    let told = operator.ask_in_vain("hello").await;
    assert_eq!(
        hearing.recv().await.unwrap(),
        format!("Bearer {}", ["file", "env", "exec", "dotenv"].map(secret).join(" "))
    );
    assert_has(&told, "rejected");
    let (_, environment) = operator.ask_and_answer("! env > seen; cat seen", "allow-once").await;
    let shown = [
        told,
        environment,
        scene.log(),
        scene.cli(&["status", "--json"]).await.ok(),
        scene.cli(&["sessions", "export"]).await.ok(),
    ];
    assert_lacks(shown.join("\n"), "secret-0123");
}

#[tokio::test]
async fn an_edit_applies_live_and_a_bad_one_changes_nothing() {
    let mut scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    scene.reconfigure(json!({"agents": {"defaults": {"model": "mock/m2"}}})).await;
    operator.ask("one").await;
    assert_eq!(scene.model.last_request().await["model"], "m2");

    let broken = "{\n agents: { defaults: { model: 'mock/m3' } \n";
    scene.write(scene.config_file(), broken);
    let reported = async || operator.call("status", Value::Null).await["config"]["error"].as_str().map(str::to_owned);
    assert_has(eventually("the error to be reported", reported).await, "not valid JSON5");
    operator.ask("two").await;
    assert_eq!(scene.model.last_request().await["model"], "m2");
    assert_eq!(std::fs::read_to_string(scene.config_file()).unwrap(), broken);

    let part = scene.write(scene.state.join("model.json5"), "'mock/m4'");
    scene.reconfigure(json!({"agents": {"defaults": {"model": {"$include": "model.json5"}}}})).await;
    assert_eq!(operator.call("status", Value::Null).await["config"]["error"], Value::Null);
    scene.write(part, "'mock/m5'");
    eventually("the included file's edit", async || operator.ask("/model").await.contains("m5").then_some(())).await;
}
