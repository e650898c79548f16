//! Every skill of an agent and how it stands, in the shape of OpenClaw's `skills.status`.

use openclaw_node::Machine;
use openclaw_policies::ApprovalsFile;
use serde_json::{Value, json};

use super::discover::{Discovery, Place, Skill};
use super::gating::Rules;
use super::{manifest, shelf};
use crate::config::{Agent, Settings};
use crate::gate::Judge;
use crate::inbox::{Origin, Profile};

pub fn report(settings: &Settings, machine: &Machine, agent: &Agent) -> Value {
    let model = agent.model.as_deref().unwrap_or_default();
    let judge = Judge::new(settings, agent, &ApprovalsFile::default(), &Origin::config(), model);
    let (rules, mut found) = (Rules { settings, agent, profile: &Profile::Owner }, Discovery::run(settings, agent));
    let describe = |skill: &Skill| {
        let (manifest, standing) = (&skill.manifest, rules.standing(skill, machine, &judge));
        let folder = skill.place.folder().map_or_else(|| shelf::folder(&rules, skill), Into::into);
        let is_ready = standing.reasons.is_empty();
        let check = |path: &String| json!({"path": path, "satisfied": !standing.missing.config.contains(path)});
        json!({
            "name": manifest.name,
            "description": manifest.description,
            "source": skill.source,
            "bundled": matches!(skill.place, Place::Bundled(_)),
            "filePath": folder.join(manifest::FILE).to_string_lossy(),
            "baseDir": folder.to_string_lossy(),
            "skillKey": manifest.key,
            "primaryEnv": manifest.primary_env,
            "homepage": manifest.homepage,
            "always": manifest.always,
            "disabled": standing.disabled,
            "blockedByAllowlist": standing.blocked_by_allowlist,
            "blockedByAgentFilter": standing.blocked_by_agent,
            "eligible": is_ready,
            "platformIncompatible": !standing.missing.os.is_empty(),
            "modelVisible": is_ready && manifest.is_for_models,
            "userInvocable": manifest.is_for_users,
            "commandVisible": is_ready && manifest.is_for_users,
            "requirements": manifest.requires,
            "missing": standing.missing,
            "configChecks": manifest.requires.config.iter().map(check).collect::<Vec<_>>(),
            "install": [],
            "reasons": standing.reasons,
        })
    };
    found.skills.sort_by(|a, b| a.manifest.name.cmp(&b.manifest.name));
    let faults = found.faults.iter().map(|(folder, why)| json!({"path": folder.to_string_lossy(), "reason": why}));
    json!({
        "agentId": agent.id,
        "workspaceDir": agent.workspace.to_string_lossy(),
        "managedSkillsDir": settings.home.state.join("skills").to_string_lossy(),
        "skills": found.skills.iter().map(describe).collect::<Vec<_>>(),
        "faults": faults.collect::<Vec<_>>(),
    })
}
