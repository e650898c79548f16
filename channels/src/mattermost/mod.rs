//! Mattermost: events arrive on a WebSocket, and all else is its REST API.

mod actions;
mod events;
mod socket;

use std::{sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    Action, Adapter, Capabilities, Channel, ChatKind, ConfigError, Done, Error, ErrorKind, Inbox, Markup, Setup,
    async_trait,
    web::{Address, Answer, Cache, Credential, Fields, Http, patiently},
};

pub const ADAPTER: Adapter = Adapter {
    target: |id| if id.starts_with('@') { ChatKind::Direct } else { ChatKind::Channel },
    schema: openclaw_schema::of::<Config>,
    ..Adapter::new("mattermost", build, sender_id)
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    base_url: Option<String>,
    bot_token: Option<Credential>,
    proxy: Option<String>,
}

struct Mattermost {
    http: Http,
    root: Address,
    token: Credential,
    /// By id, and the bot as `me`.
    users: Cache<User>,
    kinds: Cache<ChatKind>,
    ping: Duration,
}

#[derive(Clone)]
struct User {
    id: String,
    name: String,
    is_bot: bool,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let url = config.base_url.or_else(|| std::env::var("MATTERMOST_URL").ok().filter(|_| setup.account == "default"));
    let url = url.unwrap_or_default().trim().trim_end_matches('/').trim_end_matches("/api/v4").to_owned();
    Ok(Arc::new(Mattermost {
        http: Http::new(config.proxy)?,
        root: Address::try_from(url).map_err(|expected| ConfigError::new("baseUrl", expected))?,
        token: Credential::required(config.bot_token, setup, "botToken", "MATTERMOST_BOT_TOKEN")?,
        users: Cache::default(),
        kinds: Cache::default(),
        ping: setup.ping(),
    }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let is_id = entry.len() == 26 && entry.bytes().all(|it| it.is_ascii_alphanumeric());
    let expected = "expected a user id of 26 letters and digits, since a username can be given up and taken";
    is_id.then(|| entry.to_ascii_lowercase()).ok_or(expected.into())
}

#[async_trait]
impl Channel for Mattermost {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            edits: true,
            threads: true,
            reactions: true,
            media: true,
            typing: true,
            history: true,
            // All that is written for Discord is CommonMark too.
            markup: Markup::Discord,
            ..Capabilities::default()
        }
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = self.converse(cursor.and_then(|time| time.parse().ok()), &*inbox).await;
        error.repeatable()
    }

    async fn identify(&self) -> Option<Result<String, Error>> {
        Some(self.look_up("me").await.map(|bot| bot.name))
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        self.act(action).await
    }
}

impl Mattermost {
    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Error> {
        let url = self.root.join(["api", "v4"].into_iter().chain(path.iter().copied()));
        Ok(self.http.request(method, url).await?.bearer_auth(self.token.expose()))
    }

    async fn get(&self, path: &[&str], query: &[(&str, i64)]) -> Result<Value, Error> {
        patiently(answer(self.request(Method::GET, path).await?.query(query))).await.map_err(Error::repeatable)
    }

    async fn post(&self, path: &[&str], body: Value) -> Result<Value, Error> {
        answer(self.request(Method::POST, path).await?.json(&body)).await
    }

    async fn user(&self, id: &str) -> Result<User, Error> {
        self.users.get_or(id, self.look_up(id)).await
    }

    async fn look_up(&self, id: &str) -> Result<User, Error> {
        let user = self.get(&["users", id], &[]).await?;
        Ok(User { id: user["id"].text().into(), name: user["username"].text().into(), is_bot: user["is_bot"] == true })
    }
}

async fn answer(request: RequestBuilder) -> Result<Value, Error> {
    let answer = Answer::to(request).await?;
    // The server opens the list of channels before it finds that there are none, and never closes it.
    if answer.starts_with(r#"[{"id":"app.channel.get_channels.not_found"#) {
        return Ok(Value::Array(Vec::new()));
    }
    if answer.status.is_success() {
        return answer.json().map_err(|_| Error::unconfirmed("that is not Mattermost's API; check baseUrl"));
    }
    let body: Value = answer.json().unwrap_or_default();
    let message = format!("Mattermost answered {}: {}", answer.status, body["message"].text());
    Err(match answer.status.as_u16() {
        401 => Error::new(ErrorKind::Revoked, format_args!("{message}; check botToken")),
        _ => answer.failure(answer.header("x-ratelimit-reset").and_then(|seconds| seconds.parse().ok()), message),
    })
}
