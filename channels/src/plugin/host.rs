//! The supervisor's end: a channel that lives behind a byte stream.

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Mutex, mpsc},
};

use super::{
    Cursor, Deliver, Delivered, initialize_channel,
    peer::{Peer, Request, decode},
};
use crate::{Action, Capabilities, Channel, Done, Error, Inbox, Setup};

/// A running plugin. It listens once: to restart it, start a new process.
pub struct Plugin {
    peer: Peer,
    requests: Mutex<mpsc::Receiver<Request>>,
    capabilities: Capabilities,
}

impl Plugin {
    /// Hands `setup` to the plugin, and notes in it the keys that the plugin does not know.
    pub async fn connect(
        stdout: impl AsyncRead + Send + Unpin + 'static,
        stdin: impl AsyncWrite + Send + Unpin + 'static,
        setup: &mut Setup,
    ) -> Result<Self, Error> {
        let (peer, requests) = Peer::start(stdout, stdin);
        Self::over(peer, requests, setup).await
    }

    /// The same, on a link that is open already.
    pub async fn over(peer: Peer, requests: mpsc::Receiver<Request>, setup: &mut Setup) -> Result<Self, Error> {
        let capabilities = initialize_channel(&peer, setup).await?;
        Ok(Self { peer, requests: Mutex::new(requests), capabilities })
    }

    /// Takes requests one at a time, which keeps events in order.
    async fn relay(&self, inbox: &dyn Inbox) -> Error {
        let mut requests = self.requests.lock().await;
        while let Some(request) = requests.recv().await {
            let outcome = match request.method.as_str() {
                "deliver" => match decode(request.params) {
                    Ok(Deliver { event, cursor }) => {
                        inbox.deliver(event, cursor).await.map(|notice| json!(Delivered { notice }))
                    }
                    Err(error) => Err(error),
                },
                "advance" => match decode(request.params) {
                    Ok(Cursor { cursor }) => inbox.advance(cursor).await.map(|()| json!({})),
                    Err(error) => Err(error),
                },
                "alive" => {
                    inbox.alive();
                    Ok(json!({}))
                }
                _ => {
                    self.peer.refuse(request).await;
                    continue;
                }
            };
            self.peer.answer(request.id, outcome).await;
        }
        self.peer.why_closed()
    }
}

#[async_trait]
impl Channel for Plugin {
    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        tokio::select! {
            // The plugin's own account of a failure says more than its closed pipe.
            biased;
            ended = self.peer.call::<IgnoredAny>("listen", Cursor { cursor }) => {
                ended.err().unwrap_or_else(|| Error::passing("the plugin stopped listening"))
            }
            error = self.relay(&*inbox) => error,
        }
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.peer.call("perform", action).await
    }
}
