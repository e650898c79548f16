//! Proves that a request to the webhook is from Google Chat.

use serde_json::{Value, json};

use super::{AudienceType, CHAT, GoogleChat, events::event};
use crate::{
    ChatKind, Press,
    web::Fields,
    webhook::{Delivery, Hook, Refusal, Reply, Request, keys::Keys, require},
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
        let event = event(&body, |id| self.chat.sent.get(id).is_some());
        Ok(Delivery { events: event.into_iter().collect(), reply: Reply::Json(json!({})) })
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
}
