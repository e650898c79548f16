//! `config.get`, `config.validate` and `config.set`.

use std::fs;

use openclaw_tests::{Operator, TOKEN, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::{PLACEHOLDER, saved, scene_with};

/// Every secret has `zq` in it, or is 4711.
const SECRETS_EVERYWHERE: &str = r##"// Set up on a Sunday. The old password is zq1
{
  GATEWAY,
  session: { dmScope: "main" }, // see "docs/sessions.md"
  env: { ANYTHING: "zq2", vars: { PIN: 4711 } },
  models: { providers: { local: {
    baseUrl: "http://me:zq3@127.0.0.1:9/v1",
    api: "openai-completions",
    apiKey: 'zq\x34',
    // apiKey: "zq5",
    /* headers: {
         "X-Team": "zq6",
       }, */
    headers: { "X-Odd": "zq7" },
    models: [{ id: "m1", maxTokens: 4096 }],
  } } },
  agents: { defaults: {
    // workspace: "~/elsewhere",
    model: { primary: "local/m1" },
    cliBackends: { mine: { command: "/bin/mine", args: ["--api-key", "zq8", "--token=zq9", "-H", "X: zq10", "--fast"] } },
  } },
  mcp: { servers: { far: { enabled: false, url: "http://127.0.0.1:9/zq11/mcp" } } },
  channels: {
    irc: { enabled: false, channels: ["#open", "#closed zq12"], nickserv: { password: "zq13 ü" } },
    telegram: { enabled: false, botToken: "${BOT_TOKEN}", proxy: "http://127.0.0.1:9/?k=zq14" },
  },
  skills: { entries: { mine: { config: { any: "zq21" } } } },
  plugins: { entries: { mine: { enabled: false, config: { login: "zq25" } } } },
  cron: { webhookToken: "zq22" }, // until May: zq23
  // on the 5" disk, token: zq24
  talk: { voice: "zq15", more: [{ deep: "zq16" }] },
  // export SOME_VALUE=zq17
  // token: zq18 and zq19
  // was at https://me:zq20@old.example/
  // the same as dummy-gateway-token, and zq7aaaaaaaaaaaaaaaaaaaa1
}
"##;

async fn set(operator: &mut Operator, read: &Value, raw: &str) -> Result<Value, String> {
    operator.try_call("config.set", json!({"raw": raw, "baseHash": read["hash"]})).await.map_err(|error| error.message)
}

#[tokio::test]
async fn every_secret_is_hidden_and_comes_back_byte_for_byte() {
    let scene = scene_with(&format!("\u{feff}{}", SECRETS_EVERYWHERE.replace('\n', "\r\n"))).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (before, read) = (saved(&scene), operator.call("config.get", json!({})).await);
    assert_eq!(
        [&read["exists"], &read["valid"], &read["path"]],
        [&json!(true), &json!(true), &json!(scene.config_file())]
    );
    let raw = read["raw"].as_str().unwrap();
    ["zq", "4711", TOKEN].into_iter().for_each(|secret| assert_lacks(raw, secret));
    assert_lacks([&read["warnings"], &read["config"]].map(Value::to_string).concat(), "zq");
    assert_eq!(read["config"]["session"]["dmScope"], "main");
    for kept in
        ["Set up on a Sunday", "docs/sessions.md", "~/elsewhere", "local/m1", "4096", "--fast", "#open", "${BOT_TOKEN}"]
    {
        assert_has(raw, kept);
    }
    assert_has(raw, &format!("apiKey: \"{PLACEHOLDER}\","));
    assert_has(&read["warnings"], "talk: not supported");

    let done = set(&mut operator, &read, &raw.replace("\"main\"", "\"per-peer\" /* one each */")).await.unwrap();
    assert_eq!(saved(&scene), before.replace("\"main\"", "\"per-peer\" /* one each */"));
    assert_eq!(done, json!({"ok": true, "hash": operator.call("config.get", json!({})).await["hash"]}));
    assert_lacks(scene.cli(&["config", "get"]).await.ok(), "zq");
}

#[tokio::test]
async fn a_secret_follows_its_line_and_cannot_be_moved_into_view() {
    let config = "{\nGATEWAY,\nagents: { defaults: { cliBackends: { a: { command: '/bin/a', args: [\n'--key', 'zq1',\n'--token', 'zq2',\n] } } } },\n\
        cron: {\nwebhookToken: 'zq3',\n// webhookToken: 'zq4',\n},\n}";
    let scene = scene_with(config).await;
    let (_supervisor, mut operator) = scene.run().await;
    let (before, read) = (saved(&scene), operator.call("config.get", json!({})).await);
    let raw = read["raw"].as_str().unwrap();

    let numbered = raw.lines().find_map(|line| line.strip_prefix("'--key', ")).unwrap().trim_end_matches(',');
    assert_has(set(&mut operator, &read, &raw.replace("'/bin/a'", numbered)).await.unwrap_err(), "where it would show");
    assert_has(set(&mut operator, &read, &raw.replace("cron:", "hooks:")).await.unwrap_err(), "write the value itself");
    assert_eq!(saved(&scene), before);

    let edit = |text: &str| {
        let kept: Vec<_> = text.lines().filter(|line| !line.starts_with("'--key'")).collect();
        kept.join("\n").replace("\nwebhook", "\n//webhook").replace("// webhook", "webhook")
    };
    set(&mut operator, &read, &edit(raw)).await.unwrap();
    assert_eq!(saved(&scene), edit(&before));
}

#[tokio::test]
async fn a_bad_or_stale_edit_changes_nothing_and_a_good_one_applies_at_once() {
    let scene = scene_with("{ GATEWAY }").await;
    fs::write(scene.config_file(), saved(&scene).replace("port:", "reload: { mode: 'off' }, port:")).unwrap();
    let (supervisor, mut operator) = scene.run().await;
    let (before, read) = (saved(&scene), operator.call("config.get", json!({})).await);
    let with = |more: &str| read["raw"].as_str().unwrap().replacen('{', &format!("{{ {more},"), 1);

    for (more, problem) in [
        ("session: { dmScope: 'sideways' }", "openclaw.json:1: session.dmScope"),
        ("channels: { irc: { port: 'high' } }", "channels.irc.port"),
        ("cron: { webhookToken: 4711 }", "cron.webhookToken"),
        ("a: [", "not valid JSON5"),
    ] {
        let checked = operator.call("config.validate", json!({"raw": with(more)})).await;
        assert_eq!(checked["valid"], false);
        assert_has(&checked["issues"][0]["message"], problem);
        assert_lacks(&checked, "`4711`");
        assert_has(set(&mut operator, &read, &with(more)).await.unwrap_err(), problem);
    }
    let good = with("agents: { entries: { main: {}, second: {} } }");
    assert_has(set(&mut operator, &json!({}), &good).await.unwrap_err(), "baseHash");
    assert_eq!(saved(&scene), before);

    set(&mut operator, &read, &good).await.unwrap();
    assert_eq!(operator.call("status", json!({})).await["agents"][1]["id"], "second");
    assert_has(set(&mut operator, &read, &with("cron: {}")).await.unwrap_err(), "has changed");

    let mut lesser = Operator::connect(&supervisor.url, &["operator.read", "operator.write"]).await;
    for method in ["config.get", "config.validate", "config.set", "config.schema"] {
        assert_has(lesser.try_call(method, json!({"raw": "{}"})).await.unwrap_err().message, "operator.admin");
    }
}

#[tokio::test]
async fn only_saving_runs_a_secret_command() {
    let scene = scene_with("{ GATEWAY }").await;
    let (_supervisor, mut operator) = scene.run().await;
    let mark = scene.root.join("ran");
    let script = scene.write_script("get-secret", &format!("echo > {}; echo zq-fetched", mark.display()));
    let (before, read) = (saved(&scene), operator.call("config.get", json!({})).await);
    let more = format!(
        "{{ secrets: {{ providers: {{ p: {{ source: 'exec', command: {script:?}, jsonOnly: false }} }} }},\n\
         cron: {{ webhookToken: {{ source: 'exec', provider: 'p', id: 'one' }} }},"
    );
    let raw = read["raw"].as_str().unwrap().replacen('{', &more, 1);
    assert_eq!(
        operator.call("config.validate", json!({"raw": raw})).await,
        json!({"valid": true, "issues": [], "warnings": []})
    );
    assert_eq!((mark.exists(), saved(&scene)), (false, before));
    set(&mut operator, &read, &raw).await.unwrap();
    assert!(mark.exists());
    assert_eq!(operator.call("config.get", json!({})).await["raw"], raw);
}

#[tokio::test]
async fn a_file_that_does_not_parse_is_neither_shown_nor_replaced_and_an_absent_one_is_made() {
    let scene = scene_with("{ GATEWAY }").await;
    let (_supervisor, mut operator) = scene.run().await;
    let good = saved(&scene);
    fs::write(scene.config_file(), "{\n  password: 'zq1\n}").unwrap();
    let read = operator.call("config.get", json!({})).await;
    assert_eq!([&read["raw"], &read["exists"], &read["valid"]], [&Value::Null, &json!(true), &json!(false)]);
    assert_has(&read["issues"], "not valid JSON5");
    assert_lacks(&read, "zq");
    assert_has(set(&mut operator, &read, "{}").await.unwrap_err(), "does not parse");
    assert_has(saved(&scene), "zq1");

    fs::remove_file(scene.config_file()).unwrap();
    let read = operator.call("config.get", json!({})).await;
    assert_eq!([&read["raw"], &read["exists"], &read["valid"]], [&Value::Null, &json!(false), &json!(true)]);
    set(&mut operator, &read, &good).await.unwrap();
    assert_eq!(saved(&scene), good);
}
