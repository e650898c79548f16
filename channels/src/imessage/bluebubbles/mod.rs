//! A BlueBubbles server: its REST API, and the webhook that says when to ask it for messages.

mod watch;

use std::{sync::Arc, time::Duration};

use reqwest::{Method, RequestBuilder, multipart::Form};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{Reader, Row, SMS, service_of};
use crate::{
    Action, Adapter, Attachment, Capabilities, Channel, Chat, ChatKind, ConfigError, Done, Error, ErrorKind, Event,
    Inbox, Setup, async_trait,
    config::Id,
    web::{Address, Answer, Cache, Fields, Http, body, direct, downloaded, file_part},
    webhook::{self, Delivery, Endpoint, Hook, Refusal, Request, USUAL_PORT, require, same},
};

pub const ADAPTER: Adapter = Adapter {
    target: super::target,
    schema: webhook::schema::<Config>,
    credentials: &["password"],
    ..Adapter::new("bluebubbles", build, super::sender_id)
};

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
    posted: Notify,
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
        ping: setup.ping(),
        posted: Notify::new(),
    }))
}

#[async_trait]
impl Channel for BlueBubbles {
    fn capabilities(&self) -> Capabilities {
        super::capabilities()
    }

    async fn listen(&self, cursor: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let watch = async {
            let Err(error) = self.watch(cursor, &*inbox).await;
            error.repeatable()
        };
        webhook::serve(&self.endpoint, &*inbox, self, watch).await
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
            Action::OpenDirect { user } => return Ok(direct(user)),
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
        self.posted.notify_one();
        Ok(Delivery::default())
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
            answered_text: "",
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
        // Messages took it, and the server gave up looking for it in the database.
        _ if message.contains("See attached message") => Error::unconfirmed(message),
        _ => answer.failure(None, message),
    })
}
