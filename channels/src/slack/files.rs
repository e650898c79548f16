//! Files, which travel beside the Web API.

use reqwest::{Method, Url};
use serde::Deserialize;
use serde_json::{Value, json};

use super::api::Api;
use crate::{
    Attachment, Chat, Done, Error, File,
    web::{Answer, body, downloaded},
};

const DOMAINS: [&str; 4] = ["slack.com", "slack-edge.com", "slack-files.com", "slack-gov.com"];
const MOST_REDIRECTS: usize = 3;

#[derive(Deserialize)]
struct Slot {
    upload_url: String,
    file_id: String,
}

impl Api {
    /// Slack posts the file's message later, so the id in the answer is the file's.
    pub async fn upload(&self, chat: &Chat, file: File) -> Result<Done, Error> {
        let title = file.name.clone();
        let file_id = self.store(file).await.map_err(Error::repeatable)?;
        let files = [json!({ "id": file_id, "title": title })];
        let arguments = json!({ "files": files, "channel_id": chat.id, "thread_ts": chat.thread });
        self.call::<Value>("files.completeUploadExternal", arguments).await?;
        Ok(Done::Sent { message: file_id })
    }

    /// Nobody sees the file yet. Returns its id.
    async fn store(&self, file: File) -> Result<String, Error> {
        let arguments = json!({ "filename": file.name, "length": file.bytes.len() });
        let Slot { upload_url, file_id } = self.call("files.getUploadURLExternal", arguments).await?;
        let request = self.http.request(Method::POST, self.own(&upload_url)?).await?;
        let answer = Answer::to(request.header("content-type", "application/octet-stream").body(file.bytes)).await?;
        if !answer.status.is_success() {
            return Err(answer.failure(None, format_args!("Slack answered an upload with {}", answer.status)));
        }
        Ok(file_id)
    }

    pub async fn download(&self, mut attachment: Attachment, limit: u64) -> Result<Done, Error> {
        // The event for a file from another organisation holds its id and nothing else.
        let info: Value = self.call("files.info", json!({ "file": attachment.handle })).await?;
        let field = |name| info["file"][name].as_str();
        attachment.name = field("name").map_or(attachment.name, Into::into);
        attachment.mime = field("mimetype").map(Into::into);
        let mut url = self.own(field("url_private_download").or(field("url_private")).unwrap_or_default())?;
        for _ in 0..=MOST_REDIRECTS {
            let request = self.http.request(Method::GET, url.clone()).await?;
            let response = request.bearer_auth(self.bot_token.expose()).send().await?;
            let location = response.headers().get("location").filter(|_| response.status().is_redirection());
            let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) else {
                return Ok(downloaded(attachment, body(response, limit).await?));
            };
            if next.query_pairs().any(|(name, _)| name == "redir") {
                return Err(Error::permanent("Slack offers its sign-in page for the file: the bot may not read it"));
            }
            url = self.own(next.as_str())?;
        }
        Err(Error::permanent("Slack redirects the file too often"))
    }

    /// Anyone can share a "file" that is a link to their own server, which must never see the token.
    fn own(&self, url: &str) -> Result<Url, Error> {
        self.root.trusts(url, &DOMAINS).ok_or_else(|| Error::permanent("the file is not on Slack's servers"))
    }
}
