//! Files in both directions, encrypted where the room is.

use std::io::Read;

use matrix_sdk::ruma::events::room::{EncryptedFile, MediaSource};
use matrix_sdk_crypto::AttachmentDecryptor;
use mime::Mime;
use openclaw_channels::{Attachment, Chat, Done, Error, File};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Bot,
    error::{refused, sdk},
    http, outgoing, rooms,
};

pub fn attachment(content: &Value) -> Option<Attachment> {
    let source = MediaSource::deserialize(content).ok()?;
    Some(Attachment {
        handle: serde_json::to_string(&source).ok()?,
        name: content["filename"].as_str().or(content["body"].as_str())?.to_owned(),
        mime: content["info"]["mimetype"].as_str().map(str::to_owned),
        size: content["info"]["size"].as_u64(),
    })
}

impl Bot {
    pub async fn download(&self, attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let source: MediaSource = serde_json::from_str(&attachment.handle).map_err(Error::permanent)?;
        let address = match &source {
            MediaSource::Plain(address) => address,
            MediaSource::Encrypted(file) => &file.url,
        };
        // A server name may be "..", which would lead our token to another endpoint.
        let parts = address.parts().ok().filter(|(server, _)| !server.as_str().starts_with('.'));
        let (server, id) = parts.ok_or_else(|| Error::permanent("the file's address is not valid"))?;
        let request = self.http.get(&format!("/v1/media/download/{server}/{id}"));
        let request = request.bearer_auth(self.client.access_token().unwrap_or_default());
        let mut bytes = http::bytes(request, limit).await?.map_err(|refusal| refused(&refusal))?;
        if let MediaSource::Encrypted(file) = source {
            let broken = |e| Error::permanent(format_args!("cannot decrypt the file: {e}"));
            bytes = decrypt(&bytes, *file).map_err(broken)?;
        }
        let mime = attachment.mime.unwrap_or_else(|| mime::APPLICATION_OCTET_STREAM.to_string());
        Ok(Done::File { file: File { name: attachment.name, mime, bytes } })
    }

    pub async fn upload(&self, chat: &Chat, file: File, key: &str) -> Result<Done, Error> {
        let room = self.room(chat).await?;
        let mime: Mime = file.mime.parse().unwrap_or(mime::APPLICATION_OCTET_STREAM);
        let kind = Some(mime.type_().as_str()).filter(|kind| ["image", "audio", "video"].contains(kind));
        let mut content = json!({
            "msgtype": format!("m.{}", kind.unwrap_or("file")),
            "body": file.name,
            "filename": file.name,
            "info": { "mimetype": mime.as_ref(), "size": file.bytes.len() },
            "m.mentions": {},
        });
        if let Some(length) = file.voice_note() {
            content["info"]["duration"] = json!(length.as_millis());
            content["org.matrix.msc1767.audio"] = json!({ "duration": length.as_millis(), "waveform": [] });
            content["org.matrix.msc3245.voice"] = json!({});
        }
        if rooms::is_encrypted(&room).await? {
            content["file"] = json!(self.client.upload_encrypted_file(&mut &file.bytes[..]).await.map_err(sdk)?);
        } else {
            content["url"] = json!(self.client.media().upload(&mime, file.bytes, None).await.map_err(sdk)?.content_uri);
        }
        outgoing::post(&room, chat, content, None, key).await
    }
}

fn decrypt(mut bytes: &[u8], file: EncryptedFile) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut plain = Vec::with_capacity(bytes.len());
    AttachmentDecryptor::new(&mut bytes, file.into())?.read_to_end(&mut plain)?;
    Ok(plain)
}
