//! A web server of the test's own, and a way to read what a tool said of it.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use openclaw_tests::Operator;
use serde_json::Value;

pub struct Site {
    pub port: u16,
    /// `127.0.0.1:PORT`, as an entry of a host list.
    pub host: String,
    seen: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub async fn serve(pages: Router) -> Self {
        let seen = Arc::<Mutex<Vec<String>>>::default();
        let log = seen.clone();
        let note = move |request: Request, next: Next| {
            let host = request.headers()["host"].to_str().unwrap().split(':').next().unwrap();
            log.lock().unwrap().push(format!("{host}{}", request.uri()));
            next.run(request)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, pages.layer(from_fn(note))).into_future());
        Self { port, host: format!("127.0.0.1:{port}"), seen }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.host)
    }

    /// Serves the same pages over TLS too. Returns `localhost:PORT`, and the certificate that signs itself.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "the browser uses it on Linux alone"))]
    pub async fn over_tls(&self) -> (String, String) {
        let own = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
        let key = rustls::pki_types::PrivatePkcs8KeyDer::from(own.signing_key.serialize_der());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let config = config.unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![own.cert.der().clone()], key.into()).unwrap();
        let (acceptor, plain) = (tokio_rustls::TlsAcceptor::from(Arc::new(config)), self.host.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let host = format!("localhost:{}", listener.local_addr().unwrap().port());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (secured, plain) = (acceptor.accept(stream), tokio::net::TcpStream::connect(plain.clone()));
                tokio::spawn(
                    async move { tokio::io::copy_bidirectional(&mut secured.await?, &mut plain.await?).await },
                );
            }
        });
        (host, own.cert.pem())
    }

    /// Each request so far, as its host without the port, and its path.
    pub fn seen(&self) -> Vec<String> {
        self.seen.lock().unwrap().clone()
    }
}

/// Makes `names`, which pass for public hosts, lead to loopback, for this thread's children alone.
#[cfg(target_os = "linux")]
pub fn resolve_to_loopback(scene: &openclaw_tests::Scene, names: &str) {
    let hosts = scene.write("hosts", format!("127.0.0.1 localhost {names}\n"));
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
    let script = r#"mount --make-rprivate / && mount --bind "$0" /etc/hosts"#;
    assert!(std::process::Command::new("sh").args(["-c", script]).arg(hosts).status().unwrap().success());
}

/// What the last tool of a turn said: the data in its untrusted block, with the words after it as `rest`. The scripted
/// model leaves such blocks out of its `reply`.
pub async fn heard(operator: &mut Operator, session: &str, reply: &str) -> Value {
    let result = operator.history(session, "toolResult").await.pop().filter(|_| !reply.contains("NO TOOL"));
    let said = result.as_deref().unwrap_or(reply);
    let parts = said.split_once("<<<BEGIN_UNTRUSTED>>>").and_then(|(_, end)| end.split_once("<<<END_UNTRUSTED>>>"));
    let (data, rest) = parts.unwrap_or(("{}", said));
    let mut data: Value = serde_json::from_str(data).unwrap_or_else(|error| panic!("{error}: {said}"));
    data["rest"] = rest.into();
    data
}

/// One turn of tool calls.
pub async fn play(operator: &mut Operator, session: &str, script: &str) -> Value {
    let reply = operator.ask_in(session, script).await;
    heard(operator, session, &reply).await
}

/// One turn that asks about `host` and no other.
#[cfg(target_os = "linux")]
pub async fn play_and_answer(operator: &mut Operator, script: &str, host: &str, decision: &str) -> Value {
    let (card, reply) = operator.ask_and_answer(script, decision).await;
    assert_eq!(card["command"], format!("connect to {host}"));
    heard(operator, "main", &reply).await
}
