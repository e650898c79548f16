//! A turn's claim on the global limit, which it gives up while it waits for a person.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Seat {
    slots: Arc<Semaphore>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slot: Option<OwnedSemaphorePermit>,
    /// A turn can wait for several answers at once.
    absences: usize,
    left: bool,
}

struct Absence<'a>(&'a Seat);

impl Drop for Absence<'_> {
    fn drop(&mut self) {
        self.0.state.lock().absences -= 1;
    }
}

impl Seat {
    pub(super) fn new(slots: Arc<Semaphore>) -> Self {
        Self { slots, state: Mutex::default() }
    }

    /// For work that is no turn.
    pub fn none() -> Self {
        Self { slots: Arc::new(Semaphore::new(0)), state: Mutex::new(State { left: true, ..State::default() }) }
    }

    pub async fn take(&self) {
        let wanted = |state: &State| state.slot.is_none() && state.absences == 0 && !state.left;
        if wanted(&self.state.lock()) {
            let slot = self.slots.clone().acquire_owned().await.ok();
            let mut state = self.state.lock();
            if wanted(&state) {
                state.slot = slot;
            }
        }
    }

    pub async fn vacate_during<T>(&self, wait: impl Future<Output = T>) -> T {
        let absence = {
            let mut state = self.state.lock();
            (state.slot, state.absences) = (None, state.absences + 1);
            Absence(self)
        };
        let answer = wait.await;
        drop(absence);
        self.take().await;
        answer
    }

    /// For good, though a question that the turn's processes raised may still be open.
    pub fn leave(&self) {
        let mut state = self.state.lock();
        (state.slot, state.left) = (None, true);
    }
}
