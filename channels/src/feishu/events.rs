//! Messages and presses, from Feishu's events.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use super::api::{Api, Me};
use crate::{
    Attachment, Chat, ChatKind, Event, Message, Press, Quote, Sender,
    web::{Fields, within},
};

/// An event must be acknowledged within three seconds.
const QUOTE_PATIENCE: Duration = Duration::from_secs(2);

pub async fn event(api: &Api, me: &Me, payload: &Value) -> Option<Event> {
    let event = &payload["event"];
    match payload["header"]["event_type"].text() {
        "im.message.receive_v1" => Some(Event::Message(Box::new(message(api, me, event).await?))),
        "card.action.trigger" => Some(Event::Press(Press {
            chat: serde_json::from_value(event["action"]["value"]["chat"].clone()).ok()?,
            message: event["context"]["open_message_id"].filled()?,
            sender: sender(event["operator"]["open_id"].filled()?),
            data: event["action"]["value"]["data"].filled()?,
        })),
        _ => None,
    }
}

/// An event has no name in it.
fn sender(id: String) -> Sender {
    Sender { name: id.clone(), id, ..Sender::default() }
}

async fn message(api: &Api, me: &Me, event: &Value) -> Option<Message> {
    let (wire, from) = (&event["message"], &event["sender"]);
    let (id, user) = (wire["message_id"].filled()?, from["sender_id"]["open_id"].filled()?);
    let Content { mut text, attachments } = Content::read(&id, wire["message_type"].text(), wire["content"].text());
    if user == me.open_id || text.trim().is_empty() && attachments.is_empty() {
        return None;
    }
    let is_me = |mention: &&Value| mention["id"]["open_id"] == me.open_id;
    let mut mentions: Vec<_> = wire["mentions"].items().iter().filter(|it| !it["key"].text().is_empty()).collect();
    // `@_user_1` is the start of `@_user_10`.
    mentions.sort_by_key(|mention| std::cmp::Reverse(mention["key"].text().len()));
    for mention in &mentions {
        let key = mention["key"].text();
        let rest = text.trim_start().strip_prefix(key).filter(|_| is_me(mention)).unwrap_or(&text);
        text = rest.replace(key, &format!("@{}", mention["name"].text()));
    }
    let chat = match wire["chat_type"].text() {
        "p2p" => Chat { kind: ChatKind::Direct, id: user.clone(), thread: None },
        _ => {
            // A thread is written to by replying to its first message, so that names it.
            let thread = wire["thread_id"].filled().map(|_| wire["root_id"].filled().unwrap_or_else(|| id.clone()));
            Chat { kind: ChatKind::Group, id: wire["chat_id"].filled()?, thread }
        }
    };
    let quote = match wire["parent_id"].filled() {
        Some(parent) => Some(quote(api, parent).await),
        None => None,
    };
    Some(Message {
        id,
        chat,
        sender: Sender { is_bot: from["sender_type"] != "user", ..sender(user) },
        text: text.trim().into(),
        mentioned: mentions.iter().any(is_me),
        quote,
        attachments,
        sent_at: wire["create_time"].text().parse().ok(),
        ..Message::default()
    })
}

async fn quote(api: &Api, id: String) -> Quote {
    let ask = async {
        let request = api.request(Method::GET, &["im", "v1", "messages", &id]).await?;
        // Without this, a card such as ours reads as a notice to upgrade the app.
        api.call(request.query(&[("card_msg_content_type", "user_card_content")])).await
    };
    let found = within(QUOTE_PATIENCE, ask).await;
    let found = found.inspect_err(|error| tracing::warn!(%error, "cannot read a quoted message")).unwrap_or_default();
    let quoted = &found["data"]["items"][0];
    let text = Content::read(&id, quoted["msg_type"].text(), quoted["body"]["content"].text()).text;
    Quote { id, from_self: quoted["sender"]["id"] == api.app, author: String::new(), text: text.trim().into() }
}

#[derive(Default)]
struct Content {
    text: String,
    attachments: Vec<Attachment>,
}

impl Content {
    fn read(message: &str, kind: &str, json: &str) -> Self {
        let (mut content, wire) = (Self::default(), serde_json::from_str::<Value>(json).unwrap_or_default());
        match kind {
            "post" | "interactive" => {
                content.text = wire["title"].filled().map(|title| title + "\n").unwrap_or_default();
                for line in wire[if kind == "post" { "content" } else { "elements" }].items() {
                    line.items().iter().for_each(|element| content.add(message, element["tag"].text(), element));
                    content.text.push('\n');
                }
                for element in wire["body"]["elements"].items().iter().filter(|element| element["tag"] != "button") {
                    content.text.extend([element["content"].text(), element["text"]["content"].text(), "\n"]);
                }
                // A person can only have forwarded a card, so its words must not be taken for theirs.
                if kind == "interactive" {
                    content.text.insert_str(0, "[Card]\n");
                }
            }
            "merge_forward" | "sticker" | "share_chat" | "share_user" | "folder" => content.text = format!("[{kind}]"),
            _ => content.add(message, kind, &wire),
        }
        content
    }

    fn add(&mut self, message: &str, kind: &str, element: &Value) {
        let mut attach = |resource: &str, key: &str, name: &str| {
            let handle = format!("{message} {resource} {}", element[key].text());
            let name = element["file_name"].filled().unwrap_or_else(|| name.into());
            self.attachments.push(Attachment { handle, name, ..Attachment::default() });
        };
        match kind {
            "image" | "img" => attach("image", "image_key", "image"),
            "file" | "media" => attach("file", "file_key", "file"),
            "audio" => attach("file", "file_key", "voice.ogg"),
            "at" => self.text += element["user_id"].text(),
            "a" if element["text"] != element["href"] => {
                self.text += &format!("{} ({})", element["text"].text(), element["href"].text());
            }
            "location" => {
                let [name, latitude, longitude] = ["name", "latitude", "longitude"].map(|key| element[key].text());
                self.text += &format!("[Location: {name} {latitude}, {longitude}]");
            }
            _ => self.text += element["text"].text(),
        }
    }
}
