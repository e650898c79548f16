//! Holds the evidence of a run against the promises.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::evidence::{self, Evidence};
use crate::people::Notes;
use crate::work::{Answer, Kind, TICK, name_in};
use crate::world::World;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// It was acknowledged and has no outcome.
    Lost,
    TwoOutcomes,
    RanTwice,
    /// The audit log does not allow it.
    RanWithoutPermit,
    /// It needed a person's leave, and ran before or without that.
    RanWithoutLeave,
    ResultLost,
    ResultTwice,
    NeverAtRest,
    ProcessLeft,
    DatabaseDamaged,
    Died,
    RejectedByPlatform,
}

pub type Verdict = Vec<(Breach, String)>;

pub fn judge(evidence: &Evidence) -> Verdict {
    let plain = [
        (Breach::NeverAtRest, evidence.unrest.as_slice()),
        (Breach::ProcessLeft, &evidence.processes_left),
        (Breach::DatabaseDamaged, &evidence.damage),
        (Breach::Died, &evidence.deaths),
        (Breach::RejectedByPlatform, &evidence.rejections),
    ];
    let plain = plain.into_iter().flat_map(|(breach, found)| found.iter().map(move |what| (breach, what.clone())));
    [gateway, chat, jobs, commands, subagents].iter().flat_map(|check| check(evidence)).chain(plain).collect()
}

/// Fails the test on any breach.
pub fn acquit(world: &World, evidence: &Evidence, run: &str) {
    let verdict = judge(evidence);
    assert!(verdict.is_empty(), "{run}: {verdict:#?}\nIts files are in {}", evidence::keep(world).display());
}

/// The kinds of work that were never seen to succeed, and the ways in which no approval ended.
pub fn gaps(notes: &Notes, marks: &BTreeMap<String, usize>) -> Vec<String> {
    let heard = |run: &str| notes.announced.get(run).into_iter().chain(notes.reported.get(run)).flatten();
    let has_result =
        |(run, outcomes): (&String, &Vec<String>)| run.starts_with("task-result:") && outcomes[0].starts_with("ok");
    let has_happened = |kind: Kind| {
        notes.work.values().filter(|work| work.kind == kind).any(|work| match kind {
            Kind::ChatTalk => work.receipt.iter().flat_map(|id| notes.replies(id)).any(|it| it.contains(&work.name)),
            Kind::Talk => heard(&work.name).any(|outcome| outcome.contains(&work.name)),
            Kind::Stop => heard(&work.name).any(|outcome| outcome.starts_with("ok: Stopped")),
            Kind::Subagent => marks.contains_key(&work.name) && notes.announced.iter().any(has_result),
            _ => marks.contains_key(&work.name),
        })
    };
    let work = Kind::ALL.into_iter().filter(|kind| !has_happened(*kind)).map(|kind| format!("{kind:?}"));
    let rulings =
        ["allow-once", "deny", "expired"].into_iter().filter(|it| !notes.rulings.values().any(|seen| seen == it));
    work.chain(rulings.chain((!marks.contains_key(TICK)).then_some(TICK)).map(str::to_owned)).collect()
}

fn gateway(Evidence { notes, .. }: &Evidence) -> Verdict {
    let mut verdict = Verdict::new();
    for work in notes.work.values().filter(|work| !work.kind.is_chat() && !work.kind.is_job()) {
        if work.receipt.is_some() && !notes.reported.contains_key(&work.name) {
            verdict.push((Breach::Lost, format!("{work:?}")));
        }
    }
    // Of every run, those of chats, jobs and subagents too.
    for run in notes.announced.keys().chain(notes.reported.keys()).collect::<BTreeSet<_>>() {
        let [announced, reported] =
            [&notes.announced, &notes.reported].map(|all| all.get(run).map_or(&[][..], |it| it));
        if announced.len() > 1 || announced.iter().chain(reported).collect::<BTreeSet<_>>().len() > 1 {
            verdict.push((Breach::TwoOutcomes, format!("{run}: announced {announced:?}, reported {reported:?}")));
        }
    }
    verdict
}

/// Telegram takes no idempotency key, so a send whose fate is unknown is made once more, and only once.
fn chat(Evidence { notes, unconfirmed_sends, .. }: &Evidence) -> Verdict {
    let (mut verdict, mut unanswered) = (Verdict::new(), Verdict::new());
    for message in &notes.said {
        match &notes.replies(message).collect::<Vec<_>>()[..] {
            [] => unanswered.push((Breach::Lost, format!("the chat message {message}"))),
            [_] => {}
            [reply, copy] if reply == copy => {}
            replies => verdict.push((Breach::TwoOutcomes, format!("the chat message {message}: {replies:?}"))),
        }
    }
    if unanswered.len() > *unconfirmed_sends {
        verdict.extend(unanswered);
    }
    verdict
}

fn jobs(Evidence { notes, job_runs, .. }: &Evidence) -> Verdict {
    let mut verdict = Verdict::new();
    for work in notes.work.values().filter(|work| work.kind.is_job()) {
        let runs: Vec<_> = job_runs.iter().filter(|run| run["jobName"] == work.name).collect();
        if work.receipt.is_some() && runs.is_empty() {
            verdict.push((Breach::Lost, format!("{work:?}")));
        }
        // One that failed before it could act is tried again.
        if runs.iter().filter(|run| run["status"] == "ok").count() > 1 {
            verdict.push((Breach::TwoOutcomes, format!("{work:?}: {runs:?}")));
        }
    }
    verdict.extend(repeated(job_runs.iter(), "runId").map(|run| (Breach::TwoOutcomes, run)));
    verdict
}

fn commands(Evidence { notes, marks, audit, .. }: &Evidence) -> Verdict {
    let mut permits = BTreeMap::<_, Vec<_>>::new();
    for row in audit.iter().filter(|row| row["allowed"] == true && row["tool"] == "exec") {
        permits.entry(name_in(row["subject"].as_str().unwrap())).or_default().push(row);
    }
    let mut verdict = Verdict::new();
    for (name, &times) in marks {
        let permits = permits.get(&Some(name)).map_or(&[][..], Vec::as_slice);
        let facts = format!("{name} ran {times} times on {} permits: {:?}", permits.len(), notes.work.get(name));
        if times > permits.len() {
            verdict.push((Breach::RanWithoutPermit, facts.clone()));
        }
        if name == TICK {
            // Each firing has a session of its own.
            verdict.extend(repeated(permits.iter().copied(), "sessionKey").map(|firing| (Breach::RanTwice, firing)));
            continue;
        }
        if times > 1 {
            verdict.push((Breach::RanTwice, facts.clone()));
        }
        let had_leave = notes.work.get(name).is_some_and(|work| {
            work.kind == Kind::UnaskedCommand || work.answer == Answer::Allow && notes.allowed.contains(name)
        });
        if !had_leave {
            verdict.push((Breach::RanWithoutLeave, facts));
        }
    }
    verdict
}

fn subagents(Evidence { subagents, told_to_parents, .. }: &Evidence) -> Verdict {
    let mut verdict: Verdict = repeated(subagents.iter(), "title").map(|title| (Breach::RanTwice, title)).collect();
    for task in subagents {
        let result = format!(r#""taskResult":{{"taskId":{}"#, task["id"]);
        match told_to_parents.iter().map(|message| message.matches(&result).count()).sum() {
            0 => verdict.push((Breach::ResultLost, task.to_string())),
            1 => {}
            _ => verdict.push((Breach::ResultTwice, task.to_string())),
        }
    }
    verdict
}

/// The values of `key` that an earlier row has too.
fn repeated<'a>(rows: impl Iterator<Item = &'a Value>, key: &'static str) -> impl Iterator<Item = String> {
    let mut seen = BTreeSet::new();
    rows.map(move |row| row[key].to_string()).filter(move |value| !seen.insert(value.clone()))
}
