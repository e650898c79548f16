//! Stream mode: callbacks, their acknowledgements, and pings both ways.

use std::{convert::Infallible, time::Duration};

use serde_json::{Value, json};

use super::{api::Api, messages};
use crate::{
    Error, Inbox,
    web::{Fields, Frame, Socket, beat, patiently, understand},
};

const MESSAGES: &str = "/v1.0/im/bot/messages/get";

pub async fn listen(api: &Api, ping: Duration, inbox: &dyn Inbox) -> Result<Infallible, Error> {
    patiently(api.token(Duration::ZERO)).await?;
    let mut socket = Socket::open(&api.http, &patiently(api.stream_url(MESSAGES)).await?).await?;
    inbox.alive();
    let mut pings = beat(ping);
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
            "disconnect" => return Err(Error::passing("DingTalk asked for a new connection")),
            MESSAGES => {
                if let Some(event) = understand::<Value>(frame["data"].text()).as_ref().and_then(messages::event) {
                    inbox.deliver(event, None).await?;
                }
                let headers = json!({ "contentType": "application/json", "messageId": frame["headers"]["messageId"] });
                (headers, json!({ "response": null }).to_string().into())
            }
            _ => continue,
        };
        socket.send(json!({ "code": 200, "headers": headers, "message": "OK", "data": data })).await?;
    }
}
