//! Arguments that are code: the scripts of sed and awk, and the values that git's config stores.

use super::options::{Found, Parsed};
use super::table::{self, Effect, Runs};
use super::{Call, awk, sed};
use crate::Rule;
use crate::arg::Arg;

/// What a sed or awk script does besides printing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Deed {
    Nothing,
    Writes,
    Runs,
}

impl Call<'_> {
    /// sed and awk take their script from options, or else from the first operand.
    pub(super) fn script(&mut self, parsed: &Parsed) {
        let is_awk = self.spec.runs == Runs::Awk;
        let first = parsed.operands.first().map(|at| (*at, &self.args[*at]));
        let mut pieces: Vec<&Arg> = parsed.with(Effect::Code).filter_map(|found| found.value.as_ref()).collect();
        // What BSD's tools would take for the script: they do not reorder options, and awk skips those it lacks.
        let code = parsed.with(Effect::Code).next();
        let operand = first.filter(|(at, _)| code.is_some_and(|code| is_awk || *at < code.at)).map(|(_, arg)| arg);
        let skipped = parsed.options.iter().filter(|found| is_awk && found.name.starts_with("--"));
        let others: Vec<&Arg> = skipped.filter_map(|found| found.value.as_ref()).chain(operand).collect();
        if pieces.is_empty() {
            pieces.extend(first.map(|(_, arg)| arg));
        }
        if let Some(piece) = pieces.iter().chain(&others).find(|piece| !piece.known) {
            return self.hides(
                Rule::Expansion,
                piece.word(),
                "makes the script of {} unknown; write it out in single quotes",
            );
        }
        let scan = if is_awk { awk::scan } else { sed::scan };
        let script = pieces.iter().map(|piece| piece.word()).collect::<Vec<_>>().join("\n");
        match scan(&script).map(|deed| others.iter().filter_map(|other| scan(&other.text)).fold(deed, Deed::max)) {
            None => self.hides(Rule::Syntax, &script, "cannot be read as a script of {}"),
            Some(Deed::Runs) => self.starts_program(&script),
            Some(Deed::Writes) => self.writes(&script),
            Some(Deed::Nothing) => {}
        }
    }

    /// Only the keys that `git -c` may set can be stored.
    pub(super) fn git_config(&mut self, parsed: &Parsed, operands: &[&Arg]) {
        let Some(key) = operands.first().filter(|_| !parsed.has(Effect::Lists)) else { return };
        if operands.len() > 1 || key.many {
            self.writes(key.word());
            let setting = Found { name: "-c".into(), effect: None, value: None, at: 0 };
            if !(key.known
                && !key.text.contains('=')
                && table::spec("git").is_some_and(|git| git.accepts(&setting, key)))
            {
                self.hides(Rule::RunsCode, key.word(), "could store a program in git's config, to be run later");
            }
        }
    }
}
