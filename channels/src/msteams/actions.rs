//! Sending, editing, and files in both directions.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Teams, card::card};
use crate::{
    Action, Attachment, Chat, ChatKind, Done, Error, File, Outgoing, Text,
    web::{body, downloaded, sent},
};

/// Teams shows no larger one.
const LARGEST_PICTURE: usize = 1 << 20;

impl Teams {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(Outgoing { chat, text, buttons, .. }) if buttons.is_empty() => {
                self.send(&chat, message(text)).await
            }
            Action::Send(Outgoing { chat, text, buttons, .. }) => {
                self.send(&chat, json!({ "type": "message", "attachments": [card(&text, &buttons)] })).await
            }
            Action::Edit { chat, message: id, text } => {
                self.api.activity(&chat, Some(&id), message(text)).await.map(|_| Done::Ok)
            }
            Action::Typing { chat } if chat.kind == ChatKind::Channel => Ok(Done::Ok),
            Action::Typing { chat } => {
                self.api.activity(&chat, None, json!({ "type": "typing" })).await.map(|_| Done::Ok)
            }
            Action::Upload { chat, file, .. } => self.upload(&chat, file).await,
            Action::Download { attachment, limit } => self.download(attachment, limit).await.map_err(Error::repeatable),
            Action::OpenDirect { user } => self.open_direct(&user).await.map_err(Error::repeatable),
            _ => Err(Error::permanent("Teams cannot do that")),
        }
    }

    async fn send(&self, chat: &Chat, activity: Value) -> Result<Done, Error> {
        self.api.activity(chat, None, activity).await.map(sent)
    }

    async fn upload(&self, chat: &Chat, file: File) -> Result<Done, Error> {
        let published = self.endpoint.publish(&file).await?;
        let url = published.url.as_str();
        let activity = if published.is_picture && file.bytes.len() <= LARGEST_PICTURE {
            json!({ "type": "message", "attachments": [{ "contentType": file.mime, "contentUrl": url, "name": file.name }] })
        } else {
            let link = format!("<a href=\"{}\">{}</a>", escape(url), escape(&file.name));
            message(Text { plain: url.into(), formatted: Some(link) })
        };
        self.send(chat, activity).await
    }

    /// A pasted picture is on the Connector and takes the token. A shared file's address is its own credential.
    async fn download(&self, attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let api = &self.api;
        let bytes =
            if let Some(url) = api.connector(&attachment.handle).filter(|url| url.path().contains("/attachments/")) {
                let token = api.token(Duration::MAX).await?;
                body(api.http.request(Method::GET, url).await?.bearer_auth(token.expose()).send().await?, limit).await?
            } else {
                let url = api.service.trusts(&attachment.handle, &["sharepoint.com", "1drv.com"]);
                api.http
                    .download(url.ok_or_else(|| Error::permanent("the file is not on a server of Microsoft's"))?, limit)
                    .await?
            };
        Ok(downloaded(attachment, bytes))
    }

    async fn open_direct(&self, user: &str) -> Result<Done, Error> {
        let api = &self.api;
        let wanted = json!({
            "isGroup": false, "bot": { "id": format!("28:{}", api.app) }, "members": [{ "id": user }],
            "tenantId": api.tenant, "channelData": { "tenant": { "id": api.tenant } },
        });
        let id = api.call(Method::POST, api.service.join(["v3", "conversations"]), wanted).await?;
        let id = id.ok_or_else(|| Error::passing("Teams named no conversation"))?;
        Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } })
    }
}

/// Mentions take an entity beside the text, so no text pings anyone.
fn message(text: Text) -> Value {
    let html = text.formatted.unwrap_or_else(|| escape(&text.plain).replace('\n', "<br>"));
    json!({ "type": "message", "textFormat": "xml", "text": html })
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
