//! For a platform that hands each event over once, whether or not it could be stored.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Error, Event, Inbox};

/// The event whose commit failed or was cut off. It outlives the link.
#[derive(Default)]
pub struct Unstored(Mutex<Option<Event>>);

impl Unstored {
    pub async fn deliver(&self, event: Event, inbox: &dyn Inbox) -> Result<(), Error> {
        *self.event() = Some(event);
        self.catch_up(inbox).await
    }

    /// Call it before connecting, so that no more is taken from the platform while nothing can be stored.
    pub async fn catch_up(&self, inbox: &dyn Inbox) -> Result<(), Error> {
        let Some(event) = self.event().clone() else { return Ok(()) };
        inbox.deliver(event, None).await?;
        *self.event() = None;
        Ok(())
    }

    fn event(&self) -> MutexGuard<'_, Option<Event>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
