//! What holds under any sequence of events. An observer follows the effects alone, and never looks inside the lane.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::*;

const RUNS: u64 = 1000;
const EVENTS: InboxId = 80;

/// One event with its effects, and how things stood before and after it.
#[derive(Debug)]
struct Step {
    before: View,
    event: Event,
    effects: Vec<Effect>,
    after: View,
}

#[derive(Debug, Clone, Default)]
struct View {
    /// Oldest first.
    waiting: Vec<Waiting>,
    /// The messages of the running turn.
    turn: Vec<Waiting>,
    is_ending: bool,
    timers: Vec<InboxId>,
}

impl View {
    fn follow(&mut self, event: &Event, effects: &[Effect]) {
        match event {
            Event::Arrived(message) | Event::Restored(message) => self.waiting.push(message.clone()),
            Event::Quiet(id) => self.timers.retain(|timer| timer != id),
            Event::Ended => (self.turn, self.is_ending) = (Vec::new(), false),
            Event::Boundary | Event::Stop(_) => {}
        }
        for effect in effects {
            let leaving = taken_by(effect);
            let left = self.waiting.extract_if(.., |message| leaving.contains(&message.id)).collect::<Vec<_>>();
            match effect {
                Effect::Start(_) | Effect::Steer { .. } => self.turn.extend(left),
                Effect::Debounce(id, _) => self.timers.push(*id),
                Effect::Interrupt | Effect::Abort => self.is_ending = true,
                Effect::Discard(..) => {}
            }
        }
    }

    fn droppable(&self) -> usize {
        self.waiting.iter().filter(|message| !message.kept).count()
    }
}

impl Step {
    fn arrival(&self) -> Option<&Waiting> {
        if let Event::Arrived(message) | Event::Restored(message) = &self.event { Some(message) } else { None }
    }

    fn message(&self, id: InboxId) -> &Waiting {
        self.before.waiting.iter().chain(self.arrival()).find(|message| message.id == id).expect("it was waiting")
    }

    fn discarded(&self) -> impl Iterator<Item = (&Waiting, Discarded)> {
        self.effects.iter().filter_map(|effect| match effect {
            Effect::Discard(id, why) => Some((self.message(*id), *why)),
            _ => None,
        })
    }

    fn started(&self) -> Vec<&Vec<InboxId>> {
        self.effects
            .iter()
            .filter_map(|effect| if let Effect::Start(ids) = effect { Some(ids) } else { None })
            .collect()
    }
}

/// The messages that leave the queue.
fn taken_by(effect: &Effect) -> &[InboxId] {
    match effect {
        Effect::Start(ids) | Effect::Steer { joined: ids, .. } => ids,
        Effect::Discard(id, _) => std::slice::from_ref(id),
        Effect::Debounce(..) | Effect::Interrupt | Effect::Abort => &[],
    }
}

fn ids(messages: &[Waiting]) -> Vec<InboxId> {
    messages.iter().map(|message| message.id).collect()
}

/// Settings can change between any two messages.
fn any_message(random: &mut Rng, id: InboxId, modes: &[QueueMode]) -> Waiting {
    let policy = QueuePolicy {
        mode: modes[random.usize(..modes.len())],
        cap: random.usize(1..=5),
        drop: [DropRule::Old, DropRule::New, DropRule::Summarize][random.usize(..3)],
        debounce: Duration::from_millis(if random.u8(..4) == 0 { 0 } else { 500 }),
    };
    let audience = [Some("owner"), Some("owner"), Some("guest"), Some("other"), None][random.usize(..5)];
    Waiting { id, audience: audience.map(str::to_owned), policy, kept: random.u8(..8) == 0 }
}

/// Random events, and then only turns that end and timers that run out, until there are none.
fn play(seed: u64) -> Vec<Step> {
    let mut random = Rng::with_seed(seed);
    let mut modes =
        [QueueMode::Steer, QueueMode::SteerBacklog, QueueMode::Followup, QueueMode::Collect, QueueMode::Interrupt];
    random.shuffle(&mut modes);
    let (modes, restored) = (&modes[..random.usize(1..=5)], random.i64(0..8));
    let (mut lane, mut view, mut steps) = (Lane::default(), View::default(), Vec::new());
    for id in 1.. {
        let event = match if id > EVENTS { random.u8(..4) } else { random.u8(..16) } {
            _ if id <= restored => Event::Restored(any_message(&mut random, id, modes)),
            _ if id > EVENTS && view.turn.is_empty() && view.timers.is_empty() => break,
            0..=1 if !view.turn.is_empty() => Event::Ended,
            2..=3 if !view.timers.is_empty() => Event::Quiet(view.timers[random.usize(..view.timers.len())]),
            0..=3 => continue,
            4..=5 => Event::Boundary,
            6 => Event::Stop((random.u8(..3) > 0).then(|| id - random.i64(1..10))),
            _ => Event::Arrived(any_message(&mut random, id, modes)),
        };
        let (before, effects) = (view.clone(), lane.handle(event.clone()));
        view.follow(&event, &effects);
        assert_eq!((lane.is_running(), lane.waiting()), (!view.turn.is_empty(), view.waiting.len()), "seed {seed}");
        steps.push(Step { before, event, effects, after: view.clone() });
    }
    steps
}

/// `holds` gives `None` for a step that it says nothing about.
#[track_caller]
fn for_all(holds: impl Fn(&Step) -> Option<bool>) {
    let mut cases = 0;
    for seed in 0..RUNS {
        for step in play(seed) {
            let verdict = holds(&step);
            assert_ne!(verdict, Some(false), "seed {seed}: {step:#?}");
            cases += u64::from(verdict.is_some());
        }
    }
    assert!(cases > RUNS / 10, "it applied to only {cases} steps");
}

#[test]
fn every_message_leaves_the_queue_exactly_once() {
    for seed in 0..RUNS {
        let steps = play(seed);
        let arrived: Vec<_> = steps.iter().filter_map(Step::arrival).map(|message| message.id).collect();
        let mut left: Vec<_> = steps.iter().flat_map(|step| &step.effects).flat_map(taken_by).copied().collect();
        left.sort_unstable();
        assert_eq!(left, arrived, "seed {seed}");
    }
}

#[test]
fn one_turn_runs_at_a_time() {
    for_all(|step| {
        let was_free = step.before.turn.is_empty() || step.event == Event::Ended;
        (!step.started().is_empty()).then(|| was_free && step.started().len() == 1)
    });
}

#[test]
fn only_a_debounce_keeps_a_free_lane_from_starting() {
    for_all(|Step { after, .. }| {
        let next = after.waiting.first().filter(|_| after.turn.is_empty())?;
        Some(next.policy.mode == QueueMode::Collect && !after.timers.is_empty())
    });
}

#[test]
fn turns_start_in_the_order_of_arrival() {
    for_all(|step| {
        let started = *step.started().first()?;
        Some(started.is_sorted() && step.after.waiting.iter().all(|message| Some(&message.id) > started.last()))
    });
}

#[test]
fn a_turn_is_shared_only_within_one_audience_and_by_modes_that_ask_for_it() {
    for_all(|step| {
        let first = step.after.turn.first()?;
        let may_share = |id: &InboxId, mode| {
            let message = step.message(*id);
            message.policy.mode == mode && message.audience.is_some() && message.audience == first.audience
        };
        step.effects.iter().find_map(|effect| match effect {
            Effect::Start(ids) if ids.len() > 1 => Some(ids.iter().all(|id| may_share(id, QueueMode::Collect))),
            Effect::Steer { joined, shown } => Some(
                !step.before.is_ending
                    && joined.is_sorted()
                    && joined.iter().all(|id| may_share(id, QueueMode::Steer))
                    && shown.iter().all(|id| may_share(id, QueueMode::SteerBacklog)),
            ),
            _ => None,
        })
    });
}

#[test]
fn a_turn_is_shown_a_message_once() {
    for seed in 0..RUNS {
        let mut seen = BTreeSet::new();
        for effect in play(seed).into_iter().flat_map(|step| step.effects) {
            match effect {
                Effect::Start(_) => seen.clear(),
                Effect::Steer { shown, .. } => assert!(shown.into_iter().all(|id| seen.insert(id)), "seed {seed}"),
                _ => {}
            }
        }
    }
}

#[test]
fn an_arrival_never_grows_the_queue_past_its_cap() {
    for_all(|step| {
        let Event::Arrived(message) = &step.event else { return None };
        Some(step.after.droppable() <= message.policy.cap.max(step.before.droppable()))
    });
}

#[test]
fn only_a_full_queue_overflows_and_by_one_message() {
    for_all(|step| {
        let (_, why) = step.discarded().find(|(_, why)| matches!(why, Discarded::Overflow { .. }))?;
        let Event::Arrived(Waiting { policy, kept, .. }) = &step.event else { return Some(false) };
        let is_full = step.before.droppable() >= policy.cap && !kept;
        Some(
            is_full
                && step.discarded().count() == 1
                && why == Discarded::Overflow { rule: policy.drop, cap: policy.cap },
        )
    });
}

#[test]
fn a_sender_loses_a_place_only_to_itself_or_to_one_that_holds_fewer() {
    for_all(|step| {
        let (loser, _) = step.discarded().find(|(_, why)| matches!(why, Discarded::Overflow { .. }))?;
        let winner = step.arrival().filter(|arrival| arrival.audience != loser.audience)?;
        let places =
            |of: &Waiting| step.before.waiting.iter().filter(|it| !it.kept && it.audience == of.audience).count();
        Some(places(loser) > places(winner) + 1)
    });
}

#[test]
fn a_message_that_is_turned_away_changes_nothing() {
    for_all(|step| {
        let arrival = step.arrival()?;
        step.discarded().any(|(message, _)| message == arrival).then_some(step.effects.len() == 1)
    });
}

#[test]
fn only_a_stop_discards_a_kept_message() {
    for_all(|step| {
        let is_stop = matches!(step.event, Event::Stop(_));
        step.discarded().next().map(|_| step.discarded().all(|(message, _)| is_stop || !message.kept))
    });
}

#[test]
fn an_interrupt_touches_only_its_own_audience() {
    for_all(|step| {
        let interrupted = step.before.turn.first().filter(|_| step.effects.contains(&Effect::Interrupt));
        let superseded = step.discarded().filter(|(_, why)| *why == Discarded::Superseded).map(|(message, _)| message);
        let touched: Vec<_> = superseded.chain(interrupted).collect();
        let by = step.arrival().filter(|it| it.policy.mode == QueueMode::Interrupt).and_then(|it| it.audience.as_ref());
        (!touched.is_empty()).then(|| by.is_some() && touched.iter().all(|message| message.audience.as_ref() == by))
    });
}

#[test]
fn a_stop_ends_what_it_names_and_nothing_else() {
    for_all(|step| {
        let stopped = step.discarded().filter(|(_, why)| *why == Discarded::Stopped).map(|(message, _)| message.id);
        let (stopped, aborts) = (stopped.collect::<Vec<_>>(), step.effects.contains(&Effect::Abort));
        let Event::Stop(only) = step.event else { return (aborts || !stopped.is_empty()).then_some(false) };
        let named = |messages: &[Waiting]| -> Vec<_> {
            ids(messages).into_iter().filter(|id| only.is_none_or(|only| only == *id)).collect()
        };
        Some(stopped == named(&step.before.waiting) && aborts != named(&step.before.turn).is_empty())
    });
}
