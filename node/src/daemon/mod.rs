//! The daemon that offers this machine to a supervisor. It only dials out.

mod capability;
mod cli;
mod config;
mod dialer;
mod doctor;
mod health;
mod host;
mod link;
mod pairing;
mod work;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
pub use capability::{Call, Capability};
pub use cli::main;
pub use config::{FileAccess, NodeConfig};
use dialer::Dialer;
pub use host::Host;
pub use link::Link;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use work::Work;

use crate::logs::{self, Milestone};
use crate::service::Service;
use crate::transfer::Transfer;

/// For cancelled work to report how it ended. Keepers end their trees when we exit, whatever happens.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

fn capabilities(host: &Arc<Host>) -> Result<Vec<Arc<dyn Capability>>> {
    let browser = crate::browser::Service::new(host.clone());
    Ok(vec![Arc::new(Service::new(host.clone())?), Arc::new(Transfer::new(host.clone())), Arc::new(browser)])
}

/// Serves until a signal says to stop, or the gateway will not have this node.
async fn serve(host: Arc<Host>, dialer: Dialer, health: Option<SocketAddr>) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let work = Work::new(host.clone(), capabilities(&host)?);
    if let Some(address) = health {
        health::start(address, work.clone()).await?;
    }

    logs::mark(Milestone::Started, concat!("openclaw-node ", env!("CARGO_PKG_VERSION"), " has started"));
    let linked = dialer.stay_connected(work.clone());
    let signalled = async {
        loop {
            tokio::select! {
                _ = hangup.recv() => host.reload(),
                _ = interrupt.recv() => return,
                _ = terminate.recv() => break,
            }
        }
        tokio::select! {
            () = work.drain(Duration::from_secs(host.config().drain_seconds.into())) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    tokio::pin!(linked);
    let refusal = tokio::select! {
        refusal = &mut linked => Some(refusal),
        () = signalled => None,
    };
    tracing::info!("stopping");
    // The link stays up meanwhile, for the last results.
    tokio::select! {
        _ = timeout(STOP_TIMEOUT, work.stop()) => {}
        _ = &mut linked, if refusal.is_none() => {}
    }
    refusal.map_or(Ok(()), Err)
}
