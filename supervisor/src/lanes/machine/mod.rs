//! One session's queue as a pure state machine: an event goes in, effects come out.

use std::collections::VecDeque;
use std::time::Duration;

use super::queue::{DropRule, QueueMode, QueuePolicy};
use crate::store::inbox::InboxId;

/// A message that waits for a turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Waiting {
    pub id: InboxId,
    /// Messages share a turn only if these are equal: the same rights, and the same place for the reply.
    /// `None` never shares one.
    pub audience: Option<String>,
    pub policy: QueuePolicy,
    /// Only a stop discards it, and it takes no place under the cap.
    pub kept: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Event {
    Arrived(Waiting),
    /// A message from before a restart: it was accepted then, so it neither overflows nor interrupts.
    Restored(Waiting),
    /// The timer that [`Effect::Debounce`] set for this message has run out.
    Quiet(InboxId),
    /// The running turn is between two steps and can take more.
    Boundary,
    Ended,
    /// Everything, or just one message.
    Stop(Option<InboxId>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Effect {
    Start(Vec<InboxId>),
    Debounce(InboxId, Duration),
    /// The running turn answers `joined`, and is only shown `shown`.
    Steer {
        joined: Vec<InboxId>,
        shown: Vec<InboxId>,
    },
    /// End the running turn but keep its agent.
    Interrupt,
    /// End the running turn and its whole process tree.
    Abort,
    Discard(InboxId, Discarded),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Discarded {
    Overflow { rule: DropRule, cap: usize },
    Stopped,
    Superseded,
}

#[derive(Debug, Default)]
pub struct Lane {
    running: Option<Running>,
    waiting: VecDeque<Waiting>,
    /// The latest `collect` message, until its debounce has run out.
    debouncing: Option<InboxId>,
}

#[derive(Debug)]
struct Running {
    messages: Vec<InboxId>,
    audience: Option<String>,
    /// The last message that was handed to this turn.
    steered_to: Option<InboxId>,
    ending: bool,
}

impl Lane {
    pub fn handle(&mut self, event: Event) -> Vec<Effect> {
        let mut effects = match event {
            Event::Arrived(message) => self.arrive(message),
            Event::Restored(message) => {
                self.waiting.push_back(message);
                Vec::new()
            }
            Event::Quiet(id) => {
                self.debouncing.take_if(|latest| *latest == id);
                Vec::new()
            }
            Event::Boundary => self.steer(),
            Event::Ended => {
                self.running = None;
                Vec::new()
            }
            Event::Stop(only) => self.stop(only),
        };
        effects.extend(self.start_next());
        effects
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    fn arrive(&mut self, message: Waiting) -> Vec<Effect> {
        let QueuePolicy { mode, cap, drop, debounce } = message.policy;
        // Nobody can cut short what someone with other rights asked for.
        let interrupts = |audience: &Option<String>| {
            mode == QueueMode::Interrupt && audience.is_some() && *audience == message.audience
        };
        let mut effects = self.discard(Discarded::Superseded, |other| interrupts(&other.audience) && !other.kept);
        // One that has superseded another has that one's place.
        if effects.is_empty() && !message.kept && self.droppable().count() >= cap {
            let overflow = Discarded::Overflow { rule: drop, cap };
            match self.gives_way_to(&message).and_then(|at| self.waiting.remove(at)) {
                Some(oldest) => effects.push(Effect::Discard(oldest.id, overflow)),
                None => return vec![Effect::Discard(message.id, overflow)],
            }
        }
        if let Some(running) = self.running.as_mut().filter(|turn| interrupts(&turn.audience) && !turn.ending) {
            running.ending = true;
            effects.push(Effect::Interrupt);
        }
        let busy = self.running.is_some() || !self.waiting.is_empty();
        if mode == QueueMode::Collect && busy && !debounce.is_zero() {
            self.debouncing = Some(message.id);
            effects.push(Effect::Debounce(message.id, debounce));
        }
        self.waiting.push_back(message);
        effects
    }

    fn droppable(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|message| !message.kept)
    }

    /// In a full queue, whoever holds the most places loses one, so that nobody can shut the others out.
    fn gives_way_to(&self, message: &Waiting) -> Option<usize> {
        let places = |one: &Waiting| self.droppable().filter(|other| other.audience == one.audience).count();
        let greediest = self.droppable().max_by_key(|other| places(other))?;
        let loser = if places(greediest) > places(message) + 1 { greediest } else { message };
        let of_loser = |other: &Waiting| other.audience == loser.audience && !other.kept;
        match message.policy.drop {
            DropRule::New if loser.id == message.id => None,
            DropRule::New => self.waiting.iter().rposition(of_loser),
            DropRule::Old | DropRule::Summarize => self.waiting.iter().position(of_loser),
        }
    }

    fn steer(&mut self) -> Vec<Effect> {
        let Some(running) = self.running.as_mut().filter(|turn| !turn.ending && turn.audience.is_some()) else {
            return Vec::new();
        };
        let (mut joined, mut shown) = (Vec::new(), Vec::new());
        let fresh = |message: &&Waiting| message.audience == running.audience && Some(message.id) > running.steered_to;
        for message in self.waiting.iter().filter(fresh) {
            match message.policy.mode {
                QueueMode::Steer => joined.push(message.id),
                QueueMode::SteerBacklog => shown.push(message.id),
                QueueMode::Followup | QueueMode::Collect | QueueMode::Interrupt => {}
            }
        }
        let Some(&last) = joined.iter().chain(&shown).max() else { return Vec::new() };
        running.steered_to = Some(last);
        running.messages.extend(&joined);
        self.waiting.retain(|message| !joined.contains(&message.id));
        vec![Effect::Steer { joined, shown }]
    }

    fn stop(&mut self, only: Option<InboxId>) -> Vec<Effect> {
        let mut effects = self.discard(Discarded::Stopped, |message| only.is_none_or(|id| id == message.id));
        if let Some(running) = self.running.as_mut().filter(|turn| only.is_none_or(|id| turn.messages.contains(&id))) {
            running.ending = true;
            effects.push(Effect::Abort);
        }
        effects
    }

    fn discard(&mut self, why: Discarded, doomed: impl Fn(&Waiting) -> bool) -> Vec<Effect> {
        let (gone, kept): (VecDeque<_>, _) = self.waiting.drain(..).partition(doomed);
        self.waiting = kept;
        gone.into_iter().map(|message| Effect::Discard(message.id, why)).collect()
    }

    fn start_next(&mut self) -> Option<Effect> {
        let collects = |message: &Waiting| message.policy.mode == QueueMode::Collect && message.audience.is_some();
        if self.waiting.is_empty() {
            self.debouncing = None;
        }
        if self.running.is_some() || self.debouncing.is_some() && self.waiting.front().is_some_and(collects) {
            return None;
        }
        let first = self.waiting.pop_front()?;
        let mut messages = vec![first.id];
        let shares = |next: &mut Waiting| collects(&first) && collects(next) && next.audience == first.audience;
        while let Some(next) = self.waiting.pop_front_if(shares) {
            messages.push(next.id);
        }
        self.running =
            Some(Running { messages: messages.clone(), audience: first.audience, steered_to: None, ending: false });
        Some(Effect::Start(messages))
    }
}

#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
