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
fn a_message_that_is_turned_away_interrupts_nothing() {
    let waits = |id, sender| (Event::Arrived(message(id, Followup, DropRule::Old, Some(sender))), vec![]);
    let turned_away = Discard(5, Discarded::Overflow { rule: DropRule::Old, cap: 3 });
    check([waits(2, "a"), waits(3, "b"), waits(4, "c"), (arrives(5, QueueMode::Interrupt), vec![turned_away])]);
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
