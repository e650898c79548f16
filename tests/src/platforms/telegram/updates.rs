//! The two ways in which updates reach the bot.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{
    BotApi, Webhook,
    methods::{Outcome, Refusal, require},
};
use crate::platforms::{
    Fault,
    fake::{Call, Link, Shared},
};

pub async fn poll(shared: &Shared<BotApi>, call: &Call) -> Outcome {
    let (offset, wait) = (call.json("offset").as_i64(), call.json("timeout").as_u64().unwrap_or(0));
    let (number, link) = shared.change(|world| {
        // An offset far ahead of the queue confirms nothing.
        let offset = offset.filter(|&offset| offset <= world.own.last_update + 10);
        world.own.updates.retain(|update| update["update_id"].as_i64() >= offset);
        world.own.poll += 1;
        (world.own.poll, world.connections)
    });
    let conflict = |cause: &str| Some(Err(Refusal::Excused(409, format!("Conflict: {cause}"))));
    let news = shared.until(|world| match world.link(link) {
        _ if world.has(Fault::Revoke) => Some(Err(Refusal::Excused(401, "Unauthorized".into()))),
        Link::Closed if link > 0 => Some(Err(Refusal::Excused(502, "Bad Gateway".into()))),
        Link::Frozen => None,
        _ if world.own.webhook.is_some() => conflict("can't use getUpdates method while webhook is active"),
        _ if world.own.poll != number || world.has(Fault::Conflict) => {
            conflict("terminated by other getUpdates request; make sure that only one bot instance is running")
        }
        _ if world.own.updates.is_empty() => None,
        _ => Some(Ok(world.own.hand_over(100).into())),
    });
    let outcome = tokio::time::timeout(Duration::from_secs(wait), news).await;
    if outcome.is_err() && shared.change(|world| world.link(link) == Link::Frozen) {
        std::future::pending::<()>().await;
    }
    outcome.unwrap_or(Ok(json!([])))
}

impl BotApi {
    fn hand_over(&mut self, most: usize) -> Vec<Value> {
        let updates: Vec<_> = self.updates.iter().take(most).cloned().collect();
        for id in updates.iter().filter_map(|update| update["callback_query"]["id"].as_str()) {
            self.queries.entry(id.into()).and_modify(|handed| *handed = handed.or(Some(Instant::now())));
        }
        updates
    }
}

/// It takes `http` URLs, as a Bot API server in local mode does, and only on loopback.
pub fn set_webhook(shared: &Shared<BotApi>, call: &Call) -> Outcome {
    let (url, secret) = (call.text("url"), call.text("secret_token"));
    require(url.starts_with("http://127.0.0.1:"), "bad webhook: Failed to resolve host")?;
    require(secret.len() <= 256, "secret token is too long")?;
    let plain = secret.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
    require(plain, "secret token contains unallowed characters")?;
    shared.change(|world| world.own.webhook = Some(Webhook { url, secret }));
    Ok(true.into())
}

/// Posts each update to the webhook, whenever there is one, until it is answered with success.
pub async fn post_updates(shared: &Shared<BotApi>) {
    let mut client = None;
    loop {
        let (webhook, update) =
            shared.until(|world| Some((world.own.webhook.clone()?, world.own.hand_over(1).pop()?))).await;
        let request = client.get_or_insert_with(reqwest::Client::new).post(webhook.url).json(&update);
        let request = request.header("X-Telegram-Bot-Api-Secret-Token", webhook.secret);
        let failure = match request.timeout(Duration::from_secs(60)).send().await {
            Ok(response) if response.status().is_success() => {
                shared.change(|world| world.own.updates.retain(|other| *other != update));
                continue;
            }
            Ok(response) => format!("Wrong response from the webhook: {}", response.status()),
            Err(_) => "Connection refused".into(),
        };
        shared.change(|world| world.own.webhook_error = Some((world.serial(), failure)));
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

pub fn webhook_info(api: &BotApi) -> Value {
    let url = api.webhook.as_ref().map_or("", |webhook| &webhook.url);
    let mut info = json!({ "url": url, "has_custom_certificate": false, "pending_update_count": api.updates.len() });
    if let Some((date, message)) = &api.webhook_error {
        info["last_error_date"] = (*date).into();
        info["last_error_message"] = message.clone().into();
    }
    info
}
