//! Wrappers, shells and interpreters: what they would start.

use super::Call;
use super::options::Parsed;
use super::table::{self, Effect, Runs};
use crate::Rule;
use crate::arg::{Arg, Shape};
use crate::shell::Dialect;

/// Something that a program starts, and how its surroundings differ.
pub(crate) struct Launch {
    pub target: Target,
    /// `NAME=value` arguments.
    pub variables: Vec<Arg>,
    pub changes_folder: bool,
    pub clears_path: bool,
    /// The launcher finds the program by rules of its own, so the launcher's grant must cover it.
    pub by_grant: bool,
}

pub(crate) enum Target {
    Command(Vec<Arg>),
    Script(String, Dialect),
}

impl Launch {
    pub(super) fn of(target: Target) -> Self {
        Self { target, variables: Vec::new(), changes_folder: false, clears_path: false, by_grant: false }
    }
}

impl Call<'_> {
    pub(super) fn wrapper(&mut self, parsed: &Parsed, operands: &[&Arg]) {
        let runs = self.spec.runs;
        let (own, mut rest) = operands.split_at(self.spec.skip.min(operands.len()));
        if let Some(arg) = own.iter().find(|arg| arg.many) {
            return self.hides(Rule::Expansion, arg.word(), "could change which command {} runs; put it in quotes");
        }
        let unsets_path = |value: &Option<Arg>| value.as_ref().is_none_or(|name| name.may_start_with("PATH"));
        let mut clears_path = parsed.with(Effect::Clears).any(|found| unsets_path(&found.value));
        let mut variables = Vec::new();
        while let (Runs::Env, [first, others @ ..]) = (runs, rest) {
            match first.value() {
                Some("-") if variables.is_empty() => clears_path = true,
                _ if first.text.contains('=') => variables.push((*first).clone()),
                _ => break,
            }
            rest = others;
        }
        let mut argv: Vec<Arg> = rest.iter().copied().cloned().collect();
        if runs == Runs::Xargs && !argv.is_empty() {
            self.add_input(parsed, &mut argv);
        }
        self.reading.needs_arguments = runs == Runs::Tool;
        if argv.is_empty() && runs == Runs::Tool {
            return self.hides(Rule::RunsCode, &self.title(), "with no command may start a shell");
        }
        let (changes_folder, by_grant) = (parsed.has(Effect::Folder), runs == Runs::Tool);
        self.reading.launches.push(Launch {
            target: Target::Command(argv),
            variables,
            changes_folder,
            clears_path,
            by_grant,
        });
    }

    /// `xargs` puts its input in place of a marker, or else at the end.
    fn add_input(&mut self, parsed: &Parsed, argv: &mut Vec<Arg>) {
        for (n, found) in parsed.with(Effect::Marker).enumerate() {
            match found.value.as_ref().map_or(Some("{}"), Arg::value).filter(|marker| n == 0 && !marker.is_empty()) {
                Some(marker) => {
                    argv.iter_mut().for_each(|arg| *arg = arg.filled(marker, Shape::ANY, found.name == "-J"))
                }
                None => self.hides(Rule::Expansion, &found.name, "gives {} a second marker, or one that is not known"),
            }
        }
        if !parsed.has(Effect::Marker)
            || parsed.has(Effect::Batches)
            || self.reading.options.iter().any(|name| name == "-J")
        {
            argv.push(Arg::unknown("the input of xargs", Shape::ANY, true));
        }
    }

    pub(super) fn interpreter(&mut self, parsed: &Parsed) {
        if let Some(module) = parsed.with(Effect::Module).next() {
            // A module that the table knows, such as pytest, is granted as that program would be.
            let is_open = module
                .value
                .as_ref()
                .and_then(|name| table::spec(&name.text))
                .is_some_and(|spec| spec.grant == Some(0));
            self.reading.grant_prefix = is_open.then(|| parsed.operands.first().copied().unwrap_or(self.args.len()));
            self.reading.needs_arguments = true;
            return;
        }
        let Some((at, script)) = parsed.operands.first().map(|at| (*at, &self.args[*at])) else {
            return self.hides(Rule::RunsCode, self.name, "would run code from its input; put the code in a file");
        };
        let Some(text) = script.value() else {
            return self.hides(Rule::Expansion, script.word(), "makes the code that {} runs unknown; write it out");
        };
        let is_stream =
            text.starts_with("/dev/") || ["dev/std", "/fd/", "proc/"].iter().any(|part| text.contains(part));
        if text.starts_with(['-', '+']) || is_stream && !parsed.has(Effect::Code) {
            self.hides(Rule::RunsCode, text, "would have {} run code from its input; put the code in a file");
        } else if parsed.has(Effect::Code) {
            let dialect = if self.spec.runs == Runs::Bash { Dialect::Bash } else { Dialect::Posix };
            self.reading.launches.push(Launch::of(Target::Script(text.to_owned(), dialect)));
        } else {
            self.reading.needs_arguments = true;
            // A word without a dot or slash may be a subcommand, as in `bun run`.
            self.reading.grant_prefix = text.contains(['.', '/']).then_some(at + 1);
        }
    }
}
