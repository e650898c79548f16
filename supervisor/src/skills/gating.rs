//! Whether an agent may use a skill, and if not, why.

use std::collections::BTreeMap;
use std::path::PathBuf;

use openclaw_node::Machine;
use serde_json::Value;

use super::discover::{Discovery, Place, Skill};
use super::manifest::Requirements;
use crate::config::{Agent, KeyPath, Settings};
use crate::gate::Judge;
use crate::inbox::Profile;

/// These would change whose account an agent's own program uses.
const RESERVED: [&str; 4] = ["OPENCLAW_", "ANTHROPIC_", "CLAUDE_", "CODEX_"];
/// An agent can write a skill, so the name that a skill picks for its key must not be one that steers a program.
const KEY_ENDINGS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "_PAT", "_AUTH"];

/// What the config says, which takes no look at the machine.
pub struct Rules<'a> {
    pub settings: &'a Settings,
    pub agent: &'a Agent,
    pub profile: &'a Profile,
}

#[derive(Default)]
pub struct Standing {
    pub disabled: bool,
    pub blocked_by_allowlist: bool,
    pub blocked_by_agent: bool,
    pub missing: Requirements,
    /// Empty if it can be used.
    pub reasons: Vec<String>,
}

impl Rules<'_> {
    /// The skills that the config allows, in order of precedence.
    pub fn skills(&self) -> Vec<Skill> {
        if self.chosen().map_or(*self.profile != Profile::Owner, <[_]>::is_empty) {
            return Vec::new();
        }
        let mut skills = Discovery::run(self.settings, self.agent).skills;
        skills.retain(|skill| self.by_config(skill).reasons.is_empty());
        skills
    }

    pub fn chosen(&self) -> Option<&[String]> {
        self.agent.entry.skills.as_deref().or(self.settings.config.agents.defaults.skills.as_deref())
    }

    fn by_config(&self, skill: &Skill) -> Standing {
        let (config, name, key) = (&self.settings.config, &skill.manifest.name, &skill.manifest.key);
        let lists = |list: &[String], name: &str| list.iter().any(|it| it.trim().eq_ignore_ascii_case(name));
        let chosen = self.chosen();
        let bundled = Some(&config.skills.allow_bundled).filter(|list| !list.is_empty());
        let disabled = config.skills.entries.get(key).is_some_and(|entry| entry.enabled == Some(false));
        let blocked_by_allowlist =
            matches!(skill.place, Place::Bundled(_)) && bundled.is_some_and(|list| !lists(list, name));
        // A skill may hold private things, so a guest gets only those that the config names.
        let blocked_by_agent = !chosen.map_or(*self.profile == Profile::Owner, |list| lists(list, name));
        // Else an agent could rewrite a skill that it has, to get the variables of one that it has not.
        let borrows_entry = matches!(skill.place, Place::Exposed { .. })
            && config.skills.entries.contains_key(key)
            && chosen.is_some_and(|list| lists(list, name) && !lists(list, key));
        let reasons = [
            disabled.then(|| format!("skills.entries.{key}.enabled is false")),
            blocked_by_allowlist.then(|| "skills.allowBundled leaves it out".to_owned()),
            blocked_by_agent.then(|| "the agent's `skills` list leaves it out".to_owned()),
            borrows_entry.then(|| format!("the agent's `skills` list must name its skillKey, {key}, too")),
            self.settings.unusable(&KeyPath::dotted("skills.entries").child(key)).map(str::to_owned),
        ];
        let reasons = reasons.into_iter().flatten().collect();
        Standing { disabled, blocked_by_allowlist, blocked_by_agent, reasons, ..Standing::default() }
    }

    pub fn standing(&self, skill: &Skill, machine: &Machine, judge: &Judge) -> Standing {
        let (mut standing, manifest) = (self.by_config(skill), &skill.manifest);
        let (none, variables) = (Requirements::default(), self.variables(skill));
        let required = if manifest.always { &none } else { &manifest.requires };
        let prepended =
            judge.commands.path_prepend().iter().map(|path| self.settings.home.resolve(&path.to_string_lossy()));
        let prepended: Vec<PathBuf> = prepended.collect();
        let is_installed = |name: &str| {
            !name.contains('/')
                && (machine.find_program(name).is_some() || prepended.iter().any(|folder| folder.join(name).is_file()))
        };
        let this_os = if cfg!(target_os = "macos") { "darwin" } else { std::env::consts::OS };
        let missing = Requirements {
            bins: each_unless(&required.bins, is_installed),
            any_bins: all_unless(&required.any_bins, is_installed),
            env: each_unless(&required.env, |name| variables.contains_key(name)),
            config: each_unless(&required.config, |path| is_set(self.settings.written(path))),
            os: all_unless(&manifest.requires.os, |os| os == this_os),
            tools: each_unless(&required.tools, |tool| judge.offers(tool)),
        };
        let entry = format!(" in skills.entries.{}.env", manifest.key);
        for (before, names, after) in [
            ("it runs only on", &missing.os, ""),
            ("it needs the program", &missing.bins, ""),
            ("it needs one of the programs", &missing.any_bins, ""),
            ("it needs", &missing.env, &entry),
            ("it needs the setting", &missing.config, ""),
            ("it needs the tool", &missing.tools, ""),
        ] {
            standing.reasons.extend((!names.is_empty()).then(|| format!("{before} {}{after}", names.join(", "))));
        }
        Standing { missing, ..standing }
    }

    /// Only what the config gives. Our own environment is never passed on because a skill asks for it.
    pub fn variables(&self, skill: &Skill) -> BTreeMap<String, String> {
        let entry = self.settings.config.skills.entries.get(&skill.manifest.key);
        let Some(entry) = entry.filter(|_| *self.profile == Profile::Owner) else { return BTreeMap::new() };
        let primary =
            skill.manifest.primary_env.as_ref().filter(|name| KEY_ENDINGS.iter().any(|it| name.ends_with(it)));
        let is_usable = |name: &str| {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
                && !RESERVED.iter().any(|prefix| name.starts_with(prefix))
        };
        let given = primary.zip(entry.api_key.as_ref()).into_iter().chain(&entry.env);
        let given = given.map(|(name, value)| (name.clone(), value.expose().to_owned()));
        given
            .filter(|(name, value)| is_usable(name) && !name.is_empty() && !value.is_empty() && !value.contains('\0'))
            .collect()
    }
}

fn each_unless(names: &[String], holds: impl Fn(&str) -> bool) -> Vec<String> {
    names.iter().filter(|name| !holds(name)).cloned().collect()
}

/// For a list of which one is enough.
fn all_unless(names: &[String], holds: impl Fn(&str) -> bool) -> Vec<String> {
    if names.iter().any(|name| holds(name)) { Vec::new() } else { names.to_vec() }
}

fn is_set(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == 0 || value.as_str().is_some_and(|text| text.trim().is_empty()))
}
