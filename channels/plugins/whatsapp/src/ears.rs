//! Where the library leaves what it hears.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use openclaw_channels::async_trait;
use tokio::sync::{mpsc, oneshot};
use whatsapp_rust::{
    Client, InboundDurabilityHook,
    anyhow::{Context, Result},
    prelude::{Event, EventHandler, EventInterest, EventKind, InboundMessage},
};

const QUEUE: usize = 256;

#[derive(Clone)]
pub struct Ears {
    events: mpsc::Sender<Arc<Event>>,
    batches: mpsc::Sender<Batch>,
    acks: Acks,
}

/// The other ends. Once `batches` is dropped, no message is acknowledged.
pub(crate) struct Heard {
    /// Of the connection and the login.
    pub events: mpsc::Receiver<Arc<Event>>,
    pub batches: mpsc::Receiver<Batch>,
}

pub(crate) struct Batch {
    pub messages: Vec<InboundMessage>,
    pub stored: oneshot::Sender<()>,
}

/// By message id, the sends that wait for WhatsApp's answer: nothing, or the code of a refusal.
#[derive(Clone, Default)]
pub(crate) struct Acks(Arc<Mutex<HashMap<String, oneshot::Sender<Option<String>>>>>);

impl Acks {
    pub fn expect(&self, id: &str) -> oneshot::Receiver<Option<String>> {
        let (sender, receiver) = oneshot::channel();
        let mut waiting = self.lock();
        waiting.retain(|_, sender| !sender.is_closed());
        waiting.insert(id.into(), sender);
        receiver
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, oneshot::Sender<Option<String>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ears {
    pub(crate) fn new(acks: Acks) -> (Self, Heard) {
        let ((events, heard_events), (batches, heard_batches)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
        (Self { events, batches, acks }, Heard { events: heard_events, batches: heard_batches })
    }

    /// Returns once the supervisor has all of them on disk. Only then does the library tell WhatsApp.
    pub async fn commit(&self, messages: &[InboundMessage]) -> Result<()> {
        let (stored, is_stored) = oneshot::channel();
        // If nobody takes it, its sender is dropped.
        let _ = self.batches.send(Batch { messages: messages.to_vec(), stored }).await;
        is_stored.await.context("the supervisor has not stored it")
    }
}

#[async_trait]
impl InboundDurabilityHook for Ears {
    async fn on_messages(&self, _: Arc<Client>, batch: &[InboundMessage]) -> Result<()> {
        self.commit(batch).await
    }
}

impl EventHandler for Ears {
    fn handle_event(&self, event: Arc<Event>) {
        match &*event {
            Event::ServerAck(ack) if ack.class.as_deref().is_none_or(|class| class == "message") => {
                if let Some(waiting) = self.acks.lock().remove(&ack.id) {
                    let _ = waiting.send(ack.error.clone());
                }
            }
            // What could not be decrypted and came from the phone instead passes no hook, and comes only once.
            Event::Messages(batch) if !batch.hook_committed => {
                let batch = Batch { messages: batch.messages.to_vec(), stored: oneshot::channel().0 };
                if self.batches.try_send(batch).is_err() {
                    log::warn!("a message that the phone passed on could not be taken, and is lost");
                }
            }
            Event::ServerAck(_) | Event::Messages(_) => {}
            // A connection has a handful of these. Whoever lets them pile up has stopped caring.
            _ => drop(self.events.try_send(event)),
        }
    }

    fn interest(&self) -> EventInterest {
        use EventKind::*;
        EventInterest::of(&[
            ClientOutdated,
            ConnectFailure,
            Connected,
            LoggedOut,
            Messages,
            PairError,
            PairPasskeyRequest,
            PairSuccess,
            PairingQrCode,
            PairingQrCodesExhausted,
            QrScannedWithoutMultidevice,
            ServerAck,
            StreamReplaced,
            TemporaryBan,
        ])
    }
}
