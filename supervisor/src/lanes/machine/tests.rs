use std::collections::BTreeMap;

use Effect::{Abort, Debounce, Discard, Interrupt, Start, Steer};
use QueueMode::{Collect, Followup, SteerBacklog};

use super::*;

const PAUSE: Duration = Duration::from_millis(500);

fn message(id: InboxId, mode: QueueMode, drop: DropRule, audience: Option<&str>) -> Waiting {
    Waiting {
        id,
        audience: audience.map(str::to_owned),
        policy: QueuePolicy { mode, cap: 3, drop, debounce: PAUSE },
        kept: false,
    }
}

fn arrives(id: InboxId, mode: QueueMode) -> Event {
    Event::Arrived(message(id, mode, DropRule::Old, Some("owner")))
}

fn from_guest(id: InboxId, mode: QueueMode) -> Event {
    Event::Arrived(message(id, mode, DropRule::Old, Some("guest")))
}

/// Plays the steps on a lane that is running message 1.
#[track_caller]
fn check(steps: impl IntoIterator<Item = (Event, Vec<Effect>)>) {
    let mut lane = Lane::default();
    assert_eq!(lane.handle(arrives(1, Collect)), [Start(vec![1])], "an idle lane starts at once");
    for (event, effects) in steps {
        assert_eq!(lane.handle(event.clone()), effects, "after {event:?}");
    }
}

#[test]
fn collect_merges_once_the_sender_pauses() {
    check([
        (arrives(2, Collect), vec![Debounce(2, PAUSE)]),
        (Event::Ended, vec![]),
        (arrives(3, Collect), vec![Debounce(3, PAUSE)]),
        (Event::Quiet(2), vec![]),
        (Event::Quiet(3), vec![Start(vec![2, 3])]),
    ]);
}

#[test]
fn steer_joins_at_a_boundary_and_otherwise_follows() {
    check([
        (arrives(2, QueueMode::Steer), vec![]),
        (Event::Boundary, vec![Steer { joined: vec![2], shown: vec![] }]),
        (arrives(3, QueueMode::Steer), vec![]),
        (Event::Ended, vec![Start(vec![3])]),
    ]);
}

#[test]
fn steer_backlog_is_shown_once_and_keeps_its_turn() {
    check([
        (arrives(2, SteerBacklog), vec![]),
        (Event::Boundary, vec![Steer { joined: vec![], shown: vec![2] }]),
        (Event::Boundary, vec![]),
        (Event::Ended, vec![Start(vec![2])]),
    ]);
}

#[test]
fn interrupt_leaves_only_the_newest() {
    check([
        (arrives(2, QueueMode::Interrupt), vec![Interrupt]),
        (arrives(3, QueueMode::Interrupt), vec![Discard(2, Discarded::Superseded)]),
        (Event::Ended, vec![Start(vec![3])]),
    ]);
}

#[test]
fn another_audience_cannot_steer_interrupt_or_fill_the_queue() {
    let overflow = Discarded::Overflow { rule: DropRule::Old, cap: 3 };
    check([
        (from_guest(2, QueueMode::Steer), vec![]),
        (Event::Boundary, vec![]),
        (from_guest(3, QueueMode::Interrupt), vec![Discard(2, Discarded::Superseded)]),
        (Event::Stop(Some(3)), vec![Discard(3, Discarded::Stopped)]),
        (from_guest(4, Followup), vec![]),
        (from_guest(5, Followup), vec![]),
        (from_guest(6, Followup), vec![]),
        (arrives(7, Followup), vec![Discard(4, overflow)]),
        (from_guest(8, Followup), vec![Discard(5, overflow)]),
    ]);
}

#[test]
fn stop_clears_the_queue_but_not_what_comes_after() {
    check([
        (arrives(2, Followup), vec![]),
        (Event::Stop(None), vec![Discard(2, Discarded::Stopped), Abort]),
        (arrives(3, QueueMode::Steer), vec![]),
        (Event::Boundary, vec![]),
        (Event::Ended, vec![Start(vec![3])]),
    ]);
}

#[test]
fn under_any_events_each_message_has_one_fate_and_turns_never_overlap() {
    let modes = [QueueMode::Steer, SteerBacklog, Followup, Collect, QueueMode::Interrupt];
    let rules = [DropRule::Old, DropRule::New, DropRule::Summarize];
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut lane = Lane::default();
        let mut fates = BTreeMap::<InboxId, u32>::new();
        let (mut running, mut timers) = (false, Vec::new());
        for step in 1.. {
            let event = match if step > 60 { random.u8(6..8) } else { random.u8(..10) } {
                0..=4 => {
                    fates.insert(step, 0);
                    let audience = [Some("owner"), Some("guest"), None][random.usize(..3)];
                    Event::Arrived(message(step, modes[random.usize(..5)], rules[random.usize(..3)], audience))
                }
                5 => Event::Boundary,
                6 if !timers.is_empty() => Event::Quiet(timers.swap_remove(random.usize(..timers.len()))),
                7 if running => {
                    running = false;
                    Event::Ended
                }
                8 => Event::Stop(random.bool().then(|| random.i64(..step))),
                _ if step > 60 && !running && timers.is_empty() => break,
                _ => continue,
            };
            for effect in lane.handle(event) {
                let settled = match effect {
                    Start(ids) => {
                        assert!(!std::mem::replace(&mut running, true), "seed {seed}: two turns at once");
                        ids
                    }
                    Steer { joined, .. } => joined,
                    Discard(id, _) => vec![id],
                    Debounce(id, _) => {
                        timers.push(id);
                        continue;
                    }
                    Interrupt | Abort => continue,
                };
                settled.into_iter().for_each(|id| *fates.entry(id).or_default() += 1);
            }
            assert!(lane.waiting() <= 3, "seed {seed}: over the cap");
        }
        assert!(fates.values().all(|&count| count == 1), "seed {seed}: {fates:?}");
    }
}

#[test]
fn a_kept_message_outlasts_a_full_queue_and_an_interrupt() {
    let mut lane = Lane::default();
    lane.handle(arrives(1, Followup));
    let kept = Waiting { kept: true, ..message(2, Followup, DropRule::Old, Some("owner")) };
    let events = [Event::Arrived(kept)].into_iter().chain((3..=6).map(|id| arrives(id, Followup)));
    let effects: Vec<_> =
        events.chain([arrives(7, QueueMode::Interrupt)]).flat_map(|event| lane.handle(event)).collect();
    let discarded: Vec<_> =
        effects.iter().filter_map(|effect| if let Discard(id, _) = effect { Some(*id) } else { None }).collect();
    assert_eq!(discarded, [3, 4, 5, 6]);
    assert_eq!(lane.handle(Event::Ended), [Start(vec![2])]);
}
