//! A browser on a node, under that node's own settings.

use nix::sys::signal::Signal;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::processes::{descendants, wait_until_gone};
use openclaw_tests::stage::{Stage, telegram};
use openclaw_tests::{Backend, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::driver::{Driver, chromium, script};
use crate::form::{order_and_show, shop};
use crate::site::{heard, play, play_and_answer, resolve_to_loopback};
use crate::traffic::site;

#[tokio::test]
async fn a_node_stands_in_where_there_is_no_browser_and_logs_what_it_does() {
    let (site, Some(_)) = (shop().await, chromium()) else { return };
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(json!({"browser": {"executablePath": "/no/such/browser"}}));
    let stage = stage.started().await;
    let home = NodeHome::new(&stage.scene, "desk");
    home.configure(json!({"browser": {"hosts": [site.host]}}));
    let node = home.start(stage.supervisor()).await;
    order_and_show(&stage, &site).await;

    let audit = std::fs::read_to_string(home.state.join("audit.jsonl")).unwrap();
    assert_has(&audit, &format!("navigate {}", site.url("/")));
    assert_lacks(&audit, "Zoë");
    let running = descendants(node.pid());
    assert!(running.iter().any(|process| process.command.contains("--remote-debugging-pipe")));
    node.kill().await;
    wait_until_gone(&running).await;
}

#[tokio::test]
async fn a_nodes_settings_are_its_ceiling() {
    let (open, closed) = (site().await, site().await);
    let at = |name: &str| format!("{name}:{}", open.port);
    let ours = json!({"hosts": [closed.host, at("cdn.test")], "ssrfPolicy": {"blockedHostnames": ["ads.test"]}});
    let Some(scene) = Driver::scene(&open, json!({"browser": ours})).await else { return };
    resolve_to_loopback(&scene, "news.test cdn.test ads.test");
    let mut driver = Driver::start(scene).await;
    let home = NodeHome::new(&driver.scene, "desk");
    home.configure(json!({"browser": {"evaluateEnabled": false}, "sandbox": {"hosts": [open.host, "ads.test"]}}));
    let node = home.start(&driver.supervisor).await;
    let go = |host: &str| json!({"action": "navigate", "url": format!("http://{host}/"), "node": "desk"});

    let asked =
        play_and_answer(&mut driver.operator, &script(go(&at("news.test"))), &at("news.test"), "allow-once").await;
    assert_eq!(asked["title"], "Open");
    assert_eq!(driver.call(go(&at("cdn.test"))).await["title"], "Open");
    assert!(driver.processes().is_empty());
    assert_has(driver.refusal(go(&at("ads.test"))).await, "blockedHostnames");
    assert_has(driver.refusal(go(&closed.host)).await, "local or private address");
    assert_has(driver.refusal(json!({"action": "evaluate", "fn": "1", "target": "node"})).await, "evaluateEnabled");
    assert_eq!(closed.seen(), [""; 0]);

    let invoke = |params: Value| {
        let key = uuid::Uuid::new_v4().to_string();
        json!({"nodeId": "desk", "command": "browser.call", "params": params, "timeoutMs": 100_000, "idempotencyKey": key})
    };
    let answer = driver.operator.call("node.invoke", invoke(go(&open.host))).await;
    assert_eq!(answer["payload"]["report"]["title"], "Open");
    let local = invoke(json!({"action": "navigate", "url": format!("file://{}", home.state.display())}));
    assert_has(driver.operator.try_call("node.invoke", local).await.unwrap_err(), "give an http:// or https://");

    home.configure(json!({"exec": {"ask": "off"}, "sandbox": {"hosts": [open.host]}}));
    node.terminate().await;
    let node = home.resume(&driver.supervisor).await;
    assert_has(driver.refusal(go(&at("cdn.test"))).await, "is not in sandbox.hosts");

    let waiting = script(json!({"action": "wait", "text": "never", "node": "desk"}));
    let run = driver.operator.send("main", &waiting).await;
    let audit = || std::fs::read_to_string(home.state.join("audit.jsonl")).unwrap();
    eventually("the node to begin", async || audit().contains(r#""wait""#).then_some(())).await;
    node.signal(Signal::SIGKILL);
    let reply = driver.operator.reply(&run).await;
    assert_has(heard(&mut driver.operator, "main", &reply).await, "it may have been done");
    home.seen(&driver.supervisor, |node| node["connected"] == false).await;
    assert_has(play(&mut driver.operator, "main", &waiting).await, "nothing was done");
}
