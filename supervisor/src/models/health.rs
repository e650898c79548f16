//! Which keys, models and providers are being given a rest, and until when.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use openclaw_backends::{Failure, FailureKind};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::clock::{self, Millis};
use crate::redact;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// After this many passing faults in a row, the circuit opens.
const BREAKER_FAILURES: u32 = 4;
const OPEN_FOR: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(10 * 60));
const DISABLED_FOR: (Duration, Duration) = (Duration::from_secs(5 * 60), Duration::from_secs(6 * 3600));
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);
/// While one turn finds out whether a rest may end, the others keep away.
const PROBE: Duration = Duration::from_secs(30);
const MAX_RECORDS: usize = 1024;

/// What a failure is held against.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    /// For people.
    pub name: String,
    /// Changes with the key or the address behind the name.
    pub version: String,
}

#[derive(Clone)]
pub struct Rest {
    pub until: Millis,
    pub failure: Failure,
    /// In a row.
    failures: u32,
    since: Instant,
}

#[derive(Default)]
pub struct Health(Mutex<HashMap<Subject, Rest>>);

/// Whether it takes a person to put it right.
pub fn is_lasting(kind: FailureKind) -> bool {
    use FailureKind::{Auth, Billing, MissingProgram, NotSignedIn, UnknownModel};
    matches!(kind, Auth | Billing | NotSignedIn | MissingProgram | UnknownModel)
}

impl Rest {
    /// The provider itself asked for it.
    pub fn is_binding(&self) -> bool {
        self.failure.retry_after.is_some() && !is_lasting(self.failure.kind)
    }

    /// Whether the next call is likely to work.
    pub fn is_short(&self) -> bool {
        !is_lasting(self.failure.kind) && (self.is_binding() || self.failures < BREAKER_FAILURES)
    }

    fn state(&self) -> &'static str {
        match self.is_short() {
            true => "cooling down",
            false if is_lasting(self.failure.kind) => "disabled",
            false => "circuit open",
        }
    }
}

impl Health {
    /// Of the rests that hold for any of `subjects`, the one that ends last.
    pub fn rest(&self, subjects: &[Subject]) -> Option<Rest> {
        let rests = self.0.lock();
        let held = subjects.iter().filter_map(|subject| rests.get(subject)).filter(|rest| rest.until > clock::now());
        held.max_by_key(|rest| rest.until).cloned()
    }

    /// A call is about to be made.
    pub fn probe(&self, subjects: &[Subject]) {
        let mut rests = self.0.lock();
        for subject in subjects {
            if let Some(rest) = rests.get_mut(subject).filter(|rest| !rest.is_short()) {
                rest.until = rest.until.max(clock::after(clock::now(), PROBE));
            }
        }
    }

    /// For an attempt that `began` then. It says nothing of what has failed since.
    pub fn succeeded(&self, subjects: &[Subject], began: Instant) {
        self.0.lock().retain(|subject, rest| !subjects.contains(subject) || rest.since > began);
    }

    /// For an attempt that `began` then. True if this disables the subject for the first time since it last worked.
    pub fn failed(&self, subject: &Subject, failure: &Failure, began: Instant) -> bool {
        let mut rests = self.0.lock();
        let earlier = rests.get(subject).filter(|rest| is_lasting(rest.failure.kind) == is_lasting(failure.kind));
        // Attempts that were under way together count as one, or a single fault would lead to the longest rest.
        let shared = earlier.filter(|rest| rest.since > began);
        let is_news = earlier.is_none() && is_lasting(failure.kind);
        let failures = earlier.map_or(0, |rest| rest.failures).saturating_add(shared.is_none().into());
        let doubled =
            |(first, most): (Duration, Duration), times| first.saturating_mul(2_u32.saturating_pow(times)).min(most);
        let span = match failure.retry_after {
            _ if is_lasting(failure.kind) => doubled(DISABLED_FOR, failures - 1),
            Some(asked) => asked.min(MAX_RETRY_AFTER) + FIRST_BACKOFF.mul_f64(fastrand::f64() / 4.0),
            None if failures >= BREAKER_FAILURES => doubled(OPEN_FOR, failures - BREAKER_FAILURES),
            None => doubled((FIRST_BACKOFF, OPEN_FOR.0), failures - 1).mul_f64(0.5 + fastrand::f64() / 2.0),
        };
        let until = clock::after(clock::now(), span);
        if shared.is_some_and(|rest| rest.until >= until) {
            return false;
        }
        // The next attempts of those that failed together must not pass for one of them.
        let since = shared.map_or_else(Instant::now, |rest| rest.since);
        if rests.len() >= MAX_RECORDS
            && let Some(oldest) = rests.iter().min_by_key(|(_, rest)| rest.until).map(|(subject, _)| subject.clone())
        {
            rests.remove(&oldest);
        }
        rests.insert(subject.clone(), Rest { until, failure: failure.clone(), failures, since });
        is_news
    }

    /// Ends every rest, and returns how many there were.
    pub fn reset(&self) -> usize {
        self.0.lock().drain().filter(|(_, rest)| rest.until > clock::now()).count()
    }

    pub fn describe(&self) -> Vec<Value> {
        let rests = self.0.lock();
        let mut resting: Vec<_> = rests.iter().filter(|(_, rest)| rest.until > clock::now()).collect();
        resting.sort_by_key(|(subject, _)| &subject.name);
        let describe = |(subject, rest): (&Subject, &Rest)| {
            json!({"subject": subject.name, "state": rest.state(), "untilMs": rest.until, "failures": rest.failures,
                "reason": redact::text(&rest.failure.message)})
        };
        resting.into_iter().map(describe).collect()
    }
}
