//! `config get`, `set`, `unset` and `file`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use openclaw_tests::{Ran, Scene, TOKEN, assert_has};
use serde_json::{Value, json};

use crate::{PLACEHOLDER, saved, scene_with};

async fn config(scene: &Scene, arguments: &[&str]) -> Ran {
    scene.cli(&[&["config"], arguments].concat()).await
}

async fn get(scene: &Scene, path: &str) -> Value {
    config(scene, &["get", path, "--json", "--reveal"]).await.json()
}

#[tokio::test]
async fn set_and_unset_keep_comments_line_ends_links_and_modes() {
    let text = "\u{feff}// Mine.\r\n{\r\n  session: { dmScope: 'main' }, // shared\r\n  tools: { exec: { deny: ['rm', /* why */ 'dd'] } },\r\n}\r\n";
    let scene = scene_with("").await;
    let real = scene.write("dotfiles/config.json5", text);
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    fs::remove_file(scene.config_file()).unwrap();
    std::os::unix::fs::symlink(&real, scene.config_file()).unwrap();

    config(&scene, &["set", "session.dmScope", "per-peer"]).await.ok();
    config(&scene, &["set", "tools.exec.deny[1]", "mkfs"]).await.ok();
    let edited = text.replace("'main'", "\"per-peer\"").replace("'dd'", "\"mkfs\"");
    assert_eq!(fs::read_to_string(&real).unwrap(), edited);
    config(&scene, &["set", "limits.frameBytes", "4096"]).await.ok();
    assert!(!saved(&scene).replace("\r\n", "").contains('\n'));
    config(&scene, &["unset", "limits"]).await.ok();
    assert_eq!(fs::read_to_string(&real).unwrap(), edited);
    assert_eq!(fs::metadata(&real).unwrap().permissions().mode() & 0o777, 0o640);

    config(&scene, &["set", "tools.exec.deny.2", "shred"]).await.ok();
    config(&scene, &["unset", "tools.exec.deny[0]"]).await.ok();
    assert_eq!(get(&scene, "tools.exec.deny").await, json!(["mkfs", "shred"]));
    assert_eq!(config(&scene, &["file"]).await.ok().trim(), scene.config_file().to_str().unwrap());
}

#[tokio::test]
async fn a_value_takes_the_type_of_its_setting_and_get_hides_secrets() {
    let scene = scene_with("").await;
    fs::remove_dir_all(&scene.state).unwrap();
    for (path, given, stored) in [
        ("gateway.port", "1234", json!(1234)),
        ("gateway.auth.password", "1234", json!("1234")),
        ("agents.entries.main.name", "true", json!("true")),
        ("commands.bash", "false", json!(false)),
        ("commands.ownerAllowFrom[0]", "telegram:7", json!("telegram:7")),
        ("agents.defaults.skills", "[]", json!([])),
        ("agents.defaults.model.primary", "claude-cli/default", json!("claude-cli/default")),
        ("agents.defaults.models[\"openai/gpt-5.5\"]", "{alias: 'g'}", json!({"alias": "g"})),
        ("cron.webhookToken", "{source: 'env', id: 'HOME'}", json!({"source": "env", "id": "HOME"})),
    ] {
        config(&scene, &["set", path, given]).await.ok();
        assert_eq!(get(&scene, path).await, stored);
    }
    assert_eq!(fs::metadata(scene.config_file()).unwrap().permissions().mode() & 0o777, 0o600);
    let typed = fs::File::open(scene.write("token", format!("{TOKEN}\r\n"))).unwrap();
    Ran::of(scene.command(&["config", "set", "gateway.auth.token", "-"]).stdin(typed)).await.ok();

    assert_eq!(config(&scene, &["get", r"agents.defaults.models.openai/gpt-5\.5.alias"]).await.ok(), "g\n");
    let hidden = config(&scene, &["get", "gateway.auth"]).await.json();
    assert_eq!(hidden, json!({"password": PLACEHOLDER, "token": PLACEHOLDER}));
    config(&scene, &["set", "gateway.auth", &hidden.to_string()]).await.ok();
    assert_eq!(get(&scene, "gateway.auth").await, json!({"password": "1234", "token": TOKEN}));
}

#[tokio::test]
async fn a_refusal_names_the_fix_and_leaves_the_file() {
    let scene = scene_with("{ GATEWAY, tools: { $include: './tools.json5' }, bindings: [] }").await;
    scene.write(scene.state.join("tools.json5"), "{ exec: { ask: 'always' } }");
    let before = saved(&scene);
    assert_eq!(get(&scene, "tools.exec.ask").await, "always");
    for (arguments, fix) in [
        (&["set", "gateway.port", "high"][..], "gateway.port: invalid type"),
        (&["set", "session.dmScope", "sideways"], "per-peer"),
        (&["set", "gateway.prot", "1"], "the closest is gateway.port"),
        (&["set", "channels.telegram.botTokn", "1"], "the closest is channels.telegram.botToken"),
        (&["set", "gateway.bind", "custom"], "customBindHost"),
        (&["set", "tools.exec.ask", "off"], "included file"),
        (&["set", "bindings[3]", "{}"], "the next position is 0"),
        (&["set", "session", "{dmScope: "], "not valid JSON5"),
        (&["set", "session.dmScope", "main", "--strict-json"], "not valid JSON5"),
        (&["get", "session.dmScope"], "is not set"),
        (&["unset", "session.dmScope"], "is not set"),
    ] {
        assert_has(config(&scene, arguments).await.failure(), fix);
    }
    assert_eq!(config(&scene, &["get", "a..b"]).await.code, Some(2));
    assert_eq!(saved(&scene), before);
    assert_has(config(&scene, &["set", "talk.voice", "x", "--force"]).await.stderr, "talk: not supported");
}

#[tokio::test]
async fn mistakes_can_be_mended_one_at_a_time_and_commands_at_once_lose_nothing() {
    let scene = scene_with("{ gateway: { port: 'high' }, session: { dmScope: 'sideways' } }").await;
    config(&scene, &["set", "gateway.port", "higher"]).await.failure();
    assert_has(config(&scene, &["set", "gateway.port", "1234"]).await.stderr, "session.dmScope");
    config(&scene, &["unset", "session.dmScope"]).await.ok();

    let paths = ["a", "b", "c", "d"].map(|id| format!("agents.entries.{id}"));
    join_all(paths.iter().map(async |path| config(&scene, &["set", path, "{}"]).await.ok())).await;
    assert_eq!(get(&scene, "agents.entries").await, json!({"a": {}, "b": {}, "c": {}, "d": {}}));
}
