//! Button presses and slash commands, which Discord gives up on unless they are answered in three seconds.

use std::sync::Arc;

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{
    actions::Identified,
    api::Api,
    events::{Member, Place, User},
};
use crate::{Error, Event, Message, Press};

const COMMAND: u8 = 2;
const COMPONENT: u8 = 3;
const ANSWER_WITH_MESSAGE: u8 = 4;
const ANSWER_LATER: u8 = 6;
const EPHEMERAL: u32 = 1 << 6;

#[derive(Deserialize)]
pub struct Interaction {
    id: String,
    application_id: String,
    token: String,
    r#type: u8,
    guild_id: Option<String>,
    channel: Place,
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
        api: Arc<Api>,
        notice: oneshot::Receiver<String>,
    ) -> Option<(Event, impl Future<Output = Result<(), Error>>)> {
        let Self { id, application_id, token, r#type, guild_id: guild, channel, mut member, user, message, data } =
            self;
        let sender = member.as_mut().and_then(|member| member.user.take()).or(user)?.sender(member);
        let chat = channel.into();
        let (event, answer) = match r#type {
            COMPONENT => {
                let press = Press { chat, message: message?.id, sender, data: data.custom_id };
                (Event::Press(press), json!({ "type": ANSWER_LATER }))
            }
            COMMAND => {
                let command = format!("/{}", data.name);
                let arguments = data.options.iter().filter_map(|argument| argument.value.as_ref()?.as_str());
                let text = arguments.fold(command.clone(), |text, argument| format!("{text} {argument}"));
                let message =
                    Message { id: id.clone(), chat, sender, text, mentioned: true, guild, ..Message::default() };
                (Event::Message(Box::new(message)), json!({ "type": ANSWER_WITH_MESSAGE, "data": private(&command) }))
            }
            _ => return None,
        };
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
