//! Where delegated work stands in its tree, and what it is left of its agent's rights.

use anyhow::Result;
use openclaw_protocol::session_key::SessionKey;

use crate::config::{Agent, Settings};
use crate::inbox::Origin;
use crate::store::{self, Tx};

/// Opens the last part of a subagent's session key, and its name as a delegate.
pub const SUBAGENT: &str = "subagent:";
/// Parts a job's name from that of a subagent that works for it.
const UNDER: &str = " > ";

pub fn is_subagent(key: &SessionKey) -> bool {
    key.as_str().splitn(3, ':').nth(2).is_some_and(|rest| rest.starts_with(SUBAGENT))
}

pub fn max_depth(settings: &Settings) -> u32 {
    settings.config.agents.defaults.subagents.max_spawn_depth.map_or(2, Into::into)
}

/// The job or hook that this work is charged to, however many subagents lie between.
pub fn job_of(origin: &Origin) -> Option<&str> {
    origin.as_delegate()?.name.split(UNDER).next().filter(|name| !name.starts_with(SUBAGENT))
}

/// The rights of a subagent that `agent` starts while it works for `parent`.
pub fn child_of(parent: &Origin, agent: Option<&str>, id: &str) -> Origin {
    let job = job_of(parent).map(|job| format!("{job}{UNDER}")).unwrap_or_default();
    let mut child = parent.delegate(format!("{job}{SUBAGENT}{id}"), agent, None);
    child.depth += 1;
    child.into()
}

/// The sessions that started this one, nearest first.
pub fn ancestors(tx: &Tx, key: &SessionKey) -> Result<Vec<SessionKey>> {
    let mut line = vec![key.clone()];
    while let Some(last) = line.last().filter(|last| is_subagent(last))
        && let Some(owner) = store::tasks::first_in(tx, last)?.and_then(|task| task.owner)
        && !line.contains(&owner.session)
    {
        line.push(owner.session);
    }
    Ok(line.split_off(1))
}

/// The other agents that handed this work down to `agent`.
pub fn agents_above(origin: &Origin, agent: &str) -> Vec<String> {
    origin.as_delegate().into_iter().flat_map(|delegate| &delegate.agents).filter(|id| *id != agent).cloned().collect()
}

/// Takes from the agent what those who handed the work down do not have themselves.
pub fn narrow(settings: &Settings, agent: &mut Agent, origin: &Origin) {
    let skills_of = |agent: &Agent| agent.entry.skills.clone().or(settings.config.agents.defaults.skills.clone());
    for id in agents_above(origin, &agent.id) {
        let above = settings.agents.get(&id);
        // A skill brings its keys and its folder.
        if let Some(mut skills) = above.map_or(Some(Vec::new()), skills_of) {
            if let Some(own) = skills_of(agent) {
                skills.retain(|name| own.iter().any(|own| own.trim().eq_ignore_ascii_case(name.trim())));
            }
            agent.entry.skills = Some(skills);
        }

        let above = above.map(|above| above.sandbox.clone()).unwrap_or_default();
        let own = &mut agent.sandbox;
        let within = |path: &std::path::PathBuf, opened: &[std::path::PathBuf]| {
            let plain = !path.components().any(|part| part == std::path::Component::ParentDir);
            opened.iter().any(|wider| wider == path || plain && path.starts_with(wider))
        };
        own.read.retain(|path| within(path, &above.read) || within(path, &above.write));
        own.write.retain(|path| within(path, &above.write));
        own.hosts.retain(|host| above.hosts.contains(host));
        own.ports.retain(|port| above.ports.contains(port));
        own.allow_unconfined = own.allow_unconfined.min(above.allow_unconfined);
        own.network_fallback =
            Some(own.network_fallback.unwrap_or_default().min(above.network_fallback.unwrap_or_default()));
        own.limits = own.limits.within(above.limits);
        // A ceiling takes protection away.
        own.ceiling = own.ceiling.filter(|_| own.ceiling == above.ceiling);
        let access = own.workspace_access(false).min(above.workspace_access(false));
        (own.mode, own.workspace_access) = (None, Some(access));
    }
}
