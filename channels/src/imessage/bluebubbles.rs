//! A BlueBubbles server. It posts each message once, so what it posted in vain is asked for at the next start.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use reqwest::{Method, RequestBuilder, multipart::Form};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Reader, Row, SMS, service_of};
use crate::{
    Action, Adapter, Attachment, Capabilities, Channel, Chat, ChatKind, ConfigError, Done, Error, ErrorKind, Event,
    Inbox, Setup, async_trait,
    config::Id,
    web::{Address, Answer, Cache, Fields, Http, body, downloaded, file_part, patiently},
    webhook::{self, Delivery, Endpoint, Hook, Refusal, Request, USUAL_PORT, require, same},
};

pub const ADAPTER: Adapter = Adapter {
    target: super::target,
    schema: webhook::schema::<Config>,
    credentials: &["password"],
    ..Adapter::new("bluebubbles", build, super::sender_id)
};

const PAGE: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    server_url: Option<Address>,
    password: Option<Id>,
    mention_names: Option<Vec<String>>,
}

struct BlueBubbles {
    http: Http,
    root: Address,
    password: SecretString,
    endpoint: Endpoint,
    reader: Reader,
    /// By person, the GUID of their chat.
    chats: Cache<String>,
    ping: Duration,
}

fn build(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    let password = config.password.map(|Id(password)| password).filter(|password| !password.is_empty());
    let no_server = || ConfigError::new("serverUrl", "expected the server's address, as http://127.0.0.1:1234");
    Ok(Arc::new(BlueBubbles {
        http: Http::new(None)?,
        root: config.server_url.ok_or_else(no_server)?,
        password: password.ok_or_else(|| ConfigError::new("password", "expected the server's password"))?.into(),
        endpoint: Endpoint::read(setup, USUAL_PORT, "/bluebubbles-webhook")?,
        reader: Reader::new(config.mention_names),
        chats: Cache::default(),
        ping: Duration::from_secs(setup.ping_seconds.max(1)),
    }))
}

#[async_trait]
impl Channel for BlueBubbles {
    fn capabilities(&self) -> Capabilities {
        super::capabilities()
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let since = cursor.and_then(|time| time.parse().ok()).unwrap_or_else(|| chrono::Utc::now().timestamp_millis());
        let inbox = Dated { inbox, newest: since.into() };
        // Before the webhook opens, to keep the order; and after, for what came in between.
        let since = match self.catch_up(since, &inbox).await {
            Ok(newest) => newest,
            Err(error) => return error,
        };
        let watch = async {
            if let Err(error) = self.catch_up(since, &inbox).await {
                return error;
            }
            let check = || async { answer(self.request(Method::GET, &["ping"]).await?).await.map(drop) };
            webhook::probe(&inbox, self.ping, check).await
        };
        webhook::serve(&self.endpoint, &inbox, self, watch).await
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        let draft = uuid::Uuid::new_v4().to_string();
        let request = match action {
            Action::Send(outgoing) => self.request(Method::POST, &["message", "text"]).await?.json(&json!({
                "chatGuid": self.guid(&outgoing.chat), "tempGuid": draft, "message": outgoing.text.plain,
            })),
            Action::Upload { chat, file, .. } => {
                let form = Form::new().text("chatGuid", self.guid(&chat)).text("tempGuid", draft);
                let form = form.text("name", file.name.clone()).part("attachment", file_part(file)?);
                self.request(Method::POST, &["message", "attachment"]).await?.multipart(form)
            }
            Action::Download { attachment, limit } => {
                let request = self.request(Method::GET, &["attachment", &attachment.handle, "download"]).await?;
                let bytes = async { body(request.send().await?, limit).await };
                return Ok(downloaded(attachment, bytes.await.map_err(Error::repeatable)?));
            }
            Action::OpenDirect { user } => return Ok(super::direct(user)),
            _ => return Err(Error::permanent("iMessage cannot do that")),
        };
        Ok(self.reader.sent(answer(request).await?["guid"].filled()))
    }
}

impl Hook for &BlueBubbles {
    async fn open(&mut self, request: &Request) -> Result<Delivery, Refusal> {
        let given = [request.query("password"), request.query("guid"), request.header("x-password").into()];
        let is_ours = given.iter().any(|given| same(given, self.password.expose_secret()));
        require(is_ours, "it lacks the password; end the webhook's URL with ?password= and that, percent-encoded")?;
        let body: Value = request.json().unwrap_or_default();
        Ok(Some(&body)
            .filter(|body| body["type"] == "new-message")
            .and_then(|it| self.event(&it["data"]))
            .into_iter()
            .collect())
    }
}

impl BlueBubbles {
    async fn request(&self, method: Method, path: &[&str]) -> Result<RequestBuilder, Error> {
        let url = self.root.join(["api", "v1"].into_iter().chain(path.iter().copied()));
        Ok(self.http.request(method, url).await?.query(&[("password", self.password.expose_secret())]))
    }

    fn guid(&self, chat: &Chat) -> String {
        if chat.kind != ChatKind::Direct {
            return chat.id.strip_prefix("chat_guid:").unwrap_or(&chat.id).into();
        }
        let (service, handle) = chat.id.strip_prefix(SMS).map_or(("iMessage", &*chat.id), |number| ("SMS", number));
        self.chats.get(&chat.id).unwrap_or_else(|| format!("{service};-;{handle}"))
    }

    /// Hands over all that is newer than `since`, and returns the time of the newest.
    async fn catch_up(&self, since: i64, inbox: &Dated) -> Result<i64, Error> {
        let (mut newest, mut offset) = (since, 0);
        loop {
            let with = ["chat", "attachment", "handle"];
            let query = json!({ "after": since, "sort": "ASC", "offset": offset, "limit": PAGE, "with": with });
            let request = self.request(Method::POST, &["message", "query"]).await?.json(&query);
            let page = patiently(answer(request)).await.map_err(Error::repeatable)?;
            for message in page.items() {
                let time = message["dateCreated"].as_i64().unwrap_or_default();
                newest = newest.max(time);
                if let Some(event) = self.event(message).filter(|_| time > since) {
                    inbox.deliver(event, None).await?;
                }
            }
            offset += PAGE;
            if page.items().len() < PAGE {
                return inbox.advance(inbox.reached(newest)).await.map(|()| newest);
            }
        }
    }

    fn event(&self, message: &Value) -> Option<Event> {
        // A tapback points at the message that it is on.
        if message["associatedMessageGuid"].filled().is_some() {
            return None;
        }
        let guid = message["chats"][0]["guid"].filled()?;
        let file = |file: &Value| Attachment {
            handle: file["guid"].text().into(),
            name: file["transferName"].text().into(),
            mime: file["mimeType"].filled(),
            size: file["totalBytes"].as_u64(),
        };
        let event = self.reader.event(Row {
            guid: message["guid"].text(),
            is_from_me: message["isFromMe"] == true,
            sender: message["handle"]["address"].text(),
            recipient: message["chats"][0]["lastAddressedHandle"].text(),
            services: [message["handle"]["service"].text(), service_of(&guid)],
            group: guid.contains(";+;").then(|| guid.clone()),
            text: message["text"].text(),
            answers: message["threadOriginatorGuid"].filled(),
            attachments: message["attachments"].items().iter().map(file).collect(),
            sent_at: message["dateCreated"].as_i64(),
        })?;
        if let Event::Message(message) = &event {
            self.chats.set(&message.chat.id, guid);
        }
        Some(event)
    }
}

async fn answer(request: RequestBuilder) -> Result<Value, Error> {
    let answer = Answer::to(request).await?;
    if answer.status.is_success() {
        let body: Value = answer.json().map_err(|_| Error::unconfirmed("that is not BlueBubbles; check serverUrl"))?;
        return Ok(body["data"].clone());
    }
    let body: Value = answer.json().unwrap_or_default();
    let message = format!("BlueBubbles answered {}: {}", answer.status, body["error"]["message"].text());
    Err(match answer.status.as_u16() {
        401 => Error::new(ErrorKind::Revoked, format_args!("{message}; check password")),
        // Messages took it, and marked it as not delivered.
        _ if body["data"]["error"].as_i64().is_some_and(|code| code != 0) => Error::permanent(message),
        _ => answer.failure(None, message),
    })
}

/// Commits, with each message, the newest time that has been heard of.
struct Dated {
    inbox: Arc<dyn Inbox>,
    newest: AtomicI64,
}

impl Dated {
    fn reached(&self, time: i64) -> String {
        self.newest.fetch_max(time, Ordering::Relaxed).max(time).to_string()
    }
}

#[async_trait]
impl Inbox for Dated {
    async fn deliver(&self, event: Event, _: Option<String>) -> Result<Option<String>, Error> {
        let time = if let Event::Message(message) = &event { message.sent_at } else { None };
        self.inbox.deliver(event, time.map(|time| self.reached(time))).await
    }

    async fn advance(&self, cursor: String) -> Result<(), Error> {
        self.inbox.advance(cursor).await
    }

    fn alive(&self) {
        self.inbox.alive();
    }
}
