//! Who may hold a connection. Other machines cannot crowd out loopback, and one stranger cannot crowd out them.

use std::collections::HashMap;
use std::io::Write;
use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::gateway::stream::Allowance;

/// Over loopback, and as many again from other machines.
const MAX_CONNECTIONS: usize = 4096;
/// From one other machine, that have shown no credential yet.
const MAX_STRANGERS: usize = 256;
const WARNING_PAUSE: Duration = Duration::from_secs(60);

pub struct Room {
    own: Arc<Semaphore>,
    others: Arc<Semaphore>,
    strangers: HashMap<IpAddr, Weak<Semaphore>>,
    warned_at: Option<Instant>,
}

pub struct Seat {
    pub place: OwnedSemaphorePermit,
    pub allowance: Allowance,
}

impl Room {
    pub fn new() -> Self {
        let [own, others] = [(); 2].map(|()| Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        Self { own, others, strangers: HashMap::new(), warned_at: None }
    }

    /// The error names the limit that was reached.
    pub fn admit(&mut self, address: IpAddr) -> Result<Seat, String> {
        let is_own = address.to_canonical().is_loopback();
        let place = if is_own { &self.own } else { &self.others }.clone().try_acquire_owned();
        let place = place.map_err(|_| format!("the gateway holds {MAX_CONNECTIONS} connections already"))?;
        let stranger = (!is_own).then(|| self.strangers_from(address).try_acquire_owned()).transpose();
        let stranger = stranger.map_err(|_| format!("{MAX_STRANGERS} connections from there have not signed in"))?;
        Ok(Seat { place, allowance: Allowance::new(stranger) })
    }

    /// Waits for nothing, so the peer may miss the reason.
    pub fn turn_away(&mut self, stream: TcpStream, address: IpAddr, limit: &str) {
        if self.warned_at.is_none_or(|at| at.elapsed() > WARNING_PAUSE) {
            self.warned_at = Some(Instant::now());
            tracing::warn!("refused {address}: {limit}");
        }
        let response = format!("HTTP/1.1 503 Service Unavailable\r\ncontent-length: {}\r\n\r\n{limit}", limit.len());
        let _ = stream.into_std().and_then(|mut stream| stream.write_all(response.as_bytes()));
    }

    fn strangers_from(&mut self, address: IpAddr) -> Arc<Semaphore> {
        self.strangers.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let places = Arc::new(Semaphore::new(MAX_STRANGERS));
            self.strangers.retain(|_, places| places.strong_count() > 0);
            self.strangers.insert(address, Arc::downgrade(&places));
            places
        })
    }
}
