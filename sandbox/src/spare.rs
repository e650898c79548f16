//! One keeper started ahead. Loading our binary is the largest part of a start, and commands come in runs.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::runtime::{Handle, Id};
use tokio::sync::oneshot;

use crate::Error;
use crate::child::Keeper;

/// Long enough for a model to think of its next command. After that an idle daemon has no child.
const KEPT_FOR: Duration = Duration::from_secs(15);

/// How to ask the task that holds the spare, and the runtime to which its handles belong.
type Holder = (Id, oneshot::Sender<oneshot::Sender<Keeper>>);

static HOLDER: Mutex<Option<Holder>> = Mutex::new(None);

fn replace(holder: Option<Holder>) -> Option<Holder> {
    std::mem::replace(&mut HOLDER.lock().unwrap_or_else(PoisonError::into_inner), holder)
}

/// The spare if there is one, else a new keeper.
pub(crate) async fn take() -> Result<Keeper, Error> {
    let (handover, spare) = oneshot::channel();
    match replace(None).filter(|(runtime, _)| *runtime == Handle::current().id()) {
        Some((_, holder)) => drop(holder.send(handover)),
        None => drop(handover),
    }
    spare.await.or_else(|_| Keeper::start())
}

pub(crate) fn prepare() {
    let (holder, asked) = oneshot::channel();
    replace(Some((Handle::current().id(), holder)));
    tokio::spawn(async move {
        // If this fails, so will the next start, which has someone to tell.
        let Ok(mut keeper) = Keeper::start() else { return };
        let unwanted = match tokio::time::timeout(KEPT_FOR, asked).await {
            Ok(Ok(handover)) if keeper.is_alive() => handover.send(keeper).err(),
            _ => Some(keeper),
        };
        if let Some(keeper) = unwanted {
            keeper.finish(None).await;
        }
    });
}

/// Whoever stops a tree expects no process to be left.
pub(crate) fn dismiss() {
    replace(None);
}
