//! The messages, faults and links of one fake.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use serde_json::Value;
use tokio::sync::watch;

use super::webhook::Deliveries;
use crate::platforms::{Fault, Place, SharedFile, Shown, User};

/// A request that left before its sender could know of a 429 does not count against it.
const IN_FLIGHT: Duration = Duration::from_millis(500);

pub struct World<D> {
    pub own: D,
    pub address: SocketAddr,
    pub posts: Vec<Post>,
    pub files: HashMap<String, SharedFile>,
    pub typing: HashSet<Place>,
    /// What a person was shown in answer to a press or a command.
    pub notices: HashMap<String, String>,
    pub violations: Vec<String>,
    /// Links are numbered from 1, so this is also the newest one.
    pub connections: usize,
    pub(super) deliveries: Deliveries,
    closed_up_to: usize,
    frozen_up_to: usize,
    faults: Vec<Fault>,
    /// When a rate limit began, and its length.
    limited: Option<(Instant, Duration)>,
    serial: u64,
    clock: Duration,
}

#[derive(Clone)]
pub struct Post {
    pub place: Place,
    /// None for the bot.
    pub author: Option<User>,
    pub shown: Shown,
    /// The message as the platform's API gives it.
    pub wire: Value,
    /// By label, the data of every button that it has had.
    pub ever_buttons: HashMap<String, String>,
}

impl Post {
    pub fn new(place: Place, author: Option<User>, id: &str, wire: Value) -> Self {
        let shown = Shown { id: id.into(), ..Shown::default() };
        Self { place, author, shown, wire, ever_buttons: HashMap::new() }
    }

    /// `buttons` are labels with their data.
    pub fn show(&mut self, source: &str, text: &str, buttons: Vec<(String, String)>) {
        self.shown.source = source.into();
        self.shown.text = text.replace('\u{200b}', "");
        self.shown.buttons = buttons.iter().map(|(label, _)| label.clone()).collect();
        self.ever_buttons.extend(buttons);
    }
}

/// An injected fault that stops a send or an edit.
pub enum Hindrance {
    RateLimited(Duration),
    ServerError,
    Refused,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Open,
    Closed,
    Frozen,
}

impl<D> World<D> {
    pub fn serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    /// Since the epoch, and at least a microsecond later than the last time, so that ids can be made of it.
    pub fn now(&mut self) -> Duration {
        let now = SystemTime::UNIX_EPOCH.elapsed().expect("a clock that is set");
        self.clock = now.max(self.clock + Duration::from_micros(1));
        self.clock
    }

    pub fn post(&mut self, id: &str) -> Option<&mut Post> {
        self.posts.iter_mut().find(|post| post.shown.id == id)
    }

    pub fn connect(&mut self) -> usize {
        self.connections += 1;
        self.connections
    }

    pub fn link(&self, number: usize) -> Link {
        match number {
            _ if number <= self.closed_up_to => Link::Closed,
            _ if number <= self.frozen_up_to => Link::Frozen,
            _ => Link::Open,
        }
    }

    pub(super) fn inject(&mut self, fault: Fault) {
        match fault {
            Fault::Heal => self.faults.clear(),
            Fault::Freeze => self.frozen_up_to = self.connections,
            Fault::Disconnect => self.closed_up_to = self.connections,
            Fault::Revoke | Fault::MissingIntent => {
                self.closed_up_to = self.connections;
                self.faults.push(fault);
            }
            _ => self.faults.push(fault),
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// Uses up a fault that strikes once.
    pub fn take(&mut self, fault: Fault) -> bool {
        self.faults.iter().position(|&other| other == fault).map(|at| self.faults.remove(at)).is_some()
    }

    pub fn hindrance(&mut self, is_send: bool) -> Option<Hindrance> {
        if let Some((since, wait)) = self.limited.filter(|(since, wait)| since.elapsed() < *wait) {
            if since.elapsed() > IN_FLIGHT {
                self.violations.push(format!("a send {:?} into a rate limit of {wait:?}", since.elapsed()));
            }
            return Some(Hindrance::RateLimited(wait.saturating_sub(since.elapsed())));
        }
        let limit = self.faults.iter().find(|fault| matches!(fault, Fault::RateLimit { .. })).copied();
        if let Some(fault @ Fault::RateLimit { seconds }) = limit {
            self.take(fault);
            self.limited = Some((Instant::now(), Duration::from_secs(seconds)));
            return Some(Hindrance::RateLimited(Duration::from_secs(seconds)));
        }
        if self.has(Fault::FailSends) {
            return Some(Hindrance::ServerError);
        }
        (is_send && self.take(Fault::RefuseSend)).then_some(Hindrance::Refused)
    }
}

pub struct Shared<D> {
    world: Mutex<World<D>>,
    changed: watch::Sender<()>,
}

impl<D: Default> Shared<D> {
    pub(super) fn new(address: SocketAddr) -> Self {
        let world = World {
            own: D::default(),
            address,
            posts: Vec::new(),
            files: HashMap::new(),
            typing: HashSet::new(),
            notices: HashMap::new(),
            violations: Vec::new(),
            connections: 0,
            deliveries: Deliveries::default(),
            closed_up_to: 0,
            frozen_up_to: 0,
            faults: Vec::new(),
            limited: None,
            serial: 1000,
            clock: Duration::ZERO,
        };
        Self { world: Mutex::new(world), changed: watch::Sender::new(()) }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut World<D>) -> T) -> T {
        let result = change(&mut self.world.lock().unwrap_or_else(PoisonError::into_inner));
        self.changed.send_replace(());
        result
    }

    /// Tries `find` after every change until it gives something.
    pub async fn until<T>(&self, mut find: impl FnMut(&mut World<D>) -> Option<T>) -> T {
        let mut changes = self.changed.subscribe();
        loop {
            if let Some(found) = find(&mut self.world.lock().unwrap_or_else(PoisonError::into_inner)) {
                self.changed.send_replace(());
                return found;
            }
            changes.changed().await.expect("the sender is ours");
        }
    }

    /// Never returns if the answer to a send that succeeded is to be lost.
    pub async fn swallow_if_due(&self) {
        if self.change(|world| world.take(Fault::SwallowAnswer)) {
            std::future::pending::<()>().await;
        }
    }
}
