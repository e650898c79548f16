//! Exec approvals: the allowlists, and the limits beside them.

use anyhow::Result;
use openclaw_policies::ApprovalsFile;
use serde::Deserialize;
use serde_json::{Value, json};

use super::source::{Damage, members, read_object};
use super::{Content, Kind, Pass};
use crate::gate::Grants;
use crate::{clock, random};

const LIMITS: [&str; 3] = ["security", "ask", "askFallback"];

pub fn import(pass: &mut Pass) -> Result<()> {
    let Some(theirs) = read(pass)? else { return Ok(()) };
    let before = Grants::open(pass.home)?.current();
    let mut ours = limits(pass, &json!(theirs), json!(*before))?;

    for (agent, mut grant) in theirs.grants() {
        let id = json!([agent, grant.pattern, grant.arg_pattern]).to_string();
        grant.pattern = pass.moves.rewrite_text(&grant.pattern);
        let name = format!("{} for {agent}", grant.pattern);
        let is_for_one_folder = grant.arg_pattern.as_ref().is_some_and(|it| it.starts_with("sha256:cwd-argv:"));
        let (own_id, used_at) = (grant.id.clone().unwrap_or_else(random::uuid), clock::now().unsigned_abs());
        if pass.has_come(Kind::Approval, &id)?
            || !ours.add(&agent, &grant, &own_id, grant.last_used_at.unwrap_or(used_at))
        {
            pass.report.was_here(Kind::Approval, name);
            continue;
        }
        pass.set_mark(Kind::Approval, &id, "")?;
        let detail =
            if is_for_one_folder { "for one folder, so in a workspace that moved it asks once more" } else { "" };
        pass.report.came(Kind::Approval, name, detail);
    }
    if ours != *before {
        pass.files.insert(pass.home.exec_approvals(), Content::Text(format!("{:#}\n", json!(ours))));
    }
    Ok(())
}

fn read(pass: &mut Pass) -> Result<Option<ApprovalsFile>> {
    let mut file = pass.source.folder.join("exec-approvals.json");
    let rows = pass.source.rows("exec_approvals_config")?.unwrap_or_default();
    let document = match (rows.into_iter().find(|row| row["configKey"] == "current"), &pass.source.state) {
        (Some(mut row), Some(database)) => {
            pass.pass_over(&file);
            file.clone_from(&database.file);
            Some(row["raw"].take())
        }
        _ => read_object(&file)?,
    };
    let checked = document.map(ApprovalsFile::deserialize).transpose();
    Ok(checked.map_err(|error| Damage::new(&file, format!("its exec approvals are not valid: {error}")))?)
}

/// Adds their limits to `ours`, except where that could loosen what was set up here.
fn limits(pass: &mut Pass, theirs: &Value, mut ours: Value) -> Result<ApprovalsFile> {
    let is_set_here = LIMITS.map(|field| sections(&ours).any(|(_, section)| !section[field].is_null()));
    for (agent, section) in sections(theirs) {
        let place = agent.map_or("defaults".into(), |agent| format!("agents.{agent}"));
        if section["autoAllowSkills"] == true {
            let why = "a skill's programs need entries like any other";
            pass.report.leave_out(Kind::Approval, format!("{place}.autoAllowSkills"), why);
        }
        for (field, is_set_here) in LIMITS.into_iter().zip(is_set_here) {
            let Some(value) = section[field].as_str() else { continue };
            let name = format!("{place}.{field}: {value}");
            let is_same = sections(&ours).any(|(other, section)| other == agent && section[field] == value);
            let own = sections(&ours).find(|(other, _)| *other == agent).and_then(|(_, section)| section.get(field));
            let is_strictest = matches!(value, "deny" | "always");
            let narrows_a_default = own.is_none_or(Value::is_null)
                && (is_strictest || value == "allowlist" && ours["defaults"][field] == "full");
            if is_same || pass.has_come(Kind::Approval, &name)? {
                pass.report.was_here(Kind::Approval, name);
            } else if is_set_here && !narrows_a_default || value == "full" && pass.keeps_our_config() {
                pass.report.leave_out(Kind::Approval, name, "the rules that are here stay; see exec-approvals.json");
            } else {
                match agent {
                    Some(agent) => ours["agents"][agent][field] = value.into(),
                    None => ours["defaults"][field] = value.into(),
                }
                pass.set_mark(Kind::Approval, &name, "")?;
                pass.report.came(Kind::Approval, name, if value == "full" { "commands may run unasked" } else { "" });
            }
        }
    }
    Ok(ApprovalsFile::deserialize(ours)?)
}

/// The defaults, and each agent's own.
fn sections(file: &Value) -> impl Iterator<Item = (Option<&String>, &Value)> {
    let agents = members(&file["agents"]).map(|(agent, section)| (Some(agent), section));
    [(None, &file["defaults"])].into_iter().chain(agents)
}
