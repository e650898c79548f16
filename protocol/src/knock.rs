//! Asks whether a gateway is there, without signing in to it.

use std::time::Duration;

use futures_util::StreamExt;

use crate::dial::{self, Fingerprint, Message};
use crate::frame::Frame;
use crate::handshake::{CHALLENGE_EVENT, Challenge};

const DEADLINE: Duration = Duration::from_secs(15);

/// The challenge that opens every connection. It holds the gateway's time.
pub async fn knock(url: &str, pin: Option<Fingerprint>) -> Result<Challenge, String> {
    let ask = async {
        let mut socket = dial::open(url, pin).await?;
        let first = match socket.next().await {
            Some(Ok(Message::Text(text))) => serde_json::from_str(&text).ok(),
            _ => None,
        };
        let _ = socket.close(None).await;
        let challenge = match first {
            Some(Frame::Event(event)) if event.event == CHALLENGE_EVENT => serde_json::from_value(event.payload).ok(),
            _ => None,
        };
        challenge.ok_or_else(|| "the server sent no challenge, so it is not a gateway".to_owned())
    };
    tokio::time::timeout(DEADLINE, ask).await.map_err(|_| format!("no answer within {DEADLINE:?}"))?
}
