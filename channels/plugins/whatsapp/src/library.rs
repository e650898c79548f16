//! The seam: all that is asked of whatsapp-rust's client, in that library's own types.

use std::{
    io::{self, Cursor, Seek, SeekFrom, Write},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use openclaw_channels::{Error, async_trait};
use whatsapp_rust::{
    Jid,
    anyhow::Result,
    download::{DownloadParams, DownloadWriter, MediaType},
    prelude::wa,
};

pub use crate::identity::Me;
use crate::{config::Config, ears::Ears};

#[async_trait]
pub trait Library: Send + Sync + Sized + 'static {
    /// Opens the device whose keys are in `folder`, or makes one that is not linked. It does not dial.
    async fn open(config: &Config, folder: &Path, ears: Ears) -> Result<Self>;
    /// `None` until the device is linked.
    fn me(&self) -> Option<Me>;
    /// Holds one connection. A reason that WhatsApp gives for ending it arrives as an event first.
    async fn run(&self) -> Error;
    /// Saves the keys, and closes the connection.
    async fn stop(&self);
    async fn ping(&self, deadline: Duration) -> Result<()>;
    /// Returns once the message is written. WhatsApp's answer arrives as an event.
    async fn send(&self, to: Jid, message: wa::Message, id: &str) -> Result<()>;
    async fn typing(&self, chat: &Jid) -> Result<()>;
    /// `sender` is for a group.
    async fn mark_read(&self, chat: &Jid, sender: Option<&Jid>, id: &str) -> Result<()>;
    async fn appear_offline(&self) -> Result<()>;
    async fn upload(&self, bytes: Vec<u8>, kind: MediaType) -> Result<Uploaded>;
    async fn download(&self, file: &DownloadParams, into: Capped) -> Result<Capped>;
    /// The linked id of a number, or the number of a linked id, as WhatsApp or the account's phone last gave it.
    async fn twin(&self, person: &Jid) -> Result<Option<Jid>>;
    /// Takes this device off the account.
    async fn unlink(&self) -> Result<()>;
}

/// An encrypted file on WhatsApp's servers.
pub struct Uploaded {
    pub url: String,
    pub direct_path: String,
    pub media_key: [u8; 32],
    pub media_key_timestamp: i64,
    pub file_sha256: [u8; 32],
    pub file_enc_sha256: [u8; 32],
    pub file_length: u64,
    pub streaming_sidecar: Option<Vec<u8>>,
}

/// A buffer that refuses to grow past a limit, since the size that a sender states may be false.
pub struct Capped {
    pub(crate) bytes: Cursor<Vec<u8>>,
    pub(crate) limit: u64,
    /// The library keeps the buffer when a download fails.
    pub(crate) overflowed: Arc<AtomicBool>,
}

impl Write for Capped {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        if self.bytes.position().saturating_add(more.len() as u64) > self.limit {
            self.overflowed.store(true, Ordering::Relaxed);
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(more)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Capped {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.bytes.seek(to)
    }
}

impl DownloadWriter for Capped {
    fn truncate(&mut self, length: u64) -> io::Result<()> {
        self.bytes.get_mut().truncate(length.try_into().unwrap_or(usize::MAX));
        Ok(())
    }
}
