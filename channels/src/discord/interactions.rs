//! Button presses and slash commands, which Discord gives up on unless they are answered in three seconds.

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    Discord,
    actions::Identified,
    events::{Member, User, made_at},
    places::{Place, adrift},
};
use crate::{Chat, ChatKind, Error, Event, Message, Press};

const COMMAND: u8 = 2;
const COMPONENT: u8 = 3;
const ANSWER_WITH_MESSAGE: u8 = 4;
const ANSWER_LATER: u8 = 6;
/// The context of a chat among people that the bot is not in.
const AMONG_OTHERS: u8 = 2;
const EPHEMERAL: u32 = 1 << 6;

#[derive(Deserialize)]
pub struct Interaction {
    id: String,
    application_id: String,
    token: String,
    r#type: u8,
    guild_id: Option<String>,
    channel: Option<Place>,
    channel_id: Option<String>,
    context: Option<u8>,
    member: Option<Member>,
    user: Option<User>,
    message: Option<Identified>,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    custom_id: String,
    name: String,
    options: Vec<Argument>,
}

#[derive(Deserialize)]
struct Argument {
    value: Option<Value>,
}

impl Interaction {
    /// The event, and the errand that answers Discord and then shows the notice. The answer does not wait for our
    /// disk: it promises nothing, and a resumed session is sent the interaction again either way.
    pub fn accept(
        self,
        discord: &Discord,
        notice: oneshot::Receiver<String>,
    ) -> Option<(Event, impl Future<Output = Result<(), Error>> + use<>)> {
        let Self { id, application_id, token, r#type, guild_id: guild, mut member, user, message, data, .. } = self;
        let sender = member.as_mut().and_then(|member| member.user.take()).or(user)?.sender(member);
        let chat = match (self.channel, self.channel_id) {
            (Some(channel), _) => channel.into(),
            // There is no time to ask.
            (None, Some(id)) if guild.is_some() => discord.chats.get(&id).unwrap_or_else(|| adrift(&id)),
            (None, id) => {
                let kind = if self.context == Some(AMONG_OTHERS) { ChatKind::Group } else { ChatKind::Direct };
                Chat { kind, id: id?, thread: None }
            }
        };
        let (event, answer) = match r#type {
            COMPONENT => {
                let press = Press { chat, message: message?.id, sender, data: data.custom_id };
                (Event::Press(press), json!({ "type": ANSWER_LATER }))
            }
            COMMAND => {
                let command = format!("/{}", data.name);
                let arguments = data.options.iter().filter_map(|argument| argument.value.as_ref()?.as_str());
                let text = arguments.fold(command.clone(), |text, argument| format!("{text} {argument}"));
                let (id, sent_at) = (id.clone(), made_at(&id));
                let message = Message { id, chat, sender, text, mentioned: true, guild, sent_at, ..Message::default() };
                (Event::Message(Box::new(message)), json!({ "type": ANSWER_WITH_MESSAGE, "data": private(&command) }))
            }
            _ => return None,
        };
        let api = discord.api.clone();
        let errand = async move {
            api.send(Method::POST, &["interactions", &id, &token, "callback"], &answer).await?;
            if let Ok(notice) = notice.await {
                api.send(Method::POST, &["webhooks", &application_id, &token], &private(&notice)).await?;
            }
            Ok(())
        };
        Some((event, errand))
    }
}

fn private(text: &str) -> Value {
    json!({ "content": text, "flags": EPHEMERAL, "allowed_mentions": { "parse": [] } })
}
