//! `/skill NAME`, and `/NAME` for short. The skill's instructions become the message, so they work on any backend.

use anyhow::Result;

use super::discover::{Discovery, Skill};
use super::gating::Rules;
use super::shelf;
use crate::gate::Judge;
use crate::inbox::{ChatCommand, Command, Reply, refusal};

pub const COMMANDS: &[ChatCommand] =
    &[ChatCommand { name: "skill", arguments: " [NAME [INPUT]]", about: "list the skills, or use one", run }];

fn run(command: &mut Command, rest: &str) -> Result<Reply> {
    let (name, input) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    if !name.is_empty() {
        let unknown = || refusal(format!("There is no skill \"{name}\" to use here. /skill lists them."));
        return by_name(command, name, input)?.ok_or_else(unknown);
    }
    with_skills(command, |_, skills, reasons| {
        let usable = skills.iter().filter(|skill| reasons(skill).is_empty());
        let lines: Vec<_> = usable.map(|it| format!("{}: {}", it.manifest.name, it.manifest.description)).collect();
        Ok(Reply::Text(if lines.is_empty() { "There are no skills.".to_owned() } else { lines.join("\n") }))
    })
}

/// `None` if the sender has no skill of that name.
pub fn by_name(command: &mut Command, name: &str, input: &str) -> Result<Option<Reply>> {
    // Chat platforms allow no hyphen in a command.
    let fold = |name: &str| name.trim_start_matches('/').to_lowercase().replace(['-', ' '], "_");
    with_skills(command, |rules, skills, reasons| {
        let Some(skill) = skills.iter().find(|skill| fold(&skill.manifest.name) == fold(name)) else { return Ok(None) };
        let (manifest, reasons) = (&skill.manifest, reasons(skill));
        let name = &manifest.name;
        if !reasons.is_empty() {
            return Err(refusal(format!("The skill {name} cannot be used: {}.", reasons.join("; "))));
        }
        let shelved = shelf::shelve(rules, skill).map_err(|error| refusal(format!("The skill {name}: {error:#}")))?;
        let folder = shelved.folder.to_string_lossy();
        let mut text = format!("Use the skill {name}, whose files are in {folder}.\n\n");
        text += &manifest.body.replace("{baseDir}", &folder);
        text.extend(manifest.tool.iter().map(|tool| format!("\n\nCall the tool {tool} with my input as its command.")));
        text.extend(Some(input.trim()).filter(|it| !it.is_empty()).map(|input| format!("\n\nMy input:\n{input}")));
        Ok(Some(Reply::Turn(text)))
    })
}

/// Gives `work` the skills that the sender may know of, and a way to ask why one cannot be used.
fn with_skills<T>(
    Command { app, session, origin, .. }: &Command,
    work: impl FnOnce(&Rules, &[Skill], &dyn Fn(&Skill) -> Vec<String>) -> Result<T>,
) -> Result<T> {
    let (settings, profile) = (&*app.settings(), &origin.profile());
    let mut agent = settings.agent(session.key.agent())?.clone();
    session.setup.apply(&mut agent, profile);
    let judge = Judge::new(settings, &agent, &app.grants.current(), origin, "");
    let (rules, mut skills) = (Rules { settings, agent: &agent, profile }, Discovery::run(settings, &agent).skills);
    skills.retain(|skill| skill.manifest.is_for_users && rules.permits(skill));
    work(&rules, &skills, &|skill| rules.standing(skill, &app.machine, &judge).reasons)
}
