//! The keys and tokens of model providers that OpenClaw keeps outside its config.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::source::{members, read_object};
use super::{Content, Kind, Pass};
use crate::models::profiles::{Profile, Profiles};
use crate::redact;

const SHARED_STORE: &str = "authProfiles.store";

pub fn import(pass: &mut Pass) -> Result<()> {
    let (mut ours, mut changed) = (Profiles::read(pass.home)?.profiles, false);
    for (id, written) in stores(pass)?.iter().flat_map(|store| members(&store["profiles"])) {
        ["key", "token", "access", "refresh"].iter().filter_map(|it| written[it].as_str()).for_each(redact::remember);
        let profile = match Profile::deserialize(written) {
            _ if written["type"] == "oauth" => {
                let why =
                    "renewing a sign-in here would end it in OpenClaw; sign in again with `login` or `models auth`";
                pass.report.leave_out(Kind::Credential, id, why);
                continue;
            }
            Ok(profile) => profile,
            Err(_) => {
                pass.report.leave_out(Kind::Credential, id, "it holds no key or token itself; use `models auth add`");
                continue;
            }
        };
        match ours.get(id) {
            Some(here) if json!(here) != json!(profile) => {
                pass.report.leave_out(Kind::Credential, id, "another one has that name; use `models auth add`")
            }
            None if !pass.has_come(Kind::Credential, id)? => {
                pass.set_mark(Kind::Credential, id, "")?;
                pass.report.came(Kind::Credential, id, "");
                ours.insert(id.clone(), profile);
                changed = true;
            }
            _ => pass.report.was_here(Kind::Credential, id),
        }
    }
    if changed {
        let text = serde_json::to_string_pretty(&Profiles::new(ours))?;
        pass.files.insert(Profiles::path(pass.home), Content::Text(text));
    }
    Ok(())
}

/// The shared one, the default agent's, and then the others'.
fn stores(pass: &mut Pass) -> Result<Vec<Value>> {
    let shared = pass.source.rows("config_machine_state")?.unwrap_or_default().into_iter();
    let mut stores: Vec<_> =
        shared.filter(|row| row["stateKey"] == SHARED_STORE).map(|mut row| row["value"].take()).collect();
    for agent in pass.theirs.agents.keys().filter_map(|id| pass.source.agents.get(id)) {
        let file = agent.folder.join("auth-profiles.json");
        match agent.database.as_ref().map(|database| database.rows("auth_profile_store")).transpose()?.flatten() {
            Some(rows) => {
                stores.extend(rows.into_iter().map(|mut row| row["store"].take()));
                pass.pass_over(&file);
            }
            None => stores.extend(read_object(&file)?),
        }
    }
    Ok(stores)
}
