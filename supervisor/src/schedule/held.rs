//! Work that is accepted but waits outside the inbox: for its agent's heartbeat, or until a budget has room again.

use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{Expression, Purpose, Work, heartbeat, runs, user_zone, work};
use crate::app::App;
use crate::budgets;
use crate::clock::Millis;
use crate::inbox::{Envelope, Outcome};
use crate::store::inbox::Received;
use crate::store::{Tx, schedule};

/// For one agent's next heartbeat. What comes beyond that does not wait.
const MAX_FOR_A_BEAT: usize = 50;
/// Parts a run id from the mark of a further attempt.
const AGAIN: &str = ":again:";

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Awaits {
    Heartbeat,
    Budget,
}

pub fn may_wait_for_heartbeat(app: &App, tx: &Tx, agent: &str) -> Result<bool> {
    Ok(heartbeat::of(&app.settings(), agent).is_some()
        && schedule::held(tx, Awaits::Heartbeat, agent, None)?.len() < MAX_FOR_A_BEAT)
}

/// Whether a budget kept the turn of `message` from beginning, so that none of it has happened.
pub fn was_refused(message: &Received, outcome: &Outcome) -> bool {
    outcome.has_code(Outcome::BUDGET) && message.turn.is_none()
}

/// `refused` has its outcome, so the next attempt is another message.
pub fn until_budget(app: &Arc<App>, tx: &Tx, work: Work, refused: &Received) -> Result<()> {
    let first = work.run_id.split(AGAIN).next().unwrap_or_default();
    let work = Work { run_id: format!("{first}{AGAIN}{}", refused.id), ..work };
    super::ring(app, tx);
    schedule::open_work(tx, &work, &refused.envelope, Some(Awaits::Budget))
}

pub fn release_for_heartbeat(app: &Arc<App>, tx: &Tx, agent: &str) -> Result<()> {
    release(app, tx, schedule::held(tx, Awaits::Heartbeat, agent, None)?)
}

/// Lets in what has nothing left to wait for. Returns when a budget that is still spent may begin anew.
pub fn release_due(app: &Arc<App>, tx: &Tx, now: Millis) -> Result<Option<Millis>> {
    let (settings, mut is_paused) = (app.settings(), false);
    for (awaits, agent, job) in schedule::holds(tx)? {
        match awaits {
            Awaits::Heartbeat if heartbeat::of(&settings, &agent).is_some() => {}
            Awaits::Budget if budgets::spent(app, tx, &agent, &job)?.is_some() => is_paused = true,
            _ => release(app, tx, schedule::held(tx, awaits, &agent, Some(&job))?)?,
        }
    }
    let midnight = || "@daily".parse::<Expression>().ok()?.next(user_zone(&settings), now / 1000);
    Ok(is_paused.then(midnight).flatten().map(|second| second * 1000))
}

fn release(app: &Arc<App>, tx: &Tx, held: Vec<(Work, Envelope)>) -> Result<()> {
    for (work, envelope) in held {
        match (work::admit(app, tx, &work, envelope), work.purpose) {
            (Ok(()), _) => {}
            (Err(error), Purpose::Job(firing)) => {
                runs::finish(app, tx, &work.run_id, None, *firing, &Outcome::error(format!("{error:#}")))?
            }
            (Err(error), _) => tracing::warn!("{} cannot run: {error:#}", work.run_id),
        }
    }
    Ok(())
}
