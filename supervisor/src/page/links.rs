//! One-time links that pair a browser. They are kept in memory, so a restart voids them.

use std::collections::VecDeque;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::clock::{self, Millis};
use crate::random;

const LIFETIME: Millis = 10 * 60 * 1000;
const MAX_LINKS: usize = 32;

/// Where a link may be opened.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    ThisMachine,
    Anywhere,
}

struct Link {
    hash: [u8; 32],
    reach: Reach,
    expires_at: Millis,
}

#[derive(Default)]
pub struct Links(Mutex<VecDeque<Link>>);

impl Links {
    /// The link to the page at `base`, and when it expires. Its token is in the fragment, which no server logs.
    pub fn create(&self, base: &str, reach: Reach) -> (String, Millis) {
        let (token, expires_at) = (random::token(), clock::now() + LIFETIME);
        let mut links = self.0.lock();
        if links.len() == MAX_LINKS {
            links.pop_front();
        }
        links.push_back(Link { hash: Sha256::digest(&token).into(), reach, expires_at });
        (format!("{}/#link={token}", base.trim_end_matches('/')), expires_at)
    }

    /// Uses the link up, if it is good.
    pub fn redeem(&self, token: &str, is_local: bool) -> bool {
        let hash: [u8; 32] = Sha256::digest(token).into();
        let mut links = self.0.lock();
        let admits = |link: &Link| {
            link.hash == hash && link.expires_at > clock::now() && (is_local || link.reach == Reach::Anywhere)
        };
        links.iter().position(admits).and_then(|at| links.remove(at)).is_some()
    }
}
