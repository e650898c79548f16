//! DingTalk: a robot's messages arrive in Stream mode, and replies go to the Open API.

mod api;
mod messages;
mod stream;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::json;

use self::api::Api;
use crate::{
    Action, Adapter, Capabilities, Channel, ChatKind, ConfigError, Done, Error, Inbox, Limit, Setup, Unit, async_trait,
    web::{Address, Credential, Grant, Http, Unstored, direct, downloaded},
};

pub const ADAPTER: Adapter = Adapter {
    target: |id| if id.starts_with("cid") { ChatKind::Group } else { ChatKind::Direct },
    schema: openclaw_schema::of::<Config>,
    credentials: &["clientId", "clientSecret", "robotCode"],
    ..Adapter::new("dingtalk", build, sender_id)
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    client_id: Option<Credential>,
    client_secret: Option<Credential>,
    robot_code: Option<String>,
    api_root: Option<Address>,
    proxy: Option<String>,
}

struct DingTalk {
    api: Api,
    ping: Duration,
    unstored: Unstored,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let client = Credential::required(config.client_id, setup, "clientId", "DINGTALK_CLIENT_ID")?.expose().to_owned();
    let api = Api {
        http: Http::new(config.proxy)?,
        root: Address::root(config.api_root.clone(), "https://api.dingtalk.com")?,
        uploads: Address::root(config.api_root, "https://oapi.dingtalk.com")?,
        robot: config.robot_code.unwrap_or_else(|| client.clone()),
        client,
        secret: Credential::required(config.client_secret, setup, "clientSecret", "DINGTALK_CLIENT_SECRET")?,
        grant: Grant::default(),
    };
    Ok(Arc::new(DingTalk { api, ping: setup.ping(), unstored: Unstored::default() }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let is_id = entry.bytes().all(|byte| byte.is_ascii_graphic());
    is_id.then(|| entry.into()).ok_or("expected the user id that pairing shows: a name can change hands".into())
}

#[async_trait]
impl Channel for DingTalk {
    /// DingTalk's Markdown has no escapes, so it could not show a command as it is.
    fn capabilities(&self) -> Capabilities {
        Capabilities { media: true, limit: Limit { length: 4000, unit: Unit::Utf16 }, ..Capabilities::default() }
    }

    async fn listen(&self, _: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = self.serve(&*inbox).await;
        error
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        Some(self.api.token(Duration::ZERO).await.map(|_| self.api.robot.clone()))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        match action {
            Action::Send(outgoing) => {
                self.api.send(&outgoing.chat, "sampleText", json!({ "content": outgoing.text.plain })).await
            }
            Action::Upload { chat, file, .. } => {
                let (template, parameters) = self.api.upload(file).await.map_err(Error::repeatable)?;
                self.api.send(&chat, template, parameters).await
            }
            Action::Download { attachment, limit } => {
                let bytes = self.api.download(&attachment.handle, limit).await.map_err(Error::repeatable)?;
                Ok(downloaded(attachment, bytes))
            }
            Action::OpenDirect { user } => Ok(direct(user)),
            _ => Err(Error::permanent("DingTalk cannot do that")),
        }
    }
}
