//! The Open API: its token, sends and files.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, multipart::Form};
use serde_json::{Value, json};

use crate::{
    Chat, ChatKind, Done, Error, ErrorKind, File,
    web::{Address, Answer, Credential, Fields, Grant, Http, file_part, sent},
};

const FILE_SERVERS: [&str; 3] = ["aliyuncs.com", "dingtalk.com", "alicdn.com"];
const LARGEST_VOICE_NOTE: usize = 2 << 20;
/// DingTalk does not say how long a limit lasts.
const RATE_WAIT: Duration = Duration::from_secs(5);

pub struct Api {
    pub http: Http,
    pub root: Address,
    /// Only the older API takes files.
    pub uploads: Address,
    pub client: String,
    pub secret: Credential,
    pub robot: String,
    pub grant: Grant,
}

impl Api {
    pub async fn token(&self, age: Duration) -> Result<Credential, Error> {
        let log_in = async {
            let login = json!({ "appKey": self.client, "appSecret": self.secret.expose() });
            let answer = Answer::to(self.post("oauth2/accessToken", &login).await?).await?;
            let body: Value = answer.json().unwrap_or_default();
            let is_refused = matches!(answer.status.as_u16(), 400 | 401);
            let failure = || answer.no_token(is_refused, refusal(&answer, &body), "check clientId and clientSecret");
            Grant::issued(&body["accessToken"], &body["expireIn"]).ok_or_else(failure)
        };
        self.grant.held_or(age, log_in).await
    }

    /// The address of a new stream, which is good for one connection.
    pub async fn stream_url(&self, topic: &str) -> Result<String, Error> {
        let wanted = json!({
            "clientId": self.client, "clientSecret": self.secret.expose(), "ua": "openclaw-supervisor",
            "subscriptions": [{ "type": "CALLBACK", "topic": topic }],
        });
        let opened = self.read(self.post("gateway/connections/open", &wanted).await?).await?;
        let ticket: String = url::form_urlencoded::byte_serialize(opened["ticket"].text().as_bytes()).collect();
        Ok(format!("{}?ticket={ticket}", opened["endpoint"].text()))
    }

    pub async fn send(&self, chat: &Chat, template: &str, parameters: Value) -> Result<Done, Error> {
        let (path, key, to) = match chat.kind {
            ChatKind::Direct => ("robot/oToMessages/batchSend", "userIds", json!([chat.id])),
            _ => ("robot/groupMessages/send", "openConversationId", json!(chat.id)),
        };
        let message =
            json!({ "robotCode": self.robot, "msgKey": template, "msgParam": parameters.to_string(), key: to });
        let answer = self.call(path, message).await?;
        // A success lists those who got nothing.
        if !answer["flowControlledStaffIdList"].items().is_empty() {
            return Err(Error::rate_limited(RATE_WAIT));
        }
        if !answer["invalidStaffIdList"].items().is_empty() {
            return Err(Error::permanent(format_args!("{} is not a member whom this robot can reach", chat.id)));
        }
        Ok(sent(answer["processQueryKey"].filled()))
    }

    /// Returns the template and the parameters of the message that shows the file.
    pub async fn upload(&self, file: File) -> Result<(&'static str, Value), Error> {
        let (name, is_picture) = (file.name.clone(), matches!(&*file.mime, "image/png" | "image/jpeg" | "image/gif"));
        let speech = file.voice_note().filter(|_| file.bytes.len() <= LARGEST_VOICE_NOTE);
        let kind = match speech {
            Some(_) => "voice",
            None if is_picture => "image",
            None => "file",
        };
        let form = Form::new().text("type", kind).part("media", file_part(file)?);
        let token = self.token(Duration::MAX).await?;
        let request = self.http.request(Method::POST, self.uploads.join(["media", "upload"])).await?;
        let stored = self.read(request.query(&[("access_token", token.expose())]).multipart(form)).await?;
        let Some(id) = stored["media_id"].filled() else {
            let message = format!("DingTalk answered {}: {}", stored["errcode"], stored["errmsg"].text());
            return Err(match stored["errcode"].as_i64() {
                // Busy, or the token is stale.
                Some(-1 | 40_014 | 42_001) => {
                    self.grant.forget();
                    Error::passing(message)
                }
                _ => Error::permanent(message),
            });
        };
        let extension = name.rsplit_once('.').map_or("file", |(_, extension)| extension);
        Ok(match speech {
            Some(length) => ("sampleAudio", json!({ "mediaId": id, "duration": length.as_millis().to_string() })),
            None if is_picture => ("sampleImageMsg", json!({ "photoURL": id })),
            None => ("sampleFile", json!({ "mediaId": id, "fileName": name, "fileType": extension })),
        })
    }

    pub async fn download(&self, code: &str, limit: u64) -> Result<Vec<u8>, Error> {
        let wanted = json!({ "robotCode": self.robot, "downloadCode": code });
        let found = self.call("robot/messageFiles/download", wanted).await?;
        self.http.download(self.root.file(found["downloadUrl"].text(), &FILE_SERVERS)?, limit).await
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value, Error> {
        let token = self.token(Duration::MAX).await?;
        self.read(self.post(path, &body).await?.header("x-acs-dingtalk-access-token", token.expose())).await
    }

    async fn post(&self, path: &str, body: &Value) -> Result<RequestBuilder, Error> {
        let url = self.root.join(["v1.0"].into_iter().chain(path.split('/')));
        Ok(self.http.request(Method::POST, url).await?.header("accept", "application/json").json(body))
    }

    async fn read(&self, request: RequestBuilder) -> Result<Value, Error> {
        let answer = Answer::to(request).await?;
        if answer.status.is_success() {
            return answer.json();
        }
        let body: Value = answer.json().unwrap_or_default();
        let (code, message) = (body["code"].text(), refusal(&answer, &body));
        Err(if code == "InvalidAuthentication" || answer.status == 401 {
            self.grant.forget();
            Error::passing(message)
        } else if code.contains("QpsLimit") || code.contains("too.fast") {
            Error::rate_limited(RATE_WAIT)
        } else if code.contains("AccessTokenPermissionDenied") {
            Error::new(ErrorKind::MissingIntent, message)
        } else {
            answer.failure(None, message)
        })
    }
}

fn refusal(answer: &Answer, body: &Value) -> String {
    format!("DingTalk answered {}: {} {}", answer.status, body["code"].text(), body["message"].text())
}
