//! Google Chat: events arrive at a webhook, and replies go through the Chat API as a service account.

mod account;
mod actions;
mod door;
mod events;

use std::{path::PathBuf, sync::Arc, time::Duration};

use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;

use self::{account::Account, door::Door};
use crate::{
    Action, Adapter, Capabilities, Channel, ChatKind, ConfigError, Done, Error, Inbox, Limit, Markup, Setup, Unit,
    async_trait,
    config::Id,
    web::{Address, Cache, Grant, Http},
    webhook::{self, Endpoint, USUAL_PORT, keys::Keys},
};

pub const ADAPTER: Adapter = Adapter {
    target: |id| if id.starts_with("spaces/") { ChatKind::Group } else { ChatKind::Direct },
    schema,
    credentials: &["serviceAccount", "serviceAccountFile"],
    ..Adapter::new("googlechat", build, sender_id)
};

/// The account that Chat signs as.
const CHAT: &str = "chat@system.gserviceaccount.com";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    service_account: Option<Value>,
    service_account_file: Option<PathBuf>,
    audience_type: Option<AudienceType>,
    audience: Option<Id>,
    app_principal: Option<String>,
    api_root: Option<Address>,
    proxy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum AudienceType {
    AppUrl,
    ProjectNumber,
}

struct GoogleChat {
    http: Http,
    root: Address,
    token_root: Address,
    keys_root: Address,
    account: Account,
    grant: Grant,
    endpoint: Endpoint,
    audience_type: AudienceType,
    audience: String,
    /// Whom a Workspace add-on's requests come from. Without it they are refused.
    app_principal: Option<String>,
    /// The bot's messages, since a quote does not say whose it is.
    sent: Cache<()>,
    ping: Duration,
}

fn schema() -> Value {
    let mut schema = webhook::schema::<Config>();
    schema["properties"]["serviceAccount"]["writeOnly"] = true.into();
    schema
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let endpoint = Endpoint::read(setup, USUAL_PORT, "/googlechat")?;
    let audience =
        config.audience.map(|Id(audience)| audience).or_else(|| endpoint.url.as_ref().map(ToString::to_string));
    let audience = audience.unwrap_or_default();
    let is_number = !audience.is_empty() && audience.bytes().all(|byte| byte.is_ascii_digit());
    let audience_type = if is_number { AudienceType::ProjectNumber } else { AudienceType::AppUrl };
    if config.audience_type.is_some_and(|named| named != audience_type) || !is_number && !audience.contains("://") {
        let expected =
            "expected the webhook's public URL, or with audienceType \"project-number\" the project's number";
        return Err(ConfigError::new("audience", expected));
    }
    let host = |usual| Address::root(config.api_root.clone(), usual);
    Ok(Arc::new(GoogleChat {
        http: Http::new(config.proxy)?,
        root: host("https://chat.googleapis.com")?,
        token_root: host("https://oauth2.googleapis.com")?,
        keys_root: host("https://www.googleapis.com")?,
        account: Account::load(config.service_account, config.service_account_file, setup)?,
        grant: Grant::default(),
        endpoint,
        audience_type,
        audience,
        app_principal: config.app_principal,
        sent: Cache::default(),
        ping: setup.ping(),
    }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let id =
        ["google-chat:", "gchat:", "users/"].iter().fold(entry, |id, prefix| id.strip_prefix(prefix).unwrap_or(id));
    let is_id = !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_digit());
    is_id.then(|| format!("users/{id}")).ok_or("expected users/ and a number: an email address can change hands".into())
}

impl GoogleChat {
    async fn check(&self) -> Result<(), Error> {
        self.call(Method::GET, "spaces", &[("pageSize", "1")], None).await.map(drop)
    }
}

#[async_trait]
impl Channel for GoogleChat {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            edits: true,
            threads: true,
            buttons: true,
            media: true,
            idempotent_sends: true,
            markup: Markup::GoogleChat,
            limit: Limit { length: 4096, unit: Unit::Chars },
            ..Capabilities::default()
        }
    }

    async fn listen(&self, _: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let keys = Keys::at(match self.audience_type {
            AudienceType::AppUrl => self.keys_root.join(["oauth2", "v3", "certs"]),
            AudienceType::ProjectNumber => self.keys_root.join(["service_accounts", "v1", "jwk", CHAT]),
        });
        let probe = webhook::probe(&*inbox, self.ping, || self.check());
        webhook::serve(&self.endpoint, &*inbox, Door { chat: self, keys }, probe).await
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        Some(self.check().await.map(|()| self.account.email.clone()))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.act(action).await
    }
}
