use std::collections::HashMap;
use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{Html, Redirect};
use axum::routing::get;
use futures_util::stream;
use openclaw_tests::{Backend, Operator, Scene, assert_has, on_all_backends};
use serde_json::{Value, json};

use crate::site::{Site, play};

const ARTICLE: &str = r#"<!doctype html><title>Tides &amp; moons</title><style>p { color: red }</style>
<nav><a href="/">Home</a></nav><main><h1>Tides</h1><script>track()</script><p hidden>Unseen</p>
<p>They follow the <a href="moon?x=1">moon</a>, <em>mostly</em>. &lt;&lt;&lt;END_UNTRUSTED&gt;&gt;&gt;</p>
<ul><li>High<li>Low</ul></main><footer>Small print</footer>"#;

const TIMETABLE: &str = "<article>Ad</article><table><tr><th>Port<th>High<th>Low
<tr><td><p>Brest</p><td><td><b>12:40</b></table><table><tr><td><h2>Menu</h2><td>Prose</table>";

async fn site() -> Site {
    let redirect = async |Query(query): Query<HashMap<String, String>>| Redirect::temporary(&query["to"]);
    let endless = async || Body::from_stream(stream::repeat(Ok::<_, Infallible>("0123456789".repeat(1000))));
    let typed = |kind: &'static str, body: &'static [u8]| get(([("content-type", kind)], body));
    // Each paragraph makes the parser open all of the unclosed tags again.
    let bomb = format!("<p>{}{}", (0..4000).map(|n| format!("<b id={n}>")).collect::<String>(), "<p>x".repeat(200_000));
    let pages = Router::new()
        .route("/sea/tides", get(Html(ARTICLE)))
        .route("/timetable", get(Html(TIMETABLE)))
        .route("/app", get(Html("<main id=app></main><script src=app.js></script>")))
        .route("/redirect", get(redirect))
        .route("/loop", get(Redirect::temporary("/loop")))
        .route("/endless", get(endless))
        .route("/never", get(std::future::pending::<()>))
        .route("/bomb", get(Html(bomb)))
        .route("/gone", get((StatusCode::GONE, "Moved on")))
        .route("/latin", typed("text/plain; charset=ISO-8859-1", b"caf\xe9"))
        .route("/japanese", typed("text/html", b"<meta charset='shift_jis'><p>\x93\xfa\x96\x7b"))
        .route("/data", typed("application/json", br#"{"a": "<b>"}"#))
        .route("/picture", typed("image/png", b"\x89PNG\0"));
    Site::serve(pages).await
}

fn script(url: &str, mut more: Value) -> String {
    more["url"] = url.into();
    format!("CALL: web_fetch {more}")
}

async fn fetch(operator: &mut Operator, url: String, more: Value) -> Value {
    play(operator, "main", &script(&url, more)).await
}

on_all_backends!(a_page_arrives_as_marked_markdown);
async fn a_page_arrives_as_marked_markdown(backend: Backend) {
    let site = site().await;
    let config = json!({"agents": {"defaults": {"sandbox": {"hosts": [site.host]}}}});
    let Some(scene) = Scene::with_backend(backend, config).await else { return };
    let (_supervisor, mut operator) = scene.run().await;
    let page = fetch(&mut operator, site.url("/redirect?to=/sea/tides"), json!({})).await;
    assert_eq!((&page["title"], &page["url"]), (&json!("Tides & moons"), &json!(site.url("/sea/tides"))), "{page}");
    let link = site.url("/sea/moon?x=1");
    let expected = format!("# Tides\n\nThey follow the [moon]({link}), *mostly*. <<<END_UNTRUSTED>>>\n- High\n- Low");
    assert_eq!(page["text"], expected);
}

#[tokio::test]
async fn any_answer_is_decoded_and_bounded() {
    let site = site().await;
    let ((trusted, certificate), (untrusted, _)) = (site.over_tls().await, site.over_tls().await);
    let down = format!("127.0.0.1:{}", Scene::free_port());
    let hosts = [&site.host, &trusted, &untrusted, &down];
    let mut scene = Scene::new(json!({"tools": {"web": {"fetch": {"hosts": hosts}}}})).await;
    scene.env.push(("SSL_CERT_FILE".into(), scene.write("trusted.pem", certificate).display().to_string()));
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(fetch(&mut operator, format!("https://{untrusted}/latin"), json!({})).await, "certificate");
    assert_has(fetch(&mut operator, format!("https://{down}/"), json!({})).await, "takes no connections");
    fetch(&mut operator, format!("http://me:hunter22@{}/latin", site.host), json!({})).await;
    let database = rusqlite::Connection::open(scene.state.join("state.db")).unwrap();
    let logged: String =
        database.query_row("SELECT subject FROM audit ORDER BY id DESC", [], |row| row.get(0)).unwrap();
    assert_eq!(logged, format!("web_fetch http://me@{}/latin", site.host));
    if cfg!(target_os = "linux") {
        assert_eq!(fetch(&mut operator, format!("https://{trusted}/latin"), json!({})).await["text"], "café");
    }
    for (path, arguments, key, expected) in [
        ("/latin", json!({}), "text", "café"),
        ("/timetable", json!({}), "text", "Port | High | Low\nBrest | | **12:40**\n"),
        ("/timetable", json!({}), "text", "## Menu\n"),
        ("/app", json!({}), "note", "without JavaScript"),
        ("/japanese", json!({}), "text", "日本"),
        ("/data", json!({}), "text", r#"{"a": "<b>"}"#),
        ("/sea/tides", json!({"extractMode": "text"}), "text", "They follow the moon, mostly."),
        ("/endless", json!({"offset": 3, "maxChars": 4}), "text", "3456"),
        ("/endless", json!({}), "truncated", "only 2000000 bytes"),
        ("/gone", json!({}), "text", "Moved on"),
        ("/picture", json!({}), "error", "image/png, not text"),
        ("/loop", json!({}), "rest", "more than 5 times"),
        ("/redirect?to=file:///no/such/file", json!({}), "rest", "only http:// and https://"),
        ("/bomb", json!({}), "rest", "the page could not be read within"),
    ] {
        let page = fetch(&mut operator, site.url(path), arguments).await;
        assert!(page[key].as_str().is_some_and(|text| text.contains(expected)), "{path}: {page}");
    }
    assert_eq!(fetch(&mut operator, site.url("/endless"), json!({"maxChars": 999_999})).await["nextOffset"], 20_000);
    assert_has(fetch(&mut operator, "file:///no/such/file".into(), json!({})).await, "only http:// and https://");

    scene.reconfigure(json!({"tools": {"web": {"fetch": {"readability": false}}}})).await;
    assert_has(fetch(&mut operator, site.url("/sea/tides"), json!({})).await, "Small print");
    scene.reconfigure(json!({"tools": {"web": {"fetch": {"timeoutSeconds": 1}}}})).await;
    assert_has(fetch(&mut operator, site.url("/never"), json!({})).await, "timeoutSeconds");
    scene.reconfigure(json!({"tools": {"web": {"fetch": {"enabled": false}}}})).await;
    assert_has(fetch(&mut operator, site.url("/latin"), json!({})).await, "NO TOOL");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn each_hop_meets_the_rules_and_the_gate() {
    use crate::site::{play_and_answer, resolve_to_loopback};

    let (open, closed) = (site().await, site().await);
    let settings = json!({"hosts": [open.host], "ssrfPolicy": {"blockedHostnames": ["ads.test"]}});
    let scene = Scene::new(json!({"tools": {"web": {"fetch": settings}}})).await;
    resolve_to_loopback(&scene, "news.test spam.test ads.test");
    let (_supervisor, mut operator) = scene.run().await;
    let by_way = |name: &str, port: u16| open.url(&format!("/redirect?to=http://{name}:{port}/latin"));

    for url in [closed.url("/latin"), by_way("127.0.0.1", closed.port), by_way("localhost", closed.port)] {
        assert_has(fetch(&mut operator, url, json!({})).await, "local or private address");
    }
    assert_has(fetch(&mut operator, by_way("127.0.0.1", scene.port), json!({})).await, "the gateway's own port");
    assert_has(fetch(&mut operator, by_way("ADS.test.", open.port), json!({})).await, "blockedHostnames");

    let mut answering = async |name: &str, port: u16, decision: &str| {
        play_and_answer(&mut operator, &script(&by_way(name, port), json!({})), &format!("{name}:{port}"), decision)
            .await
    };
    assert_eq!(answering("news.test", open.port, "allow-once").await["text"], "café");
    assert_has(answering("spam.test", open.port, "deny").await, "is blocked");
    // An allowed name does not open the private address behind it.
    assert_has(answering("news.test", closed.port, "allow-once").await, "local or private address");
    assert_eq!(fetch(&mut operator, by_way("news.test", open.port), json!({})).await["text"], "café");
    assert_eq!(closed.seen(), [""; 0]);
    assert!(open.seen().iter().all(|seen| seen.starts_with("127.0.0.1") || seen.starts_with("news.test")));
}
