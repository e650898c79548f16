//! Cron jobs, which keep their ids, and the heartbeat's checklist.

use anyhow::Result;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::source::{Damage, id, read_object};
use super::{Content, Kind, Pass, paths};
use crate::clock;
use crate::inbox::Origin;
use crate::schedule::{Editor, Job, host_zone, manage};
use crate::store::schedule;

/// How the keys of the jobs begin that OpenClaw gives itself.
const OPENCLAWS_OWN: [&str; 4] = ["openclaw-backup-", "heartbeat:", "skill-collection-review:", "memory-core:"];
/// What OpenClaw notes about a job, as against what a person chose.
const BOOKKEEPING: [&str; 6] = ["id", "jobId", "state", "createdAtMs", "updatedAtMs", "displayName"];
const MAX_ID_BYTES: usize = 128;
const MAX_NAME_CHARS: usize = 200;

pub fn import(pass: &mut Pass) -> Result<()> {
    for written in read(pass)? {
        let job_id = id(&written["id"]).or(id(&written["jobId"]));
        let name = id(&written["name"]).or(job_id.clone()).unwrap_or("unnamed".into());
        let key = written["declarationKey"].as_str().unwrap_or_default();
        if OPENCLAWS_OWN.iter().any(|start| key.starts_with(start)) {
            pass.report.leave_out(Kind::Job, name, "it is OpenClaw's own upkeep");
            bring_checklist(pass, &written)?;
            continue;
        }
        let is_plain = |id: &String| id.len() <= MAX_ID_BYTES && id.bytes().all(|it| it.is_ascii_graphic());
        let Some(job_id) = job_id.filter(is_plain) else {
            pass.report.leave_out(Kind::Job, name, "it has no usable id");
            continue;
        };
        let mark = hex::encode(Sha256::digest(choices(&written).to_string()));
        match (pass.mark(Kind::Job, &job_id)?, schedule::get(pass.tx, &job_id)?) {
            (Some(before), Some(_)) if before != mark => {
                let why = "it has changed in OpenClaw since it came; remove it here to take that version";
                pass.report.leave_out(Kind::Job, name, why);
            }
            (before, None) if before.as_ref() != Some(&mark) => match draft(pass, &job_id, &written) {
                Ok(job) => {
                    add(pass, job, &written)?;
                    pass.set_mark(Kind::Job, &job_id, &mark)?;
                }
                Err(why) => pass.report.leave_out(Kind::Job, name, format!("{why:#}")),
            },
            _ => pass.report.was_here(Kind::Job, name),
        }
    }
    Ok(())
}

fn read(pass: &mut Pass) -> Result<Vec<Value>> {
    let named = pass.theirs.written("cron.store").as_str();
    let file = paths::locate(&pass.theirs.home, named.unwrap_or("cron/jobs.json"));
    if let Some(rows) = pass.source.rows("cron_jobs")? {
        pass.pass_over(&file);
        return Ok(rows.into_iter().map(|mut row| row["job"].take()).collect());
    }
    match read_object(&file)?.map(|mut store| store["jobs"].take()) {
        Some(Value::Array(jobs)) => Ok(jobs),
        Some(_) => Err(Damage::new(&file, "expected a list under jobs").into()),
        None => Ok(Vec::new()),
    }
}

fn choices(written: &Value) -> Value {
    let mut job = written.as_object().cloned().unwrap_or_default();
    job.retain(|key, _| !BOOKKEEPING.contains(&key.as_str()));
    job.into()
}

/// Why it must not start running with an owner's rights unseen.
fn doubt(written: &Value) -> Option<&'static str> {
    let policy = &written["scheduledToolPolicy"];
    if !policy.is_null() && policy["mode"] != "trusted" {
        return Some("OpenClaw ran it with a chat sender's rights, and here it has an owner's");
    }
    written["declarationKey"].is_string().then_some("a plugin or script of OpenClaw's may have made it")
}

/// Passes the same checks as a job that a person adds.
fn draft(pass: &Pass, job_id: &str, written: &Value) -> Result<Job> {
    let mut wanted = choices(written);
    anyhow::ensure!(wanted["schedule"].is_object() && wanted["payload"].is_object(), "it has no schedule or payload");
    pass.moves.rewrite(&mut wanted["payload"]);
    // OpenClaw takes any text for a name, and we take one line.
    let name = id(&written["name"]).unwrap_or(job_id.into()).replace(char::is_control, " ");
    wanted["name"] = format!("{name:.MAX_NAME_CHARS$}").into();
    if doubt(written).is_some() {
        wanted["enabled"] = false.into();
    }
    let timing = &mut wanted["schedule"];
    match timing["kind"].as_str() {
        Some("cron") if id(&timing["tz"]).is_none() => timing["tz"] = host_zone().name().into(),
        Some("every") if timing["anchorMs"].is_null() => timing["anchorMs"] = written["createdAtMs"].clone(),
        Some("at") if timing["at"].is_null() => timing["at"] = timing["atMs"].as_i64().map(clock::rfc3339).into(),
        // OpenClaw reads a time without an offset as UTC.
        Some("at") if timing["tz"].is_null() => timing["tz"] = "UTC".into(),
        _ => {}
    }
    if !wanted["delivery"].is_object() {
        // Before there was `delivery`, the payload said it.
        let payload = &written["payload"];
        let mode = if payload["deliver"] == false { "none" } else { "announce" };
        wanted["delivery"] = json!({"mode": mode, "channel": payload["channel"], "to": payload["to"]});
    }
    // A chat that cannot be reached yet is no reason to lose the job.
    let best_effort = std::mem::replace(&mut wanted["delivery"]["bestEffort"], true.into()).as_bool();

    let editor = Editor { origin: Origin::Operator { name: "the import".into(), may_approve: false }, session: None };
    let mut job = manage::draft(pass.settings, pass.tx, &editor, None, wanted)?;
    (job.id, job.spec.delivery.best_effort) = (job_id.into(), best_effort);
    job.created_at_ms = written["createdAtMs"].as_i64().unwrap_or(job.created_at_ms);
    // A stagger follows from the id.
    job.state.next_run_at_ms = job.next_after(clock::now()).or(job.state.next_run_at_ms);
    Ok(job)
}

fn add(pass: &mut Pass, job: Job, written: &Value) -> Result<()> {
    schedule::save(pass.tx, &job)?;
    let (name, next) = (&job.spec.name, job.state.next_run_at_ms.map(clock::rfc3339));
    pass.report.came(Kind::Job, name, next.map_or("switched off".into(), |next| format!("next at {next}")));
    if let Some(doubt) = doubt(written).filter(|_| written["enabled"] != false) {
        pass.report.point_out(Kind::Job, name, format!("it is switched off until `cron enable {}`: {doubt}", job.id));
    }
    if let Err(why) = job.spec.delivery.recipient().address(pass.settings, &job.maker.origin) {
        pass.report.point_out(Kind::Job, name, format!("its results may not arrive: {why}"));
    }
    Ok(())
}

/// The newer generation keeps beside its heartbeat job what we read from `HEARTBEAT.md`.
fn bring_checklist(pass: &mut Pass, job: &Value) -> Result<()> {
    let notes = pass.source.rows("cron_job_scratch")?.unwrap_or_default();
    let note = notes.iter().find(|note| note["jobId"] == job["id"] && job["payload"]["kind"] == "heartbeat");
    let Some(text) = note.and_then(|note| note["content"].as_str()) else { return Ok(()) };
    let agent = job["agentId"].as_str().unwrap_or(&pass.theirs.default_agent().id);
    let name = format!("HEARTBEAT.md of {agent}");
    let copy = pass.moves.workspaces.iter().find(|it| it.agent == agent).and_then(|it| it.to.as_ref());
    match copy.filter(|copy| !copy.is_symlink()) {
        Some(copy) => {
            let fate = pass.place(&copy.join("HEARTBEAT.md"), Content::Text(pass.moves.rewrite_text(text)), false)?;
            pass.tell(Kind::File, name, fate);
        }
        None => pass.report.leave_out(Kind::File, name, "the workspace is shared; see `openclaw cron scratch`"),
    }
    Ok(())
}
