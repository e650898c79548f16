//! One call to the Bot API, and what its failures mean.

use reqwest::{Method, RequestBuilder, multipart::Form};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Error, ErrorKind,
    web::{Address, Answer, Http, Token},
};

pub struct Api {
    pub http: Http,
    pub root: Address,
    pub token: Token,
}

#[derive(Deserialize)]
struct Success<T> {
    result: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Refusal {
    description: String,
    parameters: Parameters,
}

#[derive(Default, Deserialize)]
struct Parameters {
    retry_after: Option<f64>,
    migrate_to_chat_id: Option<i64>,
}

impl Api {
    /// Nulls in `arguments` are left out, since Telegram would read some of them as the text "null".
    pub async fn call<T: DeserializeOwned>(&self, method: &str, mut arguments: Value) -> Result<T, Error> {
        if let Some(arguments) = arguments.as_object_mut() {
            arguments.retain(|_, value| !value.is_null());
        }
        self.send(method, self.post(method).await?.json(&arguments)).await
    }

    pub async fn upload<T: DeserializeOwned>(&self, method: &str, form: Form) -> Result<T, Error> {
        self.send(method, self.post(method).await?.multipart(form)).await
    }

    pub async fn download(&self, path: &str, limit: u64) -> Result<Vec<u8>, Error> {
        let bot = self.bot();
        self.http.download(self.root.join(["file", &bot].into_iter().chain(path.split('/'))), limit).await
    }

    fn bot(&self) -> String {
        format!("bot{}", self.token.expose())
    }

    async fn post(&self, method: &str) -> Result<RequestBuilder, Error> {
        self.http.request(Method::POST, self.root.join([&self.bot(), method])).await
    }

    async fn send<T: DeserializeOwned>(&self, method: &str, request: RequestBuilder) -> Result<T, Error> {
        let answer = Answer::to(request).await?;
        if answer.status.is_success() {
            return answer.json().map(|Success { result }| result);
        }
        let Refusal { description, parameters } = answer.json().unwrap_or_default();
        // A server in between may quote the URL.
        let description = description.replace(self.token.expose(), "<token>");
        let said = format!("Telegram answered {method} with {}: {description}", answer.status.as_u16());
        let advise = |kind, advice: &str| Error::new(kind, format_args!("{said}. {advice}"));
        Err(match (answer.status.as_u16(), parameters.migrate_to_chat_id) {
            (401, _) => advise(ErrorKind::Revoked, "The token is wrong or revoked: set botToken from @BotFather"),
            (404, _) => advise(ErrorKind::Revoked, "Check botToken and apiRoot"),
            (409, _) => advise(ErrorKind::Conflict, "Stop the other program that uses this token"),
            (_, Some(id)) => advise(ErrorKind::Permanent, &format!("Its id is now {id}: change it in the config")),
            _ => answer.failure(parameters.retry_after, said),
        })
    }
}
