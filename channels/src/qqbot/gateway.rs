//! The gateway: a session that can be resumed after the last event on disk, and its heartbeat.

use std::{convert::Infallible, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Qq, messages};
use crate::{
    Error, ErrorKind, Event, Inbox,
    web::{Fields, Frame, Socket, beat, patiently, understand},
};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HEARTBEAT_ACK: u64 = 11;
const GROUP_AND_PRIVATE_CHATS: u64 = 1 << 25;

/// The cursor. Without an id there is no session to resume.
#[derive(Default, Serialize, Deserialize)]
struct Session {
    id: String,
    sequence: Option<u64>,
}

impl Session {
    fn cursor(&self) -> String {
        json!(self).to_string()
    }
}

impl Qq {
    pub(super) async fn serve(&self, cursor: Option<String>, inbox: &dyn Inbox) -> Result<Infallible, Error> {
        let mut session: Session = cursor.and_then(|cursor| serde_json::from_str(&cursor).ok()).unwrap_or_default();
        let token = patiently(self.api.authorization(Duration::ZERO)).await?;
        let gateway = patiently(self.api.get(&["gateway"])).await?;
        let mut socket = Socket::open(&self.api.http, gateway["url"].text()).await?;
        let hello = read(patiently(socket.next()).await?, inbox).await?;
        let wanted = Duration::from_millis(hello["d"]["heartbeat_interval"].as_u64().unwrap_or(30_000).max(1000));
        let greeting = match session.id.is_empty() {
            true => {
                json!({ "op": IDENTIFY, "d": { "token": token, "intents": GROUP_AND_PRIVATE_CHATS, "shard": [0, 1] } })
            }
            false => {
                json!({ "op": RESUME, "d": { "token": token, "session_id": session.id, "seq": session.sequence } })
            }
        };
        socket.send(greeting).await?;
        let mut beats = beat(self.ping.min(wanted));
        loop {
            let frame = tokio::select! {
                frame = socket.next() => frame?,
                _ = beats.tick() => {
                    socket.send(json!({ "op": HEARTBEAT, "d": session.sequence })).await?;
                    continue;
                }
            };
            let payload = read(frame, inbox).await?;
            match payload["op"].as_u64() {
                Some(DISPATCH) => self.dispatch(&payload, &mut session, inbox).await?,
                Some(HEARTBEAT_ACK) => inbox.alive(),
                Some(RECONNECT) => return Err(Error::passing("QQ asked for a new connection")),
                Some(INVALID_SESSION) if session.id.is_empty() => return Err(not_permitted("QQ refused the session")),
                Some(INVALID_SESSION) => return Err(lose_session(inbox).await),
                _ => {}
            }
        }
    }

    async fn dispatch(&self, payload: &Value, session: &mut Session, inbox: &dyn Inbox) -> Result<(), Error> {
        session.sequence = payload["s"].as_u64().or(session.sequence);
        let kind = payload["t"].text();
        if kind == "READY" {
            session.id = payload["d"]["session_id"].text().into();
        }
        match messages::message(kind, &payload["d"]) {
            Some(message) => {
                self.note(&message);
                inbox.deliver(Event::Message(Box::new(message)), Some(session.cursor())).await?;
            }
            None => inbox.advance(session.cursor()).await?,
        }
        inbox.alive();
        Ok(())
    }
}

async fn read(frame: Frame, inbox: &dyn Inbox) -> Result<Value, Error> {
    Err(match frame {
        Frame::Text(text) => return Ok(understand(&text).unwrap_or_default()),
        Frame::Pong => return Ok(Value::Null),
        Frame::Closed(Some(4006 | 4007 | 4900..=4913)) => lose_session(inbox).await,
        Frame::Closed(Some(4008)) => Error::rate_limited(Duration::from_secs(60)),
        Frame::Closed(Some(code @ (4013 | 4014 | 4914 | 4915))) => not_permitted(&format!("QQ closed with {code}")),
        Frame::Closed(_) => Error::passing("QQ closed the connection"),
    })
}

async fn lose_session(inbox: &dyn Inbox) -> Error {
    let lost = Error::passing("QQ has ended the session, and what was said since it broke off is lost");
    inbox.advance(Session::default().cursor()).await.err().unwrap_or(lost)
}

fn not_permitted(said: &str) -> Error {
    let fix = "check at q.qq.com that the bot is online and may use groups and private chats";
    Error::new(ErrorKind::MissingIntent, format_args!("{said}: {fix}"))
}
