//! The far side of the seam: whatsapp-rust's own client. It holds as little as can be, since no test gets it past
//! the handshake.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use openclaw_channels::{Error, async_trait};
use tokio::sync::Mutex;
use whatsapp_rust::{
    Jid, SendOptions, UploadOptions,
    anyhow::{Context, Result},
    download::{DownloadParams, MediaType},
    prelude::{Bot, Event, EventHandler, EventInterest, EventKind, wa},
    store::{SqliteStore, SqliteStoreConfig, Synchronous},
    wacore::{
        iq::{devices::RemoveCompanionDeviceSpec, keepalive::KeepaliveSpec},
        store::DevicePropsOverride,
    },
};

use crate::{
    config::Config,
    dial::Dialer,
    ears::Ears,
    library::{Capped, Library, Me, Uploaded},
    refusal::RATE_LIMIT_WAIT,
};

/// As the phone lists it.
const DEVICE_NAME: &str = "OpenClaw";

pub struct Client {
    /// `run` takes it.
    bot: Mutex<Option<Bot>>,
    client: Arc<whatsapp_rust::Client>,
    dialer: Dialer,
}

/// WhatsApp ends the connection on which a device was paired, and the link is complete only on the next.
struct RedialOncePaired(Arc<AtomicBool>);

impl EventHandler for RedialOncePaired {
    fn handle_event(&self, _: Arc<Event>) {
        self.0.store(true, Ordering::Relaxed);
    }

    fn interest(&self) -> EventInterest {
        EventInterest::of(&[EventKind::PairSuccess])
    }
}

#[async_trait]
impl Library for Client {
    async fn open(config: &Config, folder: &Path, ears: Ears) -> Result<Self> {
        let path = folder.join("whatsapp.db");
        // A message waits there, decrypted, until the supervisor has it. The default would lose it with the power.
        let durable = SqliteStoreConfig { synchronous: Synchronous::Full, ..SqliteStoreConfig::default() };
        let store = SqliteStore::with_config(path.to_str().context("the path is not UTF-8")?, durable).await?;
        let dialer = Dialer::new(config)?;
        let bot = Bot::builder()
            .with_backend(store)
            .with_transport_factory(dialer.clone())
            .with_http_client(dialer.clone())
            .with_device_props(DevicePropsOverride::new().with_os(DEVICE_NAME))
            .with_event_handler(ears.clone())
            .with_inbound_durability_hook(ears)
            .skip_history_sync()
            .build()
            .await?;
        let client = bot.client();
        // The supervisor does the retrying, so that it knows of every failure.
        client.enable_auto_reconnect.store(false, Ordering::Relaxed);
        client.subscribe_handler(Arc::new(RedialOncePaired(client.enable_auto_reconnect.clone()))).detach();
        Ok(Self { bot: Mutex::new(Some(bot)), client, dialer })
    }

    fn me(&self) -> Option<Me> {
        Me::new(&self.client.pn()?, self.client.lid().as_ref())
    }

    async fn run(&self) -> Error {
        let bot = self.bot.lock().await.take();
        if let Some(bot) = bot {
            bot.run().await;
        }
        // A 429 on the stream has no event. With no retries of its own, nothing else raises the library's count.
        if self.client.stats().reconnect_errors > 0 {
            return Error::rate_limited(RATE_LIMIT_WAIT);
        }
        Error::passing(self.dialer.failure().unwrap_or("the connection to WhatsApp ended, or its handshake failed"))
    }

    async fn stop(&self) {
        self.client.disconnect().await;
    }

    async fn ping(&self, deadline: Duration) -> Result<()> {
        self.client.execute(KeepaliveSpec::with_timeout(deadline)).await?;
        Ok(())
    }

    async fn send(&self, to: Jid, message: wa::Message, id: &str) -> Result<()> {
        self.client.send_message_with_options(to, message, SendOptions::default().with_message_id(id)).await?;
        Ok(())
    }

    async fn typing(&self, chat: &Jid) -> Result<()> {
        Ok(self.client.chatstate().send_composing(chat).await?)
    }

    async fn mark_read(&self, chat: &Jid, sender: Option<&Jid>, id: &str) -> Result<()> {
        self.client.mark_as_read(chat, sender, &[id]).await
    }

    async fn appear_offline(&self) -> Result<()> {
        Ok(self.client.presence().set_unavailable().await?)
    }

    async fn upload(&self, bytes: Vec<u8>, kind: MediaType) -> Result<Uploaded> {
        let file = self.client.upload(bytes, kind, UploadOptions::new()).await?;
        Ok(Uploaded {
            url: file.url,
            direct_path: file.direct_path,
            media_key: file.media_key,
            media_key_timestamp: file.media_key_timestamp,
            file_sha256: file.file_sha256,
            file_enc_sha256: file.file_enc_sha256,
            file_length: file.file_length,
            streaming_sidecar: file.streaming_sidecar,
        })
    }

    async fn download(&self, file: &DownloadParams, into: Capped) -> Result<Capped> {
        self.client.download_to_writer(file, into).await
    }

    async fn twin(&self, person: &Jid) -> Result<Option<Jid>> {
        let entry = self.client.get_lid_pn_entry(person).await?;
        Ok(entry.map(|entry| if person.is_lid() { Jid::pn(&*entry.phone_number) } else { Jid::lid(&*entry.lid) }))
    }

    async fn unlink(&self) -> Result<()> {
        // The library's own `logout` does not say whether this worked.
        let device = self.client.pn().context("the device is not linked")?;
        Ok(self.client.execute(RemoveCompanionDeviceSpec::new(&device)).await?)
    }
}
