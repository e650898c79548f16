//! The WhatsApp plugin with its real library, as far as that gets without WhatsApp: up to the handshake.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use axum::extract::ws::{Message, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use openclaw_channels::plugin::{Peer, initialize_channel};
use openclaw_channels::{Notice, Setup};
use openclaw_tests::platforms::whatsapp::built;
use openclaw_tests::{Scene, assert_has, eventually, in_time};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const PROGRAM: &str = "openclaw-channel-whatsapp";
/// What the library asks of a server before it finds that this is not WhatsApp.
const DIAL: [&str; 2] = ["a socket from https://web.whatsapp.com, opened with WA", "the version"];

#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<String>>>);

impl Seen {
    fn add(&self, what: impl Into<String>) {
        self.0.lock().unwrap().push(what.into());
    }

    /// Without repeats, in the order of the alphabet.
    fn take(&self) -> Vec<String> {
        std::collections::BTreeSet::from_iter(self.0.lock().unwrap().drain(..)).into_iter().collect()
    }
}

/// Hangs up after the first frame of the handshake.
async fn server() -> (String, Seen) {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Seen::default());
    let (url, versions, sockets) = (format!("http://{}", listener.local_addr().unwrap()), seen.clone(), seen.clone());
    let version = async move || {
        versions.add(DIAL[1]);
        r#"{"client_revision":1012345678}"#
    };
    let socket = async move |headers: HeaderMap, upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(move |mut socket| async move {
            if let Some(Ok(Message::Binary(hello))) = socket.recv().await {
                let (origin, start) = (headers["origin"].to_str().unwrap(), String::from_utf8_lossy(&hello[..2]));
                sockets.add(format!("a socket from {origin}, opened with {start}"));
            }
        })
    };
    let routes = axum::Router::new().route("/sw.js", get(version)).route("/ws/chat", get(socket));
    tokio::spawn(axum::serve(listener, routes).into_future());
    (url, seen)
}

/// A proxy that asks for a password, and leads only to this machine.
pub struct Proxy {
    pub url: String,
    seen: Seen,
}

impl Proxy {
    pub async fn start() -> Self {
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Seen::default());
        let proxy = Self { url: format!("http://user:dummy@{}", listener.local_addr().unwrap()), seen: seen.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(Self::relay(BufReader::new(client), seen.clone()));
            }
        });
        proxy
    }

    async fn relay(mut client: BufReader<TcpStream>, seen: Seen) -> std::io::Result<()> {
        let mut head = String::new();
        while client.read_line(&mut head).await? > 2 {}
        let words: Vec<_> = head.split(' ').take(2).collect();
        let port = words[1].split_once("127.0.0.1:").and_then(|(_, rest)| rest.split('/').next()?.parse::<u16>().ok());
        let Some(port) = port.filter(|_| head.contains(&BASE64_STANDARD.encode("user:dummy"))) else {
            return client.write_all(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n").await;
        };
        seen.add(words.join(" "));
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        match words[0] {
            "CONNECT" => client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?,
            _ => server.write_all(head.as_bytes()).await?,
        }
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    }
}

/// With no sandbox, so that nothing but the plugin keeps it from going straight to the server. Returns the error.
async fn bare_login(root: &str, proxy: Option<&str>) -> String {
    let (mut command, state) = (tokio::process::Command::new(built(PROGRAM)), tempfile::tempdir().unwrap());
    command.env_clear().env("NO_PROXY", "127.0.0.1").envs(proxy.map(|url| ("HTTPS_PROXY", url)));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (peer, mut requests) = Peer::start(child.stdout.take().unwrap(), child.stdin.take().unwrap());
    let (account, config, state_dir) = ("default".into(), json!({"apiRoot": root}), state.path().into());
    let mut setup = Setup { account, config, state_dir, ping_seconds: 30, unknown: Vec::new() };
    initialize_channel(&peer, &mut setup).await.unwrap();
    let show = async {
        while let Some(request) = requests.recv().await {
            peer.answer(request.id, Ok(json!({}))).await;
        }
    };
    tokio::select! {
        outcome = in_time("the login", peer.call::<Notice>("login", json!({}))) => outcome.unwrap_err().message,
        () = show => panic!("the plugin ended"),
    }
}

#[tokio::test]
#[ignore = "slow tier"]
async fn it_dials_through_the_proxy_or_not_at_all() {
    let ((root, seen), proxy) = (server().await, Proxy::start().await);
    assert_has(bare_login(&root, None).await, "HTTPS_PROXY is not set");
    assert_has(bare_login(&root, Some(&proxy.url.replace("dummy", "wrong"))).await, "407");
    assert_eq!(seen.take(), [""; 0]);

    assert_has(bare_login(&root, Some(&proxy.url)).await, "handshake failed");
    assert_eq!(seen.take(), DIAL);
    assert_eq!(proxy.seen.take(), [root.replace("http://", "CONNECT "), format!("GET {root}/sw.js")]);
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_server_with_an_unknown_certificate_is_refused_by_both_clients() {
    let key = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let secret = key.signing_key.serialize_der().try_into().unwrap();
    let tls =
        tokio_rustls::TlsAcceptor::from(Arc::new(config.with_single_cert(vec![key.cert.into()], secret).unwrap()));
    let (listener, proxy) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Proxy::start().await);
    let root = format!("https://{}", listener.local_addr().unwrap());
    let refusal = async || tls.accept(listener.accept().await.unwrap().0).await.is_err();
    let refusals = in_time("both clients", async { tokio::join!(refusal(), refusal()) });
    let (error, refusals) = tokio::join!(bare_login(&root, Some(&proxy.url)), refusals);
    assert_has(error, "UnknownIssuer");
    assert_eq!((refusals, proxy.seen.take()), ((true, true), vec![root.replace("https://", "CONNECT ")]));
}

#[tokio::test]
#[ignore = "slow tier"]
async fn in_its_sandbox_it_conforms_says_that_it_is_not_linked_and_dials_once_it_is() {
    let (root, seen) = server().await;
    let mut scene = Scene::new(json!({})).await;
    let path = format!("{}:{}", built(PROGRAM).parent().unwrap().display(), std::env::var("PATH").unwrap());
    scene.env.push(("PATH".into(), path));
    assert_has(scene.cli(&["plugins", "check", "whatsapp"]).await.ok(), "ok    channel: ends when its stdin closes");

    scene.configure(json!({"channels": {"whatsapp": {"apiRoot": root}}}));
    let fails_with = async |scene: &Scene, cause: &str| {
        let (supervisor, mut operator) = scene.run().await;
        let look = async || {
            let account = operator.call("channels.status", Value::Null).await["accounts"][0].clone();
            account["lastError"].as_str()?.contains(cause).then(|| account["state"].clone())
        };
        let state = eventually(cause, look).await;
        supervisor.terminate().await;
        state
    };
    assert_eq!(fails_with(&scene, "not linked").await, "unhealthy");
    assert_eq!(seen.take(), [""; 0]);

    let login = scene.cli(&["channels", "login", "whatsapp"]).await;
    assert_has(&login.stdout, "can suspend or ban the account");
    assert_has(login.failure(), "handshake failed");
    assert_eq!(seen.take(), DIAL);

    // As if a phone had scanned the code.
    let keys = scene.state.join("channels/whatsapp/default/device/whatsapp.db");
    let link = "UPDATE device SET pn = '15550100000:7@s.whatsapp.net', lid = '900000000000000:7@lid'";
    assert_eq!(rusqlite::Connection::open(&keys).unwrap().execute(link, []), Ok(1));
    assert_has(scene.cli(&["channels", "login", "whatsapp"]).await.ok(), "Linked to +15550100000 already");
    assert_ne!(fails_with(&scene, "handshake failed").await, "healthy");
    assert_eq!(seen.take()[0], DIAL[0]);

    assert_has(scene.cli(&["channels", "logout", "whatsapp"]).await.ok(), "could not be told");
    assert!(!keys.exists());
}

#[tokio::test]
async fn login_says_what_it_lacks() {
    let mut scene = Scene::new(json!({"channels": {"irc": {"host": "127.0.0.1", "nick": "bot"}}})).await;
    let refusal =
        async |scene: &Scene, words: &[&str]| scene.cli(&[&["channels", "login"][..], words].concat()).await.failure();
    assert_has(refusal(&scene, &["whatsapp"]).await, "config set channels.whatsapp.enabled true");
    assert_has(refusal(&scene, &["irc"]).await, "irc has no login");
    scene.configure(json!({"channels": {"whatsapp": {"enabled": true, "plugin": {"command": "not-installed"}}}}));
    assert_has(refusal(&scene, &["whatsapp", "--account", "work"]).await, "irc/default, whatsapp/default");
    assert_has(refusal(&scene, &["whatsapp"]).await, "cannot find the plugin");
}
