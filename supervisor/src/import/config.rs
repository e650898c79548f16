//! The config and the files that it includes or names. Only paths change: the loader reads both generations' keys.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstNode, CstRootNode};
use serde_json::Value;

use super::files::Fate;
use super::source::{self, Damage, members};
use super::{Content, Kind, Pass, paths};
use crate::config::{self, parse_json5};

/// Holds the files that the config names and that lay in OpenClaw's folder.
const NAMED_FILES: &str = "imported";
const SET_ASIDE: &str = "openclaw.imported.json";
/// Beside a config that stays, their variables could replace its token or port.
const VARIABLES_SET_ASIDE: &str = ".env.imported";
/// What these name is OpenClaw's own, and stays with it.
const NOT_FOLLOWED: [&str; 7] = ["agentDir", "store", "plugins", "logging", "userDataDir", "meta", "wizard"];

/// Each string of the config that has to change, and what it becomes.
type Changes = HashMap<String, String>;

pub fn import(pass: &mut Pass) -> Result<()> {
    let (home, theirs) = (pass.home, &pass.theirs.home);
    let variables = theirs.state.join(".env");
    let copy_variables =
        |pass: &mut Pass, name| pass.copy(Kind::Config, name, &variables, &home.config_dir().join(name));
    let (root, files) = config::read_as_written(theirs).map_err(|error| Damage::new(&theirs.config, error))?;
    let Some((main, included)) = files.split_first() else {
        copy_variables(pass, if home.config.exists() { VARIABLES_SET_ASIDE } else { ".env" })?;
        return keep_ours(pass);
    };

    let mut changes = Changes::new();
    for (key, written) in members(&root) {
        follow_paths(pass, key, written, pass.theirs.written(key), &mut changes)?;
    }
    let real_main = paths::real(main);
    let folders = [Some(theirs.state.as_path()), real_main.parent()];
    let within = |file: &Path| folders.iter().flatten().find_map(|it| Some(file.strip_prefix(it).ok()?.to_owned()));
    let included: Vec<_> = included.iter().filter_map(|file| Some((file, within(file)?))).collect();
    changes.extend(
        included.iter().map(|(file, name)| (file.display().to_string(), literal(&home.config_dir().join(name)))),
    );

    let mut clashes = false;
    for (file, name) in included {
        let fate = pass.place(&home.config_dir().join(&name), rewritten(file, &changes)?, true)?;
        clashes |= fate == Fate::Clashes;
        pass.tell(Kind::Config, name.display(), fate);
    }
    let (content, is_new) = (rewritten(main, &changes)?, !home.config.exists());
    // With another file in the place of one of its includes, it would be neither's config.
    let fate = if clashes { Fate::Clashes } else { pass.place(&home.config, content.clone(), true)? };
    copy_variables(pass, if fate == Fate::Clashes { VARIABLES_SET_ASIDE } else { ".env" })?;
    match fate {
        Fate::Copied => pass.report.came(Kind::Config, "openclaw.json", format!("now {}", home.config.display())),
        Fate::Same => pass.report.was_here(Kind::Config, "openclaw.json"),
        Fate::ChangedHere => {
            pass.report.was_here(Kind::Config, "openclaw.json");
            return keep_ours(pass);
        }
        Fate::Clashes => {
            let aside = home.config_dir().join(SET_ASIDE);
            pass.place(&aside, content, true)?;
            let cause =
                if is_new { "a file that it includes is here already" } else { "there is a config here already" };
            let fix =
                format!("OpenClaw's is set aside as {}; take what you want from it, and import again", aside.display());
            pass.report.leave_out(Kind::Config, "openclaw.json", cause);
            pass.report.point_out(Kind::Config, SET_ASIDE, fix);
            return keep_ours(pass);
        }
    }
    pass_on_warnings(pass);
    Ok(())
}

fn keep_ours(pass: &mut Pass) -> Result<()> {
    if pass.home.config.exists() || pass.theirs.has_config_file {
        pass.settings = pass.ours.as_ref().map_err(|error| anyhow!("mend the config that is here first: {error:#}"))?;
    }
    Ok(())
}

/// `meant` is `written` with its variables filled in.
fn follow_paths(pass: &mut Pass, key: &str, written: &Value, meant: &Value, changes: &mut Changes) -> Result<()> {
    match (written, meant) {
        _ if NOT_FOLLOWED.contains(&key) => {}
        (Value::Object(written), _) => {
            written.iter().try_for_each(|(key, member)| follow_paths(pass, key, member, &meant[key], changes))?
        }
        (Value::Array(written), _) => {
            (0..).zip(written).try_for_each(|(at, item)| follow_paths(pass, key, item, &meant[at], changes))?
        }
        (Value::String(written), Value::String(meant)) if !changes.contains_key(written) => {
            changes.extend(new_place(pass, key, meant)?.map(|path| (written.clone(), literal(&path))));
        }
        _ => {}
    }
    Ok(())
}

/// Copies what the path names, unless that comes with a workspace or the skills.
fn new_place(pass: &mut Pass, key: &str, path: &str) -> Result<Option<PathBuf>> {
    let from = paths::locate(&pass.theirs.home, path);
    let names_a_file = key == "path" || ["File", "Path", "Paths", "Dirs"].iter().any(|end| key.ends_with(end));
    // A node's paths and the memory's start at places of their own.
    let is_relative_path = key == "workspace" || key != "extraPaths" && names_a_file && from.exists();
    if path.trim().is_empty() || !paths::is_path(path.trim()) && !is_relative_path {
        return Ok(None);
    }
    if let Some(moved) = pass.moves.moved(&from) {
        return Ok(Some(moved));
    }
    match from.strip_prefix(&pass.source.folder) {
        Ok(name) if !name.as_os_str().is_empty() => {
            let to = pass.home.state.join(NAMED_FILES).join(name);
            pass.copy(Kind::File, &name.to_string_lossy(), &from, &to)?;
            Ok(Some(to))
        }
        _ => Ok((!paths::is_path(path.trim())).then_some(from)),
    }
}

fn literal(path: &Path) -> String {
    path.to_string_lossy().replace("${", "$${")
}

/// Comments and layout stay, except in the few forms of JSON5 that the editor cannot read.
fn rewritten(file: &Path, changes: &Changes) -> Result<Content> {
    let text = String::from_utf8(source::read(file)?.unwrap_or_default())?;
    let mut value = parse_json5(&text).map_err(|problem| Damage::new(file, problem))?;
    paths::each_string(&mut value, &|text| *text = changes.get(text).unwrap_or(text).clone());
    let edited = CstRootNode::parse(&text, &ParseOptions::default()).ok().map(|root| {
        root.value().into_iter().for_each(|node| change_node(&node, changes));
        root.to_string()
    });
    let text = edited.into_iter().chain([text]).find(|text| parse_json5(text).as_ref() == Ok(&value));
    Ok(Content::Text(text.unwrap_or_else(|| format!("{value:#}\n"))))
}

fn change_node(node: &CstNode, changes: &Changes) {
    if let Some(string) = node.as_string_lit() {
        if let Some(new) = string.decoded_value().ok().and_then(|old| changes.get(&old)) {
            string.set_raw_value(Value::from(new.as_str()).to_string());
        }
        return;
    }
    let values = node.as_object().into_iter().flat_map(|it| it.properties()).filter_map(|member| member.value());
    values.chain(node.as_array().into_iter().flat_map(|it| it.elements())).for_each(|it| change_node(&it, changes));
}

/// A warning reads `FILE:LINE: SETTING: REMARK`.
fn pass_on_warnings(pass: &mut Pass) {
    for warning in &pass.theirs.warnings {
        let placeless = warning.split_once(": ").filter(|_| warning.starts_with('/')).map_or(&**warning, |it| it.1);
        let (setting, remark) = placeless.split_once(": ").unwrap_or(("openclaw.json", placeless));
        match remark {
            // A nested workspace has been moved to where that agent works.
            _ if remark == config::COMMAND_NOT_RUN || remark.contains("to keep OpenClaw's") => {}
            _ if remark.starts_with("not supported") => pass.report.leave_out(Kind::Setting, setting, remark),
            _ => pass.report.point_out(Kind::Setting, setting, remark),
        }
    }
}
