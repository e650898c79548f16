//! Messages, from a robot's callbacks.

use serde_json::Value;

use crate::{Attachment, Chat, ChatKind, Event, Message, Quote, Sender, web::Fields};

pub fn event(wire: &Value) -> Option<Event> {
    // A staff id is unique only in its organization, so another's could pose as one of ours.
    let is_ours = wire["senderCorpId"].is_string() && wire["senderCorpId"] == wire["chatbotCorpId"];
    let user = wire["senderStaffId"].filled().filter(|_| is_ours).or_else(|| wire["senderId"].filled())?;
    let (kind, id) = match wire["conversationType"].text() {
        "1" => (ChatKind::Direct, user.clone()),
        _ => (ChatKind::Group, wire["conversationId"].filled()?),
    };
    let content = &wire["content"];
    let (text, attachments): (String, Vec<_>) = match wire["msgtype"].text() {
        "text" => (wire["text"]["content"].text().into(), Vec::new()),
        "richText" => {
            let parts = content["richText"].items();
            let pictures = parts.iter().filter_map(|part| attachment(part, "picture"));
            (parts.iter().map(|part| part["text"].text()).collect(), pictures.collect())
        }
        "audio" if !content["recognition"].text().is_empty() => (content["recognition"].text().into(), Vec::new()),
        kind => attachment(content, kind).map_or((format!("[{kind}]"), Vec::new()), |file| (String::new(), vec![file])),
    };
    let quote = wire["text"].get("repliedMsg").map(|quoted| Quote {
        // A send is answered with this key, and never with the message's id.
        id: wire["originalProcessQueryKey"].filled().unwrap_or_else(|| quoted["msgId"].text().into()),
        from_self: quoted["senderId"].is_string() && quoted["senderId"] == wire["chatbotUserId"],
        author: String::new(),
        text: quoted["content"]["text"].text().into(),
    });
    Some(Event::Message(Box::new(Message {
        id: wire["msgId"].filled()?,
        chat: Chat { kind, id, thread: None },
        sender: Sender { id: user, name: wire["senderNick"].text().into(), ..Sender::default() },
        text: text.trim().into(),
        mentioned: wire["isInAtList"] == true,
        quote,
        attachments,
        sent_at: wire["createAt"].as_i64(),
        ..Message::default()
    })))
}

fn attachment(part: &Value, kind: &str) -> Option<Attachment> {
    let name = part["fileName"].filled().unwrap_or_else(|| kind.into());
    Some(Attachment { handle: part["downloadCode"].filled()?, name, ..Attachment::default() })
}
