//! `plugins list`, `install`, `uninstall`, `enable`, `disable` and `check`.

use std::fs;

use openclaw_tests::{Ran, Scene, assert_has, assert_lacks, eventually, peers, processes};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{EXAMPLE, MANIFEST, PIN, entry, listed, notes, scene_with, shout, source};

fn every_role() -> Value {
    json!({"tools": shout(), "hooks": ["agent"], "commands": [{"name": "greet", "description": "say hello"}],
        "context": true, "memory": true, "models": [{"id": "grey"}]})
}

#[tokio::test]
async fn a_plugin_is_off_until_it_is_enabled() {
    let scene = Scene::new(json!({})).await;
    let manifest = json!({"hooks": ["gateway:startup"], "sandbox": {"hosts": ["api.example.com"], "read": ["~/mail"]}});
    let source = source(&scene, manifest);
    let said = scene.cli(&["plugins", "install", &source]).await.ok();
    ["api.example.com", "~/mail", "pin", "hook gateway:startup", "plugins enable everything"]
        .into_iter()
        .for_each(|part| assert_has(&said, part));
    assert_has(scene.cli(&["plugins", "install", &source]).await.failure(), "--force");
    assert_has(scene.cli(&["plugins"]).await.ok(), "everything: it is not enabled");
    assert_eq!(listed(&scene, "matrix").await["note"], "there is no channels.matrix");

    let (supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    assert!(processes::descendants(supervisor.id).is_empty());
    assert!(!scene.state.join("plugins").exists());
}

#[tokio::test]
async fn the_switch_edits_the_config_and_heeds_its_lists() {
    let scene = Scene::new(json!({})).await;
    scene.cli(&["plugins", "install", &source(&scene, json!({"context": true}))]).await.ok();
    scene.write(scene.config_file(), "{\n  // mine\n  plugins: { allow: ['brave'], deny: ['matrix'] },\n}\n");
    let enabled = scene.cli(&["plugins", "enable", "everything"]).await;
    assert_has(&enabled.stderr, "\"pin\" is a required property");
    enabled.ok();
    assert_eq!(listed(&scene, "everything").await["state"], "on");
    assert_has(fs::read_to_string(scene.config_file()).unwrap(), "// mine");
    assert_has(scene.cli(&["plugins", "enable", "matrix"]).await.failure(), "plugins.deny");
    assert_has(scene.cli(&["plugins", "enable", "../everything"]).await.failure(), "there is no plugin");
    scene.cli(&["plugins", "disable", "everything"]).await.ok();
    assert_eq!(listed(&scene, "everything").await["note"], "it is disabled");

    for (lists, note) in [("allow: ['brave']", "plugins.allow"), ("enabled: false", "plugins.enabled")] {
        scene.write(
            scene.config_file(),
            format!("{{plugins: {{{lists}, entries: {{everything: {{enabled: true}}}}}}}}"),
        );
        assert_has(&listed(&scene, "everything").await["note"], note);
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named_with_its_line_and_not_its_value() {
    let mut scene = scene_with(json!({"context": true}), entry(json!({"config": {"pin": ["dummy-wrong"]}}))).await;
    scene.configure(json!({"channels": {"matrix": {"homeserver": "https://matrix.invalid", "autoJoin": "maybe"}}}));
    let warnings = scene.cli(&["config", "check"]).await.stderr;
    let line = fs::read_to_string(scene.config_file()).unwrap().lines().position(|it| it.contains("\"pin\"")).unwrap();
    assert_has(&warnings, &format!("openclaw.json:{}: plugins.entries.everything.config.pin", line + 1));
    assert_has(&warnings, "channels.matrix.autoJoin");
    assert_lacks(&warnings, "dummy-wrong");
    assert_lacks(&warnings, "not supported");
}

#[tokio::test]
async fn a_broken_plugin_stays_off_and_says_so() {
    let config = json!({"channels": {"everything": {}}, "agents": {"defaults": {"models": {"everything/grey": {}}}}});
    let scene = scene_with(json!({"channel": {}, "hooks": ["message"], "models": [{"id": "grey"}]}), config).await;
    let file = scene.state.join("extensions/everything").join(MANIFEST);
    scene.write(&file, fs::read_to_string(&file).unwrap().replacen('{', r#"{"context": "yes", "#, 1));
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(scene.log(), "the plugin stays off: openclaw.plugin.json: context: invalid type");
    assert_eq!(listed(&scene, "everything").await["state"], "broken");
    let account = operator.call("channels.status", Value::Null).await["accounts"][0].clone();
    assert_eq!(account["state"], "unhealthy");
    assert_has(&account["lastError"], "plugins disable everything");
    assert_has(operator.ask("RUN: echo works").await, "RESULT: works");
}

#[tokio::test]
async fn a_broken_plugin_that_may_be_a_guard_vetoes_every_tool() {
    for manifest in ["{", "{id: 'everything', protocol: 2}", "{id: 'everything', protocol: 1, hooks: ['agent']}"] {
        let mut scene = scene_with(json!({"hooks": ["agent:before-tool"]}), json!({})).await;
        scene.write(scene.state.join("extensions/everything").join(MANIFEST), manifest);
        let (_supervisor, mut operator) = scene.run().await;
        assert_eq!(operator.ask("hello").await, "ECHO: hello");
        assert_has(operator.ask("RUN: echo works").await, "plugins disable everything");
        scene.reconfigure(entry(json!({"enabled": false}))).await;
        assert_has(operator.ask("RUN: echo works").await, "RESULT: works");
    }
}

#[tokio::test]
async fn uninstalling_ends_a_plugin_and_leaves_only_its_data() {
    let narrowed = json!({"hooks": {"internal": {"entries": {"plugin:everything": {"tools": ["exec"]}}}}});
    let scene = scene_with(every_role(), narrowed).await;
    let (supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask("/greet you").await, "Hello you");
    assert!(!processes::descendants(supervisor.id).is_empty());

    assert_has(scene.cli(&["plugins", "uninstall", "everything"]).await.ok(), "Its data stays in");
    eventually("its process to end", async || processes::descendants(supervisor.id).is_empty().then_some(())).await;
    assert_lacks(operator.ask("/help").await, "/greet");
    assert_eq!(listed(&scene, "everything").await, Value::Null);
    assert_lacks(fs::read_to_string(scene.config_file()).unwrap(), "everything");
    assert_has(notes(&scene), "greeted");
    for (id, refusal) in [("everything", "no plugin"), ("../plugins", "no plugin"), ("matrix", "plugins disable")] {
        assert_has(scene.cli(&["plugins", "uninstall", id]).await.failure(), refusal);
    }
}

#[tokio::test]
async fn a_bad_manifest_is_refused_by_its_cause() {
    let scene = Scene::new(json!({})).await;
    let tool = |name: &str, schema: Value| json!({"tools": [{"name": name, "description": "", "inputSchema": schema}]});
    for (manifest, cause) in [
        (json!({}), "offers nothing"),
        (json!({"protocol": null}), "inside OpenClaw"),
        (json!({"protocol": 2}), "protocol 2"),
        (json!({"id": "../up"}), "id: expected"),
        (json!({"id": "telegram", "channel": {}}), "built in"),
        (json!({"id": "openai", "models": [{"id": "m"}]}), "built in"),
        (json!({"context": "yes"}), "context: invalid type"),
        (json!({"context": true, "command": "./missing"}), "not among its files"),
        (json!({"context": true, "sandbox": {"read": ["relative"]}}), "sandbox.read"),
        (json!({"hooks": ["agent:before_tool"]}), "before-tool"),
        (json!({"commands": [{"name": "approve", "description": "mine"}]}), "/approve is built in"),
        (tool("a__b", json!({})), "single _"),
        (tool("a", json!({"required": 5})), "not a JSON Schema"),
        (tool("a", json!({"$ref": "file:///nowhere.json"})), "not a JSON Schema"),
    ] {
        assert_has(scene.cli(&["plugins", "install", &source(&scene, manifest)]).await.failure(), cause);
    }
    assert_has(scene.cli(&["plugins", "install", "home"]).await.failure(), &format!("holds no {MANIFEST}"));
    assert!(!scene.state.join("extensions").exists());
}

#[tokio::test]
async fn it_installs_from_an_archive_and_a_repository() {
    let scene = Scene::new(json!({})).await;
    let folder = source(&scene, json!({"context": true}));
    let manifest = format!("{folder}/{MANIFEST}");
    scene.write(&manifest, format!("\u{feff}// saved elsewhere\r\n{}\r\n", fs::read_to_string(&manifest).unwrap()));
    let script = "tar czf plugin.tgz source && cd source && git init -q && git add . && \
        git -c user.name=Test -c user.email=test@example.com commit -qm Plugin";
    Ran::of(Command::new("sh").args(["-c", script]).current_dir(&scene.root)).await.ok();
    for from in ["plugin.tgz", &format!("git+file://{folder}")] {
        assert_eq!(scene.cli(&["plugins", "install", "--force", "--json", from]).await.json()["id"], "everything");
        scene.cli(&["plugins", "check", "everything"]).await.ok();
    }
}

#[tokio::test]
async fn the_example_conforms_and_checking_it_leaves_nothing() {
    let scene = Scene::new(json!({})).await;
    let said = scene.cli(&["plugins", "check", EXAMPLE]).await.ok();
    assert_has(&said, "ok    channel: answers send");
    assert_has(&said, "ok    tools:");
    assert_eq!(listed(&scene, "pager").await, Value::Null);
    assert!(!scene.home.join("pager").exists());
    assert!(fs::read_dir(&scene.state).unwrap().all(|it| !it.unwrap().file_name().to_str().unwrap().contains("check")));
}

#[tokio::test]
#[ignore = "slow tier"]
async fn matrix_conforms() {
    let built = peers::folder().with_file_name("plugins/debug/openclaw-channel-matrix");
    let Some(program) = peers::installed("the Matrix plugin", built) else { return };
    let mut scene = Scene::new(json!({})).await;
    let path = format!("{}:{}", program.parent().unwrap().display(), std::env::var("PATH").unwrap());
    scene.env.push(("PATH".into(), path));
    assert_has(scene.cli(&["plugins", "check", "matrix"]).await.ok(), "ok    channel: ends when its stdin closes");
}

#[tokio::test]
async fn the_check_passes_every_role_and_names_each_fault() {
    let mut scene = scene_with(every_role(), json!({})).await;
    let said = scene.cli(&["plugins", "check", "everything"]).await.ok();
    for role in ["tools", "commands", "hooks", "context", "memory", "models"] {
        assert_has(&said, &format!("ok    {role}:"));
    }
    assert_eq!(notes(&scene), "", "it ran in its real folder");

    let failures = async |scene: &Scene, plugin: &str| {
        let ran = scene.cli(&["plugins", "check", plugin]).await;
        assert_eq!(ran.code, Some(1), "{ran:?}");
        assert_lacks(format!("{ran:?}"), PIN);
        ran.stdout.lines().filter(|line| line.starts_with("FAIL")).collect::<Vec<_>>().join("\n")
    };
    scene.configure(entry(json!({"config": {"sloppy": true}})));
    let failed = failures(&scene, "everything").await;
    ["FAIL  tools:", "another agent's search", "another version"].into_iter().for_each(|it| assert_has(&failed, it));
    assert_eq!(failed.lines().count(), 3, "{failed}");

    let folder = source(&scene, json!({"channel": {}, "sandbx": {}}));
    scene.write_script("source/run.py", "echo Welcome; cat >/dev/null");
    let failed = failures(&scene, &folder).await;
    assert_has(&failed, "nothing reads sandbx");
    assert_has(&failed, "logs belong on stderr");
}
