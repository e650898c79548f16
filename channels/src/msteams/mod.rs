//! Microsoft Teams, through the Bot Framework: activities arrive at a webhook, and replies go to the Bot Connector.

mod actions;
mod activities;
mod api;
mod card;
mod door;

use std::{num::NonZeroU16, sync::Arc, time::Duration};

use serde::Deserialize;
use uuid::Uuid;

use self::{api::Api, door::Door};
use crate::{
    Action, Adapter, Capabilities, Channel, ChatKind, ConfigError, Done, Error, Inbox, Limit, Markup, Setup, Unit,
    async_trait,
    web::{Address, Cache, Credential, Grant, Http},
    webhook::{self, Endpoint, keys::Keys},
};

pub const ADAPTER: Adapter = Adapter {
    target,
    schema: webhook::schema::<Config>,
    credentials: &["appId", "appPassword"],
    ..Adapter::new("msteams", build, sender_id)
};

/// The Connector has nothing to ping, so a new token shows that the secret still holds. Entra rations those.
const PINGS_PER_TOKEN: u32 = 4;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    app_id: Option<String>,
    app_password: Option<Credential>,
    tenant_id: Option<String>,
    auth_type: Option<String>,
    cloud: Option<String>,
    service_url: Option<Address>,
    webhook: Webhook,
    api_root: Option<Address>,
    proxy: Option<String>,
}

/// OpenClaw's spelling of `webhookPort` and `webhookPath`.
#[derive(Default, Deserialize)]
struct Webhook {
    port: Option<NonZeroU16>,
    path: Option<String>,
}

struct Teams {
    api: Api,
    signing_keys: Address,
    endpoint: Endpoint,
    ping: Duration,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let path = Endpoint::checked_path(config.webhook.path.unwrap_or_else(|| "/api/messages".into()), "webhook.path")?;
    let endpoint = Endpoint::read(setup, config.webhook.port.map_or(3978, NonZeroU16::get), &path)?;
    if config.auth_type.is_some_and(|kind| kind != "secret") {
        return Err(ConfigError::unsupported("authType", "only \"secret\" is supported; set appPassword"));
    }
    if config.cloud.is_some_and(|cloud| cloud != "Public") {
        return Err(ConfigError::unsupported("cloud", "only the \"Public\" cloud is supported"));
    }
    let id = |configured: Option<String>, key, variable| {
        let configured = configured.and_then(|id| id.try_into().ok());
        let id = Uuid::parse_str(Credential::required(configured, setup, key, variable)?.expose());
        id.map(|id| id.to_string())
            .map_err(|_| ConfigError::unsupported(key, "expected the GUID from the app's page in Entra"))
    };
    let host = |usual| Address::root(config.api_root.clone(), usual);
    let api = Api {
        http: Http::new(config.proxy)?,
        app: id(config.app_id, "appId", "MSTEAMS_APP_ID")?,
        password: Credential::required(config.app_password, setup, "appPassword", "MSTEAMS_APP_PASSWORD")?,
        tenant: id(config.tenant_id, "tenantId", "MSTEAMS_TENANT_ID")?,
        login: host("https://login.microsoftonline.com")?,
        service: config.service_url.map_or_else(|| host("https://smba.trafficmanager.net/teams"), Ok)?,
        services: Cache::default(),
        grant: Grant::default(),
    };
    let (signing_keys, ping) = (host("https://login.botframework.com")?, setup.ping());
    Ok(Arc::new(Teams { api, signing_keys, endpoint, ping }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let id = Uuid::parse_str(entry.strip_prefix("teams:").unwrap_or(entry));
    id.map(|id| id.to_string()).map_err(|_| "expected an Entra object id: a name or an address can change hands".into())
}

fn target(id: &str) -> ChatKind {
    match id {
        _ if id.ends_with("@thread.tacv2") || id.ends_with("@thread.skype") => ChatKind::Channel,
        _ if id.starts_with("19:") => ChatKind::Group,
        _ => ChatKind::Direct,
    }
}

#[async_trait]
impl Channel for Teams {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            edits: true,
            threads: true,
            buttons: true,
            media: true,
            typing: true,
            // Teams shows the same few elements, under the name of XML.
            markup: Markup::MatrixHtml,
            limit: Limit { length: 4000, unit: Unit::Utf16 },
            ..Capabilities::default()
        }
    }

    async fn listen(&self, _: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        // A new run proves the secret anew.
        self.api.grant.forget();
        let check = || async { self.api.token(self.ping * PINGS_PER_TOKEN).await.map(drop) };
        let door = Door { api: &self.api, keys: Keys::at(self.signing_keys.join(["v1", ".well-known", "keys"])) };
        webhook::serve(&self.endpoint, &*inbox, door, webhook::probe(&*inbox, self.ping, check)).await
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        Some(self.api.token(Duration::ZERO).await.map(|_| self.api.app.clone()))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.act(action).await
    }
}
