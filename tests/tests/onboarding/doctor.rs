//! The supervisor's `doctor`.

use std::fs;
use std::time::{Duration, SystemTime};

use openclaw_tests::platforms::discord::Discord;
use openclaw_tests::platforms::slack::Slack;
use openclaw_tests::platforms::telegram::Telegram;
use openclaw_tests::platforms::{Fault, Platform, User};
use openclaw_tests::stage::{Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, on_clis, peers};
use serde_json::json;

use crate::report::Report;
use crate::server::{KEY, Server};
use crate::{Fresh, chmod, mode, snapshot};

async fn doctor(scene: &Scene, only: &str) -> Report {
    Report::of(scene.cli(&["doctor", "--json", "--only", only]).await)
}

#[tokio::test]
async fn a_sound_installation_is_clean_running_or_not_and_nothing_is_changed() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(
        json!({"agents": {"defaults": {"userTimezone": "Europe/Oslo"}}, "gateway": {"tls": {"enabled": true}}}),
    );
    chmod(&stage.scene.state, 0o700);
    chmod(&stage.scene.config_file(), 0o600);
    let temp = stage.scene.home.join("tmp");
    fs::create_dir(&temp).unwrap();
    stage.scene.env.push(("TMPDIR".into(), temp.display().to_string()));

    let before = snapshot(&stage.scene.home);
    let stopped = Report::of(stage.scene.cli(&["doctor", "--json"]).await);
    assert_has(stopped.has("warning", "gateway", "not running"), "service install");
    stopped.has("ok", "channels", "telegram/default signs in as @");
    assert_eq!(stopped.errors(), [""; 0]);
    assert!(snapshot(&stage.scene.home) == before);
    assert_eq!(stage.scene.model.requests().await.len(), 0);

    let stage = stage.started().await;
    let running = Report::of(stage.scene.cli(&["doctor", "--json"]).await);
    running.is_clean().has("ok", "channels", "telegram/default is connected");
    running.has("ok", "approvers", &stage.platform.sender_id(User::Alice));
    running.has("ok", "sandbox", "could not read, write, connect or signal");
    let text = stage.scene.cli(&["doctor"]).await.ok();
    println!("{text}");
    ["ok       clock      The clock agrees", "0 errors, 0 warnings."]
        .into_iter()
        .for_each(|part| assert_has(&text, part));
}

#[tokio::test]
async fn on_an_empty_home_it_says_what_to_do_and_makes_nothing() {
    let fresh = Fresh::new().await;
    let report = Report::of(fresh.scene.cli(&["doctor", "--json"]).await);
    assert_has(report.has("error", "backends", "no model"), "login claude");
    assert_has(report.has("warning", "approvers", "No approval reaches a chat"), "onboard");
    report.has("ok", "sandbox", "Agent main");
    assert!(!fresh.scene.state.exists());
}

#[tokio::test]
async fn a_fault_in_the_config_or_on_the_port_is_placed() {
    let mut scene = Scene::new(json!({"colour": "red\u{1b}[2J", "\u{1b}[2J": 1})).await;
    doctor(&scene, "config").await.has("warning", "config", "colour: not supported");
    assert_lacks(scene.cli(&["doctor", "--only", "config"]).await.ok(), "\x1b");
    let taken = std::net::TcpListener::bind(("127.0.0.1", scene.port)).unwrap();
    taken.set_nonblocking(true).unwrap();
    doctor(&scene, "gateway").await.has("error", "gateway", "already in use");
    assert!(taken.accept().is_err(), "a stranger on the port was offered the token");

    scene.write(scene.state.join("exec-approvals.json"), "{");
    doctor(&scene, "sandbox").await.has("error", "config", "exec-approvals.json:");
    scene.configure(json!({"gateway": {"port": "many"}}));
    doctor(&scene, "files").await.has("error", "config", "openclaw.json:3: gateway.port");
    assert_eq!(scene.cli(&["doctor", "--only", "mood"]).await.code, Some(2));
}

#[tokio::test]
async fn open_files_are_found_and_closed_only_when_asked() {
    let mut scene = Scene::new(json!({})).await;
    let keys = scene.write("my keys.json", "{}");
    scene.configure(json!({"secrets": {"providers": {"vault": {"source": "file", "path": keys}}}}));
    let paths = [(&scene.root, 0o755), (&scene.home, 0o755), (&scene.state, 0o755), (&keys, 0o666)];
    paths.into_iter().for_each(|(path, mode)| chmod(path, mode));
    chmod(&scene.config_file(), 0o644);
    let report = doctor(&scene, "files").await;
    assert_has(report.has("error", "files", "my keys.json has mode 666"), &format!("chmod 600 '{}'", keys.display()));
    assert_eq!((report.errors().len(), mode(&keys)), (3, 0o666));
    chmod(&scene.state, 0o700);
    doctor(&scene, "files").await.has("warning", "files", "openclaw.json has mode 644; only a folder");

    Report::of(scene.cli(&["doctor", "--json", "--fix", "--only", "files"]).await).is_clean();
    assert_eq!([&keys, &scene.config_file(), &scene.home].map(|path| mode(path)), [0o600, 0o600, 0o755]);
}

on_clis!(a_cli_is_asked_for_its_version_and_about_its_login);
async fn a_cli_is_asked_for_its_version_and_about_its_login(backend: Backend) {
    let oauth = json!({"accessToken": KEY, "refreshToken": KEY, "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"]});
    let (name, file, login) = match backend {
        Backend::Claude => ("claude", ".credentials.json", json!({"claudeAiOauth": oauth})),
        _ => ("codex", "auth.json", json!({"OPENAI_API_KEY": KEY})),
    };
    let (Some(program), id) = (peers::program(name), format!("{name}-cli")) else { return };
    let using = |command| json!({"agents": {"defaults": {"model": id, "cliBackends": {&id: {"command": command}}}}});
    let mut scene = Scene::new(using(program)).await;
    let report = doctor(&scene, "backends").await;
    report.has("ok", "backends", "runs confined");
    assert_has(report.has("error", "backends", "neither a login nor a key"), &format!("login {name}"));

    let token = scene.state.join(format!("logins/{id}/shared/account/{file}"));
    scene.write(&token, "half a lo");
    doctor(&scene, "backends").await.has("error", "backends", "for a login");
    scene.write(&token, login.to_string());
    let before = snapshot(&scene.home);
    doctor(&scene, "backends").await.is_clean().has("ok", "backends", "is signed in");
    assert!(snapshot(&scene.home) == before);

    scene.configure(using(scene.write_script("old/cli", "echo cli 0.9.1")));
    assert_has(doctor(&scene, "backends").await.has("warning", "backends", "0.9.1 is older"), "npm install");
    scene.configure(using(scene.write_script("broken/cli", "echo no libc >&2; exit 1")));
    doctor(&scene, "backends").await.has("error", "backends", "does not run in the sandbox: no libc");
    scene.configure(using(scene.root.join("absent")));
    doctor(&scene, "backends").await.has("error", "backends", "absent was not found");
}

#[tokio::test]
async fn each_provider_is_asked_about_its_key_and_its_model() {
    let server = Server::start().await;
    server.change(|world| world.has_ollama = true);
    let at = |key: &str| json!({"baseUrl": format!("{}/v1", server.url), "apiKey": key});
    let gone = json!({"baseUrl": format!("http://127.0.0.1:{}/v1", Scene::free_port())});
    let providers =
        json!({"good": at(KEY), "bad": at("dummy-wrong-secret"), "gone": gone, "ollama": {"baseUrl": server.url}});
    let model = json!({"primary": "good/m1", "fallbacks": ["bad/m1", "gone/m1", "ollama/llama9", "nowhere/m1"]});
    let scene = Scene::new(json!({"models": {"providers": providers}, "agents": {"defaults": {"model": model}}})).await;
    let report = doctor(&scene, "backends").await;
    report.has("ok", "backends", "answers, with the key in models.providers.good.apiKey");
    report.has("error", "backends", "models.providers.bad.apiKey: The model provider refused the key");
    report.has("error", "backends", "did not answer");
    assert_has(report.has("error", "backends", "has no model llama9"), "ollama pull llama9");
    assert_has(report.has("warning", "backends", "A fallback"), "nowhere/m1");
    assert_eq!(server.world.lock().unwrap().turns, 0);
}

#[tokio::test]
async fn with_no_supervisor_each_platform_is_asked_about_its_token() {
    let platforms: [Box<dyn Platform>; 3] =
        [Box::new(Telegram::start().await), Box::new(Discord::start().await), Box::new(Slack::start().await)];
    for platform in platforms {
        let scene = Scene::new(json!({"channels": {platform.name(): platform.config()}})).await;
        doctor(&scene, "channels").await.is_clean().has("ok", "channels", "signs in as");
        platform.inject(Fault::Revoke).await;
        assert_has(doctor(&scene, "channels").await.has("error", "channels", platform.name()), "--token-file");
    }
    let scene = Scene::new(json!({"channels": {"telegram": {"botToken": "${UNSET}"}}})).await;
    doctor(&scene, "channels").await.has("error", "channels", "UNSET is not set");
}

#[tokio::test]
async fn an_approval_that_could_reach_nobody_is_foreseen() {
    let mut stage = Stage::start(telegram().await, json!({})).await;
    stage.platform.inject(Fault::Revoke).await;
    stage.health("the channel to fail", |health| health["state"] == "unhealthy").await;
    let report = doctor(&stage.scene, "channels,approvers").await;
    assert_has(report.has("error", "channels", "telegram/default is down"), "--token-file");
    report.has("error", "approvers", "Approvals cannot reach");

    stage.kill().await;
    stage.scene.configure(json!({"channels": {"telegram": {"dmPolicy": "allowlist", "allowFrom": [7]}}}));
    doctor(&stage.scene, "approvers").await.has("warning", "approvers", "not write to the agent");
    stage.scene.configure(json!({"commands": null}));
    let report = doctor(&stage.scene, "approvers").await;
    assert_has(report.has("warning", "approvers", "Nobody on telegram/default may approve"), "--owner");
    report.has("warning", "approvers", "No approval reaches a chat");
}

#[tokio::test]
async fn each_way_of_being_exposed_is_named() {
    let (mut scene, telegram) = (Scene::new(json!({})).await, Telegram::start().await);
    scene.configure(json!({"channels": {"telegram": telegram.config()}}));
    doctor(&scene, "exposure").await.is_clean();
    let sound = scene.config.clone();
    for (change, severity, text) in [
        (json!({"gateway": {"bind": "lan"}}), "error", "without TLS"),
        (json!({"gateway": {"bind": "lan", "tls": {"enabled": true}}}), "ok", "with TLS"),
        (json!({"gateway": {"tls": {"enabled": true, "certPath": "a.pem", "keyPath": "b.pem"}}}), "error", "a.pem"),
        (json!({"gateway": {"auth": {"mode": "none"}}}), "warning", "every user and program"),
        (json!({"gateway": {"auth": {"token": "short"}}}), "warning", "fewer than 16"),
        (json!({"gateway": {"trustedProxies": ["0.0.0.0/0"]}}), "error", "whole internet"),
        (json!({"gateway": {"controlUi": {"allowedOrigins": ["*"]}}}), "warning", "Any site"),
        (json!({"channels": {"telegram": {"dmPolicy": "open", "allowFrom": ["*"]}}}), "warning", "Anyone can write"),
        (json!({"channels": {"telegram": {"groupPolicy": "open"}}}), "warning", "Anyone in a group"),
        (json!({"tools": {"exec": {"security": "full"}}}), "warning", "runs commands unasked"),
    ] {
        scene.config = sound.clone();
        scene.configure(change);
        doctor(&scene, "exposure").await.has(severity, "exposure", text);
    }
}

#[tokio::test]
async fn a_wrong_clock_is_found() {
    let server = Server::start().await;
    let scene = Scene::new(json!({"models": {"providers": {"mock": {"baseUrl": format!("{}/v1", server.url)}}}})).await;
    doctor(&scene, "clock").await.has("ok", "clock", "agrees");
    server.change(|world| world.minutes_ahead = 180);
    doctor(&scene, "clock").await.has("error", "clock", "3 hours behind");
    server.change(|world| world.minutes_ahead = -3);
    let later = SystemTime::now() + Duration::from_secs(48 * 3600);
    fs::File::open(scene.config_file()).unwrap().set_modified(later).unwrap();
    let report = doctor(&scene, "clock").await;
    report.has("warning", "clock", "ahead of");
    report.has("warning", "clock", "48 hours from now");
}

#[tokio::test]
async fn a_client_of_another_supervisor_is_told_whether_that_answers() {
    let (serving, mut client) = (Scene::new(json!({})).await, Scene::new(json!({})).await);
    let supervisor = serving.start().await;
    client.configure(json!({"gateway": {"mode": "remote", "remote": {"url": supervisor.url}}}));
    doctor(&client, "gateway").await.is_clean().has("ok", "gateway", "Run doctor there");
    assert_has(client.cli(&["onboard"]).await.failure(), "run onboard there");
    supervisor.kill().await;
    doctor(&client, "gateway").await.has("error", "gateway", "cannot be reached");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_self_test_fails_where_the_sandbox_does() {
    let entries = json!({
        "main": {},
        "bare": {"sandbox": {"ceiling": {"landlockAbi": 0}, "allowUnconfined": true}},
        "online": {"sandbox": {"ceiling": {"landlockAbi": 3, "namespaces": false}, "networkFallback": "open"}},
        "stuck": {"sandbox": {"ceiling": {"landlockAbi": 0}}},
        "greedy": {"sandbox": {"read": ["~"]}},
    });
    let mut scene = Scene::new(json!({"agents": {"entries": entries}})).await;
    scene.write("home/.ssh/id_dummy", "dummy");
    scene.become_ordinary_user().await;
    let report = doctor(&scene, "sandbox").await;
    report.has("ok", "sandbox", "Agent main");
    for what in ["read a file", "write a file", "open", "connect"] {
        let fix = report.has("error", "sandbox", &format!("Agent bare: a test command could {what}"));
        assert_has(fix, "allowUnconfined");
    }
    report.has("error", "sandbox", "openclaw.json");
    report.has("error", "sandbox", "id_dummy");
    report.has("error", "sandbox", "Agent online: a test command could connect");
    report.has("warning", "sandbox", "Agent online: a test command could signal");
    report.has("error", "sandbox", "Agent stuck: no command can run");
    report.has("error", "sandbox", "Agent greedy: no command can run: `sandbox.read`");
    assert_eq!(report.errors().len(), 7, "{report:#?}");
}
