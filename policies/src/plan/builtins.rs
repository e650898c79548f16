//! The commands that bash runs itself.

use super::{Context, Folders, Tracer};
use crate::arg::{Arg, Shape};
use crate::obstacle::Obstacle;
use crate::shell::{MAX_DEPTH, Refusal};
use crate::{Rule, programs};

const COMPARISONS: [&str; 6] = ["-eq", "-ne", "-lt", "-le", "-gt", "-ge"];

impl Tracer<'_> {
    pub(super) fn builtin_or_program(&mut self, argv: &[Arg], context: Context) -> Option<Folders> {
        let (name, args) = argv.split_first()?;
        let mut moved = None;
        match name.value().unwrap_or_default() {
            "echo" | "pwd" | "true" | "false" | ":" | "type" | "exit" | "return" | "break" | "continue" | "shift" => {}
            "cd" | "pushd" | "popd" => {
                self.afford(64);
                let target = match args {
                    [to] if name.text != "popd" && to.known && !to.shape.dash => self.state.folders.enter(&to.text),
                    _ => Folders::Unknown,
                };
                self.state.folders.add(&target);
                moved = Some(target);
            }
            "wait" => self.expect_all(args, |arg| !arg.shape.dash),
            "set" => self.expect_all(args, is_harmless_shell_option),
            "read" => self.read(args),
            "export" => args.iter().for_each(|pair| self.export_pair(pair)),
            "unset" => args.iter().for_each(|name| self.assign_unknown(name)),
            "command" | "builtin" | "exec" | "eval" => self.pass_on(&name.text, args, context),
            "." | "source" | "trap" | "alias" | "unalias" | "hash" | "enable" | "shopt" | "declare" | "typeset"
            | "local" | "readonly" | "let" | "mapfile" | "readarray" | "getopts" | "fc" | "bind" | "compgen"
            | "complete" | "history" | "jobs" | "fg" | "bg" => self.runs_text(&name.text),
            // These are programs too, and need an entry as such.
            builtin => {
                match builtin {
                    "test" | "[" => self.test(args),
                    "printf" => self.printf(args),
                    _ => {}
                }
                self.program(argv, context);
                return None;
            }
        }
        self.record(&name.text, None, args.to_vec(), programs::read(&name.text, args), true, context);
        moved
    }

    fn runs_text(&mut self, word: &str) {
        let problem = "makes the shell run text or change what names mean; run the commands directly";
        self.block(Obstacle::hiding(Rule::RunsCode, word, problem));
    }

    fn expect_all(&mut self, args: &[Arg], is_harmless: impl Fn(&Arg) -> bool) {
        if let Some(arg) = args.iter().find(|arg| !is_harmless(arg)) {
            self.runs_text(arg.word());
        }
    }

    fn pass_on(&mut self, builtin: &str, args: &[Arg], context: Context) {
        if context.depth >= MAX_DEPTH {
            return self.block(Refusal::TooDeep.into());
        }
        let context = Context { depth: context.depth + 1, ..context };
        let first = args.first().and_then(Arg::value);
        let rest = &args[usize::from(first == Some("--"))..];
        match (builtin, first) {
            ("command", Some("-v" | "-V")) => {}
            ("command", Some("-p")) => {
                drop(self.builtin_or_program(&args[1..], Context { default_path: true, ..context }))
            }
            ("exec", _) if args.is_empty() && context.file_input => {
                self.block(Obstacle::new(Rule::Redirection, builtin, "would give a file to every later command"));
            }
            ("exec", _) => self.program(rest, context),
            ("eval", _) => match rest.iter().map(Arg::value).collect::<Option<Vec<_>>>() {
                Some(words) => {
                    self.block(Obstacle::new(Rule::RunsCode, builtin, "runs text as commands; run them directly"));
                    self.text(&words.join(" "), context);
                }
                None => self.runs_text(builtin),
            },
            _ => drop(self.builtin_or_program(rest, context)),
        }
    }

    fn assign_unknown(&mut self, name: &Arg) {
        // `_` is the usual name for a field that is not wanted.
        if name.value() != Some("_") {
            self.assign(name.word(), &Arg::unknown(name.word(), Shape::ANY, false));
        }
    }

    fn read(&mut self, args: &[Arg]) {
        let mut rest = args;
        while let [option, others @ ..] = rest
            && let Some(letters) = option.value().and_then(|word| word.strip_prefix('-'))
        {
            rest = match (letters.trim_start_matches(['r', 's']), others) {
                ("", _) => others,
                ("d" | "n" | "N" | "t" | "p", [value, others @ ..]) if !value.many => others,
                _ => return self.runs_text(option.word()),
            };
        }
        rest.iter().for_each(|name| self.assign_unknown(name));
    }

    /// `test -v 'a[$(cmd)]'` runs the command.
    fn test(&mut self, args: &[Arg]) {
        let is_subscripted = |next: &Arg| !next.known || next.text.contains('[');
        for (n, arg) in args.iter().enumerate().filter(|(_, arg)| arg.may_start_with("-v") && arg.shape.text) {
            if arg.many || args.get(n + 1).is_some_and(is_subscripted) {
                let problem = "could become `-v` and a subscript, which bash evaluates; put it in double quotes";
                return self.block(Obstacle::hiding(Rule::Expansion, arg.word(), problem));
            }
        }
    }

    pub(super) fn extended_test(&mut self, args: &[Arg]) {
        for (n, arg) in args.iter().enumerate() {
            let operands = match arg.value() {
                Some("-v" | "-R") => [args.get(n + 1).filter(|name| !name.known || name.text.contains('[')), None],
                Some(operator) if COMPARISONS.contains(&operator) => [args.get(n.wrapping_sub(1)), args.get(n + 1)],
                _ => continue,
            };
            if let Some(operand) = operands.into_iter().flatten().find(|operand| operand.shape.text) {
                return self.evaluates(operand.word());
            }
        }
    }

    /// `-v NAME` and `%n` both assign to a variable.
    fn printf(&mut self, args: &[Arg]) {
        let ends_options = args.first().and_then(Arg::value) == Some("--");
        let [format, values @ ..] = &args[usize::from(ends_options)..] else { return };
        let counts = |spec: &str| {
            spec.trim_start_matches(|c: char| !c.is_ascii_alphabetic() || "hjlLtz".contains(c)).starts_with('n')
        };
        let may_count = format.value().is_none_or(|text| text.replace("%%", "").split('%').skip(1).any(counts));
        if !ends_options && format.may_start_with("-v") || may_count && (format.many || !values.is_empty()) {
            let problem = "could make printf set a variable; use a literal format such as '%s\\n'";
            self.block(Obstacle::hiding(Rule::Variable, format.word(), problem));
        }
    }
}

fn is_harmless_shell_option(arg: &Arg) -> bool {
    arg.value().is_some_and(|word| match word.strip_prefix(['-', '+']) {
        Some(letters) => letters.chars().all(|letter| "euxvEo".contains(letter)),
        None => ["pipefail", "errexit", "nounset", "xtrace", "errtrace", "verbose"].contains(&word),
    })
}
