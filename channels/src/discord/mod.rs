//! Discord: events arrive over the gateway, and actions go to the REST API.

mod actions;
mod api;
mod events;
mod gateway;
mod interactions;
mod places;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;

use self::api::Api;
use crate::{
    Action, Adapter, Capabilities, Channel, Chat, ChatKind, ConfigError, Done, Error, Inbox, Limit, Markup, Setup,
    Unit, async_trait,
    web::{Address, Cache, Http, Token},
};

pub const ADAPTER: Adapter = Adapter {
    // A bare id does not show what it names.
    target: |id| if id.starts_with('@') || id.starts_with("<@") { ChatKind::Direct } else { ChatKind::Channel },
    schema: openclaw_schema::of::<Config>,
    ..Adapter::new("discord", build, sender_id)
};

const LIMIT: Limit = Limit { length: 2000, unit: Unit::Utf16 };

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    token: Option<Token>,
    api_root: Option<Address>,
    proxy: Option<String>,
}

struct Discord {
    api: Arc<Api>,
    ping: Duration,
    /// By channel id, since a message does not say whose thread it is in.
    chats: Cache<Chat>,
    /// By guild id, the role that Discord made for the bot.
    own_roles: Cache<Option<String>>,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let token = Token::required(config.token, setup, "token", "DISCORD_BOT_TOKEN")?;
    let root = Address::root(config.api_root, "https://discord.com/api")?;
    Ok(Arc::new(Discord {
        api: Arc::new(Api::new(Http::new(config.proxy)?, root, token)),
        ping: Duration::from_secs(setup.ping_seconds.max(1)),
        chats: Cache::default(),
        own_roles: Cache::default(),
    }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let mention = entry.strip_prefix("<@").and_then(|rest| rest.trim_start_matches('!').strip_suffix('>'));
    let id = mention.unwrap_or(entry).parse::<u64>();
    id.map(|id| id.to_string()).map_err(|_| "expected a numeric Discord user id: a name can change hands".into())
}

#[async_trait]
impl Channel for Discord {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            edits: true,
            threads: true,
            buttons: true,
            reactions: true,
            media: true,
            typing: true,
            history: true,
            command_menu: true,
            idempotent_sends: true,
            voice_format: None,
            markup: Markup::Discord,
            limit: LIMIT,
        }
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = gateway::listen(self, cursor, &*inbox).await;
        error
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        let me = self.api.get::<serde_json::Value>(&["users", "@me"]).await;
        Some(me.map(|me| me["username"].as_str().unwrap_or_default().to_owned()))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.act(action).await
    }
}
