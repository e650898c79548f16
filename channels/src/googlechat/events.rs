//! What Google posts to the webhook, for a Chat app or for a Workspace add-on.

use serde_json::{Value, json};

use super::{AudienceType, CHAT, GoogleChat};
use crate::{
    Attachment, Chat, ChatKind, Event, Message, Press, Quote, Sender,
    web::Fields,
    webhook::{Delivery, Hook, Refusal, Reply, Request, jwt::Keys, require},
};

pub struct Door<'a> {
    pub(super) chat: &'a GoogleChat,
    pub keys: Keys,
}

impl Hook for Door<'_> {
    async fn open(&mut self, request: &Request) -> Result<Delivery, Refusal> {
        // An add-on may bring its token in the body alone.
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let in_body = body["authorizationEventObject"]["systemIdToken"].text();
        self.prove(if request.bearer().is_empty() { in_body } else { request.bearer() }).await?;
        Ok(Delivery { events: self.event(&body).into_iter().collect(), reply: Reply::Json(json!({})) })
    }

    async fn notify(&mut self, request: &Request, press: &Press, notice: Option<String>) -> Option<Reply> {
        let mut message = json!({ "text": notice? });
        if press.chat.kind != ChatKind::Direct {
            message["privateMessageViewer"] = json!({ "name": press.sender.id });
        }
        if request.json::<Value>()?["chat"].is_object() {
            let action = json!({ "chatDataAction": { "createMessageAction": { "message": message } } });
            return Some(Reply::Json(json!({ "hostAppDataAction": action })));
        }
        message["actionResponse"] = json!({ "type": "NEW_MESSAGE" });
        Some(Reply::Json(message))
    }
}

impl Door<'_> {
    async fn prove(&mut self, token: &str) -> Result<(), Refusal> {
        let GoogleChat { http, audience, audience_type, app_principal, .. } = self.chat;
        if *audience_type == AudienceType::ProjectNumber {
            return self.keys.verify(http, token, &[CHAT], audience).await.map(drop);
        }
        // Google gives anyone a token for any audience, so it must also say whose it is.
        let claims = self
            .keys
            .verify(http, token, &["https://accounts.google.com", "accounts.google.com"], audience)
            .await?
            .claims;
        let is_add_on = claims["email"].text().ends_with("@gcp-sa-gsuiteaddons.iam.gserviceaccount.com")
            && app_principal.as_ref().is_some_and(|principal| claims["sub"] == *principal);
        let is_chats = claims["email_verified"] == true && (claims["email"] == CHAT || is_add_on);
        require(is_chats, "its token is not Chat's; for a Workspace add-on, check appPrincipal")
    }

    fn event(&self, body: &Value) -> Option<Event> {
        let add_on = &body["chat"];
        let (kind, payload, user) = match (&add_on["messagePayload"], &add_on["buttonClickedPayload"]) {
            (payload @ Value::Object(_), _) => ("MESSAGE", payload, &add_on["user"]),
            (_, payload @ Value::Object(_)) => ("CARD_CLICKED", payload, &add_on["user"]),
            _ if add_on["appCommandPayload"].is_object() => ("MESSAGE", &add_on["appCommandPayload"], &add_on["user"]),
            _ => (body["type"].text(), body, &body["user"]),
        };
        let (space, message) = (&payload["space"], &payload["message"]);
        // The bot can also be added to a direct chat of two people.
        let is_direct = space["singleUserBotDm"] == true;
        let thread =
            message["thread"]["name"].text().split_once("/threads/").filter(|_| message["threadReply"] == true);
        let chat = Chat {
            kind: if is_direct { ChatKind::Direct } else { ChatKind::Group },
            id: space["name"].filled()?,
            thread: thread.map(|(_, thread)| thread.into()),
        };
        let (id, name) = (message["name"].filled()?, user["displayName"].text().into());
        let sender = Sender { id: user["name"].filled()?, name, is_bot: user["type"] == "BOT", ..Sender::default() };
        match kind {
            "CARD_CLICKED" => Some(Event::Press(Press { chat, message: id, sender, data: pressed(body)? })),
            // A first mention of the bot adds it to the space, and comes with that event.
            "MESSAGE" | "ADDED_TO_SPACE" => Some(Event::Message(Box::new(Message {
                id,
                chat,
                sender,
                text: typed(message).trim().into(),
                // In a space, Chat posts only what addresses the bot.
                mentioned: !is_direct,
                quote: self.quote(&message["quotedMessageMetadata"]),
                attachments: message["attachment"].items().iter().map(attachment).collect(),
                sent_at: message["createTime"].time(),
                ..Message::default()
            }))),
            _ => None,
        }
    }

    fn quote(&self, quoted: &Value) -> Option<Quote> {
        let (id, snapshot) = (quoted["name"].filled()?, &quoted["quotedMessageSnapshot"]);
        let from_self = self.chat.sent.get(&id).is_some();
        Some(Quote { id, from_self, author: snapshot["sender"].text().into(), text: snapshot["text"].text().into() })
    }
}

/// `argumentText` lacks the mention of the bot, and also the name of a slash command.
fn typed(message: &Value) -> &str {
    message["argumentText"].as_str().filter(|_| message["slashCommand"].is_null()).unwrap_or(message["text"].text())
}

fn pressed(body: &Value) -> Option<String> {
    let listed = || body["action"]["parameters"].items().iter().find(|it| it["key"] == "press")?["value"].filled();
    ["commonEventObject", "common"].iter().find_map(|key| body[key]["parameters"]["press"].filled()).or_else(listed)
}

/// A file on Drive has no handle.
fn attachment(file: &Value) -> Attachment {
    let handle = file["attachmentDataRef"]["resourceName"].text().into();
    Attachment { handle, name: file["contentName"].text().into(), mime: file["contentType"].filled(), size: None }
}
