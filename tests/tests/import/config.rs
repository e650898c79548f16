//! The config as people save it, and what the report says of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use openclaw_tests::{Ran, Scene, assert_has, assert_lacks};
use serde_json::json;

use crate::fixture::{March, agent, person};
use crate::{contents, context, detail, import, names};

const CONFIG: &str = r#"{
  // Where the agent lives.
  agents: { defaults: { workspace: '/Users/old/.openclaw/desk', model: "mock/m1" } },
  gateway: { port: PORT, auth: { token: "${MY_TOKEN}" } },
  models: { $include: "./parts/models.json5" },
  secrets: { providers: { vault: { source: "file", path: "~/.openclaw/vault.json" } } },
  channels: { telegram: { enabled: false, tokenFile: "/Users/old/.openclaw/bot.token", allowFrom: [7, "8"] } },
  skills: { load: { extraDirs: ["~/.openclaw/more-skills"] } },
  hooks: { mappings: [{ match: { path: "mail" }, messageTemplate: "a", textTemplate: "b" }] },
  talk: { voiceId: "x" },
}
"#;

#[tokio::test]
async fn a_copy_from_another_machine_works_once_it_is_gone() {
    let mut march = March::new(json!({})).await;
    march.folder = march.scene.root.join("backup");
    fs::remove_dir_all(march.scene.home.join(".openclaw")).unwrap();
    let saved_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let mut models = march.scene.config["models"].clone();
    models["providers"]["mock"]["apiKey"] = json!({"source": "file", "provider": "vault", "id": "/key"});
    let transcript = march.session("agent:main:main", "one", json!({}), &[person("the door is blue"), agent("Yes.")]);
    for (name, text) in [
        ("openclaw.json", CONFIG.replace("PORT", &march.scene.port.to_string())),
        ("parts/models.json5", format!("{models:#}")),
        (".env", format!("MY_TOKEN={}\n", openclaw_tests::TOKEN)),
        ("vault.json", json!({"key": Scene::MODEL_KEY}).to_string()),
        ("bot.token", "1:dummy\n".into()),
        ("desk/AGENTS.md", "Answer\nin rhyme.\n".into()),
        ("more-skills/knots/SKILL.md", "---\nname: knots\ndescription: Ties knots\n---\n".into()),
        ("agents/main/sessions/one.jsonl", fs::read_to_string(transcript).unwrap()),
        ("agents/main/sessions/sessions.json", r#"{"agent:main:main": {"sessionId": "one"}}"#.into()),
        ("extensions/voice/index.js", String::new()),
    ] {
        march.write(name, saved_on_windows(&text));
    }
    let scene = &march.scene;

    let report = scene.cli(&["import", "backup", "--json"]).await.json();
    assert_eq!(names(&report, "leftOut", "setting"), ["talk"]);
    assert_eq!(names(&report, "leftOut", "file"), ["extensions"]);
    assert_has(detail(&report, "stricter", "tools.exec.mode"), "asks first");
    fs::remove_dir_all(&march.folder).unwrap();
    let config = fs::read_to_string(scene.config_file()).unwrap();
    assert_has(&config, "// Where the agent lives.");
    assert_has(&config, "${MY_TOKEN}");
    assert_lacks(&config, "/.openclaw/");
    for private in ["openclaw.json", ".env", "imported/vault.json", "imported/bot.token"] {
        assert_eq!(fs::metadata(scene.state.join(private)).unwrap().permissions().mode() & 0o077, 0, "{private}");
    }
    let (_supervisor, mut operator) = scene.run().await;
    let sent = context(scene, &mut operator, "main").await;
    ["the door is blue", "Answer\\nin rhyme.", "Ties knots"].iter().for_each(|part| assert_has(&sent, part));
}

#[tokio::test]
async fn a_chat_account_finds_its_token_file_in_a_copy() {
    let account = json!({"tokenFile": "/Users/old/.openclaw/bot.token"});
    let march = March::new(json!({"channels": {"telegram": account}})).await;
    march.write("bot.token", "1:dummy");
    assert_lacks(import(&march.scene).await, "/Users/old");
    assert_eq!(march.scene.cli(&["config", "check", "--json"]).await.json()["warnings"], json!([]));
}

#[tokio::test]
async fn a_dry_run_reports_the_same_and_neither_writes_nor_runs_anything() {
    let mut march = March::new(json!({})).await;
    let ran = march.scene.root.join("ran");
    let command = march.scene.write_script("secret", &format!(": > {}", ran.display()));
    let mut config = march.scene.config.clone();
    config["secrets"] = json!({"providers": {"default": {"source": "exec", "command": command}}});
    config["models"]["providers"]["mock"]["apiKey"] = json!({"source": "exec", "id": "key"});
    march.write("openclaw.json", config);
    march.write("workspace/AGENTS.md", "x");
    march.jobs(&[json!({"id": "one"}), json!({"id": "two", "name": "\u{1b}[2Jgone", "schedule": null})]);
    march.session("agent:main:main", "one", json!({}), &[person("hello")]);
    let (scene, before) = (&march.scene, contents(&march.scene.home));

    let mut rehearsed = scene.cli(&["import", "--dry-run", "--json"]).await.json();
    let text = scene.cli(&["import", "--dry-run"]).await.ok();
    ["Would come over", "Left out", "Stricter here", "1 message\n"].iter().for_each(|part| assert_has(&text, part));
    assert_lacks(&text, "\u{1b}");
    assert!(contents(&scene.home) == before, "a dry run wrote something");
    rehearsed["dryRun"] = false.into();
    assert_eq!(rehearsed, import(scene).await);
    assert!(!ran.exists());
}

#[tokio::test]
async fn it_refuses_what_would_have_it_write_into_the_source_or_under_a_supervisor() {
    let march = March::new(json!({})).await;
    let (scene, before) = (&march.scene, contents(&march.folder));
    for (variable, name) in [("OPENCLAW_SUPERVISOR_HOME", "ours"), ("OPENCLAW_CONFIG_PATH", "openclaw.json")] {
        assert_has(
            Ran::of(scene.command(&["import"]).env(variable, march.folder.join(name))).await.failure(),
            variable,
        );
    }
    assert_has(scene.cli(&["import", "nowhere"]).await.failure(), "the folder that holds openclaw.json");
    assert_has(scene.cli(&["import", "."]).await.failure(), "is not OpenClaw's");
    assert!(contents(&march.folder) == before && !scene.state.exists());

    import(scene).await;
    let _supervisor = scene.start().await;
    assert_has(scene.cli(&["import"]).await.failure(), "needs the supervisor to be stopped");
    assert_has(scene.cli(&["import", "--dry-run"]).await.ok(), "Here already: 1 config");
}
