//! One connection, from its dial to its failure.

use std::{convert::Infallible, time::Duration};

use openclaw_channels::{Error, Event, Inbox};
use tokio::sync::{Notify, mpsc};

use crate::{
    WARNING, WhatsApp,
    ears::Batch,
    library::Library,
    refusal::Refusal,
    session::{Connection, Opened, Session, device_folder},
};

pub async fn run<L: Library>(account: &WhatsApp<L>, inbox: &dyn Inbox) -> Result<Infallible, Error> {
    let folder = device_folder(&account.state_dir);
    if let Some(refusal) = Refusal::in_force(&folder) {
        return Err(refusal.error);
    }
    let opened = Opened::<L>::new(&account.config, &folder).await?;
    let session = opened.session.clone();
    session.me()?;
    account.session.set(session.clone()).map_err(|_| Error::permanent("a process listens only once"))?;

    let ((mut connection, batches), is_up) = (opened.dial(), Notify::new());
    let failure = tokio::select! {
        // WhatsApp's own reason says more than the ping that it fails.
        biased;
        failure = watch(&mut connection, &is_up) => failure,
        failure = receive(&session, batches, inbox) => failure,
        failure = pulse(&session, &is_up, account.ping, inbox) => failure,
    };
    connection.close().await;
    failure
}

async fn watch<L: Library>(connection: &mut Connection<L>, is_up: &Notify) -> Result<Infallible, Error> {
    loop {
        connection.connected().await?;
        is_up.notify_one();
    }
}

/// Ends at the first message that is not stored. WhatsApp then hands that over again, and all after it, in order.
async fn receive<L: Library>(
    session: &Session<L>,
    mut batches: mpsc::Receiver<Batch>,
    inbox: &dyn Inbox,
) -> Result<Infallible, Error> {
    while let Some(Batch { messages, stored }) = batches.recv().await {
        for inbound in &messages {
            if let Some(message) = session.read(inbound).await? {
                inbox.deliver(Event::Message(Box::new(message)), None).await?;
            }
        }
        let _ = stored.send(());
    }
    std::future::pending().await
}

async fn pulse<L: Library>(
    session: &Session<L>,
    is_up: &Notify,
    every: Duration,
    inbox: &dyn Inbox,
) -> Result<Infallible, Error> {
    is_up.notified().await;
    eprintln!("{WARNING}");
    // The library goes online as it connects, and a phone stays silent while one of its linked devices is.
    if session.config.is_personal()
        && let Err(error) = session.library.appear_offline().await
    {
        log::warn!("cannot appear offline: {error}");
    }
    loop {
        inbox.alive();
        tokio::time::sleep(every).await;
        let silent = |error| Error::passing(format_args!("WhatsApp did not answer a ping: {error}"));
        session.library.ping(2 * every).await.map_err(silent)?;
    }
}
