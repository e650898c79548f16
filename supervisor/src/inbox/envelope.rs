//! A message as it is stored: what was said, by whom, and where the answer goes.

use openclaw_backends::Image;
use openclaw_channels::{Chat, ChatKind, Sender};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub origin: Origin,
    pub text: String,
    /// `text` is a command for the shell, and no model is involved.
    #[serde(default)]
    pub is_shell: bool,
    /// Names, quotes and history: shown to the model as untrusted data.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub context: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue_mode: Option<crate::lanes::QueueMode>,
    #[serde(default, skip_serializing_if = "TurnOptions::is_default")]
    pub options: TurnOptions,
    /// Nobody could send it again, so neither a full queue nor a newer message pushes it out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub kept: bool,
}

/// What one turn has in place of its session's settings.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TurnOptions {
    pub model: Option<String>,
    pub fallbacks: Option<Vec<String>>,
    pub thinking: Option<String>,
    /// The workspace's files stay out of the system prompt.
    pub light_context: bool,
    /// The turn only compacts the conversation, and the text says what to keep.
    pub compact: bool,
    /// The text is a chat command of this plugin, and no model is involved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin: Option<String>,
}

impl TurnOptions {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(tag = "from", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Origin {
    /// A client of the gateway. Its answer is an event, and can be fetched by its run id.
    Operator { name: String, may_approve: bool },
    Chat {
        route: Route,
        guild: Option<String>,
        message_id: String,
        sender: Box<Sender>,
        is_owner: bool,
        may_approve: bool,
    },
    /// A subagent, job or hook. Whoever started it delivers its answer.
    Delegate(Box<Delegate>),
}

/// Work that nobody typed. It has the rights of the person behind it, or fewer.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Delegate {
    /// Such as `cron:ID`.
    pub name: String,
    /// Never a delegate itself.
    pub principal: Origin,
    /// The agents that handed it down. Their policies bind it as well.
    pub agents: Vec<String>,
    /// A tool must be on each of these lists.
    pub tools: Vec<Vec<String>>,
    /// How many subagents deep it is.
    pub depth: u32,
    /// Where a job or hook sends its answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<crate::schedule::Recipient>,
}

/// A place in a chat, and the account that speaks there.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    pub channel: String,
    pub account: String,
    pub chat: Chat,
}

/// What a turn may reach. It follows who is talking, never the session.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Profile {
    Owner,
    /// A group, or a sender who is no owner, by a name that is theirs alone.
    Guest(String),
}

impl Profile {
    pub fn room(channel: &str, id: &str) -> Self {
        Self::Guest(format!("{channel}:room:{id}"))
    }

    /// Of a sender who is no owner.
    pub fn person(channel: &str, id: &str) -> Self {
        Self::Guest(format!("{channel}:person:{id}"))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Owner => "owner",
            Self::Guest(name) => name,
        }
    }
}

impl Envelope {
    pub fn new(origin: Origin, text: String) -> Self {
        Self {
            origin,
            text,
            is_shell: false,
            context: Map::new(),
            images: Vec::new(),
            timeout_ms: None,
            queue_mode: None,
            options: TurnOptions::default(),
            kept: false,
        }
    }

    /// Messages may share a turn only if this is equal.
    pub fn audience(&self) -> Option<String> {
        (!self.is_shell && self.options.is_default()).then(|| match &self.origin {
            Origin::Delegate(delegate) => serde_json::json!(delegate).to_string(),
            Origin::Operator { .. } => String::new(),
            Origin::Chat { route, sender, .. } => serde_json::json!([route, sender.id]).to_string(),
        })
    }
}

impl Origin {
    /// For work that the config itself sets up.
    pub fn config() -> Self {
        Self::Operator { name: "the config".into(), may_approve: false }
    }

    /// Hands these rights on to `name`, bound by the policies of `agent` and by the list `tools`.
    pub fn delegate(&self, name: String, agent: Option<&str>, tools: Option<Vec<String>>) -> Delegate {
        let mut delegate = match self {
            Self::Delegate(delegate) => Delegate { name, ..(**delegate).clone() },
            _ => Delegate {
                name,
                principal: self.clone(),
                agents: Vec::new(),
                tools: Vec::new(),
                depth: 0,
                reply_to: None,
            },
        };
        let further = agent.filter(|agent| !delegate.agents.iter().any(|known| known == agent));
        delegate.agents.extend(further.map(str::to_owned));
        delegate.tools.extend(tools);
        delegate
    }

    pub fn as_delegate(&self) -> Option<&Delegate> {
        if let Self::Delegate(delegate) = self { Some(delegate) } else { None }
    }

    /// The person behind it.
    pub fn principal(&self) -> &Self {
        self.as_delegate().map_or(self, |delegate| &delegate.principal)
    }

    /// For the audit log and approval cards.
    pub fn who(&self) -> String {
        match self {
            Self::Operator { name, .. } => name.clone(),
            Self::Chat { route, sender, .. } => format!("{}:{}", route.channel, sender.id),
            Self::Delegate(delegate) => format!("{} for {}", delegate.name, delegate.principal.who()),
        }
    }

    pub fn route(&self) -> Option<&Route> {
        match self {
            Self::Operator { .. } | Self::Delegate(_) => None,
            Self::Chat { route, .. } => Some(route),
        }
    }

    /// The name that `byChannel` settings know it by.
    pub fn channel(&self) -> &str {
        self.route().map_or("webchat", |route| &route.channel)
    }

    pub fn is_owner(&self) -> bool {
        matches!(self.principal(), Self::Operator { .. } | Self::Chat { is_owner: true, .. })
    }

    pub fn may_approve(&self) -> bool {
        matches!(self, Self::Operator { may_approve: true, .. } | Self::Chat { may_approve: true, .. })
    }

    /// In a group even the owner is a guest, as others read the answer and write into the context.
    pub fn profile(&self) -> Profile {
        match self {
            Self::Chat { route, .. } if route.chat.kind != ChatKind::Direct => {
                Profile::room(&route.channel, &route.chat.id)
            }
            Self::Chat { route, sender, is_owner: false, .. } => Profile::person(&route.channel, &sender.id),
            Self::Chat { .. } | Self::Operator { .. } => Profile::Owner,
            Self::Delegate(delegate) => delegate.principal.profile(),
        }
    }
}

impl From<Delegate> for Origin {
    fn from(delegate: Delegate) -> Self {
        Self::Delegate(Box::new(delegate))
    }
}
