//! Files: fetched and decrypted on the way in, and sent in chunks over the socket on the way out.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use serde_json::{Value, json};

use super::{
    WeCom,
    served::{MOST_PADDING, decrypt, file_name},
};
use crate::{
    Attachment, Done, Error, ErrorKind, File, VoiceFormat,
    web::{body, downloaded, too_large},
};

const FILE_SERVERS: [&str; 3] = ["myqcloud.com", "qq.com", "qpic.cn"];
const CHUNK: usize = 512 << 10;
const LARGEST_FILE: usize = 20 << 20;
const LARGEST_PICTURE: usize = 10 << 20;
const LONGEST_VOICE_NOTE: Duration = Duration::from_secs(60);

impl WeCom {
    /// Returns the type of message that shows the file, and its `media_id`.
    pub(super) async fn upload(&self, file: File) -> Result<(&'static str, Value), Error> {
        let (size, chunks) = (file.bytes.len(), file.bytes.chunks(CHUNK));
        if !(1..=LARGEST_FILE).contains(&size) {
            return Err(Error::permanent("WeCom takes no file that is empty or larger than 20 MiB"));
        }
        let is_picture = matches!(&*file.mime, "image/png" | "image/jpeg" | "image/gif") && size <= LARGEST_PICTURE;
        let kind = match file.voice_note_in(VoiceFormat::Amr) {
            Some(length) if length <= LONGEST_VOICE_NOTE => "voice",
            _ if is_picture => "image",
            _ => "file",
        };
        let start = json!({ "type": kind, "filename": file.name, "total_size": size, "total_chunks": chunks.len() });
        let id = self.link.call("aibot_upload_media_init", start).await?["upload_id"].clone();
        for (index, chunk) in chunks.enumerate() {
            let chunk = json!({ "upload_id": id, "chunk_index": index, "base64_data": BASE64_STANDARD.encode(chunk) });
            self.link.call("aibot_upload_media_chunk", chunk).await?;
        }
        let stored = self.link.call("aibot_upload_media_finish", json!({ "upload_id": id })).await?;
        Ok((kind, stored["media_id"].clone()))
    }

    pub(super) async fn download(&self, mut attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let (key, url) = attachment.handle.split_once(' ').unwrap_or_default();
        let response = self.http.request(Method::GET, self.root.file(url, &FILE_SERVERS)?).await?.send().await?;
        let name = response.headers().get("content-disposition");
        let name = name.and_then(|header| file_name(&String::from_utf8_lossy(header.as_bytes())));
        let is_served = response.status().is_success();
        let mut bytes = match body(response, limit.saturating_add(MOST_PADDING.into())).await {
            // Its own words would name the limit with the padding.
            Err(error) if is_served && error.kind == ErrorKind::Permanent => return Err(too_large(limit)),
            bytes => bytes?,
        };
        if !key.is_empty() {
            bytes = decrypt(bytes, key).ok_or_else(|| Error::permanent("the file does not fit its key"))?;
        }
        if bytes.len() as u64 > limit {
            return Err(too_large(limit));
        }
        attachment.name = name.unwrap_or(attachment.name);
        Ok(downloaded(attachment, bytes))
    }
}
