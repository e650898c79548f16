//! Actions as REST calls.

use reqwest::{Method, RequestBuilder, multipart::Form};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Discord, LIMIT, events::Post};
use crate::{
    Action, Button, ButtonStyle, Chat, ChatKind, Command, Done, Error, ErrorKind, File, Outgoing, Text,
    format::escape_discord,
    web::{Answer, downloaded, file_part},
};

const FILE_HOSTS: [&str; 2] = ["cdn.discordapp.com", "media.discordapp.net"];
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const IS_VOICE_MESSAGE: u32 = 1 << 13;
const HISTORY_PAGE: usize = 100;
/// The error code for a reply by a bot that may not read the channel's history.
const MAY_NOT_REPLY: &str = "(160002)";

#[derive(Deserialize)]
pub struct Identified {
    pub id: String,
}

impl Discord {
    pub(super) async fn act(&self, action: Action) -> Result<Done, Error> {
        let empty = |request: RequestBuilder| request.header("content-length", 0);
        match action {
            Action::Send(outgoing) => return self.send(outgoing).await,
            Action::Upload { chat, file, key } => return self.upload(&chat, file, &key).await,
            Action::History { chat, limit } => return self.history(&chat, limit).await,
            Action::Download { attachment, limit } => {
                let url = self.api.root.trusts(&attachment.handle, &FILE_HOSTS);
                let url = url.ok_or_else(|| Error::permanent("the file is not on Discord's servers"))?;
                return Ok(downloaded(attachment, self.api.http.download(url, limit).await?));
            }
            Action::OpenDirect { user } => {
                let body = json!({ "recipient_id": user });
                let Identified { id } =
                    self.api.send(Method::POST, &["users", "@me", "channels"], &body).await?.json()?;
                return Ok(Done::Chat { chat: Chat { kind: ChatKind::Direct, id, thread: None } });
            }
            Action::Edit { chat, message, text } => {
                let path = ["channels", channel(&chat)?, "messages", snowflake(&message)?];
                self.api.send(Method::PATCH, &path, &body(text, &[])).await?
            }
            Action::React { chat, message, emoji } => {
                let path = ["channels", channel(&chat)?, "messages", snowflake(&message)?, "reactions", &emoji, "@me"];
                self.api.call(Method::PUT, &path, empty).await?
            }
            Action::Typing { chat } => {
                self.api.call(Method::POST, &["channels", channel(&chat)?, "typing"], empty).await?
            }
            Action::SetCommands { commands } => {
                let Identified { id } = self.api.get(&["applications", "@me"]).await?;
                let menu = commands.iter().map(command).collect();
                self.api.send(Method::PUT, &["applications", &id, "commands"], &menu).await?
            }
        };
        Ok(Done::Ok)
    }

    async fn send(&self, Outgoing { chat, text, reply_to, buttons, key }: Outgoing) -> Result<Done, Error> {
        let path = ["channels", channel(&chat)?, "messages"];
        let body = once(body(text, &buttons), &key);
        if let Some(id) = reply_to.filter(|id| snowflake(id).is_ok()) {
            let mut reply = body.clone();
            reply["message_reference"] = json!({ "message_id": id, "fail_if_not_exists": false });
            match self.api.send(Method::POST, &path, &reply).await {
                Err(error) if error.message.contains(MAY_NOT_REPLY) => {}
                answer => return sent(answer?),
            }
        }
        sent(self.api.send(Method::POST, &path, &body).await?)
    }

    async fn upload(&self, chat: &Chat, file: File, key: &str) -> Result<Done, Error> {
        let plain = json!({ "attachments": [{ "id": 0, "filename": file.name }] });
        if let Some(length) = file.voice_note() {
            let mut voice = plain.clone();
            voice["flags"] = IS_VOICE_MESSAGE.into();
            voice["attachments"][0]["duration_secs"] = length.as_secs_f64().into();
            // Required, and only drawn: 48 bars of half height, in base64.
            voice["attachments"][0]["waveform"] = "gICA".repeat(16).into();
            match self.upload_with(chat, once(voice, key), file.clone()).await {
                // Voice messages need a permission of their own.
                Err(error) if error.kind == ErrorKind::Permanent => {}
                outcome => return outcome,
            }
        }
        self.upload_with(chat, once(plain, key), file).await
    }

    async fn upload_with(&self, chat: &Chat, body: Value, file: File) -> Result<Done, Error> {
        let form = Form::new().text("payload_json", body.to_string()).part("files[0]", file_part(file)?);
        let path = ["channels", channel(chat)?, "messages"];
        sent(self.api.call(Method::POST, &path, |request| request.multipart(form)).await?)
    }

    async fn history(&self, chat: &Chat, limit: usize) -> Result<Done, Error> {
        let Identified { id: me } = self.api.get(&["users", "@me"]).await?;
        let path = ["channels", channel(chat)?, "messages"];
        let mut posts: Vec<Post> = Vec::new();
        while posts.len() < limit {
            let wanted = HISTORY_PAGE.min(limit - posts.len());
            let query = [("limit", Some(wanted.to_string())), ("before", posts.last().map(|post| post.id.clone()))];
            let page: Vec<Post> = self.api.call(Method::GET, &path, |request| request.query(&query)).await?.json()?;
            let last = page.len() < wanted;
            posts.extend(page);
            if last {
                break;
            }
        }
        let messages = posts.into_iter().rev().filter_map(|post| post.message(chat.clone(), &me, None)).collect();
        Ok(Done::History { messages })
    }
}

fn body(text: Text, buttons: &[Button]) -> Value {
    let row = |buttons: &[Button]| json!({ "type": 1, "components": Value::from_iter(buttons.iter().map(button)) });
    let text = text.formatted.unwrap_or_else(|| escape_discord(&text.plain));
    // Escapes can double the text, and an embed holds twice as much as a message.
    let mut body = match LIMIT.unit.measure(&text) <= LIMIT.length {
        true => json!({ "content": text, "embeds": [], "flags": SUPPRESS_EMBEDS }),
        false => json!({ "content": "", "embeds": [{ "description": text }], "flags": 0 }),
    };
    body["components"] = buttons.chunks(5).map(row).collect();
    body["allowed_mentions"] = json!({ "parse": [] });
    body
}

fn button(button: &Button) -> Value {
    let style = match button.style {
        ButtonStyle::Primary => 1,
        ButtonStyle::Secondary => 2,
        ButtonStyle::Danger => 4,
    };
    json!({ "type": 2, "style": style, "label": button.label, "custom_id": button.data })
}

fn command(command: &Command) -> Value {
    let text = json!({ "type": 3, "name": "arguments", "description": "What follows the command" });
    json!({ "name": command.name, "description": command.description, "options": [text] })
}

/// Discord answers a nonce that it has seen in the past few minutes with the message that it made then.
fn once(mut body: Value, key: &str) -> Value {
    body["nonce"] = key.into();
    body["enforce_nonce"] = true.into();
    body
}

fn sent(answer: Answer) -> Result<Done, Error> {
    answer.json().map(|Identified { id }| Done::Sent { message: id })
}

/// A thread is a channel of its own.
fn channel(chat: &Chat) -> Result<&str, Error> {
    snowflake(chat.thread.as_ref().unwrap_or(&chat.id))
}

fn snowflake(id: &str) -> Result<&str, Error> {
    let wrong = |_| Error::permanent(format_args!("{id:?} is not a Discord id, which is a number"));
    id.parse::<u64>().map(|_| id).map_err(wrong)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_text_is_escaped_but_links_still_work() {
        let escaped = escape_discord("# a *b* c-d\n  > <@1> https://a.example/x_y_z");
        assert_eq!(escaped, "\\# a \\*b\\* c-d\n  \\> \\<@1> https://a.example/x_y_z");
    }

    #[test]
    fn text_that_outgrows_a_message_by_its_escapes_is_kept_whole() {
        let body = body(Text { plain: "*".repeat(2000), formatted: None }, &[]);
        assert_eq!((&body["content"], &body["embeds"][0]["description"]), (&json!(""), &json!("\\*".repeat(2000))));
    }
}
