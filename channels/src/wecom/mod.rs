//! WeCom's smart robots: one WebSocket carries messages in, and replies and files out.

mod files;
mod messages;
mod served;
mod socket;

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::json;

use self::socket::Link;
use crate::{
    Action, Adapter, Capabilities, Channel, ChatKind, ConfigError, Done, Error, Inbox, Limit, Markup, Setup, Unit,
    VoiceFormat, async_trait,
    format::escape_discord,
    web::{Address, Credential, Http, Unstored, direct, sent},
};

pub const ADAPTER: Adapter = Adapter {
    schema: openclaw_schema::of::<Config>,
    credentials: &["botId", "secret"],
    ..Adapter::new("wecom", build, sender_id)
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    bot_id: Option<Credential>,
    secret: Option<Credential>,
    websocket_url: Option<String>,
    connection_mode: Option<String>,
    proxy: Option<String>,
}

struct WeCom {
    http: Http,
    url: String,
    /// The same server, as HTTP names it.
    root: Address,
    bot: Credential,
    secret: Credential,
    ping: Duration,
    link: Link,
    unstored: Unstored,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let fix = "only a smart robot's long connection is supported; choose it in WeCom, and set botId and secret";
    if config.connection_mode.is_some_and(|mode| mode != "websocket") {
        return Err(ConfigError::unsupported("connectionMode", fix));
    }
    if config.bot_id.is_none() && setup.config.get("agent").is_some() {
        return Err(ConfigError::unsupported("agent", fix));
    }
    let url = config.websocket_url.unwrap_or_else(|| "wss://openws.work.weixin.qq.com".into());
    let root = url.strip_prefix("ws").and_then(|rest| Address::try_from(format!("http{rest}")).ok());
    Ok(Arc::new(WeCom {
        http: Http::new(config.proxy)?,
        root: root.ok_or_else(|| ConfigError::new("websocketUrl", "expected a wss:// URL"))?,
        url,
        bot: Credential::required(config.bot_id, setup, "botId", "WECOM_BOT_ID")?,
        secret: Credential::required(config.secret, setup, "secret", "WECOM_SECRET")?,
        ping: setup.ping(),
        link: Link::default(),
        unstored: Unstored::default(),
    }))
}

fn sender_id(entry: &str) -> Result<String, String> {
    let is_id = entry.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-@.".contains(&byte));
    is_id.then(|| entry.into()).ok_or("expected the userid that pairing shows: a name can change hands".into())
}

#[async_trait]
impl Channel for WeCom {
    fn capabilities(&self) -> Capabilities {
        Capabilities {
            media: true,
            voice_format: Some(VoiceFormat::Amr),
            // What we write for Discord is CommonMark too.
            markup: Markup::Discord,
            limit: Limit { length: 20_480, unit: Unit::Bytes },
            ..Capabilities::default()
        }
    }

    async fn listen(&self, _: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = self.serve(&*inbox).await;
        error
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        let (chat, kind, content) = match action {
            Action::Send(outgoing) => {
                // A robot has no plain message to send.
                let markdown = outgoing.text.formatted.unwrap_or_else(|| escape_discord(&outgoing.text.plain));
                (outgoing.chat, "markdown", json!({ "content": markdown }))
            }
            Action::Upload { chat, file, .. } => {
                let (kind, media) = self.upload(file).await.map_err(Error::repeatable)?;
                (chat, kind, json!({ "media_id": media }))
            }
            Action::Download { attachment, limit } => {
                return self.download(attachment, limit).await.map_err(Error::repeatable);
            }
            Action::OpenDirect { user } => return Ok(direct(user)),
            _ => return Err(Error::permanent("WeCom cannot do that")),
        };
        // Without this, WeCom looks for a group of that id first.
        let chat_type = if chat.kind == ChatKind::Direct { 1 } else { 2 };
        let message = json!({ "chatid": chat.id, "chat_type": chat_type, "msgtype": kind, kind: content });
        self.link.call("aibot_send_msg", message).await.map(|_| sent(None))
    }
}
