//! `read`, `write`, `edit` and `apply_patch`, with OpenClaw's arguments.

use anyhow::{Context, Result, ensure};
use openclaw_backends::Argument::{Integer, ListOf, Record, Text};
use openclaw_backends::{ToolOutput, ToolSpec};
use openclaw_node::{FileOp, Patch};
use serde_json::{Value, json};

use super::Done;
use crate::gate::{Asker, Call};

pub fn specs(asker: &Asker) -> Vec<ToolSpec> {
    let lines = [("path", Text), ("offset", Integer), ("limit", Integer)];
    let edits = ListOf(&Record(&["oldText", "newText"], &[("oldText", Text), ("newText", Text)]));
    let of_edit = "Replaces text in a file. Each oldText must occur exactly once.";
    let of_patch = "Changes several files at once, or none. `input` runs from `*** Begin Patch` to `*** End Patch`.";
    let mut specs = vec![
        ToolSpec::new("read", "Reads a text file, from line `offset`.", &["path"], &lines),
        ToolSpec::new(
            "write",
            "Creates or replaces a file.",
            &["path", "content"],
            &[("path", Text), ("content", Text)],
        ),
        ToolSpec::new("edit", of_edit, &["path", "edits"], &[("path", Text), ("edits", edits)]),
    ];
    specs.extend(may_patch(asker).then(|| ToolSpec::new("apply_patch", of_patch, &["input"], &[("input", Text)])));
    specs
}

fn may_patch(asker: &Asker) -> bool {
    let (settings, Ok(agent)) = (asker.app.settings(), asker.agent()) else { return false };
    let sections = [&agent.entry.tools, &settings.config.tools].map(|tools| &tools.exec.apply_patch);
    let models = sections.iter().map(|section| &section.allow_models).find(|models| !models.is_empty());
    let names = [Some(asker.model.as_str()), asker.model.split_once('/').map(|(_, model)| model)];
    let is_ours = |listed: &String| names.iter().flatten().any(|name| name.eq_ignore_ascii_case(listed.trim()));
    sections.iter().find_map(|section| section.enabled) != Some(false)
        && models.is_none_or(|models| models.iter().any(is_ours))
}

pub fn parse(asker: &Asker, name: &str, mut arguments: Value) -> Result<Call> {
    if name == "apply_patch" {
        ensure!(may_patch(asker), "tools.exec.applyPatch turns this tool off");
        let text = arguments["input"].as_str().context("`input` must be the text of a patch")?;
        return Ok(Call::File { op: FileOp::Patch(Patch::parse(text.to_owned()).map_err(anyhow::Error::msg)?) });
    }
    // The older form of `edit` makes one replacement.
    if name == "edit" && arguments.get("edits").is_none() && arguments.get("oldText").is_some() {
        arguments["edits"] = json!([arguments]);
    }
    Ok(Call::File { op: super::arguments(json!({name: arguments}))? })
}

pub fn report(text: String) -> (Done, String) {
    (Done { output: ToolOutput::ok(text), blocked: Vec::new() }, "done".to_owned())
}
