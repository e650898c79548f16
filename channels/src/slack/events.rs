//! What Slack's envelopes hold, as events.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Slack, api::Me, text::typed};
use crate::{
    Attachment, Chat, ChatKind, ErrorKind, Event, Message, Press, Quote, Sender,
    web::{understand, within},
};

/// The other subtypes are edits, deletions and notices.
const SPOKEN_SUBTYPES: [&str; 5] = ["", "file_share", "thread_broadcast", "me_message", "bot_message"];
/// For a look-up before an acknowledgement, which is due in three seconds.
const HURRY: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Callback {
    team_id: Option<String>,
    event: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Post {
    subtype: String,
    channel: String,
    channel_type: String,
    ts: String,
    thread_ts: Option<String>,
    parent_user_id: Option<String>,
    user: Option<String>,
    bot_id: Option<String>,
    text: String,
    files: Vec<Shared>,
}

#[derive(Deserialize)]
struct Shared {
    id: String,
    name: Option<String>,
    mimetype: Option<String>,
    size: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Interaction {
    r#type: String,
    user: Named,
    channel: Named,
    message: Post,
    actions: Vec<Pressed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    id: String,
    name: String,
}

#[derive(Deserialize)]
struct Pressed {
    action_id: String,
}

#[derive(Deserialize)]
struct Slash {
    command: String,
    text: String,
    trigger_id: String,
    team_id: Option<String>,
    channel_id: String,
    channel_name: String,
    user_id: String,
    user_name: String,
}

impl Slack {
    pub(super) async fn event(&self, kind: &str, payload: &str, me: &Me) -> Option<Event> {
        let message = match kind {
            "events_api" => self.posted(payload, me).await?,
            "slash_commands" => self.commanded(understand(payload)?, me).await,
            "interactive" => return understand(payload).and_then(Interaction::press).map(Event::Press),
            _ => return None,
        };
        Some(Event::Message(Box::new(message)))
    }

    /// An `app_mention` is passed over, since it repeats a `message`.
    async fn posted(&self, payload: &str, me: &Me) -> Option<Message> {
        let Callback { team_id, event } = understand(payload).filter(|c: &Callback| c.event["type"] == "message")?;
        let post: Post = understand(&event.to_string())?;
        if post.user.as_ref() == Some(&me.user_id) || post.bot_id.as_ref() == Some(&me.bot_id) {
            return None;
        }
        let kind = match &*post.channel_type {
            "im" => ChatKind::Direct,
            "mpim" => ChatKind::Group,
            _ => ChatKind::Channel,
        };
        let chat = Chat { kind, id: post.channel.clone(), thread: post.thread() };
        Some(Message { team: team_id, ..self.message(post, chat, me).await? })
    }

    pub(super) async fn message(&self, post: Post, chat: Chat, me: &Me) -> Option<Message> {
        let (text, mentioned) = typed(&post.text, &me.user_id);
        if !SPOKEN_SUBTYPES.contains(&&*post.subtype) || text.is_empty() && !mentioned && post.files.is_empty() {
            return None;
        }
        let from_self = post.parent_user_id.as_ref() == Some(&me.user_id);
        let quote = post.thread().map(|id| Quote { id, from_self, ..Quote::default() });
        let is_bot = post.bot_id.is_some() || post.user.as_deref() == Some("USLACKBOT");
        let id = post.user.or(post.bot_id)?;
        let sender = Sender { name: self.name(&id).await, id, is_bot, ..Sender::default() };
        let attachment = |file: Shared| Attachment {
            name: file.name.unwrap_or_else(|| file.id.clone()),
            handle: file.id,
            mime: file.mimetype,
            size: file.size,
        };
        let attachments = post.files.into_iter().map(attachment).collect();
        Some(Message { id: post.ts, chat, sender, text, mentioned, quote, attachments, ..Message::default() })
    }

    async fn commanded(&self, slash: Slash, me: &Me) -> Message {
        let mut chat = place(Named { id: slash.channel_id, name: slash.channel_name }, None);
        if chat.kind == ChatKind::Direct {
            // It may have been typed in a chat between two people, where the bot cannot answer.
            chat = within(HURRY, self.api.direct_chat(&slash.user_id)).await.unwrap_or(chat);
        }
        let (arguments, _) = typed(&slash.text, &me.user_id);
        let text = match &*arguments {
            _ if slash.command != self.umbrella => format!("{} {arguments}", slash.command).trim_end().into(),
            "" => "/help".into(),
            command => format!("/{}", command.trim_start_matches('/')),
        };
        let sender = Sender { id: slash.user_id, name: slash.user_name, ..Sender::default() };
        let (id, team) = (slash.trigger_id, slash.team_id);
        Message { id, chat, sender, text, mentioned: true, team, ..Message::default() }
    }

    /// A name is only for display, so the id stands in for one that cannot be had.
    async fn name(&self, user: &str) -> String {
        let ask = async {
            match within(HURRY, self.api.call::<Value>("users.info", json!({ "user": user }))).await {
                Ok(info) => {
                    let names = [&info["user"]["profile"]["display_name"], &info["user"]["real_name"]];
                    Ok(names
                        .iter()
                        .filter_map(|name| name.as_str())
                        .find(|name| !name.is_empty())
                        .unwrap_or(user)
                        .into())
                }
                Err(error) if error.kind == ErrorKind::Permanent => Ok(user.into()),
                Err(error) => Err(error),
            }
        };
        self.names.get_or(user, ask).await.unwrap_or_else(|_| user.into())
    }
}

impl Post {
    /// A message that has replies names itself as its thread.
    fn thread(&self) -> Option<String> {
        self.thread_ts.clone().filter(|root| *root != self.ts)
    }
}

impl Interaction {
    fn press(mut self) -> Option<Press> {
        let data = self.actions.pop().filter(|_| self.r#type == "block_actions")?.action_id;
        let sender = Sender { id: self.user.id, name: self.user.name, ..Sender::default() };
        Some(Press { chat: place(self.channel, self.message.thread()), message: self.message.ts, sender, data })
    }
}

/// For payloads that do not give the conversation's type.
fn place(Named { id, name }: Named, thread: Option<String>) -> Chat {
    let kind = match (id.starts_with('D'), name.starts_with("mpdm-")) {
        (true, _) => ChatKind::Direct,
        (_, true) => ChatKind::Group,
        _ => ChatKind::Channel,
    };
    Chat { kind, id, thread }
}
