//! Receives updates that Telegram posts to us.

use std::{convert::Infallible, sync::Arc};

use axum::{
    Router,
    body::to_bytes,
    extract::{Request, State},
    http::{Method, StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};

use super::{Listener, WANTED_UPDATES, config::Webhook};
use crate::{
    Error, ErrorKind,
    web::{Token, patiently},
};

const LARGEST_UPDATE: usize = 1 << 20;

struct Door {
    path: String,
    secret: Token,
    /// Each update, and where to say that it is stored.
    updates: mpsc::Sender<(String, oneshot::Sender<()>)>,
}

#[derive(Deserialize)]
struct Info {
    url: String,
    pending_update_count: u64,
    last_error_date: Option<i64>,
    last_error_message: Option<String>,
}

impl Listener {
    pub(super) async fn serve(mut self, webhook: &Webhook) -> Result<Infallible, Error> {
        let Webhook { host, port, .. } = webhook;
        let taken = |e| Error::passing(format_args!("cannot listen on {host}:{port} (webhookHost, webhookPort): {e}"));
        let socket = TcpListener::bind((&**host, *port)).await.map_err(taken)?;
        let (updates, mut arrivals) = mpsc::channel(16);
        let door = Arc::new(Door { path: webhook.path.clone(), secret: webhook.secret.clone(), updates });
        let server = axum::serve(socket, Router::new().fallback(answer).with_state(door));

        let (api, inbox, ping) = (self.api.clone(), self.inbox.clone(), self.ping);
        let watch = async {
            let info = || patiently(api.call::<Info>("getWebhookInfo", json!({})));
            // One connection at a time keeps the updates in order.
            let arguments = json!({
                "url": webhook.url.as_str(), "secret_token": webhook.secret.expose(),
                "max_connections": 1, "allowed_updates": WANTED_UPDATES,
            });
            patiently(api.call::<Value>("setWebhook", arguments)).await?;
            let earlier_error = info().await?.last_error_date;
            loop {
                inbox.alive();
                tokio::time::sleep(ping).await;
                let info = info().await?;
                if info.url != webhook.url.as_str() {
                    let cause = "another program that uses this token has changed the bot's webhook: stop it";
                    return Err(Error::new(ErrorKind::Conflict, cause));
                }
                if info.pending_update_count > 0 && info.last_error_date != earlier_error {
                    let cause = info.last_error_message.unwrap_or_default();
                    return Err(Error::passing(format_args!("Telegram cannot deliver to webhookUrl: {cause}")));
                }
            }
        };
        let receive = async {
            while let Some((update, stored)) = arrivals.recv().await {
                self.hand_over(&update, None).await?;
                // Telegram posts it again if it has hung up.
                let _ = stored.send(());
            }
            Ok(())
        };
        let stopped = || Error::passing("the webhook's server stopped");
        tokio::select! {
            failure = watch => failure,
            outcome = receive => Err(outcome.err().unwrap_or_else(stopped)),
            _ = server.into_future() => Err(stopped()),
        }
    }
}

async fn answer(State(door): State<Arc<Door>>, request: Request) -> impl IntoResponse {
    let status = door.admit(request).await.err().unwrap_or(StatusCode::OK);
    // A connection outlives the listener that accepted it, and must not be used again once that has gone.
    (status, [(header::CONNECTION, if status.is_success() { "keep-alive" } else { "close" })])
}

impl Door {
    async fn admit(&self, request: Request) -> Result<(), StatusCode> {
        if request.method() != Method::POST || request.uri().path() != self.path {
            return Err(StatusCode::NOT_FOUND);
        }
        let secret = request.headers().get("x-telegram-bot-api-secret-token");
        if !secret.is_some_and(|secret| secret.as_bytes().ct_eq(self.secret.expose().as_bytes()).into()) {
            return Err(StatusCode::UNAUTHORIZED);
        }
        let body = patiently(async { Ok(to_bytes(request.into_body(), LARGEST_UPDATE).await) }).await;
        let body = body.map_err(|_| StatusCode::REQUEST_TIMEOUT)?.map_err(|_| StatusCode::PAYLOAD_TOO_LARGE)?;
        let update = String::from_utf8(body.into()).map_err(|_| StatusCode::BAD_REQUEST)?;
        let (stored, confirmed) = oneshot::channel();
        self.updates.send((update, stored)).await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
        confirmed.await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)
    }
}
