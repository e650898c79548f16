//! Messages, from WeCom's callbacks.

use serde_json::Value;

use crate::{Attachment, Chat, ChatKind, Event, Message, Quote, Sender, web::Fields};

pub fn event(body: &Value) -> Option<Event> {
    let user = body["from"]["userid"].filled()?;
    let is_group = body["chattype"] != "single";
    let (kind, id) =
        if is_group { (ChatKind::Group, body["chatid"].filled()?) } else { (ChatKind::Direct, user.clone()) };
    let mut attachments = Vec::new();
    let words = read(body, &mut attachments);
    // The robot is not told its own name, but hears in a group only what mentions it.
    let text = match words.trim_start().strip_prefix('@').filter(|_| is_group) {
        Some(named) => named.split_once(char::is_whitespace).map_or("", |(_, rest)| rest),
        None => words.as_str(),
    };
    let quote = body.get("quote").filter(|quote| quote.is_object());
    let quote = quote.map(|quote| Quote { text: read(quote, &mut attachments), ..Quote::default() });
    Some(Event::Message(Box::new(Message {
        id: body["msgid"].filled()?,
        chat: Chat { kind, id, thread: None },
        sender: Sender { name: user.clone(), id: user, ..Sender::default() },
        text: text.trim().into(),
        mentioned: is_group,
        quote,
        attachments,
        sent_at: body["create_time"].as_i64().and_then(|seconds| seconds.checked_mul(1000)),
        ..Message::default()
    })))
}

fn read(content: &Value, attachments: &mut Vec<Attachment>) -> String {
    let kind = content["msgtype"].text();
    let part = &content[kind];
    match kind {
        // WeCom gives a voice note as its words.
        "text" | "voice" => part["content"].text().into(),
        "mixed" => {
            let parts = part["msg_item"].items().iter().map(|item| read(item, attachments));
            parts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
        }
        "image" | "file" | "video" => {
            // The key is this one file's.
            let handle = format!("{} {}", part["aeskey"].text(), part["url"].text());
            attachments.push(Attachment { handle, name: kind.into(), ..Attachment::default() });
            String::new()
        }
        _ => format!("[{kind}]"),
    }
}
