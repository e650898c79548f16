//! The config's schema, judged by ajv.

use std::fs;
use std::path::{Path, PathBuf};

use openclaw_tests::{Ran, Scene, assert_has, peers};
use serde_json::{Value, json};
use tokio::process::Command;

/// What ajv finds wrong with each config, which is nothing for a valid one.
async fn faults(scene: &Scene, configs: &[impl serde::Serialize]) -> Option<Vec<String>> {
    peers::installed("ajv", peers::folder().join("node_modules/ajv"))?;
    let schema = scene.write("schema.json", scene.cli(&["config", "schema"]).await.ok());
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/command_line/validate.mjs");
    let arguments = [script, peers::folder(), schema, scene.write("configs.json", json!(configs).to_string())];
    Some(serde_json::from_value(Ran::of(Command::new("node").args(arguments)).await.json()).unwrap())
}

fn pages(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let pages = entries.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
}

#[tokio::test]
async fn every_example_in_the_manual_that_loads_is_valid() {
    let scene = Scene::new(json!({})).await;
    let mut configs = vec![crate::saved(&scene)];
    for page in pages(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")) {
        for block in fs::read_to_string(page).unwrap().split("```json5\n").skip(1) {
            let example = block.split("```").next().unwrap();
            fs::write(scene.config_file(), example).unwrap();
            if scene.cli(&["sandbox", "status"]).await.code == Some(0) {
                configs.push(example.to_owned());
            }
        }
    }
    assert!(configs.len() > 15, "only {} examples load", configs.len());
    let Some(faults) = faults(&scene, &configs).await else { return };
    configs.iter().zip(faults).for_each(|(config, fault)| assert_eq!(fault, "", "{config}"));
}

#[tokio::test]
async fn the_schema_and_the_loader_agree() {
    let mut scene = Scene::new(json!({})).await;
    scene.env.push(("SCOPE".into(), "main".into()));
    scene.write(scene.state.join("empty.json5"), "{}");
    scene.write(scene.state.join("list.json5"), "[]");
    let telegram = |keys: &str| format!("{{channels: {{telegram: {{botToken: '1:a', {keys}}}}}}}");
    let valid = [
        "{session: {dmScope: '${SCOPE}', maintenance: {pruneDays: 3}}, unknown: 1}".into(),
        "{gateway: {bind: 'auto', port: null, auth: {token: {source: 'env', id: 'SCOPE'}}}}".into(),
        "{agents: {list: [{id: 'a', model: {primary: 'x/y', fallbacks: []}}], defaults: {model: 'x/y', subagents: {model: {primary: 'x/y'}}}}}".into(),
        "{tools: {$include: './empty.json5'}, bindings: {$include: './list.json5'}, cron: {sessionRetention: false}}".into(),
        "{commands: {ownerAllowFrom: [7, 'telegram:8']}, mcp: {servers: {a: {command: 'a', env: {N: 1}}}}}".into(),
        telegram("streaming: {mode: 'off'}, allowFrom: [7, '8'], groups: {'*': {topics: {'1': {allowBots: 'mentions'}}}}"),
        telegram("streaming: false, accounts: {a: {dmPolicy: 'disabled', linkPreview: true}}"),
    ];
    let invalid = [
        ("{gateway: {port: 70000}}".into(), "gateway/port"),
        ("{gateway: {auth: {token: {id: 'SCOPE'}}}}".into(), "auth/token"),
        ("{session: {dmScope: 'sideways'}}".into(), "session/dmScope"),
        ("{limits: {frameBytes: 0}}".into(), "limits/frameBytes"),
        ("{bindings: [{}]}".into(), "agentId"),
        ("{agents: {entries: {a: {model: {fallbacks: 'x'}}}}}".into(), "model/fallbacks"),
        ("{tools: {exec: {deny: 'rm'}}}".into(), "exec/deny"),
        (telegram("accounts: {a: {dmPolicy: 'ajar'}}"), "accounts/a/dmPolicy"),
        (telegram("groups: {'1': {requireMention: 1}}"), "requireMention"),
        (telegram("linkPreview: 'yes'"), "linkPreview"),
    ];
    let cases: Vec<(String, &str)> = valid.into_iter().map(|config| (config, "")).chain(invalid).collect();
    let Some(faults) = faults(&scene, &cases.iter().map(|(config, _)| config).collect::<Vec<_>>()).await else {
        return;
    };
    for ((config, wrong), fault) in cases.iter().zip(faults) {
        fs::write(scene.config_file(), config).unwrap();
        let checked = scene.cli(&["config", "check"]).await;
        assert_eq!([checked.code == Some(0), fault.is_empty()], [wrong.is_empty(); 2], "{config}: {fault} {checked:?}");
        assert_has(fault, wrong);
    }
}

#[tokio::test]
async fn the_gateway_serves_the_same_schema_with_credentials_marked() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let schema: Value = operator.call("config.schema", json!({})).await["schema"].take();
    assert_eq!(schema, scene.cli(&["config", "schema"]).await.json());
    for path in ["gateway.auth.token", "channels.slack.appToken", "channels.irc.password"] {
        assert_eq!(path.split('.').fold(&schema, |at, key| &at["properties"][key])["writeOnly"], true, "{path}");
    }
}
