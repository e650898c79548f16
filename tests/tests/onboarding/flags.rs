//! `onboard` without a terminal.

use std::fs;

use openclaw_tests::platforms::discord::Discord;
use openclaw_tests::platforms::irc::Irc;
use openclaw_tests::platforms::slack::Slack;
use openclaw_tests::platforms::telegram::Telegram;
use openclaw_tests::platforms::{Platform, User};
use openclaw_tests::stage::ALICE;
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, eventually, on_clis};
use serde_json::{Value, json};

use crate::server::KEY;
use crate::{Fresh, chmod, mode, snapshot};

async fn onboard(scene: &Scene, flags: &str) -> openclaw_tests::Ran {
    scene.cli(&["onboard"].into_iter().chain(flags.split_whitespace()).collect::<Vec<_>>()).await
}

pub async fn shown(platform: &dyn Platform, text: &str) -> String {
    let find = async || platform.shown(ALICE).await.into_iter().map(|it| it.text).find(|it| it.contains(text));
    eventually(text, find).await
}

on_clis!(a_cli_and_its_key_are_found_and_proved);
async fn a_cli_and_its_key_are_found_and_proved(backend: Backend) {
    let (program, maker, path) =
        if backend == Backend::Claude { ("claude", "ANTHROPIC", "") } else { ("codex", "OPENAI", "/v1") };
    let mut fresh = Fresh::new().await;
    let Some(()) = fresh.install(program) else { return };
    fresh.export(&format!("{maker}_API_KEY"), KEY);
    fresh.export(&format!("{maker}_BASE_URL"), &format!("{}{path}", fresh.scene.model.url));

    let ran = onboard(&fresh.scene, "--json").await;
    assert_has(&ran.stderr, &format!("with the key in {maker}_API_KEY"));
    assert_lacks(format!("{ran:?}{}", fresh.config_text()), KEY);
    let summary = ran.json();
    assert_eq!(summary["model"], format!("{program}-cli/default"));
    assert_has(&summary["reply"], "ECHO: This is a test");
    assert_eq!(mode(&fresh.scene.state.join("onboard-secrets.json")), 0o600);

    // The port is free again, and the key and the address outlast the shell that had them.
    fresh.leave_the_shell();
    let _supervisor = fresh.scene.start().await;
    assert_has(fresh.scene.cli(&["send", "hello"]).await.ok(), "ECHO: hello");
    assert_lacks(fresh.scene.cli(&["sessions"]).await.ok(), "onboarding");
}

#[tokio::test]
async fn ollama_is_found_where_ollama_host_says() {
    let mut fresh = Fresh::new().await;
    let told = onboard(&fresh.scene, "").await.failure();
    assert_has(&told, &format!("no Ollama answers at {}", fresh.server.url));
    assert_has(told, "No agent is connected yet");

    fresh.server.change(|world| world.has_ollama = true);
    assert_has(onboard(&fresh.scene, "--model ollama/absent").await.failure(), "ollama pull absent");
    fs::create_dir(fresh.scene.home.join(".openclaw")).unwrap();
    let ran = onboard(&fresh.scene, "").await;
    assert_has(&ran.stderr, "The agent says: Hello from Ollama");
    let next = ran.ok();
    for command in ["import", "service install", "dashboard", "tui", "config get|set", "doctor"] {
        assert_has(&next, &format!("openclaw-supervisor {command}"));
    }
    let config = fresh.config();
    assert_eq!(config["agents"]["defaults"]["model"], "ollama/qwen3:8b");
    assert_eq!(config["models"]["providers"]["ollama"]["models"][0]["contextWindow"], 30_000);

    fresh.leave_the_shell();
    let _supervisor = fresh.scene.start().await;
    assert_has(fresh.scene.cli(&["send", "hello"]).await.ok(), "Hello from Ollama");
}

/// Secrets go by a file and a variable, and all else by `--channel-option`.
async fn connects(platform: &dyn Platform, token_key: &str) {
    let mut fresh = Fresh::new().await;
    let (url, owner) = (format!("{}/v1", fresh.scene.model.url), platform.sender_id(User::Alice));
    let mut flags = format!("--json --custom-base-url {url} --custom-model-id m1 --owner {owner}");
    flags += &format!(" --channel {}", platform.name());
    for (key, value) in platform.config().as_object().unwrap() {
        flags += &match (key.as_str(), value.as_str()) {
            ("appToken", Some(token)) => {
                fresh.export("MY_APP_TOKEN", token);
                " --app-token-env MY_APP_TOKEN".to_owned()
            }
            (key, Some(token)) if key == token_key => {
                format!(" --token-file {}", fresh.scene.write("token.txt", format!("\u{feff}{token}\r\n")).display())
            }
            (_, text) => format!(" --channel-option {key}={}", text.map_or(value.to_string(), str::to_owned)),
        };
    }
    let summary = onboard(&fresh.scene, &flags).await.json();
    assert_eq!(summary["owner"], format!("{}:{owner}", platform.name()));
    assert_lacks(&summary["next"], "import");
    assert_has(shown(platform, "you are the owner").await, "ECHO: This is a test");
    assert_eq!(platform.violations(), [""; 0]);
}

#[tokio::test]
async fn telegram_is_connected_and_its_owner_hears_the_reply() {
    connects(&Telegram::start().await, "botToken").await;
}

#[tokio::test]
async fn discord_is_connected_and_its_owner_hears_the_reply() {
    connects(&Discord::start().await, "token").await;
}

#[tokio::test]
async fn slack_is_connected_and_its_owner_hears_the_reply() {
    connects(&Slack::start().await, "botToken").await;
}

#[tokio::test]
async fn irc_is_connected_and_its_owner_hears_the_reply() {
    if Irc::is_installed() {
        connects(&Irc::start().await, "").await;
    }
}

#[tokio::test]
async fn matrix_is_set_to_take_its_owners_invitation() {
    let mut fresh = Fresh::new().await;
    fresh.export("MATRIX_PASSWORD", "dummy pass ${WORD}");
    let url = &fresh.server.url;
    let flags = format!("--skip-health --channel matrix --channel-option homeserver={url}");
    assert_has(onboard(&fresh.scene, &flags).await.failure(), "--channel-option userId=");
    let flags = format!("{flags} --channel-option userId=@bot:home.test --owner @me:home.test");
    onboard(&fresh.scene, &flags).await.ok();
    assert_eq!(onboard(&fresh.scene, &format!("{flags} --json")).await.json()["changed"], json!([]));
    let config = fresh.config();
    assert_eq!(config["commands"]["ownerAllowFrom"], json!(["matrix:@me:home.test"]));
    let matrix = &config["channels"]["matrix"];
    assert_eq!((&matrix["autoJoin"], &matrix["autoJoinAllowlist"]), (&json!("allowlist"), &json!(["@me:home.test"])));
    fresh.leave_the_shell();
    assert_eq!(fresh.scene.cli(&["config", "check", "--json"]).await.json()["warnings"], json!([]));
}

#[tokio::test]
async fn a_second_run_changes_only_what_is_asked_and_a_running_supervisor_takes_it() {
    let (mut fresh, telegram) = (Fresh::new().await, Telegram::start().await);
    let (mock, own) = (fresh.scene.model.url.clone(), fresh.server.url.clone());
    let written = "\u{feff}// Mine\r\n{\r\n  gateway: { reload: { mode: 'off' } },\r\n  \
         models: { providers: { $include: './providers.json5' } },\r\n  \
         agents: { list: [{ id: 'main', model: { primary: 'mock/m1', /* spare */ fallbacks: ['mock/m2'] } }] },\r\n}\r\n";
    let kept = fresh.scene.write("dotfiles/claw.json5", written);
    let providers = format!("{{ mock: {{ baseUrl: '{mock}/v1' }}, own: {{ baseUrl: '{own}/v1', apiKey: '{KEY}' }} }}");
    fresh.scene.write(fresh.scene.state.join("providers.json5"), &providers);
    fresh.scene.write("dotfiles/providers.json5", &providers);
    std::os::unix::fs::symlink(&kept, fresh.scene.config_file()).unwrap();
    chmod(&kept, 0o640);
    let supervisor = fresh.scene.start().await;
    fresh.export("TELEGRAM_BOT_TOKEN", telegram.config()["botToken"].as_str().unwrap());
    let changed = async |flags: &str| onboard(&fresh.scene, &format!("--json {flags}")).await.json()["changed"].take();

    assert_eq!((changed("").await, fresh.config_text()), (json!([]), written.to_owned()));
    assert_eq!(changed("--model own/m1").await, json!(["agents.list.0.model.primary"]));
    assert_eq!(fresh.config_text(), written.replace("'mock/m1'", "\"own/m1\""));
    assert_eq!(fresh.server.world.lock().unwrap().turns, 1);

    let root = telegram.config()["apiRoot"].as_str().unwrap().to_owned();
    let flags =
        format!("--channel telegram --channel-option apiRoot={root} --owner {}", telegram.sender_id(User::Alice));
    let expected = json!(["channels.telegram.botToken", "channels.telegram.apiRoot", "commands.ownerAllowFrom"]);
    assert_eq!(changed(&flags).await, expected);
    let text = fresh.config_text();
    assert_eq!((changed(&flags).await, fresh.config_text()), (json!([]), text.clone()));
    ["// Mine", "/* spare */", "own/m1"].into_iter().for_each(|part| assert_has(&text, part));
    assert_eq!((fresh.scene.config_file().is_symlink(), mode(&kept)), (true, 0o640));
    assert_eq!(fs::read_dir(kept.parent().unwrap()).unwrap().count(), 2);
    assert_eq!(fresh.scene.cli(&["status", "--json"]).await.json()["pid"], supervisor.id);
}

#[tokio::test]
async fn a_key_alone_is_replaced_in_a_config_that_is_named_and_new() {
    let mut fresh = Fresh::new().await;
    let config = fresh.scene.root.join("elsewhere/claw.json5");
    fresh.export("OPENCLAW_CONFIG_PATH", config.to_str().unwrap());
    fresh.export("OLD", "dummy-old-key");
    let server = format!("--custom-base-url {}/v1 --custom-model-id m1", fresh.server.url);
    onboard(&fresh.scene, &format!("{server} --api-key-env OLD --skip-health")).await.ok();
    let (before, _supervisor) = (fs::read(&config).unwrap(), fresh.scene.start().await);
    assert_has(onboard(&fresh.scene, "").await.failure(), "refused the key");

    fresh.scene.write("key.txt", KEY);
    let summary = onboard(&fresh.scene, "--api-key-file key.txt --json").await.json();
    assert_eq!(summary["changed"], json!(["models.providers.custom.apiKey"]));
    assert_has(&summary["reply"], "from the server");
    assert_eq!(fs::read(&config).unwrap(), before);
}

#[tokio::test]
async fn a_wrong_flag_key_or_token_is_named_and_nothing_is_saved() {
    let (mut fresh, telegram) = (Fresh::new().await, Telegram::start().await);
    fresh.export("GOOD", KEY);
    fresh.export("BAD", "1:dummy-wrong-secret");
    fresh.export("BOT", telegram.config()["botToken"].as_str().unwrap());
    fresh.scene.write("two-lines", "dummy-wrong-secret\nand more\n");
    let server = format!("--custom-base-url {}/v1 --custom-model-id m1", fresh.server.url);
    onboard(&fresh.scene, &format!("{server} --api-key-env GOOD")).await.ok();

    let bot = format!("--channel telegram --channel-option apiRoot={}", telegram.config()["apiRoot"].as_str().unwrap());
    let before = snapshot(&fresh.scene.home);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (flags, cause) in [
        ("--api-key-env BAD".to_owned(), "refused the key"),
        ("--api-key-env UNSET".to_owned(), "the variable UNSET is not set"),
        ("--api-key-env 1:dummy-wrong-secret".to_owned(), "give its name"),
        ("--api-key-file two-lines".to_owned(), "on one line"),
        ("--api-key-file absent".to_owned(), "cannot read absent"),
        (format!("--custom-base-url {} --custom-model-id m1", fresh.scene.model.url), "a key for another address"),
        ("--model nowhere/m".to_owned(), "is unknown"),
        ("--model groq".to_owned(), "groq/MODEL"),
        ("--workspace ~".to_owned(), "out of an agent's reach"),
        ("--owner 7".to_owned(), "say on which channel"),
        ("--channel pigeon".to_owned(), "no such channel"),
        (format!("--port {}", taken.local_addr().unwrap().port()), "already in use"),
        (bot.clone(), "set TELEGRAM_BOT_TOKEN"),
        (format!("--model custom/m2 {bot} --token-env BAD"), "Give it a new token"),
        (format!("{bot} --token-env BOT --owner @alice"), "numeric Telegram user id"),
        (format!("{bot} --token-env BOT --owner *"), "one person"),
        (format!("{bot} --token-env BOT --channel-option dmPolicie=open"), "no key \"dmPolicie\""),
        (format!("{bot} --token-env BOT --channel-option dmPolicy=ajar"), "openclaw.json:"),
    ] {
        let told = onboard(&fresh.scene, &flags).await.failure();
        assert_has(&told, cause);
        assert_lacks(told, "dummy-wrong-secret");
        assert!(snapshot(&fresh.scene.home) == before, "{flags} changed something");
    }
    assert_eq!(onboard(&fresh.scene, "--token-env BOT").await.code, Some(2));
}

#[tokio::test]
async fn a_turn_that_fails_is_no_success_and_a_reply_stays_text() {
    let mut fresh = Fresh::new().await;
    fresh.export("GOOD", KEY);
    fresh.server.change(|world| world.refuses_turns = true);
    let flags = format!("--custom-base-url {}/v1 --custom-model-id m1 --api-key-env GOOD", fresh.server.url);
    let summary = onboard(&fresh.scene, &format!("{flags} --skip-health --workspace work --json")).await.json();
    assert_eq!((&summary["reply"], fresh.server.world.lock().unwrap().turns), (&Value::Null, 0));
    assert_eq!(fresh.config()["agents"]["defaults"]["workspace"], json!(fresh.scene.root.join("work")));

    fresh.server.change(|world| world.refuses_turns = false);
    let ran = onboard(&fresh.scene, "").await;
    assert_has(&ran.stderr, "from the server");
    assert_lacks(&ran.stderr, "\x1b");
    ran.ok();
    fresh.server.change(|world| world.refuses_turns = true);
    let told = onboard(&fresh.scene, "").await.failure();
    ["saved, but do not work yet", "out of credit"].into_iter().for_each(|part| assert_has(&told, part));
}
