//! Work that nobody typed, from its inbox row to the delivery of its result.

use std::sync::Arc;

use anyhow::Result;
use openclaw_channels::format::literal;
use openclaw_protocol::session_key::SessionKey;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::firing::Firing;
use super::{Recipient, heartbeat, runs};
use crate::app::App;
use crate::clock::{self, Millis};
use crate::events::Topic;
use crate::inbox::{self, Envelope, Outcome, Status};
use crate::lanes::QueueMode;
use crate::store::inbox::Received;
use crate::store::{self, Tx, schedule, sessions};
use crate::{agents, chats, delivery};

/// For one agent's next heartbeat. What comes beyond that does not wait.
const MAX_HELD: usize = 50;
/// So that a busy job cannot push people's own sessions into the archive.
const MAX_THROWAWAY_SESSIONS: u32 = 100;
const HOUR: Millis = 3600 * 1000;
const COMPLAIN_EVERY: Millis = 6 * HOUR;

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub run_id: String,
    pub session: SessionKey,
    /// The session is this run's alone.
    pub is_throwaway: bool,
    pub purpose: Purpose,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Job(Box<Firing>),
    Heartbeat(Recipient),
    /// A hook, a webhook or a mail.
    Event(Recipient),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WakeMode {
    #[default]
    Now,
    /// The same as `Now` for an agent that has no heartbeat.
    NextHeartbeat,
}

pub fn is_known(tx: &Tx, run_id: &str) -> Result<bool> {
    Ok(schedule::has_work(tx, run_id)? || store::inbox::find(tx, run_id)?.is_some())
}

/// Does nothing if the run id is known. After an error nothing of it is left.
pub fn begin(app: &Arc<App>, tx: &Tx, work: &Work, mut envelope: Envelope, wake: WakeMode) -> Result<()> {
    if is_known(tx, &work.run_id)? {
        return Ok(());
    }
    let agent = work.session.agent();
    let waits = wake == WakeMode::NextHeartbeat
        && heartbeat::of(&app.settings(), agent).is_some()
        && schedule::held(tx, agent)?.len() < MAX_HELD;
    // It neither joins nor interrupts a turn, whatever the session has chosen for people's messages.
    envelope.queue_mode.get_or_insert(QueueMode::Followup);
    envelope.kept = true;
    if waits { schedule::open_work(tx, work, Some(&envelope)) } else { admit(app, tx, work, envelope) }
}

fn admit(app: &Arc<App>, tx: &Tx, work: &Work, envelope: Envelope) -> Result<()> {
    schedule::open_work(tx, work, None)?;
    let admitted = inbox::admit(app, tx, work.run_id.clone(), work.session.clone(), envelope);
    admitted.map(drop).or_else(|error| schedule::close_work(tx, &work.run_id).and(Err(error)))
}

/// Lets in what was held for the agent's heartbeat.
pub fn release(app: &Arc<App>, tx: &Tx, agent: &str) -> Result<()> {
    for (work, envelope) in schedule::held(tx, agent)? {
        match (admit(app, tx, &work, envelope), work.purpose) {
            (Ok(()), _) => {}
            (Err(error), Purpose::Job(firing)) => {
                runs::finish(app, tx, &work.run_id, None, *firing, &Outcome::error(format!("{error:#}")))?
            }
            (Err(error), _) => tracing::warn!("{} cannot run: {error:#}", work.run_id),
        }
    }
    Ok(())
}

/// The same for agents that no longer have a heartbeat.
pub fn release_stranded(app: &Arc<App>, tx: &Tx) -> Result<()> {
    let mut agents = schedule::agents_with_held_work(tx)?;
    agents.retain(|agent| heartbeat::of(&app.settings(), agent).is_none());
    agents.iter().try_for_each(|agent| release(app, tx, agent))
}

/// Called in the commit that gives `messages` their outcome.
pub fn settled(app: &Arc<App>, tx: &Tx, messages: &[Received], outcome: &Outcome) -> Result<()> {
    // Events that shared a turn share its reply.
    let mut is_reported = false;
    for message in messages.iter().filter(|message| message.envelope.origin.as_delegate().is_some()) {
        let Some(work) = schedule::close_work(tx, &message.run_id)? else { continue };
        if work.is_throwaway {
            throw_away(app, tx, &work.session)?;
        }
        match work.purpose {
            Purpose::Job(firing) => runs::finish(app, tx, &work.run_id, Some(message), *firing, outcome)?,
            _ if std::mem::replace(&mut is_reported, true) => {}
            Purpose::Heartbeat(to) => report(app, tx, message, &to, outcome, heartbeat::news(&outcome.text))?,
            Purpose::Event(to) => report(app, tx, message, &to, outcome, &outcome.text)?,
        }
    }
    Ok(())
}

fn report(app: &Arc<App>, tx: &Tx, message: &Received, to: &Recipient, outcome: &Outcome, reply: &str) -> Result<()> {
    let (origin, reply) = (&message.envelope.origin, delivery::without_silence(reply));
    let problem = match outcome.status {
        Status::Ok if reply.is_empty() => return Ok(()),
        Status::Ok => match to.address(&app.settings(), origin) {
            Ok(Some(address)) => return delivery::send_to(app, tx, &address, reply.into()).map(drop),
            Ok(None) => return Ok(()),
            Err(problem) => format!("its reply has nowhere to go: {problem}"),
        },
        Status::Aborted => return Ok(()),
        _ if outcome.has_code(Outcome::BUDGET) => return Ok(()),
        _ => openclaw_node::head_and_tail(&outcome.text, 500).into_owned(),
    };
    let name = origin.as_delegate().map_or("", |delegate| &delegate.name);
    tracing::warn!("{name} failed: {}", problem.lines().next().unwrap_or_default());
    if may_complain(app, name) {
        chats::tell_owners(app, tx, literal(&format!("{name} failed: {problem}")))
    } else {
        Ok(())
    }
}

/// Whether the owners have not lately heard of a failure of `name`. If so, they are taken to hear now.
pub fn may_complain(app: &App, name: &str) -> bool {
    let (now, mut complaints) = (clock::now(), app.schedule.complaints.lock());
    complaints.retain(|_, at| (0..COMPLAIN_EVERY).contains(&(now - *at)));
    !complaints.contains_key(name) && complaints.insert(name.to_owned(), now).is_none()
}

fn throw_away(app: &Arc<App>, tx: &Tx, key: &SessionKey) -> Result<()> {
    if let Some(retention) = app.settings().config.cron.session_retention {
        schedule::expire_session(tx, key, clock::now() + retention, MAX_THROWAWAY_SESSIONS)?;
        super::ring(app, tx);
    }
    let (app, key) = (app.clone(), key.clone());
    tx.after_commit(move || app.pool.evict(&key));
    Ok(())
}

/// Deletes the sessions of runs that are long over. Returns when the next is.
pub fn sweep_sessions(app: &Arc<App>, tx: &Tx, now: Millis) -> Result<Option<Millis>> {
    for key in schedule::take_expired_sessions(tx, now)? {
        let Some(session) = sessions::find(tx, &key)? else { continue };
        if !sessions::delete(tx, &session)? {
            schedule::expire_session(tx, &key, now + HOUR, u32::MAX)?;
            continue;
        }
        let app = app.clone();
        tx.after_commit(move || {
            app.pool.evict(&key);
            app.events.emit(Topic::SessionsChanged, || json!({"sessionKey": key, "reason": "delete", "ts": now}));
            let home = app.settings().home.clone();
            app.spawn(async move { agents::remove_session_folders(&home, &session).await });
        });
    }
    schedule::next_expiry(tx)
}
