//! Sends, edits, reactions and files. All text goes as a card, since a plain message can be edited only 20 times.

use reqwest::{Method, multipart::Form};
use serde_json::{Value, json};

use super::api::Api;
use crate::{
    Action, Button, ButtonStyle, Chat, Done, Error, File, Text,
    web::{Answer, Fields, body, defuse, direct, downloaded, file_part},
};

/// The message that was to be replied to has been recalled or deleted.
const GONE: [i64; 2] = [230_011, 231_003];
const LARGEST_PICTURE: usize = 10_000_000;
const REACTIONS: [(&str, &str); 10] = [
    ("👍", "THUMBSUP"),
    ("👎", "ThumbsDown"),
    ("👌", "OK"),
    ("✅", "DONE"),
    ("❌", "CrossMark"),
    ("❤", "HEART"),
    ("🎉", "PARTY"),
    ("🔥", "Fire"),
    ("👀", "GLANCE"),
    ("🙏", "THANKS"),
];

pub async fn perform(api: &Api, action: Action) -> Result<Done, Error> {
    match action {
        Action::Send(outgoing) => {
            let card = card(&outgoing.chat, &outgoing.text, &outgoing.buttons);
            send(api, &outgoing.chat, outgoing.reply_to.as_deref(), ("interactive", card), &outgoing.key).await
        }
        Action::Edit { chat, message, text } => {
            let request = api.request(Method::PATCH, &["im", "v1", "messages", &message]).await?;
            api.call(request.json(&json!({ "content": card(&chat, &text, &[]).to_string() }))).await.map(|_| Done::Ok)
        }
        Action::React { message, emoji, .. } => {
            let Some((_, name)) = REACTIONS.iter().find(|(known, _)| emoji.starts_with(known)) else {
                let known = REACTIONS.map(|(emoji, _)| emoji).join(" ");
                return Err(Error::permanent(format_args!("on Feishu a reaction is one of {known}")));
            };
            let request = api.request(Method::POST, &["im", "v1", "messages", &message, "reactions"]).await?;
            api.call(request.json(&json!({ "reaction_type": { "emoji_type": name } }))).await.map(|_| Done::Ok)
        }
        Action::Upload { chat, file, key } => {
            send(api, &chat, None, upload(api, file).await.map_err(Error::repeatable)?, &key).await
        }
        Action::Download { attachment, limit } => {
            let bytes = download(api, &attachment.handle, limit).await.map_err(Error::repeatable)?;
            Ok(downloaded(attachment, bytes))
        }
        Action::OpenDirect { user } => Ok(direct(user)),
        _ => Err(Error::permanent("Feishu cannot do that")),
    }
}

fn card(chat: &Chat, text: &Text, buttons: &[Button]) -> Value {
    let plain = |text: &str| json!({ "tag": "plain_text", "content": text });
    let words = match &text.formatted {
        // `<at id=all>` would ping the whole group.
        Some(markdown) => json!({ "tag": "markdown", "content": defuse(markdown, "<at") }),
        None => json!({ "tag": "div", "text": plain(&text.plain) }),
    };
    let buttons = buttons.iter().map(|button| {
        let style = match button.style {
            ButtonStyle::Primary => "primary",
            ButtonStyle::Secondary => "default",
            ButtonStyle::Danger => "danger",
        };
        // A press says neither the kind of its chat nor its thread.
        let callback = json!({ "type": "callback", "value": { "data": button.data, "chat": chat } });
        json!({ "tag": "button", "type": style, "text": plain(&button.label), "behaviors": [callback] })
    });
    let summary: String = text.plain.chars().take(60).collect();
    let elements: Vec<_> = [words].into_iter().chain(buttons).collect();
    json!({
        "schema": "2.0",
        "config": { "update_multi": true, "enable_forward": elements.len() == 1, "summary": { "content": summary } },
        "body": { "elements": elements },
    })
}

async fn send(
    api: &Api,
    chat: &Chat,
    reply_to: Option<&str>,
    (kind, content): (&str, Value),
    key: &str,
) -> Result<Done, Error> {
    let sent = |body: Value| Done::Sent { message: body["data"]["message_id"].text().into() };
    let mut message = json!({ "msg_type": kind, "content": content.to_string(), "uuid": key });
    for parent in reply_to.into_iter().chain(chat.thread.as_deref()) {
        let mut reply = message.clone();
        reply["reply_in_thread"] = chat.thread.is_some().into();
        let request = api.request(Method::POST, &["im", "v1", "messages", parent, "reply"]).await?;
        let answer = Answer::to(request.json(&reply)).await?;
        if !answer.json::<Value>().is_ok_and(|body| GONE.iter().any(|code| body["code"] == *code)) {
            return api.read(&answer).map(sent);
        }
    }
    message["receive_id"] = chat.id.as_str().into();
    let id_type = if chat.id.starts_with("ou_") { "open_id" } else { "chat_id" };
    let request = api.request(Method::POST, &["im", "v1", "messages"]).await?;
    api.call(request.query(&[("receive_id_type", id_type)]).json(&message)).await.map(sent)
}

/// Returns the type and the content of the message that shows the file.
async fn upload(api: &Api, file: File) -> Result<(&'static str, Value), Error> {
    let is_picture = matches!(&*file.mime, "image/png" | "image/jpeg" | "image/gif" | "image/webp");
    let named = |kind| Form::new().text("file_type", kind).text("file_name", file.name.clone());
    let (kind, form) = match file.voice_note() {
        Some(length) => ("audio", named("opus").text("duration", length.as_millis().to_string())),
        None if is_picture && file.bytes.len() <= LARGEST_PICTURE => {
            ("image", Form::new().text("image_type", "message"))
        }
        None => ("file", named("stream")),
    };
    let (path, field, key) =
        if kind == "image" { ("images", "image", "image_key") } else { ("files", "file", "file_key") };
    let request = api.request(Method::POST, &["im", "v1", path]).await?;
    let stored = api.call(request.multipart(form.part(field, file_part(file)?))).await?;
    Ok((kind, json!({ key: stored["data"][key] })))
}

async fn download(api: &Api, handle: &str, limit: u64) -> Result<Vec<u8>, Error> {
    let [message, kind, key] = handle.split(' ').collect::<Vec<_>>()[..] else {
        return Err(Error::permanent("that is not a file of Feishu's"));
    };
    let request = api.request(Method::GET, &["im", "v1", "messages", message, "resources", key]).await?;
    body(request.query(&[("type", kind)]).send().await?, limit).await
}
