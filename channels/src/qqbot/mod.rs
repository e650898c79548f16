//! QQ's official bots, in private chats and groups: events arrive over the gateway, and replies go to its REST API.

mod actions;
mod api;
mod gateway;
mod messages;
mod replies;

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::Deserialize;

use self::{api::Api, replies::Turn};
use crate::{
    Action, Adapter, Capabilities, Channel, ConfigError, Done, Error, Inbox, Limit, Setup, Unit, async_trait,
    config::Id,
    web::{Address, Cache, Credential, Fields, Grant, Http},
};

pub const ADAPTER: Adapter = Adapter {
    schema: openclaw_schema::of::<Config>,
    credentials: &["appId", "clientSecret", "clientSecretFile"],
    ..Adapter::new("qqbot", build, sender_id)
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    app_id: Option<Id>,
    client_secret: Option<Credential>,
    client_secret_file: Option<PathBuf>,
    api_root: Option<Address>,
    proxy: Option<String>,
}

struct Qq {
    api: Api,
    ping: Duration,
    /// By chat.
    turns: Cache<Turn>,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let secret =
        config.client_secret.or(Credential::in_file(config.client_secret_file.as_deref(), "clientSecretFile")?);
    let app = config.app_id.and_then(|Id(id)| id.try_into().ok());
    // The sandbox has an API of its own, and no login of its own.
    let login = config.api_root.clone().filter(|root| root.0.domain().is_none_or(|host| !host.ends_with(".qq.com")));
    let api = Api {
        http: Http::new(config.proxy)?,
        root: Address::root(config.api_root, "https://api.sgroup.qq.com")?,
        login: Address::root(login, "https://bots.qq.com")?,
        app: Credential::required(app, setup, "appId", "QQBOT_APP_ID")?.expose().into(),
        secret: Credential::required(secret, setup, "clientSecret", "QQBOT_CLIENT_SECRET")?,
        grant: Grant::default(),
    };
    Ok(Arc::new(Qq { api, ping: setup.ping(), turns: Cache::default() }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let id = entry.strip_prefix("c2c:").unwrap_or(entry);
    let is_id = id.len() >= 16 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| id.to_ascii_uppercase()).ok_or("expected the OpenID that pairing shows, not a QQ number".into())
}

#[async_trait]
impl Channel for Qq {
    /// Markdown and buttons need a permit from QQ that a bot may not have.
    fn capabilities(&self) -> Capabilities {
        Capabilities { media: true, limit: Limit { length: 4000, unit: Unit::Utf16 }, ..Capabilities::default() }
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = self.serve(cursor, &*inbox).await;
        error
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        Some(self.api.get(&["users", "@me"]).await.map(|me| me["username"].text().into()))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.act(action).await
    }
}
