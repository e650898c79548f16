//! Receives updates that Telegram posts to us.

use std::{convert::Infallible, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Listener, WANTED_UPDATES, api::Api, config::Webhook, updates::Update};
use crate::{
    Error, ErrorKind, Inbox, Press,
    web::{Token, patiently},
    webhook::{self, Delivery, Hook, Refusal, Reply, Request, require, same},
};

#[derive(Deserialize)]
struct Info {
    url: String,
    pending_update_count: u64,
    last_error_date: Option<i64>,
    last_error_message: Option<String>,
}

struct Door<'a> {
    listener: Listener,
    secret: &'a Token,
}

impl Hook for Door<'_> {
    async fn open(&mut self, request: &Request) -> Result<Delivery, Refusal> {
        let secret = request.header("x-telegram-bot-api-secret-token");
        require(same(secret, self.secret.expose()), "it lacks the webhookSecret")?;
        Ok(request.json::<Update>().and_then(|update| update.event(&self.listener.me)).into_iter().collect())
    }

    async fn notify(&mut self, request: &Request, _: &Press, notice: Option<String>) -> Option<Reply> {
        let query = request.json::<Update>()?.query_id();
        self.listener.answer_press(query, notice).await;
        None
    }
}

impl Listener {
    pub(super) async fn serve(self, webhook: &Webhook) -> Error {
        let (api, inbox, ping) = (self.api.clone(), self.inbox.clone(), self.ping);
        let watch = async {
            let Err(error) = watch(&api, webhook, &*inbox, ping).await;
            error
        };
        webhook::serve(&webhook.endpoint, &*inbox, Door { listener: self, secret: &webhook.secret }, watch).await
    }
}

async fn watch(api: &Api, webhook: &Webhook, inbox: &dyn Inbox, ping: Duration) -> Result<Infallible, Error> {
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
}
