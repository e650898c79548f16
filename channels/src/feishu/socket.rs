//! The long connection: pings, events that come in parts, and acknowledgements.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Url;
use serde_json::{Value, json};

use super::{api::Api, events, frame::Frame};
use crate::{
    Error, Inbox,
    web::{Socket, beat, patiently, understand},
};

pub async fn listen(api: &Api, ping: Duration, inbox: &dyn Inbox) -> Result<Infallible, Error> {
    let me = patiently(api.me()).await?;
    let (url, wanted) = patiently(api.endpoint()).await?;
    let mut socket = Socket::open(&api.http, &url).await?;
    inbox.alive();
    let (mut pings, mut parts) = (beat(ping.min(wanted)), Parts::default());
    loop {
        let bytes = tokio::select! {
            bytes = socket.next_bytes() => bytes?.ok_or_else(|| Error::passing("Feishu closed the connection"))?,
            _ = pings.tick() => {
                socket.send_bytes(Frame::ping(service(&url).unwrap_or(0))).await?;
                continue;
            }
        };
        let arrived = Instant::now();
        let Some(frame) = Frame::decode(&bytes) else {
            tracing::warn!("skipped an unreadable frame");
            continue;
        };
        inbox.alive();
        if frame.header("type").as_deref() != Some("event") {
            continue;
        }
        let Some(payload) = parts.add(&frame) else { continue };
        let payload: Value = understand(&String::from_utf8_lossy(&payload)).unwrap_or_default();
        let mut answer = json!({ "code": 200 });
        if let Some(event) = events::event(api, &me, &payload).await
            && let Some(notice) = inbox.deliver(event, None).await?
        {
            let toast = json!({ "toast": { "type": "info", "content": notice } });
            answer["data"] = BASE64_STANDARD.encode(toast.to_string()).into();
        }
        socket.send_bytes(frame.acknowledgement(arrived.elapsed(), answer.to_string())).await?;
    }
}

fn service(url: &str) -> Option<u64> {
    Url::parse(url).ok()?.query_pairs().find(|(key, _)| key == "service_id")?.1.parse().ok()
}

/// By event, the parts that have come. An event that is dropped from here is unacknowledged, and so comes again.
#[derive(Default)]
struct Parts(HashMap<String, BTreeMap<usize, Vec<u8>>>);

impl Parts {
    const MOST: usize = 256;
    const MOST_BYTES: usize = 16 << 20;

    /// Returns the event once it is whole.
    fn add(&mut self, frame: &Frame) -> Option<Vec<u8>> {
        let number = |key| frame.header(key).and_then(|number| number.parse::<usize>().ok());
        let count = number("sum").unwrap_or(1);
        if count <= 1 {
            return Some(frame.payload().into());
        }
        let held = || self.0.values().flat_map(BTreeMap::values);
        if held().count() >= Self::MOST || held().map(Vec::len).sum::<usize>() >= Self::MOST_BYTES {
            self.0.clear();
        }
        let (id, place) = (frame.header("message_id")?, number("seq").filter(|place| *place < count)?);
        let parts = self.0.entry(id.clone()).or_default();
        parts.insert(place, frame.payload().into());
        if parts.len() < count {
            return None;
        }
        Some(self.0.remove(&id)?.into_values().flatten().collect())
    }
}
