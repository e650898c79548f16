//! The plugin with a stand-in for the library's client, for the black-box tests.
//!
//! The library shakes hands only with a server that holds WhatsApp's key. This speaks plain JSON to the fake in
//! `tests/src/platforms/whatsapp.rs` instead, through the plugin's own dialer. Envelopes, events, messages and the
//! encryption of files are the library's.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use openclaw_channel_whatsapp::{
    config::Config,
    dial::Dialer,
    ears::Ears,
    library::{Capped, Library, Me, Uploaded},
};
use openclaw_channels::{Error, async_trait};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use whatsapp_rust::{
    IqError, Jid, NodeBuilder,
    anyhow::{Context, Result, bail},
    chrono::TimeDelta,
    download::{DownloadParams, DownloadUtils, Downloadable, MediaType},
    prelude::{BatchOrigin, Event, EventHandler, InboundMessage, MessageBatch, MessageField, wa},
    transport::{Transport, TransportEvent, TransportFactory},
    wacore::{messages::parse_message_info, types::events, upload::encrypt_media},
};

const NUMBER: &str = "15550100000";
const LID: &str = "900000000000000";

#[tokio::main(worker_threads = 2)]
async fn main() {
    openclaw_channel_whatsapp::serve::<StandIn>().await;
}

struct StandIn {
    folder: PathBuf,
    dialer: Dialer,
    ears: Ears,
    link: OnceLock<Arc<dyn Transport>>,
    serial: AtomicU64,
    calls: Mutex<HashMap<u64, oneshot::Sender<Value>>>,
    /// Encrypted, by path.
    files: Mutex<HashMap<String, Vec<u8>>>,
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn owned(value: &Value) -> Option<String> {
    value.as_str().map(String::from)
}

impl StandIn {
    async fn write(&self, frame: Value) -> Result<()> {
        self.link.get().context("not connected")?.send(frame.to_string().into()).await
    }

    async fn call(&self, mut frame: Value) -> Result<Value> {
        let (number, (sender, answer)) = (self.serial.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.calls.lock().expect("no panic").insert(number, sender);
        frame["call"] = number.into();
        self.write(frame).await?;
        let answer = answer.await?;
        if let Some(code) = answer["error"].as_u64() {
            let backoff = answer["backoff"].as_u64().map(u32::try_from).transpose()?;
            bail!(IqError::ServerError { code: code.try_into()?, text: String::new(), error_type: None, backoff });
        }
        Ok(answer)
    }

    async fn converse(&self) -> Result<()> {
        let (link, frames) = self.dialer.create_transport().await?;
        let _ = self.link.set(link);
        self.write(json!({ "method": "hello", "linked": self.me().is_some() })).await?;
        let (arrived, mut waiting) = mpsc::unbounded_channel();
        let read = async {
            loop {
                let frame: Value = match frames.recv().await? {
                    TransportEvent::Connected => continue,
                    TransportEvent::DataReceived(bytes) => serde_json::from_slice(&bytes)?,
                    TransportEvent::Disconnected(reason) => bail!("{reason}"),
                };
                if let Some(number) = frame["call"].as_u64() {
                    let caller = self.calls.lock().expect("no panic").remove(&number);
                    let _ = caller.context("no such call")?.send(frame);
                } else if frame["event"] == "message" {
                    arrived.send(self.message(&frame)?)?;
                } else {
                    self.dispatch(self.event(&frame)?);
                }
            }
        };
        // As the library does: no receipt without the hook's consent, and on to the next either way.
        let commit = async {
            while let Some(message) = waiting.recv().await {
                if self.ears.commit(std::slice::from_ref(&message)).await.is_ok() {
                    self.write(json!({ "method": "receipt", "id": message.info.id })).await?;
                    let batch = MessageBatch::builder().messages(Arc::from([message])).origin(BatchOrigin::Live);
                    self.dispatch(Event::Messages(batch.hook_committed(true).build()));
                }
            }
            Ok(())
        };
        tokio::select! {
            ended = read => ended,
            ended = commit => ended,
        }
    }

    fn dispatch(&self, event: Event) {
        if self.ears.interest().wants(event.kind()) {
            self.ears.handle_event(Arc::new(event));
        }
    }

    fn event(&self, frame: &Value) -> Result<Event> {
        Ok(match text(&frame["event"]) {
            "connected" => Event::Connected(events::Connected::builder().build()),
            "qr" => Event::PairingQrCode(
                events::PairingQrCode::builder()
                    .code(text(&frame["code"]).into())
                    .timeout(Duration::from_secs(60))
                    .build(),
            ),
            "expired" => {
                Event::PairingQrCodesExhausted(events::PairingQrCodesExhausted::builder().disconnected(true).build())
            }
            "paired" => {
                std::fs::write(self.folder.join("keys"), "")?;
                let paired = events::PairSuccess::builder().id(Jid::pn_device(NUMBER, 7)).lid(Jid::lid_device(LID, 7));
                Event::PairSuccess(paired.business_name(String::new()).platform("android".into()).build())
            }
            "loggedOut" => Event::LoggedOut(
                events::LoggedOut::builder().on_connect(false).reason(events::ConnectFailureReason::LoggedOut).build(),
            ),
            "banned" => Event::TemporaryBan(
                events::TemporaryBan::builder()
                    .code(events::TempBanReason::BlockedByUsers)
                    .expire(TimeDelta::days(1))
                    .build(),
            ),
            "replaced" => Event::StreamReplaced(events::StreamReplaced::builder().build()),
            "ack" => {
                let ack = events::ServerAck::builder().id(text(&frame["id"]).into()).class("message".into());
                Event::ServerAck(ack.maybe_error(owned(&frame["error"])).build())
            }
            "resent" => {
                let batch = MessageBatch::builder().messages(Arc::from([self.message(frame)?]));
                Event::Messages(batch.origin(BatchOrigin::Live).build())
            }
            other => bail!("no event {other}"),
        })
    }

    fn message(&self, frame: &Value) -> Result<InboundMessage> {
        let mut stanza = NodeBuilder::new("message");
        for name in ["id", "from", "participant", "addressing_mode", "participant_pn", "sender_pn", "notify", "t"] {
            if let Some(value) = frame[name].as_str() {
                stanza = stanza.attr(name, value);
            }
        }
        let info = parse_message_info(&stanza.build().as_node_ref(), &Jid::pn(NUMBER), Some(&Jid::lid(LID)))?;
        let context_info = MessageField::some(wa::ContextInfo {
            mentioned_jid: owned(&frame["mention"]).into_iter().collect(),
            stanza_id: owned(&frame["quote"]["id"]),
            participant: owned(&frame["quote"]["participant"]),
            ..Default::default()
        });
        let (mut message, words, file) = (wa::Message::default(), owned(&frame["text"]), &frame["file"]);
        macro_rules! with_file {
            ($field:ident: $type:ident, $kind:ident { $($own:tt)* }) => {{
                let stored = self.keep(&BASE64_STANDARD.decode(text(&file["bytes"]))?, MediaType::$kind)?;
                message.$field = MessageField::some(wa::message::$type {
                    direct_path: Some(stored.direct_path),
                    media_key: Some(stored.media_key.into()),
                    file_sha256: Some(stored.file_sha256.into()),
                    file_enc_sha256: Some(stored.file_enc_sha256.into()),
                    // A false one, so that only the download finds a file too large.
                    file_length: Some(1),
                    mimetype: owned(&file["mime"]),
                    caption: words,
                    context_info,
                    $($own)*
                    ..Default::default()
                });
            }};
        }
        match file["mime"].as_str() {
            Some("image/png") => with_file!(image_message: ImageMessage, Image {}),
            Some(_) => with_file!(document_message: DocumentMessage, Document { file_name: owned(&file["name"]), }),
            None => {
                let extended = wa::message::ExtendedTextMessage { text: words, context_info, ..Default::default() };
                message.extended_text_message = MessageField::some(extended);
            }
        }
        Ok(InboundMessage::builder().message(Arc::new(message)).info(Arc::new(info)).build())
    }

    fn keep(&self, bytes: &[u8], kind: MediaType) -> Result<Uploaded> {
        let (file, path) = (encrypt_media(bytes, kind)?, format!("/v/{}", self.serial.fetch_add(1, Ordering::Relaxed)));
        self.files.lock().expect("no panic").insert(path.clone(), file.data_to_upload);
        Ok(Uploaded {
            url: format!("https://media.invalid{path}"),
            direct_path: path,
            media_key: file.media_key,
            media_key_timestamp: 1,
            file_sha256: file.file_sha256,
            file_enc_sha256: file.file_enc_sha256,
            file_length: bytes.len() as u64,
            streaming_sidecar: file.streaming_sidecar,
        })
    }

    /// As its recipient would: with nothing but what the message says.
    fn decrypt(&self, file: &dyn Downloadable, into: &mut impl std::io::Write) -> Result<u64> {
        let files = self.files.lock().expect("no panic");
        let encrypted = file.direct_path().and_then(|path| files.get(path)).context("no such file")?;
        DownloadUtils::decrypt_stream_to_writer(
            &encrypted[..],
            file.media_key().context("no key")?,
            file.app_info(),
            into,
        )
    }
}

#[async_trait]
impl Library for StandIn {
    async fn open(config: &Config, folder: &Path, ears: Ears) -> Result<Self> {
        let (link, serial, calls, files) = Default::default();
        Ok(Self { folder: folder.into(), dialer: Dialer::new(config)?, ears, link, serial, calls, files })
    }

    fn me(&self) -> Option<Me> {
        let is_linked = std::env::args().any(|it| it == "--linked") || self.folder.join("keys").exists();
        Me::new(&Jid::pn_device(NUMBER, 7), Some(&Jid::lid_device(LID, 7))).filter(|_| is_linked)
    }

    async fn run(&self) -> Error {
        Error::passing(self.converse().await.map_or_else(|error| format!("{error:#}"), |()| "it ended".into()))
    }

    async fn stop(&self) {
        if let Some(link) = self.link.get() {
            link.disconnect().await;
        }
    }

    async fn ping(&self, deadline: Duration) -> Result<()> {
        tokio::time::timeout(deadline, self.call(json!({ "method": "ping" }))).await?.map(drop)
    }

    async fn send(&self, to: Jid, message: wa::Message, id: &str) -> Result<()> {
        macro_rules! first_of {
            ($($field:ident),*) => { None$(.or(message.$field.as_option().map(|it| it as &dyn Downloadable)))* };
        }
        let mut frame = json!({ "method": "send", "to": to.to_string(), "id": id, "message": message });
        if let Some(file) = first_of!(image_message, video_message, audio_message, document_message) {
            let mut bytes = Vec::new();
            self.decrypt(file, &mut bytes)?;
            frame["bytes"] = BASE64_STANDARD.encode(bytes).into();
        }
        self.call(frame).await.map(drop)
    }

    async fn typing(&self, chat: &Jid) -> Result<()> {
        self.write(json!({ "method": "typing", "to": chat.to_string() })).await
    }

    async fn mark_read(&self, chat: &Jid, sender: Option<&Jid>, id: &str) -> Result<()> {
        let participant = sender.map(Jid::to_string);
        self.write(json!({ "method": "read", "to": chat.to_string(), "participant": participant, "id": id })).await
    }

    async fn appear_offline(&self) -> Result<()> {
        self.write(json!({ "method": "offline" })).await
    }

    async fn upload(&self, bytes: Vec<u8>, kind: MediaType) -> Result<Uploaded> {
        self.keep(&bytes, kind)
    }

    async fn download(&self, file: &DownloadParams, mut into: Capped) -> Result<Capped> {
        self.decrypt(file, &mut into).map(|_| into)
    }

    async fn twin(&self, _: &Jid) -> Result<Option<Jid>> {
        Ok(None)
    }

    async fn unlink(&self) -> Result<()> {
        self.call(json!({ "method": "unlink" })).await.map(drop)
    }
}
