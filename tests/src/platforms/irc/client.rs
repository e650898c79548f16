//! A person's IRC client.

use std::sync::Arc;

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpStream, tcp::OwnedWriteHalf},
    sync::{Mutex, watch},
    task::JoinSet,
};

use crate::platforms::servers::until;

pub struct Client {
    writer: Arc<Mutex<OwnedWriteHalf>>,
    lines: watch::Receiver<Vec<String>>,
    _reader: JoinSet<()>,
}

impl Client {
    pub async fn connect(port: u16, password: &str, nick: &str, user: &str) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).await.expect("the IRC server");
        stream.set_nodelay(true).expect("TCP_NODELAY");
        let (reader, writer) = stream.into_split();
        let (writer, (keep, lines)) = (Arc::new(Mutex::new(writer)), watch::channel(Vec::new()));
        let mut task = JoinSet::new();
        let answer = writer.clone();
        task.spawn(async move {
            let mut reader = BufReader::new(reader).split(b'\n');
            while let Ok(Some(line)) = reader.next_segment().await {
                let line = String::from_utf8_lossy(&line).trim_end_matches('\r').to_owned();
                if let Some(token) = line.strip_prefix("PING ") {
                    answer.lock().await.write_all(format!("PONG {token}\r\n").as_bytes()).await.ok();
                }
                keep.send_modify(|lines| lines.push(line));
            }
        });
        let client = Self { writer, lines, _reader: task };
        client.write(&format!("PASS {password}\r\nNICK {nick}\r\nUSER {user} 0 * :{nick}")).await;
        client.hears(" 001 ").await;
        client
    }

    /// Returns once the server has handled `line`.
    pub async fn send(&self, line: &str) {
        self.write(line).await;
        self.catch_up().await;
    }

    /// Every line that the server had for this client when it was called.
    pub async fn lines(&self) -> Vec<String> {
        self.catch_up().await;
        self.lines.borrow().clone()
    }

    pub async fn hears(&self, part: &str) -> String {
        until(part, || async { self.lines.borrow().iter().rfind(|line| line.contains(part)).cloned() }).await
    }

    pub async fn quit(self) {
        self.write("QUIT").await;
        self.hears("ERROR :").await;
    }

    /// What has arrived so far.
    pub(super) fn received(&self) -> Vec<String> {
        self.lines.borrow().clone()
    }

    async fn catch_up(&self) {
        let token = uuid::Uuid::new_v4().simple().to_string();
        self.write(&format!("PING :{token}")).await;
        self.hears(&token).await;
    }

    async fn write(&self, line: &str) {
        self.writer.lock().await.write_all(format!("{line}\r\n").as_bytes()).await.expect("an open connection");
    }
}
