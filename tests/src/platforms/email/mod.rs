//! Real mail servers: the bot reads from Dovecot and sends through aiosmtpd.
//!
//! People's mail goes in by LMTP, with the verdict that a receiving server would have put on it.

pub mod dovecot;

use std::{path::PathBuf, process::Stdio, sync::Arc, sync::atomic::Ordering::SeqCst};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use self::dovecot::{Dovecot, PASSWORD};
use super::{
    Fault, Features, Place, Platform, Say, SharedFile, Shown, User, async_trait, fake::rest::text, irc::wire::Wire,
};
use crate::peers;

pub const ADDRESS: &str = "reader@example.test";
pub const PROOF: &str = "Authentication-Results: mx.test; dmarc=pass header.from=example.test\n";
const LIST: &str = "team@example.test";
const THREAD: &str = "<thread@example.test>";

#[derive(Clone)]
pub struct Email {
    pub dovecot: Arc<Dovecot>,
    wire: Arc<Wire>,
    smtp: Arc<(u16, Child)>,
}

impl Email {
    pub fn is_installed() -> bool {
        let peers = [("Dovecot", "/usr/lib/dovecot/lmtp"), ("aiosmtpd", "/usr/lib/python3/dist-packages/aiosmtpd")];
        peers.into_iter().all(|(name, path)| peers::installed(name, path.into()).is_some())
    }

    /// What the SMTP server has taken.
    pub fn sent(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.file("sent")).unwrap_or_default();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    fn file(&self, name: &str) -> PathBuf {
        self.dovecot.folder.path().join(name)
    }
}

#[async_trait]
impl Platform for Email {
    async fn start() -> Self {
        let dovecot = Dovecot::new().await.expect("Dovecot");
        let mut python = Command::new("/usr/bin/python3");
        python.args(["-c", include_str!("smtp.py")]).arg(dovecot.folder.path()).arg(PASSWORD);
        let mut child =
            python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect("Python");
        let port = BufReader::new(child.stdout.take().expect("a pipe")).lines().next_line().await;
        let port = port.ok().flatten().and_then(|port| port.parse().ok()).expect("aiosmtpd to start");
        Self { wire: Arc::new(Wire::to(dovecot.port).await), dovecot: Arc::new(dovecot), smtp: Arc::new((port, child)) }
    }

    fn name(&self) -> &'static str {
        "email"
    }

    fn config(&self) -> Value {
        json!({
            "address": ADDRESS, "password": PASSWORD, "caFile": self.file("cert.pem"),
            "imap": { "host": "localhost", "port": self.wire.port },
            "smtp": { "host": "localhost", "port": self.smtp.0, "secure": false },
            "senderAuth": { "trustedAuthservIds": ["mx.test"] },
        })
    }

    fn features(&self) -> Features {
        Features { threads: true, media: true, replies: true, backlog: true, ..Features::default() }
    }

    fn sender_id(&self, user: User) -> String {
        format!("{user:?}@example.test").to_lowercase()
    }

    fn group_config(&self, rule: Value) -> Value {
        json!({ "groups": { self.group_id(): rule } })
    }

    fn group_id(&self) -> String {
        format!("list:{LIST}")
    }

    async fn listening(&self) {}

    async fn say(&self, user: User, place: Place, say: Say) -> String {
        let (id, from) = (format!("{}@example.test", uuid::Uuid::new_v4()), self.sender_id(user));
        let mut mail = format!("{PROOF}From: {from}\nMessage-ID: <{id}>\nDate: {}\n", chrono::Utc::now().to_rfc2822());
        mail += &match place {
            Place::Direct(_) => format!("To: {ADDRESS}\n"),
            Place::Group => format!("To: {LIST}\nList-Post: <mailto:{LIST}>\n"),
            Place::Thread => {
                format!("To: {LIST}\nList-Post: <mailto:{LIST}>\nSubject: Re: plans\nReferences: {THREAD}\n")
            }
        };
        let mut words = format!("{}{}", if say.mention { "@reader " } else { "" }, say.text);
        if let Some(id) = say.reply_to {
            mail += &format!("In-Reply-To: <{id}>\n");
            words += &format!("\n\nOn Monday, <{ADDRESS}> wrote:\n> something");
        }
        let part = |head: &str, bytes: &[u8]| {
            let lines: String = bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
            format!("Content-Type: {head}\nContent-Transfer-Encoding: base64\n\n{lines}")
        };
        let words = part("text/plain; charset=utf-8", words.as_bytes());
        mail += &say.file.map_or(words.clone(), |SharedFile { name, mime, bytes }| {
            let file = part(&format!("{mime}\nContent-Disposition: attachment; filename=\"{name}\""), &bytes);
            format!("Content-Type: multipart/mixed; boundary=_b\n\n--_b\n{words}--_b\n{file}--_b--")
        });
        self.dovecot.deliver(&mail).await;
        id
    }

    async fn press(&self, _: User, _: Place, _: &str, _: &str) -> String {
        panic!("mail has no buttons")
    }

    async fn react(&self, _: User, _: Place, _: &str, _: &str) {
        panic!("mail has no reactions")
    }

    async fn shown(&self, place: Place) -> Vec<Shown> {
        let to = if let Place::Direct(user) = place { self.sender_id(user) } else { LIST.into() };
        let is_here = |mail: &Value| {
            mail["to"] == json!([to])
                && text(&mail["headers"]["References"]).contains(THREAD) == (place == Place::Thread)
        };
        let id = |header: &Value| header.as_str().map(|id| id.trim_matches(['<', '>']).to_owned());
        let show = |mail: Value| Shown {
            id: id(&mail["headers"]["Message-ID"]).expect("an id"),
            text: text(&mail["text"]).replace('\u{200b}', ""),
            source: text(&mail["html"]).into(),
            reply_to: id(&mail["headers"]["In-Reply-To"]),
            file: serde_json::from_value(mail["file"].clone()).ok().map(|(name, mime, bytes)| SharedFile {
                name,
                mime,
                bytes,
            }),
            ..Shown::default()
        };
        self.sent().into_iter().filter(is_here).map(show).collect()
    }

    async fn saw_typing(&self, _: Place) -> bool {
        false
    }

    async fn inject(&self, fault: Fault) -> bool {
        match fault {
            Fault::Disconnect | Fault::Freeze => self.wire.interrupt(fault),
            Fault::FailSends => std::fs::write(self.file("busy"), "").expect("a file"),
            Fault::Heal => std::fs::remove_file(self.file("busy")).expect("a fault to heal"),
            _ => return false,
        }
        true
    }

    fn connections(&self) -> usize {
        self.wire.links.load(SeqCst)
    }

    fn violations(&self) -> Vec<String> {
        self.sent().iter().filter(|mail| mail["defects"] != json!([])).map(Value::to_string).collect()
    }
}
