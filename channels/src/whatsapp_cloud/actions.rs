//! Sending, reacting, and files in both directions.

use reqwest::{Method, multipart::Form};
use serde_json::{Value, json};

use super::{WhatsApp, api::answer};
use crate::{
    Action, Attachment, Chat, ChatKind, Done, Error, File, Outgoing, Unit,
    web::{Fields, body, direct, downloaded, file_part},
};

const LONGEST_WITH_BUTTONS: usize = 1024;
const LARGEST_PICTURE: usize = 5_000_000;

impl WhatsApp {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(outgoing) => self.send(outgoing).await.map(|message| Done::Sent { message }),
            Action::Upload { chat, file, .. } => self.upload(&chat, file).await.map(|message| Done::Sent { message }),
            Action::Download { attachment, limit } => self.download(attachment, limit).await.map_err(Error::repeatable),
            Action::React { chat, message, emoji } => {
                let reaction = json!({ "message_id": message, "emoji": emoji });
                self.api.send(&chat, "reaction", reaction, None).await.map(|_| Done::Ok)
            }
            Action::Typing { chat } => {
                if let Some(id) = self.newest.get(&chat.id).filter(|_| chat.kind == ChatKind::Direct) {
                    let receipt = json!({ "status": "read", "message_id": id, "typing_indicator": { "type": "text" } });
                    self.api.post_message(receipt).await?;
                }
                Ok(Done::Ok)
            }
            Action::OpenDirect { user } => Ok(direct(user)),
            _ => Err(Error::permanent("WhatsApp cannot do that")),
        }
    }

    /// Where buttons cannot go, a card still says what to type.
    async fn send(&self, Outgoing { chat, text, reply_to, buttons, .. }: Outgoing) -> Result<String, Error> {
        let text = text.formatted.unwrap_or(text.plain);
        let fits = chat.kind == ChatKind::Direct && Unit::Utf16.measure(&text) <= LONGEST_WITH_BUTTONS;
        let (kind, content) = if fits && (1..=3).contains(&buttons.len()) {
            let buttons: Value = buttons
                .iter()
                .map(|it| json!({ "type": "reply", "reply": { "id": it.data, "title": it.label } }))
                .collect();
            ("interactive", json!({ "type": "button", "body": { "text": text }, "action": { "buttons": buttons } }))
        } else {
            ("text", json!({ "body": text, "preview_url": false }))
        };
        self.api.send(&chat, kind, content, reply_to.as_deref()).await
    }

    async fn upload(&self, chat: &Chat, mut file: File) -> Result<String, Error> {
        let (kind, mut content) = match file.mime.as_str() {
            File::VOICE_NOTE => ("audio", json!({ "voice": true })),
            "image/jpeg" | "image/png" if file.bytes.len() <= LARGEST_PICTURE => ("image", json!({})),
            "audio/aac" | "audio/amr" | "audio/mpeg" | "audio/mp4" | "audio/ogg" => ("audio", json!({})),
            "video/mp4" | "video/3gpp" => ("video", json!({})),
            _ => ("document", json!({ "filename": file.name })),
        };
        // Of all the types of text, WhatsApp takes only this one.
        if file.mime.starts_with("text/") || file.mime == "application/json" {
            file.mime = "text/plain".into();
        }
        let form = Form::new().text("messaging_product", "whatsapp").text("type", file.mime.clone());
        let request = self.api.request(Method::POST, &[&self.api.number, "media"]).await?;
        let stored = answer(request.multipart(form.part("file", file_part(file)?))).await.map_err(Error::repeatable)?;
        content["id"] = stored["id"].clone();
        self.api.send(chat, kind, content, None).await
    }

    async fn download(&self, attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let media = answer(self.api.request(Method::GET, &[&attachment.handle]).await?).await?;
        let url = self.api.root.trusts(media["url"].text(), &["fbsbx.com", "facebook.com", "whatsapp.net"]);
        let url = url.ok_or_else(|| Error::permanent("the file is not on a server of WhatsApp's"))?;
        let request = self.api.http.request(Method::GET, url).await?.bearer_auth(self.api.token.expose());
        // Meta's file server answers a client that has no name with a web page.
        let response = request.header("user-agent", "openclaw-supervisor").send().await?;
        Ok(downloaded(attachment, body(response, limit).await?))
    }
}
