//! What the fakes of plain REST APIs share: refusals, and a send with the faults that can befall it.

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::Value;

use super::{Dialect, Hindrance, Post, Shared, World};
use crate::platforms::{Place, SharedFile};

pub enum Refusal {
    /// The platform would reject this from anyone, so it is a violation.
    Wrong(String),
    Unauthorized,
    Hindered(Hindrance),
}

pub type Outcome<T = Response> = Result<T, Refusal>;

pub fn require(holds: bool, otherwise: &str) -> Outcome<()> {
    holds.then_some(()).ok_or_else(|| Refusal::Wrong(otherwise.into()))
}

pub fn found<T>(value: Option<T>, what: &str) -> Outcome<T> {
    value.ok_or_else(|| Refusal::Wrong(format!("no such {what}")))
}

pub fn reply(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).expect("a status"), Json(body)).into_response()
}

/// Whether `file` has `mark` at `offset`, as each format of sound does.
pub fn is_marked(file: &SharedFile, offset: usize, mark: &[u8]) -> bool {
    file.bytes.get(offset..).is_some_and(|rest| rest.starts_with(mark))
}

pub fn is_opus(file: &SharedFile) -> bool {
    is_marked(file, 28, b"OpusHead")
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl<D> World<D> {
    pub fn unhindered(&mut self, is_send: bool) -> Outcome<()> {
        self.hindrance(is_send).map_or(Ok(()), |hindrance| Err(Refusal::Hindered(hindrance)))
    }

    pub fn add(&mut self, post: Post) -> String {
        let id = post.shown.id.clone();
        self.posts.push(post);
        id
    }

    pub fn keep_file(&mut self, file: SharedFile) -> String {
        let id = self.serial().to_string();
        self.files.insert(id.clone(), file);
        id
    }

    pub fn file_bytes(&self, id: &str) -> Outcome {
        Ok(found(self.files.get(id), "file")?.bytes.clone().into_response())
    }

    /// RFC 3339.
    pub fn time(&mut self) -> String {
        chrono::DateTime::<chrono::Utc>::from(std::time::UNIX_EPOCH + self.now()).to_rfc3339()
    }
}

impl<D: Dialect> Shared<D> {
    /// `spell` gives a refusal as the platform does.
    pub fn respond(&self, outcome: Outcome, spell: impl Fn(Refusal) -> Response) -> Response {
        if let Err(Refusal::Wrong(cause)) = &outcome {
            self.change(|world| world.violations.push(cause.clone()));
        }
        outcome.unwrap_or_else(spell)
    }

    /// A probe's failure as a refusal.
    pub async fn answer_probe(&self) -> Outcome<()> {
        self.probed().await.then_some(()).ok_or(Refusal::Hindered(Hindrance::ServerError))
    }

    /// Shows a message of the bot, which `fill` completes, and returns its id: `prefix` and a number.
    pub async fn show(&self, place: Place, prefix: &str, fill: impl FnOnce(&mut Post)) -> Outcome<String> {
        let id = self.change(|world| {
            world.unhindered(true)?;
            let mut post = Post::new(place, None, &format!("{prefix}{}", world.serial()), Value::Null);
            fill(&mut post);
            Ok(world.add(post))
        })?;
        self.swallow_if_due().await;
        Ok(id)
    }

    /// The file behind the first link in `text` to the bot's own webhook, as a reader would get it.
    pub async fn linked_file(&self, text: &str) -> Outcome<Option<SharedFile>> {
        let Some(start) = text.find(&self.change(|world| world.webhook_url())) else { return Ok(None) };
        let url = text[start..].split(['"', ' ', '\n']).next().unwrap_or_default();
        let client = reqwest::Client::builder().tls_certs_only([]).build().expect("a client");
        let response = found(client.get(url).send().await.and_then(|it| it.error_for_status()).ok(), "link")?;
        let mime = response.headers()["content-type"].to_str().unwrap_or_default().into();
        let bytes = found(response.bytes().await.ok(), "whole file")?.into();
        Ok(Some(SharedFile { name: url.rsplit('/').next().unwrap_or_default().into(), mime, bytes }))
    }
}
