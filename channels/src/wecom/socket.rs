//! The long connection: logging in, pings, and requests paired with their answers.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::{WeCom, messages};
use crate::{
    Error, ErrorKind, Inbox,
    web::{Fields, Frame, Socket, beat, patiently, understand},
};

/// WeCom drops a connection that pings less often.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// WeCom does not say how long a limit lasts.
const RATE_WAIT: Duration = Duration::from_secs(10);
const MOST_QUEUED: usize = 16;

/// A frame to send, and where its answer goes.
type Request = (Value, oneshot::Sender<Value>);

/// Leads to the connection, while there is one.
#[derive(Default)]
pub struct Link(Mutex<Option<mpsc::Sender<Request>>>);

impl Link {
    pub async fn call(&self, command: &str, body: Value) -> Result<Value, Error> {
        let down = || Error::passing("WeCom is not connected");
        let requests = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone().ok_or_else(down)?;
        let (answer, answered) = oneshot::channel();
        requests.send((request(command, Some(body)), answer)).await.map_err(|_| down())?;
        outcome(answered.await.map_err(|_| Error::unconfirmed("the connection ended before WeCom answered"))?)
    }
}

impl WeCom {
    pub(super) async fn serve(&self, inbox: &dyn Inbox) -> Result<Infallible, Error> {
        self.unstored.catch_up(inbox).await?;
        let mut socket = Socket::open(&self.http, &self.url).await?;
        let login = json!({ "bot_id": self.bot.expose(), "secret": self.secret.expose() });
        socket.send(request("aibot_subscribe", Some(login))).await?;
        patiently(async {
            loop {
                let frame = next(&mut socket).await?;
                if id(&frame).starts_with("aibot_subscribe") {
                    return outcome(frame).map_err(|error| match error.kind {
                        ErrorKind::Permanent => {
                            Error::new(ErrorKind::Revoked, format_args!("{error}; check botId and secret"))
                        }
                        _ => error,
                    });
                }
                self.hear(&frame, inbox).await?;
            }
        })
        .await?;
        let (sender, mut requests) = mpsc::channel(MOST_QUEUED);
        *self.link.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        inbox.alive();

        let mut waiting = HashMap::<String, oneshot::Sender<Value>>::new();
        let mut pings = beat(self.ping.min(LONGEST_SILENCE));
        loop {
            tokio::select! {
                frame = next(&mut socket) => {
                    let frame = frame?;
                    if let Some(answer) = waiting.remove(id(&frame)) {
                        let _gave_up = answer.send(frame);
                    } else if id(&frame).starts_with("ping") && frame["errcode"] == 0 {
                        inbox.alive();
                    } else {
                        self.hear(&frame, inbox).await?;
                    }
                }
                Some((frame, answer)) = requests.recv() => {
                    waiting.retain(|_, answer| !answer.is_closed());
                    waiting.insert(id(&frame).into(), answer);
                    socket.send(frame).await?;
                }
                _ = pings.tick() => socket.send(request("ping", None)).await?,
            }
        }
    }

    async fn hear(&self, frame: &Value, inbox: &dyn Inbox) -> Result<(), Error> {
        if frame["body"]["event"]["eventtype"] == "disconnected_event" {
            return Err(Error::new(ErrorKind::Conflict, "another program has connected as this robot: stop it"));
        }
        if frame["cmd"] == "aibot_msg_callback"
            && let Some(event) = messages::event(&frame["body"])
        {
            self.unstored.deliver(event, inbox).await?;
        }
        Ok(())
    }
}

async fn next(socket: &mut Socket) -> Result<Value, Error> {
    match socket.next().await? {
        // WeCom leaves control characters unescaped, which JSON does not allow.
        Frame::Text(text) => Ok(understand(&text.replace(|character: char| character < ' ', "")).unwrap_or_default()),
        Frame::Pong => Ok(Value::Null),
        Frame::Closed(_) => Err(Error::passing("WeCom closed the connection")),
    }
}

fn request(command: &str, body: Option<Value>) -> Value {
    let id = format!("{command}_{}", uuid::Uuid::new_v4().simple());
    let mut frame = json!({ "cmd": command, "headers": { "req_id": id } });
    if let Some(body) = body {
        frame["body"] = body;
    }
    frame
}

fn id(frame: &Value) -> &str {
    frame["headers"]["req_id"].text()
}

fn outcome(answer: Value) -> Result<Value, Error> {
    let message = format!("WeCom answered {}: {}", answer["errcode"], answer["errmsg"].text());
    match answer["errcode"].as_i64() {
        Some(0) => Ok(answer["body"].clone()),
        Some(45_009 | 45_033 | 846_607) => Err(Error::rate_limited(RATE_WAIT)),
        // Busy, or the connection is no longer subscribed.
        Some(-1 | 846_609) => Err(Error::passing(message)),
        Some(_) => Err(Error::permanent(message)),
        None => Err(Error::unconfirmed(message)),
    }
}
