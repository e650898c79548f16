//! How a job's run ends: its record, its delivery, and what a failure leads to.

use std::sync::Arc;

use anyhow::Result;
use openclaw_backends::Usage;
use openclaw_channels::format::{code_block, literal};
use openclaw_node::head_and_tail;
use serde_json::{Value, json};

use super::firing::{self, Firing};
use super::job::{Payload, RunStatus, merge};
use super::recipient::{Mode, Recipient};
use super::{Job, Post, manage, posts};
use crate::app::App;
use crate::clock::{self, Millis};
use crate::inbox::{Outcome, Status};
use crate::store::inbox::Received;
use crate::store::{Tx, audit, schedule};
use crate::{chats, delivery};

const MAX_SUMMARY_CHARS: usize = 2000;
const RETRY_OVER_BUDGET: Millis = 3600 * 1000;
const ALERT_COOLDOWN_MS: u32 = 3600 * 1000;
/// What `exec` reports of a command that succeeds and prints nothing.
const QUIET_COMMAND: &str = "(exit 0, no output)";

/// `message` is `None` if the run never reached the inbox.
pub fn finish(
    app: &Arc<App>,
    tx: &Tx,
    run_id: &str,
    message: Option<&Received>,
    firing: Firing,
    outcome: &Outcome,
) -> Result<()> {
    let (now, stored) = (clock::now(), schedule::get(tx, &firing.job.id)?);
    let is_kept = stored.is_some();
    let mut job = stored.unwrap_or(firing.job);
    let status = match outcome.status {
        Status::Ok => RunStatus::Ok,
        Status::Error if !outcome.has_code(Outcome::BUDGET) => RunStatus::Error,
        _ => RunStatus::Skipped,
    };
    let brief = head_and_tail(&outcome.text, MAX_SUMMARY_CHARS).into_owned();
    let (summary, error) = if status == RunStatus::Ok { (Some(brief), None) } else { (None, Some(brief)) };
    let state = &mut job.state;
    (state.running_at_ms, state.last_run_at_ms) = (None, Some(firing.started_at));
    (state.last_run_status, state.last_error) = (Some(status), error.clone());
    state.last_duration_ms = Some((now - firing.started_at).max(0));
    let mut entry = entry(&job, run_id, firing.instant, status);
    let details = json!({"summary": summary, "error": error, "durationMs": job.state.last_duration_ms,
        "sessionKey": message.map(|message| &message.session_key)});
    merge(&mut entry, details);
    merge(&mut entry, what_was_used(outcome));

    let sent = deliver(app, tx, &job, &entry, status, outcome)?;
    let (carrier, delivery_status) = match &sent {
        Ok(None) => (None, "not-requested"),
        Ok(Some(carrier)) => (Some(carrier.as_str()), "unknown"),
        Err(_) => (None, "not-delivered"),
    };
    merge(&mut entry, json!({"deliveryStatus": delivery_status, "deliveryError": sent.as_ref().err()}));
    job.state.last_delivery_status = Some(delivery_status.to_owned());
    schedule::add_run(tx, &job.id, carrier, &entry)?;
    if let Err(problem) = &sent {
        undelivered(app, tx, &job, &entry, problem)?;
    }

    // What passed while we were down follows the rule for missed runs, and a restart is not the job's fault.
    let spans_restart = super::is_before_start(app, firing.started_at);
    let is_once = job.spec.schedule.is_once();
    if !is_once && firing.started_at > now + firing::CORRECTION {
        job.state.next_run_at_ms = job.next_after(now);
    } else if !is_once && !spans_restart {
        skip_until(app, tx, &mut job, now, "the run before was still going")?;
    }
    let is_over = is_once && job.state.next_run_at_ms.is_none() && !firing.is_manual && is_kept;
    match status {
        RunStatus::Ok => (job.state.consecutive_errors, job.state.last_failure_alert_at_ms) = (0, None),
        RunStatus::Error if is_over => retry_or_pause(app, tx, &mut job, &entry, may_have_acted(tx, message)?)?,
        RunStatus::Error if spans_restart || firing.is_manual || !is_kept => alert(app, tx, &mut job, &entry)?,
        RunStatus::Error => retry_or_pause(app, tx, &mut job, &entry, false)?,
        RunStatus::Skipped if is_over && outcome.has_code(Outcome::BUDGET) && !may_have_acted(tx, message)? => {
            job.state.next_run_at_ms = job.spec.enabled.then_some(now + RETRY_OVER_BUDGET)
        }
        RunStatus::Skipped if is_over => pause(app, tx, &mut job, &outcome.text)?,
        RunStatus::Skipped => {}
    }
    let is_done = status == RunStatus::Ok && !firing.is_manual;
    job.spec.enabled &= !(is_done && is_over);
    manage::announce(app, tx, entry);
    super::ring(app, tx);
    match is_done && sent.is_ok() && job.spec.delete_after_run.unwrap_or(is_over) {
        _ if !is_kept => Ok(()),
        true => manage::remove(app, tx, &job),
        false => schedule::save(tx, &job),
    }
}

/// Records that the instants from `first` to `last` get no run.
pub fn skip(app: &Arc<App>, tx: &Tx, job: &mut Job, (first, last): (Millis, Millis), reason: &str) -> Result<()> {
    let mut entry = entry(job, &firing::run_id(job, first), first, RunStatus::Skipped);
    merge(&mut entry, json!({"skippedThroughMs": last, "error": reason, "deliveryStatus": "not-requested"}));
    schedule::add_run(tx, &job.id, None, &entry)?;
    job.state.last_run_status.get_or_insert(RunStatus::Skipped);
    manage::announce(app, tx, entry);
    Ok(())
}

/// Switches the job off and tells the owners. The caller saves it.
pub fn pause(app: &Arc<App>, tx: &Tx, job: &mut Job, reason: &str) -> Result<()> {
    (job.spec.enabled, job.state.next_run_at_ms) = (false, None);
    job.state.paused_because = Some(reason.to_owned());
    let text = format!("The job {} is paused: {}", job.title(), reason.trim_end_matches('.'));
    let fix = if job.spec.schedule.is_once() { "run" } else { "enable" };
    chats::tell_owners(app, tx, format!("{text}. To go on: openclaw-supervisor cron {fix} {}", job.id))
}

/// Called in the commit that finds out whether `carrier`, an outbox row or a post, arrived.
pub fn delivered(app: &Arc<App>, tx: &Tx, carrier: &str, problem: Option<&str>) -> Result<()> {
    let status = if problem.is_none() { "delivered" } else { "not-delivered" };
    let changes = json!({"deliveryStatus": status, "delivered": problem.is_none(), "deliveryError": problem});
    let Some(entry) = schedule::amend_run(tx, carrier, &changes)? else { return Ok(()) };
    let text = |key: &str| entry[key].as_str().unwrap_or_default();
    match (schedule::get(tx, text("jobId"))?, problem) {
        (Some(mut job), _) => {
            job.state.last_delivery_status = Some(status.to_owned());
            schedule::save(tx, &job)?;
            problem.map_or(Ok(()), |problem| undelivered(app, tx, &job, &entry, problem))
        }
        (None, Some(problem)) if entry["bestEffort"] != true => {
            let lost = format!("The result of the job \"{}\" was not delivered: {problem}", text("jobName"));
            chats::tell_owners(app, tx, lost)
        }
        (None, _) => Ok(()),
    }
}

fn entry(job: &Job, run_id: &str, instant: Millis, status: RunStatus) -> Value {
    let mut entry = json!({"ts": clock::now(), "jobId": job.id, "jobName": job.spec.name, "action": "finished",
        "status": status, "runId": run_id, "runAtMs": instant});
    // OpenClaw's `cron run --wait` exits by this, and without it fails while a result is still on its way to a chat.
    let completion = if status == RunStatus::Ok { "succeeded" } else { "failed" };
    merge(&mut entry, json!({"completionStatus": completion, "bestEffort": job.spec.delivery.best_effort}));
    entry
}

/// Under the names that OpenClaw's records have.
fn what_was_used(outcome: &Outcome) -> Value {
    let (provider, model) = outcome.model.as_deref().and_then(|name| name.split_once('/')).unzip();
    let Usage { input, output, cache_read, cache_write, .. } = outcome.usage;
    let total = [input, output, cache_read, cache_write].into_iter().fold(0, u64::saturating_add);
    let usage = json!({"input_tokens": input, "output_tokens": output, "cache_read_tokens": cache_read,
        "cache_write_tokens": cache_write, "total_tokens": total});
    json!({"provider": provider, "model": model, "usage": (total > 0).then_some(usage)})
}

fn skip_until(app: &Arc<App>, tx: &Tx, job: &mut Job, until: Millis, reason: &str) -> Result<()> {
    let Some((first, instants)) = job.state.next_run_at_ms.filter(|next| *next <= until).zip(job.instants().ok())
    else {
        return Ok(());
    };
    job.state.next_run_at_ms = instants.after(until);
    skip(app, tx, job, (first, instants.latest(first, until)), reason)
}

fn may_have_acted(tx: &Tx, message: Option<&Received>) -> Result<bool> {
    let Some((message, turn)) = message.and_then(|message| Some((message, message.turn?))) else { return Ok(false) };
    Ok(!message.replayable || message.envelope.is_shell || !audit::permits_of(tx, turn)?.is_empty())
}

/// A job that runs once is tried again only if it cannot have done anything yet.
fn retry_or_pause(app: &Arc<App>, tx: &Tx, job: &mut Job, entry: &Value, is_final: bool) -> Result<()> {
    let settings = app.settings();
    let (retry, failures) = (&settings.config.cron.retry, job.state.consecutive_errors + 1);
    alert(app, tx, job, entry)?;
    job.state.consecutive_errors = failures;
    if is_final || failures >= retry.max_attempts {
        let count = if failures == 1 { "it failed".to_owned() } else { format!("it failed {failures} times in a row") };
        let last = job.state.last_error.clone().unwrap_or_default();
        return pause(app, tx, job, &format!("{count}, with: {}", head_and_tail(&last, 300)));
    }
    let until = clock::now() + retry.backoff(failures);
    if job.spec.schedule.is_once() {
        job.state.next_run_at_ms = job.spec.enabled.then_some(until + 1);
        return Ok(());
    }
    skip_until(app, tx, job, until, "backing off after a failure")
}

/// Returns what carries the result, or why nothing can.
fn deliver(
    app: &Arc<App>,
    tx: &Tx,
    job: &Job,
    entry: &Value,
    status: RunStatus,
    outcome: &Outcome,
) -> Result<Result<Option<String>, String>> {
    let (delivery, is_ok) = (&job.spec.delivery, status == RunStatus::Ok);
    let text = match (&job.spec.payload, outcome.text.as_str()) {
        _ if !is_ok => String::new(),
        (Payload::Command { .. }, QUIET_COMMAND) => String::new(),
        (Payload::Command { .. }, output) if !delivery::without_silence(output).is_empty() => code_block(output),
        (_, reply) => delivery::without_silence(reply).to_owned(),
    };
    let mut event = entry.clone();
    merge(&mut event, json!({"summary": is_ok.then_some(&outcome.text)}));
    let is_wanted = |to: &Recipient| !text.is_empty() || to.mode == Mode::Webhook && status == RunStatus::Error;
    if let Some(further) = delivery.completion_destination.as_ref().filter(|to| is_wanted(to))
        && let Err(problem) = send(app, tx, job, further, &text, &event)?
    {
        tracing::warn!("the job {} cannot reach its completionDestination: {problem}", job.id);
    }
    let recipient = delivery.recipient();
    let sent = if is_wanted(&recipient) { send(app, tx, job, &recipient, &text, &event)? } else { Ok(None) };
    if let Ok(Some(address)) = recipient.address(&app.settings(), &job.maker.origin) {
        delivery::send_files(app, tx, &address, &outcome.media)?;
    }
    Ok(sent)
}

/// A chat gets `markdown`, and a webhook `event`.
fn send(
    app: &Arc<App>,
    tx: &Tx,
    job: &Job,
    to: &Recipient,
    markdown: &str,
    event: &Value,
) -> Result<Result<Option<String>, String>> {
    if to.mode == Mode::Webhook {
        let by_agent = job.maker.agent_chose_urls && job.recipients().contains(to);
        let post = Post::new(to.to.clone().unwrap_or_default(), event.clone(), by_agent);
        return Ok(posts::queue(app, tx, &post)?.map(Some));
    }
    match to.address(&app.settings(), &job.maker.origin) {
        Ok(Some(address)) => {
            delivery::send_to(app, tx, &address, markdown.into()).map(|row| Ok(Some(format!("outbox:{row}"))))
        }
        other => Ok(other.map(|_| None)),
    }
}

/// The place that the job or the config has for failures.
fn failure_destination(app: &App, job: &Job) -> Option<Recipient> {
    let own = job.spec.failure_alert.as_ref().and_then(|alert| alert.recipient());
    own.or(job.spec.delivery.failure_destination.clone()).or(app.settings().config.cron.failure_alert.recipient())
}

fn alert(app: &Arc<App>, tx: &Tx, job: &mut Job, entry: &Value) -> Result<()> {
    let settings = app.settings();
    let (own, shared) = (job.spec.failure_alert.as_ref(), &settings.config.cron.failure_alert);
    let delivery = &job.spec.delivery;
    let is_wanted =
        shared.enabled != Some(false) && (delivery.best_effort != Some(true) || delivery.failure_destination.is_some());
    let after = own.and_then(|own| own.after).or(shared.after).map_or(1, u32::from);
    if !own.map_or(is_wanted, |own| own.enabled != Some(false)) || job.state.consecutive_errors + 1 < after {
        return Ok(());
    }
    let primary = Some(delivery.recipient()).filter(|to| to.mode == Mode::Announce);
    let Some(to) = failure_destination(app, job).or(primary).filter(|_| has_cooled_down(app, job)) else {
        return Ok(());
    };
    job.state.last_failure_alert_at_ms = Some(clock::now());
    let text = format!("The job {} failed: {}", job.title(), job.state.last_error.as_deref().unwrap_or_default());
    tell(app, tx, job, &to, &text, entry)
}

fn has_cooled_down(app: &App, job: &Job) -> bool {
    let own = job.spec.failure_alert.as_ref().and_then(|alert| alert.cooldown_ms);
    let cooldown = own.or(app.settings().config.cron.failure_alert.cooldown_ms).unwrap_or(ALERT_COOLDOWN_MS);
    job.state.last_failure_alert_at_ms.is_none_or(|last| clock::now() - last >= cooldown.into())
}

fn undelivered(app: &Arc<App>, tx: &Tx, job: &Job, entry: &Value, problem: &str) -> Result<()> {
    let text = format!("The result of the job {} was not delivered: {problem}", job.title());
    tracing::warn!("{text}");
    let is_off = job.spec.failure_alert.as_ref().is_some_and(|alert| alert.enabled == Some(false));
    if is_off || job.spec.delivery.best_effort == Some(true) || !super::work::may_complain(app, &job.id) {
        return Ok(());
    }
    match failure_destination(app, job) {
        Some(to) => tell(app, tx, job, &to, &text, entry),
        None => chats::tell_owners(app, tx, text),
    }
}

/// If that place cannot be reached either, the owners hear of it.
fn tell(app: &Arc<App>, tx: &Tx, job: &Job, to: &Recipient, text: &str, entry: &Value) -> Result<()> {
    let mut event = entry.clone();
    event["message"] = json!(text);
    match send(app, tx, job, to, &literal(text), &event)? {
        Ok(_) => Ok(()),
        Err(_) => chats::tell_owners(app, tx, text),
    }
}
