//! `onboard` on a terminal.

use std::net::TcpListener;

use openclaw_tests::platforms::telegram::Telegram;
use openclaw_tests::platforms::{Platform, User};
use openclaw_tests::stage::ALICE;
use openclaw_tests::{Scene, assert_lacks, eventually};
use serde_json::json;

use crate::Fresh;
use crate::flags::shown;
use crate::server::KEY;
use crate::terminal::Terminal;

fn onboard(fresh: &Fresh, telegram: &Telegram) -> Terminal {
    let root = format!("apiRoot={}", telegram.config()["apiRoot"].as_str().unwrap());
    Terminal::run(&fresh.scene, &["onboard", "--channel-option", &root])
}

#[tokio::test]
async fn from_nothing_to_a_first_approval_with_claude() {
    let (mut fresh, telegram) = (Fresh::new().await, Telegram::start().await);
    let Some(()) = fresh.install("claude").and(fresh.install("codex")) else { return };
    fresh.export("ANTHROPIC_API_KEY", KEY);
    fresh.export("ANTHROPIC_BASE_URL", &fresh.scene.model.url.clone());
    fresh.server.change(|world| world.has_ollama = true);
    let token = telegram.config()["botToken"].as_str().unwrap().to_owned();

    let mut terminal = onboard(&fresh, &telegram);
    for entry in ["1  claude 2.", "2  anthropic/", "3  ollama/qwen3:8b", "4  codex 0."] {
        terminal.sees(entry).await;
    }
    terminal.answer("Number [1]: ", "99").await;
    terminal.answer("Number [1]: ", "").await;
    terminal.choose("Telegram").await;
    terminal.answer("Bot token (hidden): ", "1:dummy-wrong-secret").await;
    terminal.sees("That did not work").await;
    terminal.choose("Telegram").await;
    terminal.answer("Bot token (hidden): ", &token).await;
    terminal.answer("Pairing code, or Enter to skip: ", "AAAAAAAA").await;
    terminal.sees("no pairing request has that code").await;
    telegram.say(User::Alice, ALICE, "hi".into()).await;
    let offer = shown(&telegram, "your pairing code is ").await;
    terminal.answer("Pairing code", &offer.split_once("code is ").unwrap().1[..8].to_lowercase()).await;
    terminal.sees("The agent says: ECHO: This is a test").await;
    terminal.sees("openclaw-supervisor service install").await;
    assert_eq!(terminal.exit().await, Some(0));
    [&token, KEY, "dummy-wrong-secret"].into_iter().for_each(|secret| assert_lacks(terminal.screen(), secret));
    shown(&telegram, "you are the owner").await;

    // Enter keeps everything.
    let (before, mut again) = (fresh.config_text(), onboard(&fresh, &telegram));
    again.answer("1  Keep claude-cli/default", "").await;
    again.answer("1  Keep Telegram", "").await;
    again.sees("No setting was changed.").await;
    assert_eq!((again.exit().await, fresh.config_text()), (Some(0), before));

    fresh.leave_the_shell();
    let _supervisor = fresh.scene.start().await;
    telegram.say(User::Alice, ALICE, "RUN: touch approved".into()).await;
    let has_buttons = async || telegram.shown(ALICE).await.into_iter().find(|message| !message.buttons.is_empty());
    telegram.press(User::Alice, ALICE, &eventually("the card", has_buttons).await.id, "Allow once").await;
    eventually("the command to run", async || fresh.scene.read("approved")).await;
}

#[tokio::test]
async fn a_pasted_key_is_kept_and_an_owner_can_be_named_by_id() {
    let (mut fresh, telegram) = (Fresh::new().await, Telegram::start().await);
    fresh.export("OPENAI_BASE_URL", &format!("{}/v1", fresh.scene.model.url));
    fresh.export("TELEGRAM_BOT_TOKEN", telegram.config()["botToken"].as_str().unwrap());
    let mut terminal = onboard(&fresh, &telegram);
    terminal.choose("A provider whose key").await;
    terminal.answer("Provider [anthropic]: ", "OpenAI").await;
    terminal.answer("(hidden): ", KEY).await;
    terminal.answer("Model [gpt-", "").await;
    terminal.choose("Telegram").await;
    terminal.answer("the one in TELEGRAM_BOT_TOKEN (hidden): ", "").await;
    terminal.answer("Pairing code", &format!("telegram:{}", telegram.sender_id(User::Alice))).await;
    assert_eq!(terminal.exit().await, Some(0));

    fresh.leave_the_shell();
    let _supervisor = fresh.scene.start().await;
    telegram.say(User::Alice, ALICE, "hello".into()).await;
    shown(&telegram, "ECHO: hello").await;
}

#[tokio::test]
async fn a_cli_is_signed_in_on_the_way() {
    let mut fresh = Fresh::new().await;
    // The real one would open a browser.
    let script = r#"if [ "$1" = --version ]; then echo "9.9.9 (Claude Code)"; exit; fi
        read -rp "Paste the code: " code && [ "$code" = right ] && echo {} > "$CLAUDE_CONFIG_DIR/.credentials.json""#;
    let program = fresh.scene.write_script("bin/claude", script);
    fresh.export("PATH", &format!("{}:/usr/bin:/bin", program.parent().unwrap().display()));
    let mut terminal = Terminal::run(&fresh.scene, &["onboard", "--skip-channels", "--skip-health"]);
    terminal.choose("claude 9.9.9, once it is signed in").await;
    for code in ["wrong", "right"] {
        terminal.answer("Sign claude in now? [Y/n] ", "").await;
        terminal.answer("Paste the code: ", code).await;
    }
    assert_eq!(terminal.exit().await, Some(0));
    let models = fresh.scene.cli(&["models", "--json"]).await.json();
    assert_eq!(
        (&models["models"][0]["provider"], &models["models"][0]["available"]),
        (&json!("claude-cli"), &json!(true))
    );
}

#[tokio::test]
async fn beside_openclaw_it_mentions_import_and_asks_for_another_port() {
    let mut fresh = Fresh::new().await;
    std::fs::create_dir_all(fresh.scene.home.join(".openclaw")).unwrap();
    let mut terminal = Terminal::run(&fresh.scene, &["onboard"]);
    terminal.answer("Set up afresh instead? [y/N] ", "").await;
    terminal.sees("run `openclaw-supervisor import`").await;
    assert_eq!((terminal.exit().await, fresh.scene.state.exists()), (Some(1), false));

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    fresh.scene.env.retain(|(name, _)| name != "OPENCLAW_GATEWAY_PORT");
    let config = json!({"gateway": {"port": taken.local_addr().unwrap().port()}});
    fresh.scene.write(fresh.scene.config_file(), config.to_string());
    let (mut terminal, port) = (Terminal::run(&fresh.scene, &["onboard"]), Scene::free_port());
    terminal.answer("Another port: ", &port.to_string()).await;
    terminal.choose("A server of my own").await;
    terminal.answer("Its address", &format!("{}/v1", fresh.server.url)).await;
    terminal.answer("(hidden): ", KEY).await;
    terminal.answer("Model: ", "m1").await;
    terminal.choose("None for now").await;
    terminal.sees("from the server").await;
    assert_eq!((terminal.exit().await, &fresh.config()["gateway"]["port"]), (Some(0), &json!(port)));
}

#[tokio::test]
async fn leaving_half_way_keeps_the_answers_and_the_echo_and_no_supervisor() {
    let (fresh, telegram) = (Fresh::new().await, Telegram::start().await);
    fresh.server.change(|world| world.has_ollama = true);
    let mut terminal = onboard(&fresh, &telegram);
    terminal.choose("ollama/qwen3:8b").await;
    terminal.choose("Telegram").await;
    terminal.sees("(hidden): ").await;
    assert!(!terminal.echoes());
    terminal.press("half\x03");
    assert_eq!((terminal.exit().await, terminal.echoes()), (Some(1), true));

    let mut terminal = onboard(&fresh, &telegram);
    terminal.choose("Keep ollama/qwen3:8b").await;
    terminal.choose("Telegram").await;
    terminal.answer("(hidden): ", telegram.config()["botToken"].as_str().unwrap()).await;
    terminal.sees("Pairing code").await;
    let address = ("127.0.0.1", fresh.scene.port);
    assert!(TcpListener::bind(address).is_err());
    terminal.process.kill().await.unwrap();
    eventually("the supervisor to end", async || TcpListener::bind(address).ok()).await;
}
