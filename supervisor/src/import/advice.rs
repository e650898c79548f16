//! Where the same config allows less here than it did in OpenClaw, and what of the folder has no counterpart.

use anyhow::Result;
use openclaw_policies::ApprovalsFile;

use super::source::{members, names};
use super::{Content, Kind, Pass, senders};
use crate::chats;
use crate::gate::Grants;

/// What the other parts read.
const READ: [&str; 11] = [
    "openclaw.json",
    ".env",
    "agents",
    "state",
    "skills",
    "cron",
    "devices",
    "nodes",
    "exec-approvals.json",
    "credentials",
    ".DS_Store",
];

pub fn give(pass: &mut Pass) -> Result<()> {
    stricter(pass)?;
    owners(pass);
    leftovers(pass)?;
    let databases = pass.source.agents.values().filter_map(|agent| agent.database.as_ref()).chain(&pass.source.state);
    for (database, format) in databases.filter_map(|it| Some((it, it.newer_format?))) {
        let what =
            format!("its format {format} is later than that of OpenClaw 2026.9.6; check that nothing is missing");
        pass.report.point_out(Kind::File, pass.source.show(&database.file), what);
    }
    Ok(())
}

fn stricter(pass: &mut Pass) -> Result<()> {
    let (settings, report) = (pass.settings, &mut pass.report);
    let approvals: ApprovalsFile = match pass.files.get(&pass.home.exec_approvals()) {
        Some(Content::Text(text)) => serde_json::from_str(text)?,
        _ => (*Grants::open(pass.home)?.current()).clone(),
    };
    let is_set = |path| !settings.written(path).is_null();
    if !is_set("tools.exec.mode")
        && !is_set("tools.exec.security")
        && !approvals.sets_a_mode(&settings.default_agent().id)
    {
        let how =
            "a command that is not on the allowlist asks first, where OpenClaw 2026.9 runs it; \"full\" never asks";
        report.is_stricter("tools.exec.mode", how);
    }
    report.is_stricter(
        "agents.defaults.sandbox",
        "agents always run confined, and see only their workspace and the system; `read` and `write` open more folders",
    );
    report.is_stricter(
        "agents.defaults.sandbox.hosts",
        "a public host that is not listed asks once, and a local or private address is refused",
    );
    report
        .is_stricter("tools.elevated", "a command outside the sandbox, such as `git push` with your keys, always asks");
    if members(settings.written("channels")).next().is_some() {
        report.is_stricter(
            "commands.ownerAllowFrom",
            "groups, and senders who are no owners, get a scratch folder and none of your files, memory or network",
        );
        if settings.config.session.dm_scope.is_none() {
            report.is_stricter("session.dmScope", "only owners share the main session; other senders start their own");
        }
    }
    if !is_set("agents.defaults.heartbeat") && settings.agents.values().all(|agent| agent.entry.heartbeat.is_none()) {
        report.is_stricter("agents.defaults.heartbeat", "there is none until you set one, such as { every: \"30m\" }");
    }
    if !is_set("memory.search.provider") && !is_set("agents.defaults.memorySearch.provider") {
        report.is_stricter("memory.search.provider", "memory is sent to no paid embedding service until you name one");
    }
    Ok(())
}

/// OpenClaw treats whoever may write as the owner. We do not guess who that is.
fn owners(pass: &mut Pass) {
    let settings = pass.settings;
    let mut channels: Vec<_> = settings.chats.accounts.keys().map(|account| &account.channel).collect();
    channels.dedup();
    for channel in channels.into_iter().filter(|channel| chats::owners(settings, channel).0.is_empty()) {
        let what = format!(
            "it names nobody on {channel}, so there you are a guest: no workspace, main session or approvals. \
             Add \"{channel}:YOUR_ID\" to it in {}, and import again",
            pass.home.config.display()
        );
        pass.report.point_out(Kind::Setting, "commands.ownerAllowFrom", what);
    }
}

fn leftovers(pass: &mut Pass) -> Result<()> {
    let folder = &pass.source.folder;
    let has_come = |name: &String| {
        let path = folder.join(name);
        pass.moves.workspaces.iter().any(|workspace| workspace.from.starts_with(&path))
            || pass.theirs.files.iter().any(|file| file.starts_with(&path))
            || pass
                .report
                .imported
                .iter()
                .chain(&pass.report.unchanged)
                .any(|item| item.kind == Kind::File && std::path::Path::new(&item.name).starts_with(name))
    };
    let logins = names(&folder.join("credentials"))?.into_iter().filter(|name| !name.ends_with(senders::FILE_ENDING));
    let mut left = names(folder)?;
    left.retain(|name| !READ.contains(&name.as_str()));
    left.extend(logins.map(|name| format!("credentials/{name}")));
    left.extend(folder.join("cron/runs").exists().then(|| "cron/runs".into()));
    left.retain(|name| !has_come(name));
    for name in left {
        let why = match name.as_str() {
            "extensions" | "plugins" | "hooks" | "npm" => "it is code that runs inside OpenClaw",
            "browser" => "the browser starts with a fresh profile; sign in to sites again",
            "cron/runs" => "a job's history starts afresh",
            _ if name.ends_with("-pairing.json") => "a sender who was not approved yet has to ask again",
            _ if name.starts_with("credentials/") || name == "matrix" => "a login has one holder; sign in again here",
            _ if name.starts_with("workspace") => "no agent of OpenClaw's config works there",
            _ => "only OpenClaw has a use for it",
        };
        pass.report.leave_out(Kind::File, name, why);
    }
    Ok(())
}
