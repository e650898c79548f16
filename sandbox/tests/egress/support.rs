use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use openclaw_sandbox::Exit;
use openclaw_sandbox::egress::{Egress, Judge, ModelRoute, Proxy, ProxySpec, Refusal, Target, Token};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex as AsyncMutex;

/// Answers as told, and writes down what it was asked.
#[derive(Default)]
pub struct TestJudge {
    pub refuse_names: bool,
    pub refused_addresses: &'static [&'static str],
    /// Held by a test to play a person who has not answered yet.
    pub thinking: AsyncMutex<()>,
    pub asked: Mutex<Vec<String>>,
    pub refusals: Mutex<Vec<Refusal>>,
}

#[async_trait]
impl Judge for TestJudge {
    async fn name(&self, target: &Target) -> Result<(), String> {
        self.asked.lock().unwrap().push(format!("name {target}"));
        drop(self.thinking.lock().await);
        if self.refuse_names { Err("it is not listed".into()) } else { Ok(()) }
    }

    async fn address(&self, _: &Target, address: IpAddr) -> Result<(), String> {
        self.asked.lock().unwrap().push(format!("address {address}"));
        if self.refused_addresses.contains(&address.to_string().as_str()) {
            Err("its address is private".into())
        } else {
            Ok(())
        }
    }

    fn refused(&self, refusal: Refusal) {
        self.refusals.lock().unwrap().push(refusal);
    }
}

#[derive(Default)]
pub struct Setup {
    pub judge: TestJudge,
    pub gateway_port: Option<u16>,
    pub model: Option<ModelRoute>,
}

pub struct Running {
    pub proxy: Proxy,
    pub port: u16,
    pub url: String,
    pub judge: Arc<TestJudge>,
}

impl Setup {
    pub fn start(self) -> Running {
        let exit = Exit::open().unwrap();
        let port = exit.port();
        let (token, judge) = (Token::generate().unwrap(), Arc::new(self.judge));
        let url = token.proxy_url(port);
        let spec = ProxySpec { token: Some(token), judge: judge.clone(), model: self.model };
        Running { proxy: Egress::new(self.gateway_port).serve(Arc::new(exit), spec), port, url, judge }
    }
}

impl Running {
    pub fn client(&self) -> reqwest::Client {
        client().proxy(reqwest::Proxy::all(&self.url).unwrap()).build().unwrap()
    }

    /// Sends `line` and `headers` with the right token.
    pub async fn send(&self, line: &str, headers: &str) -> TcpStream {
        use base64::Engine;
        let login = self.url.trim_start_matches("http://").split_once('@').unwrap().0;
        let login = base64::prelude::BASE64_STANDARD.encode(login);
        send(self.port, &format!("{line} HTTP/1.1\r\nProxy-Authorization: Basic {login}\r\n{headers}\r\n")).await
    }
}

pub fn client() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

pub async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

pub async fn send(port: u16, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

pub async fn read_through(stream: &mut TcpStream, end: &str) -> String {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(stream.read_u8().await.unwrap());
    }
    String::from_utf8(bytes).unwrap()
}

pub async fn head(stream: &mut TcpStream) -> String {
    read_through(stream, "\r\n\r\n").await
}

pub async fn is_closed(stream: &mut TcpStream) -> bool {
    !matches!(stream.read(&mut [0]).await, Ok(1))
}

pub fn response(status: &str, headers: &str, body: &str) -> String {
    format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}\r\n{body}", body.len())
}

/// An HTTP server that answers each request's text with `answer`'s. Returns its port and what it has received.
pub async fn serve(answer: impl Fn(&str) -> String + Send + 'static) -> (u16, Arc<Mutex<Vec<String>>>) {
    let (listener, port) = listen().await;
    let received = Arc::new(Mutex::new(Vec::new()));
    let log = received.clone();
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = listener.accept().await {
            let head = head(&mut stream).await;
            let length =
                head.lines().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
            let mut body = vec![0; length.unwrap_or(0)];
            stream.read_exact(&mut body).await.unwrap();
            let request = head + str::from_utf8(&body).unwrap();
            let reply = answer(&request);
            log.lock().unwrap().push(request);
            stream.write_all(reply.as_bytes()).await.unwrap();
        }
    });
    (port, received)
}
