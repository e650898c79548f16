//! The transport of protocol 2024-11-05, which the SDK no longer has: one event stream down, and posts up.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, ensure};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryFutureExt};
use reqwest::Client;
use reqwest::header::ACCEPT;
use rmcp::RoleClient;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use sse_stream::{Sse, SseStream};
use url::Url;

use super::http;
use super::link::MAX_MESSAGE_BYTES;
use super::settings::Entry;

pub(super) struct EventSource {
    client: Client,
    endpoint: Url,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
}

pub(super) async fn connect(entry: &Entry) -> Result<EventSource> {
    let (client, url) = http::client(entry)?;
    let response = client.get(url.clone()).header(ACCEPT, "text/event-stream").send().await?;
    ensure!(response.status().is_success(), "it answered {}", response.status());

    let unfinished = Arc::new(AtomicUsize::new(0));
    let counter = unfinished.clone();
    let bytes = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        let is_too_long = counter.fetch_add(chunk.len(), Ordering::Relaxed) > MAX_MESSAGE_BYTES;
        if is_too_long { Err(io::Error::other("an event is over the limit of 32 MiB")) } else { Ok(chunk) }
    });
    let mut events =
        SseStream::from_bytes_stream(bytes).inspect(move |_| unfinished.store(0, Ordering::Relaxed)).boxed();

    let path = next(&mut events, "endpoint").await.context("it named no endpoint to post to")?;
    let endpoint = url.join(path.trim())?;
    ensure!(endpoint.origin() == url.origin(), "it named an endpoint on another host, which would get its headers");
    Ok(EventSource { client, endpoint, events })
}

/// The data of the next event of this kind.
async fn next(events: &mut BoxStream<'static, Result<Sse, sse_stream::Error>>, kind: &str) -> Option<String> {
    loop {
        let event = events.next().await?.ok()?;
        if event.event.as_deref().unwrap_or("message") == kind && event.data.is_some() {
            return event.data;
        }
    }
}

impl Transport<RoleClient> for EventSource {
    type Error = reqwest::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), Self::Error>> + Send + 'static {
        let posted = self.client.post(self.endpoint.clone()).json(&message).send();
        async { posted.await?.error_for_status().map(drop) }.map_err(reqwest::Error::without_url)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        loop {
            if let Ok(message) = serde_json::from_str(&next(&mut self.events, "message").await?) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Self::Error> {
        Ok(())
    }
}
