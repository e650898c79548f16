//! Whatever a page does to reach another host meets the egress rules.

use std::collections::HashMap;

use axum::Router;
use axum::extract::{Query, WebSocketUpgrade};
use axum::response::{Html, Redirect};
use axum::routing::{any, get};
use openclaw_tests::{assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::driver::{Driver, chromium, script};
use crate::site::{Site, heard, play_and_answer, resolve_to_loopback};

const PAGE: &str = r"<title>Open</title><script>
const settled = (it, good) => new Promise(done => { it[good] = () => done(true); it.onerror = () => done(false) });
const socket = host => settled(new WebSocket(`ws://${host}/socket`), 'onopen');
const get = url => fetch(url, {mode: 'no-cors'}).then(() => true, () => false);
const worker = url => new Promise(done => {
    new Worker(URL.createObjectURL(new Blob([`(${get})('${url}').then(postMessage)`]))).onmessage = it => done(it.data);
});
const reach = host => Promise.all([
    get(`http://${host}/fetched`), get(`/redirect?to=http://${host}/redirected`), worker(`http://${host}/worker`), socket(host),
    settled(document.head.appendChild(Object.assign(document.createElement('script'), {src: `http://${host}/script`})), 'onload'),
]);
</script>";

pub async fn site() -> Site {
    let redirect = async |Query(query): Query<HashMap<String, String>>| Redirect::temporary(&query["to"]);
    let socket = async |upgrade: WebSocketUpgrade| upgrade.on_upgrade(async |mut socket| drop(socket.recv().await));
    let pages = Router::new().route("/", get(Html(PAGE))).route("/redirect", get(redirect));
    Site::serve(pages.route("/socket", any(socket)).route("/script", get([("content-type", "text/javascript")]))).await
}

#[tokio::test]
async fn no_way_leads_around_the_rules() {
    for ceiling in [json!({}), json!({"namespaces": false})] {
        let (open, closed) = (site().await, site().await);
        let config = json!({"agents": {"defaults": {"sandbox": {"ceiling": ceiling}}}});
        let Some(scene) = Driver::scene(&open, config).await else { return };
        let secret = scene.write(scene.workspace.join("secret"), "private");
        let mut driver = Driver::start(scene).await;
        driver.go(open.url("/")).await;

        assert_eq!(driver.evaluate(&format!("reach('localhost:{}')", open.port)).await, json!([true; 5].to_vec()));
        let tried = driver.call(json!({"action": "evaluate", "fn": format!("reach('{}')", closed.host)})).await;
        assert_eq!(tried["result"], json!([false; 5].to_vec()));
        assert_has(&tried["blocked"], &format!(r#"\"{}\" in sandbox.hosts allows it"#, closed.host));

        let udp = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let gather = format!(
            "async () => {{
                const peer = new RTCPeerConnection({{iceServers: [{{urls: 'stun:{0}'}}]}});
                peer.createDataChannel('out'); await peer.setLocalDescription();
                const transport = new WebTransport('https://{0}/').ready.catch(() => {{}});
                await Promise.race([transport, new Promise(done => setTimeout(done, 2000))]);
                await new Promise(done => setTimeout(done, 500));
            }}",
            udp.local_addr().unwrap()
        );
        driver.evaluate(&gather).await;
        assert!(udp.try_recv(&mut [0; 2000]).is_err(), "a datagram got out");

        for url in [closed.url("/"), open.url(&format!("/redirect?to={}", closed.url("/")))] {
            assert_has(driver.refusal(json!({"action": "navigate", "url": url})).await, "local or private address");
        }
        assert_eq!(closed.seen(), [""; 0]);

        let file = format!("file://{}", secret.display());
        for url in [&file, &format!("view-source:{file}"), "chrome://version", "javascript:1"] {
            assert_has(driver.refusal(json!({"action": "navigate", "url": url})).await, "give an http:// or https://");
        }
        driver.refusal(json!({"action": "navigate", "url": open.url(&format!("/redirect?to={file}"))})).await;
        driver.go("about:blank".into()).await;
        driver.evaluate(&format!("() => {{ open('{file}'); location = '{file}' }}")).await;
        assert_lacks(driver.call(json!({"action": "tabs"})).await, "file:");
    }
}

#[tokio::test]
async fn a_person_is_asked_about_the_hosts_of_pages_and_about_no_others() {
    let site = site().await;
    let config = json!({"browser": {"ssrfPolicy": {"blockedHostnames": ["*.ads.test"]}}});
    let Some(mut scene) = Driver::scene(&site, config).await else { return };
    resolve_to_loopback(&scene, "news.test cdn.test spam.test home.test x.ads.test");
    let at = |name: &str| format!("{name}:{}", site.port);
    scene.configure(json!({"agents": {"defaults": {"sandbox": {"hosts": [at("x.ads.test")]}}}}));
    // Which calls home Chromium makes depends on its build, so this one is sure to make one.
    let (home, program) = (at("home.test"), chromium().unwrap());
    let caller = format!("curl -s http://{home}/ 3>&- 4>&- &\nexec {} \"$@\"", program.display());
    scene.configure(json!({"browser": {"executablePath": scene.write_script("caller", &caller)}}));
    let mut driver = Driver::start(scene).await;

    let go = script(json!({"action": "navigate", "url": format!("http://{}/", at("news.test"))}));
    assert_eq!(play_and_answer(&mut driver.operator, &go, &at("news.test"), "allow-once").await["title"], "Open");

    // The person takes longer than the call may.
    let reach = |name| json!({"action": "evaluate", "fn": format!("reach('{}')", at(name)), "timeoutMs": 8000});
    let run = driver.operator.send("main", &script(reach("cdn.test"))).await;
    let approval = driver.operator.approval().await;
    tokio::time::sleep(std::time::Duration::from_secs(9)).await;
    driver.operator.answer(&approval, "allow-once").await;
    let reply = driver.operator.reply(&run).await;
    assert_eq!(heard(&mut driver.operator, "main", &reply).await["result"], json!([true; 5].to_vec()));

    let reply = play_and_answer(&mut driver.operator, &script(reach("spam.test")), &at("spam.test"), "deny").await;
    assert_eq!(reply["result"], json!([false; 5].to_vec()));
    assert_has(&reply["blocked"], "spam.test");
    let reply = driver.call(reach("x.ads.test")).await;
    assert_eq!(reply["result"], json!([false; 5].to_vec()));
    assert_has(&reply["blocked"], "blockedHostnames");
    assert!(site.seen().iter().all(|seen| !seen.contains("spam.test/") || seen.starts_with("news.test/redirect")));

    let refused = format!("{}: no page was allowed to ask", at("home.test"));
    eventually("the refusal of the call home", async || driver.scene.log().contains(&refused).then_some(())).await;
    let database = rusqlite::Connection::open(driver.scene.state.join("state.db")).unwrap();
    let cards: u32 = database.query_row("SELECT count(*) FROM approvals", [], |row| row.get(0)).unwrap();
    assert_eq!((cards, driver.operator.call("exec.approval.list", Value::Null).await), (3, json!([])));
}

#[tokio::test]
async fn tls_is_tunnelled_and_its_certificates_are_checked() {
    let site = site().await;
    let (host, _) = site.over_tls().await;
    let Some(scene) = Driver::scene(&site, json!({"browser": {"hosts": [host]}})).await else { return };
    let mut driver = Driver::start(scene).await;
    let go = json!({"action": "navigate", "url": format!("https://{host}/")});
    assert_has(driver.refusal(go.clone()).await, "ERR_CERT_AUTHORITY_INVALID");

    // Chrome's own launcher is a bash script that passes the output through other processes.
    let trusting = format!(
        r#"exec bash -c 'exec > >(cat) 2> >(cat >&2); exec "$0" "$@"' {} --ignore-certificate-errors "$@""#,
        chromium().unwrap().display()
    );
    let trusting = driver.scene.write_script("trusting", &trusting);
    driver.scene.reconfigure(json!({"browser": {"executablePath": trusting}})).await;
    assert_eq!(driver.call(go).await["title"], "Open");
    assert_eq!(driver.evaluate(&format!("settled(new WebSocket('wss://{host}/socket'), 'onopen')")).await, true);
    let offline =
        "navigator.serviceWorker.register('/script').then(() => navigator.serviceWorker.ready).then(it => it.scope)";
    assert_eq!(driver.evaluate(offline).await, format!("https://{host}/"));
}
