//! What LINE posts to the webhook.

use std::time::Instant;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::Line;
use crate::{
    Attachment, Chat, ChatKind, Event, Message, Press, Quote, Sender,
    web::{Errands, Fields},
    webhook::{Delivery, Hook, Refusal, Reply, Request, is_hmac_sha256, require},
};

pub struct Door<'a> {
    pub(super) line: &'a Line,
    pub errands: Errands,
}

impl Hook for Door<'_> {
    async fn open(&mut self, request: &Request) -> Result<Delivery, Refusal> {
        let signature = BASE64_STANDARD.decode(request.header("x-line-signature")).unwrap_or_default();
        let is_signed = is_hmac_sha256(&signature, self.line.secret.expose(), &request.body);
        require(is_signed, "its signature is wrong; check channelSecret")?;
        let body: Value = request.json().unwrap_or_default();
        // On standby, another channel has the chat.
        Ok(body["events"].items().iter().filter(|it| it["mode"] != "standby").filter_map(|it| self.event(it)).collect())
    }

    async fn notify(&mut self, _: &Request, press: &Press, notice: Option<String>) -> Option<Reply> {
        let (api, chat, message) =
            (self.line.api.clone(), press.chat.id.clone(), json!({ "type": "text", "text": notice? }));
        self.errands.start(async move { api.send(&chat, message, None).await.map(drop) }).await;
        None
    }
}

impl Door<'_> {
    fn event(&self, event: &Value) -> Option<Event> {
        let (api, source, message) = (&self.line.api, &event["source"], &event["message"]);
        // An event names nobody, and the look-up of a name would hold up every message.
        let sender =
            Sender { id: source["userId"].filled()?, name: source["userId"].text().into(), ..Sender::default() };
        let chat = match source["type"].text() {
            "user" => Chat { kind: ChatKind::Direct, id: sender.id.clone(), thread: None },
            kind => Chat { kind: ChatKind::Group, id: source[format!("{kind}Id")].filled()?, thread: None },
        };
        // The token of a replay is spent, and the send that finds that out goes again as a push.
        if let Some(token) = event["replyToken"].filled() {
            api.reply_tokens.set(&chat.id, Some((token, Instant::now())));
        }
        if event["type"] == "postback" {
            let data = event["postback"]["data"].filled()?;
            return Some(Event::Press(Press { chat, message: String::new(), sender, data }));
        }

        let (id, mut attachments) = (message["id"].filled().filter(|_| event["type"] == "message")?, Vec::new());
        let mention = message["mention"]["mentionees"].items().iter().find(|mentionee| mentionee["isSelf"] == true);
        let text = match message["type"].text() {
            "text" => without_leading(message["text"].text(), mention),
            "location" => {
                format!("[Location {}, {}] {}", message["latitude"], message["longitude"], message["address"].text())
            }
            "sticker" => format!("[Sticker] {}", message["keywords"][0].text()),
            kind @ ("image" | "video" | "audio" | "file") => {
                let name = message["fileName"].filled().unwrap_or_else(|| kind.into());
                attachments.push(Attachment {
                    handle: id.clone(),
                    name,
                    mime: None,
                    size: message["fileSize"].as_u64(),
                });
                String::new()
            }
            _ => return None,
        };
        if let Some(token) = message["quoteToken"].filled() {
            api.quote_tokens.set(&id, token);
        }
        let quote = |id: String| Quote { from_self: api.sent.get(&id).is_some(), id, ..Quote::default() };
        Some(Event::Message(Box::new(Message {
            id,
            chat,
            sender,
            text,
            mentioned: mention.is_some(),
            quote: message["quotedMessageId"].filled().map(quote),
            attachments,
            sent_at: event["timestamp"].as_i64(),
            ..Message::default()
        })))
    }
}

/// A mention's place is counted in UTF-16 units.
fn without_leading(text: &str, mention: Option<&Value>) -> String {
    let Some(length) = mention.filter(|it| it["index"] == 0).and_then(|it| it["length"].as_u64()) else {
        return text.into();
    };
    String::from_utf16_lossy(&text.encode_utf16().skip(length as usize).collect::<Vec<_>>()).trim_start().into()
}
