//! Stream mode: callbacks, their acknowledgements, and pings both ways.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{DingTalk, messages};
use crate::{
    Error, Inbox,
    web::{Fields, Frame, Socket, beat, patiently, understand},
};

const MESSAGES: &str = "/v1.0/im/bot/messages/get";
/// A connection that is replaced sooner than this is failing.
const SHORTEST_LIFE: Duration = Duration::from_secs(10);

impl DingTalk {
    pub(super) async fn serve(&self, inbox: &dyn Inbox) -> Result<Infallible, Error> {
        self.unstored.catch_up(inbox).await?;
        patiently(self.api.token(Duration::ZERO)).await?;
        let (mut socket, mut replaced_at) = (self.connect().await?, None::<Instant>);
        inbox.alive();
        let mut pings = beat(self.ping);
        loop {
            let frame = tokio::select! {
                frame = socket.next() => frame?,
                _ = pings.tick() => {
                    socket.ping().await?;
                    continue;
                }
            };
            let frame: Value = match frame {
                Frame::Text(text) => understand(&text).unwrap_or_default(),
                Frame::Closed(_) => return Err(Error::passing("DingTalk closed the connection")),
                Frame::Pong => Value::Null,
            };
            inbox.alive();
            let (headers, data) = match frame["headers"]["topic"].text() {
                "ping" => (frame["headers"].clone(), frame["data"].clone()),
                // This is routine, and nothing is kept for us until the next connection is open.
                "disconnect" if replaced_at.is_none_or(|at| at.elapsed() >= SHORTEST_LIFE) => {
                    (socket, replaced_at) = (self.connect().await?, Some(Instant::now()));
                    continue;
                }
                "disconnect" => return Err(Error::passing("DingTalk keeps asking for a new connection")),
                MESSAGES => {
                    if let Some(event) = understand::<Value>(frame["data"].text()).as_ref().and_then(messages::event) {
                        self.unstored.deliver(event, inbox).await?;
                    }
                    let headers =
                        json!({ "contentType": "application/json", "messageId": frame["headers"]["messageId"] });
                    (headers, json!({ "response": null }).to_string().into())
                }
                _ => continue,
            };
            socket.send(json!({ "code": 200, "headers": headers, "message": "OK", "data": data })).await?;
        }
    }

    async fn connect(&self) -> Result<Socket, Error> {
        Socket::open(&self.api.http, &patiently(self.api.stream_url(MESSAGES)).await?).await
    }
}
