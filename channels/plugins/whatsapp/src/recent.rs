//! The newest messages. A reply must carry what it quotes, and a receipt must name the sender.

use std::{
    collections::VecDeque,
    sync::{Mutex, MutexGuard, PoisonError},
};

use whatsapp_rust::Jid;

const KEPT: usize = 1000;
pub const MAX_QUOTED_CHARS: usize = 500;

#[derive(Clone)]
pub struct Seen {
    /// The chat's id, as the supervisor knows it.
    pub chat: String,
    pub id: String,
    /// The chat and the sender, as the message named them.
    pub from: Jid,
    pub sender: Jid,
    pub text: String,
    /// After how many seconds it disappears.
    pub expiration: Option<u32>,
    pub is_read: bool,
}

#[derive(Default)]
pub struct Recent(Mutex<VecDeque<Seen>>);

impl Recent {
    pub fn add(&self, seen: Seen) {
        let mut all = self.lock();
        if all.len() == KEPT {
            all.pop_front();
        }
        all.push_back(seen);
    }

    /// The first with that id, as for the supervisor: a sender picks the id, and can pick somebody else's.
    pub fn find(&self, chat: &str, id: &str) -> Option<Seen> {
        self.lock().iter().find(|seen| seen.chat == chat && seen.id == id).cloned()
    }

    pub fn expiration(&self, chat: &str) -> Option<u32> {
        self.lock().iter().rfind(|seen| seen.chat == chat)?.expiration
    }

    /// The chat's newest message, unless this has returned it before.
    pub fn take_unread(&self, chat: &str) -> Option<Seen> {
        let mut all = self.lock();
        let newest = all.iter_mut().rfind(|seen| seen.chat == chat)?;
        (!std::mem::replace(&mut newest.is_read, true)).then(|| newest.clone())
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Seen>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
