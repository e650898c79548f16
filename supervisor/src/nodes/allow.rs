//! Which of the commands that a node declares may be sent to it, and by whom.

use openclaw_policies::scopes::Scope;

use crate::config::Gateway;

/// They tell what a machine can do, and nothing about its user.
const HARMLESS: &[&str] = &[
    "system.which",
    "camera.list",
    "camera.ptz.status",
    "device.info",
    "device.status",
    "device.health",
    "device.permissions",
];

/// What OpenClaw allows without a setting. The camera itself, screen recording and messages need an entry.
#[rustfmt::skip]
const RELAYED: &[&str] = &[
    "canvas.*", "location.get", "system.notify", "screen.snapshot", "notifications.list", "notifications.actions",
    "device.apps", "contacts.search", "calendar.events", "reminders.list", "callLog.search", "photos.latest",
    "motion.activity", "motion.pedometer",
];

const OF_ANY_HOST: &[&str] = &["system.run", "system.run.prepare", "system.execApprovals.get"];

/// These run things or touch files, so an agent reaches them only through the tools that the gate understands.
/// OpenClaw's host has no roots, so its file commands need an entry, as they do on its own gateway.
const OF_OUR_NODE: &[&str] = &["system.*", "agent.*", "browser.*", "file.*", "dir.*"];

/// Denying the first denies the second, which does the same under a name of ours.
const SYNONYMS: &[(&str, &str)] =
    &[("system.run", "agent.*"), ("file.fetch", "file.read"), ("file.read", "file.fetch")];

pub fn allows(gateway: &Gateway, is_ours: bool, command: &str) -> bool {
    let nodes = &gateway.nodes;
    let listed = |lists: [&Vec<String>; 2], name| lists.into_iter().flatten().any(|entry| matches(entry.trim(), name));
    let synonyms = SYNONYMS.iter().filter(|(_, ours)| matches(ours, command)).map(|(name, _)| *name);
    let is_denied = synonyms.chain([command]).any(|name| listed([&nodes.commands.deny, &nodes.deny_commands], name));
    let by_default = [HARMLESS, RELAYED, OF_ANY_HOST, if is_ours { OF_OUR_NODE } else { &[] }];
    !is_denied
        && (by_default.into_iter().any(|list| is_in(list, command))
            || listed([&nodes.commands.allow, &nodes.allow_commands], command))
}

pub fn is_harmless(command: &str) -> bool {
    is_in(HARMLESS, command)
}

/// Whether it can be passed on as it is.
pub fn is_relayed(command: &str) -> bool {
    is_harmless(command) || is_in(RELAYED, command) || !is_in(OF_OUR_NODE, command)
}

/// What an operator needs to send it. `None` for those that only the supervisor itself sends.
pub fn operator_scope(command: &str) -> Option<Scope> {
    const FOR_ADMINS: &[&str] = &["system.run.poll", "system.run.kill", "agent.login", "browser.*", "file.*", "dir.*"];
    if is_harmless(command) || is_in(RELAYED, command) {
        Some(Scope::Write)
    } else {
        (is_relayed(command) || is_in(OF_ANY_HOST, command) || is_in(FOR_ADMINS, command)).then_some(Scope::Admin)
    }
}

fn is_in(list: &[&str], command: &str) -> bool {
    list.iter().any(|entry| matches(entry, command))
}

fn matches(entry: &str, command: &str) -> bool {
    entry.strip_suffix('*').map_or(entry == command, |start| command.starts_with(start))
}
