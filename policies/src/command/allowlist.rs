//! Whether one program may run: by an entry, by the shipped list, or as a safe bin.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::arg::Arg;
use crate::display::quote;
use crate::grant::{self, Arguments};
use crate::plan::{Program, Run};
use crate::resolver::expand_home;
use crate::{ExecSettings, Grant, Resolver, Rule, SafeBinProfile, Verdict, glob, programs};

const SAFE_BINS: [&str; 6] = ["cut", "uniq", "head", "tail", "tr", "wc"];

#[derive(Clone, Debug)]
pub(super) struct Allowlist {
    entries: Vec<Entry>,
    shipped: bool,
    safe_bins: Vec<String>,
    trusted_folders: Vec<PathBuf>,
    profiles: BTreeMap<String, SafeBinProfile>,
}

#[derive(Clone, Debug)]
struct Entry {
    pattern: String,
    arguments: Arguments,
    cwd: Option<PathBuf>,
}

impl Allowlist {
    /// `own` is the agent's section, or the global one again.
    pub fn new(global: &ExecSettings, own: &ExecSettings, grants: Vec<Grant>, home: &Path) -> Self {
        let entry = |grant: Grant| Entry {
            pattern: expand_home(grant.pattern.trim(), home).to_string_lossy().into_owned(),
            arguments: grant.arguments(),
            cwd: grant.cwd,
        };
        let folders = own.safe_bin_trusted_dirs.as_ref().or(global.safe_bin_trusted_dirs.as_ref());
        let safe_bins = own.safe_bins.as_ref().or(global.safe_bins.as_ref());
        Self {
            entries: grants.into_iter().map(entry).collect(),
            shipped: own.builtin_allowlist.or(global.builtin_allowlist).unwrap_or(true),
            safe_bins: safe_bins.cloned().unwrap_or_else(|| SAFE_BINS.map(String::from).into()),
            trusted_folders: folders.into_iter().flatten().map(|folder| expand_home(folder, home)).collect(),
            profiles: global.safe_bin_profiles.clone().into_iter().chain(own.safe_bin_profiles.clone()).collect(),
        }
    }

    /// Why `run` may not go ahead, if so. With `only_reads`, nothing in the command could install a missing program.
    pub fn miss(&self, run: &Run, only_reads: bool, resolver: &dyn Resolver) -> Option<Verdict> {
        let ask =
            |rule, word: &str, problem: &str| Some(Verdict::ask(rule, word, format!("{} {problem}", quote(word))));
        let is_shipped = self.shipped && run.reading.read_only;
        let Some(program) = run.program.as_deref() else {
            // The shell will only say that it is not there, which tells the agent more than a prompt would.
            if run.covered || is_shipped && only_reads && !run.name.contains('/') {
                return None;
            }
            return ask(Rule::Allowlist, &run.name, "is not found on PATH, so no allowlist entry can match it");
        };
        let is_installed = program.trusted && (program.on_path || program.is_in_system_folder());
        let mut entries = self.entries.iter().filter(|entry| entry.matches_program(&run.name, program));
        if run.covered || is_shipped && is_installed || entries.any(|entry| entry.matches_use(run, resolver)) {
            return None;
        }
        let name = run.name.rsplit('/').next().unwrap_or_default();
        let as_filter = self.is_safe_bin(name, program).then(|| self.beyond_filtering(name, run));
        match (as_filter, &run.reading.not_read_only) {
            (Some(None), _) => None,
            (_, Some(word)) if self.shipped && is_installed => ask(
                Rule::Allowlist,
                word,
                &format!("is not a read-only use of {}, and no allowlist entry covers it", quote(name)),
            ),
            (Some(Some(word)), _) => ask(
                Rule::SafeBin,
                word,
                &format!("is more than the safe bin {} may take; pipe the data into it", quote(name)),
            ),
            _ if run.reading.needs_arguments => ask(
                Rule::Allowlist,
                &run.name,
                "runs a script or tool that no allowlist entry names; allow-always adds one",
            ),
            _ if !program.trusted => {
                ask(Rule::Allowlist, &run.name, "is where the agent can write, so it needs an entry for its path")
            }
            _ => ask(Rule::Allowlist, &run.name, "is not on the allowlist with these arguments; allow-always adds it"),
        }
    }

    fn is_safe_bin(&self, name: &str, program: &Program) -> bool {
        let in_trusted_folder = self.trusted_folders.iter().any(|folder| program.path.parent() == Some(folder));
        let is_named = self.safe_bins.iter().any(|bin| bin == name) && !programs::takes_code(name);
        is_named && program.trusted && (program.is_in_system_folder() || in_trusted_folder)
    }

    fn beyond_filtering<'a>(&self, name: &str, run: &'a Run) -> Option<&'a str> {
        let Some(profile) = self.profiles.get(name) else {
            return programs::beyond_filtering(name, &run.args).map(Arg::word).or(run.file_input.then_some("<"));
        };
        // A profile cannot make a file operand of a filter that the table knows pass for something else.
        let by_table = programs::is_filter(name).then(|| programs::beyond_filtering(name, &run.args)).flatten();
        by_table.map(Arg::word).or_else(|| beyond_profile(profile, run)).or(run.file_input.then_some("<"))
    }
}

fn beyond_profile<'a>(profile: &SafeBinProfile, run: &'a Run) -> Option<&'a str> {
    if let Some(arg) = run.args.iter().find(|arg| !arg.known) {
        return Some(arg.word());
    }
    let (mut words, mut operands) = (run.args.iter().map(Arg::word), 0);
    while let Some(word) = words.next() {
        let (flag, attached) = word.split_once('=').map_or((word, false), |(flag, _)| (flag, true));
        let fits = if word.starts_with('-') && word != "-" {
            let lists = |flags: &[String]| flags.iter().any(|listed| listed == flag);
            lists(&profile.allowed_value_flags) && !lists(&profile.denied_flags) && (attached || words.next().is_some())
        } else {
            operands += 1;
            operands <= profile.max_positional && !word.contains('/')
        };
        if !fits {
            return Some(word);
        }
    }
    (operands < profile.min_positional).then_some(&run.name)
}

impl Entry {
    fn matches_program(&self, name: &str, program: &Program) -> bool {
        let matches = |text: &str| glob::matches_path(&self.pattern, text);
        if self.pattern.contains('/') {
            let has_dots = program.path.components().any(|part| part == std::path::Component::ParentDir);
            let by_path = !has_dots && program.path.to_str().is_some_and(matches);
            return by_path || program.fixed_route && program.real.to_str().is_some_and(matches);
        }
        let name = name.rsplit('/').next().unwrap_or(name);
        program.trusted && (self.pattern == "*" || program.on_path && (matches(name) || matches(program.real_name())))
    }

    fn matches_use(&self, run: &Run, resolver: &dyn Resolver) -> bool {
        let values = || run.args.iter().map(Arg::value).collect::<Option<Vec<_>>>();
        let fits = match &self.arguments {
            Arguments::Any => !run.reading.needs_arguments,
            Arguments::Words { words, more } => {
                let has_length = run.args.len() == words.len() || *more && run.args.len() > words.len();
                has_length && words.iter().zip(&run.args).all(|(word, arg)| arg.value() == Some(word))
            }
            Arguments::Hash(hash) => {
                values().zip(run.folders.only(resolver)).is_some_and(|(args, cwd)| grant::hash(&cwd, &args) == *hash)
            }
            Arguments::Regex(regex) => values().is_some_and(|args| regex.is_match(&args.join(" "))),
            Arguments::Inactive => false,
        };
        fits && (self.cwd.is_none() || self.cwd == run.folders.only(resolver))
    }
}

/// The narrowest useful entry that lets `run` pass: a subcommand or script with any further arguments where the table
/// says so, and otherwise these very arguments in this very folder.
pub(super) fn grant_for(run: &Run, resolver: &dyn Resolver) -> Option<Grant> {
    let is_literal_pattern = |path: &&str| !path.contains(['*', '?']) && !path.contains("/../") && path.trim() == *path;
    let path = run.program.as_ref()?.path.to_str().filter(is_literal_pattern)?;
    let kept = run.reading.grant_prefix;
    let words: Vec<_> = run.args[..kept.unwrap_or(run.args.len())].iter().map(Arg::value).collect::<Option<_>>()?;
    let names_file = run.reading.needs_arguments && !words.last().is_some_and(|script| script.starts_with('/'));
    let cwd = if kept.is_none() || names_file { Some(run.folders.only(resolver)?) } else { None };
    if cwd.as_ref().is_some_and(|cwd| cwd.to_str().is_none()) {
        return None;
    }
    Some(Grant::for_words(path, &words, kept.is_some(), cwd))
}
