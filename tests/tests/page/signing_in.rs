//! Who gets in.

use std::process::Stdio;

use openclaw_protocol::client::{Client, Endpoint};
use openclaw_protocol::handshake::Credentials;
use openclaw_protocol::identity::DeviceKey;
use openclaw_tests::{Scene, assert_has, assert_lacks, connect_request, in_time};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::browser::{Browser, button, text};

#[tokio::test]
async fn a_link_works_once_and_another_browser_needs_approval() {
    let scene = Scene::new(json!({})).await;
    let Some(mut browser) = Browser::start().await else { return };
    let mut process = scene.command(&["run"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
    let link = loop {
        let line = in_time("the link", lines.next_line()).await.unwrap().unwrap();
        if line.contains("#link=") {
            break line.trim().to_owned();
        }
    };
    browser.step(json!(["open", link])).await;
    browser.see("role=textbox[name='Message']").await;
    assert_lacks(browser.evaluate("location.href").await, "link=");

    // Its key outlives the page and the supervisor. A log gets no link.
    process.kill().await.unwrap();
    browser.see(&text("cannot be reached")).await;
    let (_supervisor, mut operator) = scene.run().await;
    browser.miss(".banner").await;
    assert_lacks(scene.log(), "#link=");
    browser.step(json!(["open", "about:blank"])).await;
    browser.step(json!(["open", link])).await;
    browser.visit("Machines").await;
    browser.click(&button("Add a phone")).await;
    let link = browser.see("dialog .command").await;
    browser.click(&button("Close")).await;
    browser.step(json!(["use", "second"])).await;
    browser.step(json!(["open", link])).await;
    browser.see("role=textbox[name='Message']").await;

    browser.step(json!(["use", "phone", "phone"])).await;
    browser.step(json!(["open", link])).await;
    browser.see(&text("link was used")).await;
    browser.picture("phone-sign-in").await;
    assert_eq!(operator.call("device.pair.list", Value::Null).await["pending"], json!([]));
    browser.click(&button("Or ask")).await;
    let code = browser.see(".pairing-code").await;

    let row = format!("tr:has-text('{code}')");
    browser.step(json!(["use", "desktop"])).await;
    browser.click(&format!("{row} >> {}", button("Approve"))).await;
    browser.step(json!(["use", "phone"])).await;
    browser.see("role=textbox[name='Message']").await;

    browser.step(json!(["use", "desktop"])).await;
    browser.click(&format!("{row} >> {}", button("Remove"))).await;
    browser.step(json!(["use", "phone"])).await;
    browser.see("h1:text-is('Sign in')").await;
    browser.finish().await;
}

#[tokio::test]
async fn a_key_alone_admits_only_a_paired_browser_and_strangers_cannot_crowd_out_others() {
    let mut scene = Scene::new(json!({})).await;
    let (supervisor, mut operator) = scene.run().await;
    let attempt = async |seed: u8, is_page: bool, asks: bool| {
        let mut connect = connect_request(&["operator.admin"]);
        if is_page {
            (connect.client.id, connect.auth) = ("openclaw-supervisor-page".into(), Credentials::default());
        }
        connect.caps.extend(asks.then(|| "ask-to-pair".to_owned()));
        let device = Some(DeviceKey::from_seed(&[seed; 32]));
        let client = Client::connect(Endpoint { url: supervisor.url.clone(), connect, device }).await;
        client.map_or_else(|error| error.to_string(), |_| "admitted".to_owned())
    };
    assert_eq!(attempt(0, false, false).await, "admitted");
    assert_has(attempt(0, true, true).await, "not signed in");
    assert_has(attempt(1, true, false).await, "not signed in");
    for seed in 1..=8 {
        assert_has(attempt(seed, true, true).await, "pairing required");
    }
    assert_has(attempt(9, true, true).await, "Too many browsers");

    let request = operator.call("device.pair.list", Value::Null).await["pending"][0]["requestId"].take();
    operator.call("device.pair.reject", json!({"requestId": request})).await;
    assert_has(attempt(1, true, false).await, "not signed in");
    scene.reconfigure(json!({"gateway": {"controlUi": {"enabled": false}}})).await;
    assert_has(attempt(1, true, true).await, "switched off");
}

#[tokio::test]
async fn it_is_served_over_tls_under_a_strict_policy_and_can_be_installed() {
    let scene = Scene::new(json!({"gateway": {"tls": {"enabled": true}}})).await;
    let _supervisor = scene.start().await;
    let base = format!("127.0.0.1:{}", scene.port);
    let page = reqwest::get(format!("http://{base}/")).await.unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert_has(policy, "default-src 'none'");
    assert_lacks(policy, "unsafe");
    assert_eq!(reqwest::get(format!("http://{base}/page/..%2Fsrc%2Fmain.rs")).await.unwrap().status(), 404);
    assert_has(scene.cli(&["dashboard", "--phone"]).await.failure(), "gateway.bind");

    let Some(mut browser) = Browser::on(&scene).await else { return };
    assert_eq!(browser.step(json!(["devtools", "Page.getAppManifest"])).await["errors"], json!([]));
    let obstacles = browser.step(json!(["devtools", "Page.getInstallabilityErrors"])).await;
    let mut obstacles = obstacles["installabilityErrors"].as_array().unwrap().iter();
    assert_eq!(obstacles.find(|it| it["errorId"] != "in-incognito"), None);

    let link = scene.cli(&["dashboard", "--url", &format!("https://{base}")]).await.ok();
    assert_has(&link, "█");
    browser.step(json!(["open", link.split_whitespace().last()])).await;
    browser.say("over TLS").await;
    browser.see(&text("ECHO: over TLS")).await;
    browser.finish().await;
}
