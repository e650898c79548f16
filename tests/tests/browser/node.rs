//! A browser on a node, under that node's own settings.

use nix::sys::signal::Signal;
use openclaw_tests::nodes::NodeHome;
use openclaw_tests::processes::{descendants, wait_until_gone};
use openclaw_tests::stage::{Stage, telegram};
use openclaw_tests::{Backend, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::driver::{Driver, chromium, reference, script};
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
async fn a_node_answers_openclaws_routes() {
    let (site, unlisted) = (shop().await, shop().await);
    let Some(scene) = Driver::scene(&site, json!({})).await else { return };
    let mut driver = Driver::start(scene).await;
    let home = NodeHome::new(&driver.scene, "desk");
    home.configure(json!({"browser": {"hosts": [site.host]}}));
    let _node = home.start(&driver.supervisor).await;
    let mut proxy = async |method: &str, path: &str, mut arguments: Value| {
        arguments["timeoutMs"] = "100000".into();
        let params = json!({"method": method, "path": path, "query": arguments});
        let key = uuid::Uuid::new_v4().to_string();
        let call = json!({"nodeId": "desk", "command": "browser.proxy", "params": params, "timeoutMs": 100_000, "idempotencyKey": key});
        driver.operator.try_call("node.invoke", call).await.map(|mut answer| answer["payload"].take())
    };

    assert_eq!(
        proxy("GET", "/tabs", json!({})).await.unwrap()["result"],
        json!({"running": false, "tabs": [], "ok": true})
    );
    let url = format!("http://me:hunter22@{}/", site.host);
    assert_eq!(proxy("POST", "/tabs/open", json!({"url": url})).await.unwrap()["result"]["targetId"], "t1");
    assert_lacks(std::fs::read_to_string(home.state.join("audit.jsonl")).unwrap(), "hunter22");
    let page = proxy("GET", "/snapshot", json!({"interactive": "true"})).await.unwrap()["result"].take();
    assert_eq!(page["format"], "ai");
    let sent = proxy("POST", "/act", json!({"kind": "click", "ref": reference(&page, "Send")})).await.unwrap();
    assert_has(&sent["result"]["title"], "to be replaced");
    let shot = proxy("POST", "/screenshot", json!({})).await.unwrap();
    assert_eq!(
        (&shot["result"]["path"], &shot["files"][0]["path"]),
        (&json!("screenshot.png"), &json!("screenshot.png"))
    );
    assert_has(&shot["files"][0]["base64"], "iVBORw0KGgo");
    for (path, arguments, refusal) in [
        ("/navigate", json!({"url": unlisted.url("/")}), "local or private address"),
        ("/navigate", json!({"url": format!("file://{}", home.state.display())}), "give an http:// or https://"),
        ("/start", json!({"profile": "user"}), "one profile"),
        ("/cookies/set", json!({}), "has no POST /cookies/set"),
    ] {
        assert_has(proxy("POST", path, arguments).await.unwrap_err(), refusal);
    }
    assert_eq!(proxy("DELETE", "/tabs/t1", json!({})).await.unwrap()["result"]["closed"], "t1");

    driver.scene.reconfigure(json!({"gateway": {"nodes": {"commands": {"deny": ["browser.proxy"]}}}})).await;
    assert_has(driver.refusal(json!({"action": "tabs", "node": "desk"})).await, "offers no browser");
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

    driver.scene.reconfigure(json!({"browser": {"hosts": []}})).await;
    let withdrawn = play_and_answer(&mut driver.operator, &script(go(&at("cdn.test"))), &at("cdn.test"), "deny").await;
    assert_has(&withdrawn["blocked"], "cdn.test");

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
