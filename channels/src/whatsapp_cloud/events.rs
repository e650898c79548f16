//! What Meta posts to the webhook.

use reqwest::Method;
use serde_json::{Value, json};

use super::WhatsApp;
use crate::{
    Attachment, Chat, ChatKind, Event, Message, Press, Quote, Sender,
    web::{Errands, Fields, forwarded},
    webhook::{Delivery, Hook, Refusal, Reply, Request, is_hmac_sha256, require, same},
};

pub struct Door<'a> {
    pub(super) channel: &'a WhatsApp,
    pub errands: Errands,
}

impl Hook for Door<'_> {
    /// Meta sends batches of up to this size.
    const LARGEST_BODY: usize = 3 << 20;

    async fn open(&mut self, request: &Request) -> Result<Delivery, Refusal> {
        let WhatsApp { api, app_secret, verify_token, newest, .. } = self.channel;
        if request.method == Method::GET {
            let knows_token = same(&request.query("hub.verify_token"), verify_token.expose());
            require(knows_token && request.query("hub.mode") == "subscribe", "it lacks the verifyToken")?;
            return Ok(Delivery { events: Vec::new(), reply: Reply::Text(request.query("hub.challenge")) });
        }
        let signature =
            request.header("x-hub-signature-256").strip_prefix("sha256=").and_then(|it| hex::decode(it).ok());
        let is_signed = signature.is_some_and(|it| is_hmac_sha256(&it, app_secret.expose(), &request.body));
        require(is_signed, "its signature is wrong; check appSecret")?;

        let (body, mut events) = (request.json::<Value>().unwrap_or_default(), Vec::new());
        let changes = body["entry"].items().iter().flat_map(|entry| entry["changes"].items());
        // One app may serve several numbers.
        let is_ours = |change: &&Value| {
            change["field"] == "messages" && change["value"]["metadata"]["phone_number_id"] == api.number
        };
        for batch in changes.filter(is_ours).map(|change| &change["value"]) {
            batch["statuses"].items().iter().for_each(report_failure);
            for message in batch["messages"].items() {
                let Some(event) = event(batch, message) else { continue };
                if let Event::Message(heard) = &event {
                    newest.set(&heard.chat.id, heard.id.clone());
                }
                events.push(event);
            }
        }
        Ok(events.into_iter().collect())
    }

    async fn notify(&mut self, _: &Request, press: &Press, notice: Option<String>) -> Option<Reply> {
        let (api, press, text) = (self.channel.api.clone(), press.clone(), json!({ "body": notice? }));
        self.errands
            .start(async move { api.send(&press.chat, "text", text, Some(&press.message)).await.map(drop) })
            .await;
        None
    }
}

/// A send is accepted first and refused later, above all a day after the person last wrote.
fn report_failure(status: &Value) {
    if status["status"] == "failed" {
        let error = &status["errors"][0];
        let cause = error["error_data"]["details"].as_str().unwrap_or(error["title"].text());
        tracing::warn!(
            "WhatsApp did not deliver a message to {} (code {}): {cause:?}",
            status["recipient_id"],
            error["code"]
        );
    }
}

fn event(batch: &Value, message: &Value) -> Option<Event> {
    let sender = sender(batch, message)?;
    let chat = match message["group_id"].filled() {
        Some(id) => Chat { kind: ChatKind::Group, id, thread: None },
        None => Chat { kind: ChatKind::Direct, id: sender.id.clone(), thread: None },
    };
    let (kind, context) = (message["type"].text(), &message["context"]);
    let (content, mut attachments) = (&message[kind], Vec::new());
    let text = match kind {
        "interactive" => {
            let data = content["button_reply"]["id"].filled()?;
            return Some(Event::Press(Press { chat, message: context["id"].text().into(), sender, data }));
        }
        "text" => content["body"].text().to_owned(),
        "button" => content["text"].text().to_owned(),
        "location" => {
            format!("[Location {}, {}] {}", content["latitude"], content["longitude"], content["name"].text())
        }
        "image" | "audio" | "video" | "document" | "sticker" => {
            let name = content["filename"].filled().unwrap_or_else(|| kind.into());
            attachments.push(Attachment {
                handle: content["id"].filled()?,
                name,
                mime: content["mime_type"].filled(),
                size: None,
            });
            content["caption"].text().to_owned()
        }
        _ => return None,
    };

    let own_number = batch["metadata"]["display_phone_number"].text().replace(|it: char| !it.is_ascii_digit(), "");
    let mention = format!("@{own_number}");
    let ends_there = |after: &&str| !own_number.is_empty() && !after.starts_with(|it: char| it.is_ascii_digit());
    let is_forwarded = context["forwarded"] == true || context["frequently_forwarded"] == true;
    let quote = |id| Quote { id, from_self: context["from"] == own_number, ..Quote::default() };
    Some(Event::Message(Box::new(Message {
        id: message["id"].filled()?,
        chat,
        sender,
        mentioned: !is_forwarded && text.split(&mention).skip(1).any(|after| ends_there(&after)),
        text: match is_forwarded {
            true => forwarded(&text),
            false => text.strip_prefix(&mention).filter(ends_there).map_or(&*text, str::trim_start).to_owned(),
        },
        quote: context["id"].filled().map(quote),
        attachments,
        sent_at: message["timestamp"].text().parse::<i64>().ok().map(|seconds| seconds.saturating_mul(1000)),
        ..Message::default()
    })))
}

/// Someone with a user name may hide their number, and then has only an id that is particular to this business.
fn sender(batch: &Value, message: &Value) -> Option<Sender> {
    let (number, scoped) = (message["from"].filled(), message["from_user_id"].filled());
    let is_theirs = |contact: &&Value| match &number {
        Some(number) => contact["wa_id"] == *number,
        None => contact["user_id"].filled() == scoped,
    };
    let name = batch["contacts"].items().iter().find(is_theirs).map_or("", |contact| contact["profile"]["name"].text());
    let mut ids = number.map(|number| format!("+{number}")).into_iter().chain(scoped);
    Some(Sender { id: ids.next()?, aliases: ids.collect(), name: name.into(), ..Sender::default() })
}
