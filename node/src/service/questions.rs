//! Puts a connection to an unlisted public host to the supervisor's gate.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::FutureExt;
use serde_json::json;
use tokio::sync::watch;

use super::wire::{self, HostQuestion, Order};
use super::{audit, takes_approvals};
use crate::HostGate;
use crate::daemon::{Host, Link};

/// How long a question waits for a lost supervisor to come back.
const PATIENCE: Duration = Duration::from_secs(60);

/// The connection over which work came last. A run outlives the one that started it.
#[derive(Default)]
pub(super) struct Line(watch::Sender<Option<Link>>);

struct Gate {
    host: Arc<Host>,
    cell: String,
    line: watch::Receiver<Option<Link>>,
}

impl Line {
    pub fn follow(&self, link: &Link) {
        if is_open(link) {
            self.0.send_replace(Some(link.clone()));
        }
    }

    pub fn gate(&self, host: Arc<Host>, order: &Order) -> Arc<dyn HostGate> {
        Arc::new(Gate { host, cell: order.name(), line: self.0.subscribe() })
    }
}

fn is_open(link: &Link) -> bool {
    link.closed().now_or_never().is_none()
}

impl Gate {
    async fn link(&self) -> Option<Link> {
        let mut line = self.line.clone();
        if !line.borrow().as_ref().is_some_and(Link::is_ours) {
            return None;
        }
        let open = line.wait_for(|link| link.as_ref().is_some_and(is_open));
        tokio::time::timeout(PATIENCE, open).await.ok()?.ok()?.clone()
    }
}

#[async_trait]
impl HostGate for Gate {
    async fn allow(&self, host: &str, port: u16) -> Result<(), String> {
        let unlisted = |why: &str| format!("it is not in the node's `sandbox.hosts`, and {why}");
        if !takes_approvals(&self.host) {
            return Err(unlisted("the node takes no approvals"));
        }
        let link = self.link().await.ok_or_else(|| unlisted("nobody can be asked"))?;
        let question = HostQuestion { cell: self.cell.clone(), host: host.to_owned(), port };
        let answer = async { wire::receive::<Result<(), String>>(&mut link.open(wire::HOST, json!(question))?).await };
        let answer = answer.await.map_err(|error| unlisted(&format!("the supervisor did not answer ({error})")))?;
        audit(&self.host, json!({"event": "host", "host": host, "port": port, "allowed": answer.is_ok()}));
        answer
    }
}
