//! Files in both directions. The library encrypts and decrypts them.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use openclaw_channels::{Attachment, Chat, Done, Error, File};
use serde::{Deserialize, Serialize};
use whatsapp_rust::{
    download::{DownloadParams, MediaType},
    prelude::{MessageField, wa},
};

use crate::{
    identity,
    library::{Capped, Library},
    refusal::failed,
    session::Session,
};

/// A larger picture, sound or video goes as a document.
const MAX_INLINE_BYTES: usize = 16_000_000;

/// Where one file lies, and its own key. The message's `url` is left out, as a sender could point that anywhere.
#[derive(Serialize, Deserialize)]
struct Handle {
    kind: Kind,
    path: String,
    key: [u8; 32],
    hash: [u8; 32],
    encrypted_hash: [u8; 32],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Image,
    Video,
    Audio,
    Document,
    Sticker,
}

impl From<Kind> for MediaType {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Image => Self::Image,
            Kind::Video => Self::Video,
            Kind::Audio => Self::Audio,
            Kind::Document => Self::Document,
            Kind::Sticker => Self::Sticker,
        }
    }
}

pub fn attachment(content: &wa::Message) -> Option<Attachment> {
    let digest = |bytes: &Option<Vec<u8>>| bytes.as_deref()?.try_into().ok();
    macro_rules! read {
        ($field:ident, $kind:ident, $name:expr) => {
            if let Some(file) = content.$field.as_option() {
                let handle = Handle {
                    kind: Kind::$kind,
                    // The library puts it straight after the host's name, and the account's media token after that.
                    path: file.direct_path.clone().filter(|path| path.starts_with('/'))?,
                    key: digest(&file.media_key)?,
                    hash: digest(&file.file_sha256)?,
                    encrypted_hash: digest(&file.file_enc_sha256)?,
                };
                let name = content.document_message.as_option().and_then(|it| it.file_name.clone());
                return Some(Attachment {
                    handle: serde_json::to_string(&handle).ok()?,
                    name: name.unwrap_or_else(|| named($name, file.mimetype.as_deref())),
                    mime: file.mimetype.clone(),
                    size: file.file_length,
                });
            }
        };
    }
    read!(image_message, Image, "image");
    read!(video_message, Video, "video");
    read!(ptv_message, Video, "video");
    read!(audio_message, Audio, "audio");
    read!(document_message, Document, "document");
    read!(sticker_message, Sticker, "sticker");
    None
}

/// Only a document comes with a name.
fn named(stem: &str, mime: Option<&str>) -> String {
    let subtype = mime.and_then(|mime| mime.split(['/', ';']).nth(1)).map(str::trim);
    let ending = subtype.filter(|it| (1..=5).contains(&it.len()) && it.bytes().all(|it| it.is_ascii_alphanumeric()));
    ending.map_or_else(|| stem.into(), |ending| format!("{stem}.{ending}"))
}

impl<L: Library> Session<L> {
    pub async fn download(&self, attachment: Attachment, limit: u64) -> Result<Done, Error> {
        let Handle { kind, path, key, hash, encrypted_hash } =
            serde_json::from_str(&attachment.handle).map_err(|_| Error::permanent("that is no file of WhatsApp's"))?;
        let size = attachment.size.unwrap_or_default().min(limit);
        let source = DownloadParams::encrypted(path, &key, &hash, &encrypted_hash, size, kind.into());
        let overflowed = Arc::new(AtomicBool::new(false));
        let buffer = Capped { bytes: Default::default(), limit, overflowed: overflowed.clone() };
        let bytes = match self.library.download(&source, buffer).await {
            Ok(buffer) => buffer.bytes.into_inner(),
            Err(_) if overflowed.load(Ordering::Relaxed) => {
                return Err(Error::permanent(format_args!("the file is over the limit of {limit} bytes")));
            }
            Err(error) => return Err(failed(error).repeatable()),
        };
        let mime = attachment.mime.unwrap_or_else(|| "application/octet-stream".into());
        Ok(Done::File { file: File { name: attachment.name, mime, bytes } })
    }

    pub async fn upload(&self, chat: &Chat, file: File, key: &str) -> Result<Done, Error> {
        let (to, voice_note) = (identity::address(chat)?, file.voice_note());
        // A phone shows nothing for a type that it cannot play, but can save any document.
        let kind = match file.mime.as_str() {
            _ if file.bytes.len() > MAX_INLINE_BYTES => Kind::Document,
            "image/jpeg" | "image/png" => Kind::Image,
            "video/mp4" => Kind::Video,
            File::VOICE_NOTE | "audio/mpeg" | "audio/mp4" | "audio/aac" => Kind::Audio,
            _ => Kind::Document,
        };
        let stored = self.library.upload(file.bytes, kind.into()).await.map_err(|error| failed(error).repeatable())?;
        let context_info = self.context(chat, None).map(MessageField::some).unwrap_or_default();
        macro_rules! message {
            ($field:ident: $type:ident { $($own:tt)* }) => {
                wa::Message {
                    $field: MessageField::some(wa::message::$type {
                        url: Some(stored.url),
                        direct_path: Some(stored.direct_path),
                        media_key: Some(stored.media_key.into()),
                        media_key_timestamp: Some(stored.media_key_timestamp),
                        file_sha256: Some(stored.file_sha256.into()),
                        file_enc_sha256: Some(stored.file_enc_sha256.into()),
                        file_length: Some(stored.file_length),
                        mimetype: Some(file.mime),
                        context_info,
                        $($own)*
                        ..Default::default()
                    }),
                    ..Default::default()
                }
            };
        }
        let message = match kind {
            Kind::Image => message!(image_message: ImageMessage {}),
            Kind::Video => message!(video_message: VideoMessage { streaming_sidecar: stored.streaming_sidecar, }),
            Kind::Audio => message!(audio_message: AudioMessage {
                streaming_sidecar: stored.streaming_sidecar,
                ptt: Some(voice_note.is_some()),
                seconds: voice_note.and_then(|length| length.as_millis().div_ceil(1000).try_into().ok()),
            }),
            Kind::Document | Kind::Sticker => {
                message!(document_message: DocumentMessage { file_name: Some(file.name), })
            }
        };
        self.post(to, message, key).await
    }
}
