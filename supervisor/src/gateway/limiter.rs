//! Locks out an address that keeps failing to authenticate.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use ipnet::IpNet;
use openclaw_protocol::WireError;
use parking_lot::Mutex;
use serde_json::json;

use super::peer::Peer;
use crate::config::RateLimit;

const MAX_ADDRESSES: usize = 10_000;

#[derive(Default)]
pub struct Limiter(Mutex<HashMap<IpNet, Failures>>);

struct Failures {
    count: u32,
    /// The end of the window or, once there are too many, of the lockout.
    until: Instant,
}

impl Limiter {
    pub fn check(&self, limit: RateLimit, peer: &Peer) -> Result<(), WireError> {
        let addresses = self.0.lock();
        let locked = key(limit, peer)
            .and_then(|key| addresses.get(&key))
            .filter(|failures| failures.count >= limit.max_attempts.get());
        let Some(wait) = locked.and_then(|failures| failures.until.checked_duration_since(Instant::now())) else {
            return Ok(());
        };
        let message = format!("unauthorized: too many failed attempts; try again in {} s", wait.as_secs() + 1);
        let refusal = WireError::invalid(message).with_details(json!({"code": "AUTH_RATE_LIMITED"}));
        Err(WireError { retryable: true, retry_after_ms: wait.as_millis().try_into().ok(), ..refusal })
    }

    pub fn count_failure(&self, limit: RateLimit, peer: &Peer) {
        let Some(key) = key(limit, peer) else { return };
        let (now, mut addresses) = (Instant::now(), self.0.lock());
        addresses.retain(|_, failures| failures.until > now);
        if addresses.len() >= MAX_ADDRESSES
            && let Some(soonest) = addresses.iter().min_by_key(|(_, failures)| failures.until).map(|(key, _)| *key)
        {
            addresses.remove(&soonest);
        }
        let after = |millis: u32| now + Duration::from_millis(millis.into());
        let failures = addresses.entry(key).or_insert(Failures { count: 0, until: after(limit.window_ms) });
        failures.count = failures.count.saturating_add(1);
        if failures.count >= limit.max_attempts.get() {
            failures.until = after(limit.lockout_ms);
        }
    }
}

/// One subscriber has a whole IPv6 /64.
fn key(limit: RateLimit, peer: &Peer) -> Option<IpNet> {
    let prefix = if matches!(peer.address, IpAddr::V4(_)) { 32 } else { 64 };
    IpNet::new(peer.address, prefix)
        .ok()
        .map(|network| network.trunc())
        .filter(|_| !(peer.is_local && limit.exempt_loopback))
}
