//! The plugin's end.

use std::sync::Arc;

use async_trait::async_trait;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinSet,
};

use super::{
    Cursor, Deliver, Delivered, Initialize, Initialized, VERSION, check_version,
    peer::{Peer, decode},
};
use crate::{Channel, ConfigError, Error, Event, Inbox, Notice, Screen, Setup};

/// Serves one account on stdin and stdout until the supervisor closes them. Logs belong on stderr.
pub async fn serve(build: impl Fn(&mut Setup) -> Result<Arc<dyn Channel>, ConfigError>) {
    serve_on(tokio::io::stdin(), tokio::io::stdout(), build).await;
}

/// [`serve`] on any byte stream.
pub async fn serve_on(
    reader: impl AsyncRead + Send + Unpin + 'static,
    writer: impl AsyncWrite + Send + Unpin + 'static,
    build: impl Fn(&mut Setup) -> Result<Arc<dyn Channel>, ConfigError>,
) {
    let (peer, mut requests) = Peer::start(reader, writer);
    let peer = Arc::new(peer);
    let mut built = None;
    let mut running = JoinSet::new();
    while let Some(request) = requests.recv().await {
        while running.try_join_next().is_some() {}
        let peer = peer.clone();
        match (request.method.as_str(), built.clone()) {
            ("initialize", None) => {
                let hello = initialize(request.params, &build).map(|(channel, hello)| {
                    built = Some(channel);
                    hello
                });
                peer.answer(request.id, hello).await;
            }
            ("listen", Some(channel)) => {
                running.spawn(async move {
                    let error = match decode(request.params) {
                        Ok(Cursor { cursor }) => channel.listen(cursor, Arc::new(Supervisor(peer.clone()))).await,
                        Err(error) => error,
                    };
                    peer.answer(request.id, Err::<(), _>(error)).await;
                });
            }
            ("perform", Some(channel)) => {
                running.spawn(async move {
                    let done = async { channel.perform(decode(request.params)?).await }.await;
                    peer.answer(request.id, done).await;
                });
            }
            ("login" | "logout", Some(channel)) => {
                running.spawn(async move {
                    let said = match request.method.as_str() {
                        "login" => channel.login(&Supervisor(peer.clone())).await,
                        _ => channel.logout().await,
                    };
                    peer.answer(request.id, said.map(|text| Notice { text, qr: None })).await;
                });
            }
            _ => peer.refuse(request).await,
        }
    }
}

fn initialize(
    params: Value,
    build: impl Fn(&mut Setup) -> Result<Arc<dyn Channel>, ConfigError>,
) -> Result<(Arc<dyn Channel>, Initialized), Error> {
    check_version(&params)?;
    let Initialize { mut setup } = decode(params)?;
    let channel = build(&mut setup).map_err(Error::permanent)?;
    let hello = Initialized { version: VERSION, capabilities: channel.capabilities(), unknown_keys: setup.unknown };
    Ok((channel, hello))
}

struct Supervisor(Arc<Peer>);

#[async_trait]
impl Inbox for Supervisor {
    async fn deliver(&self, event: Event, cursor: Option<String>) -> Result<Option<String>, Error> {
        Ok(self.0.call::<Delivered>("deliver", Deliver { event, cursor }).await?.notice)
    }

    async fn advance(&self, cursor: String) -> Result<(), Error> {
        self.0.call::<IgnoredAny>("advance", Cursor { cursor }).await.map(drop)
    }

    fn alive(&self) {
        self.0.notify("alive");
    }
}

#[async_trait]
impl Screen for Supervisor {
    async fn show(&self, notice: Notice) -> Result<(), Error> {
        self.0.call::<IgnoredAny>("show", notice).await.map(drop)
    }
}
