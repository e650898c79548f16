//! What a program would do with its arguments: start others, write, or only read.

mod awk;
mod find;
mod launch;
mod options;
mod scripts;
mod sed;
mod table;

use std::sync::LazyLock;

pub(crate) use launch::{Launch, Target};
use options::{Found, Parsed};
use table::{Effect, Runs, Shipped, Spec};

use crate::arg::Arg;
use crate::obstacle::Obstacle;
use crate::{Rule, glob};

static UNLISTED: LazyLock<Spec> = LazyLock::new(Spec::default);

/// One use of a program, as far as the table can tell.
#[derive(Default)]
pub(crate) struct Reading {
    /// Its arguments may hold a command that the table cannot pick out.
    pub may_wrap: bool,
    pub subcommands: Vec<String>,
    /// By full name, with clusters taken apart.
    pub options: Vec<String>,
    /// Those of `options` that the table does not know.
    pub unknown_options: Vec<String>,
    /// Operands and the values of options.
    pub words: Vec<Arg>,
    /// An argument that is not known could be any option.
    pub wild: bool,
    /// Groups of spellings that mean the same.
    pub synonyms: Vec<&'static str>,
    /// The shipped allowlist covers this use.
    pub read_only: bool,
    /// The argument that keeps it off the shipped allowlist, if some other use of the program is on it.
    pub not_read_only: Option<String>,
    /// It runs a script or a tool, so an entry must name the arguments too.
    pub needs_arguments: bool,
    /// How many arguments a grant must fix, if the rest can be left open.
    pub grant_prefix: Option<usize>,
    pub launches: Vec<Launch>,
    pub obstacles: Vec<Obstacle>,
}

pub(crate) fn is_listed(name: &str) -> bool {
    table::spec(name).is_some()
}

pub(crate) fn is_filter(name: &str) -> bool {
    table::spec(name).is_some_and(|spec| spec.filter.is_some())
}

pub(crate) fn is_git_command(name: &str) -> bool {
    table::spec("git").is_some_and(|git| git.commands.0.contains_key(name))
}

/// Reads the arguments of the program with this file name.
pub(crate) fn read(name: &str, args: &[Arg]) -> Reading {
    let listed = table::spec(name);
    let mut call = Call { name, args, spec: listed.unwrap_or(&UNLISTED), reading: Reading::default() };
    if let [only] = args
        && let Some(option) = only.value().filter(|only| call.spec.info.split_whitespace().any(|info| info == *only))
    {
        return Reading { read_only: true, options: vec![option.to_owned()], ..call.reading };
    }
    let parsed = call.descend();
    call.judge(&parsed);
    call.reading.may_wrap = listed.is_none() || call.spec.may_wrap;
    call.reading
}

/// The argument that makes a safe bin more than a filter of its standard input.
pub(crate) fn beyond_filtering<'a>(name: &str, args: &'a [Arg]) -> Option<&'a Arg> {
    let Some((spec, operands)) = table::spec(name).and_then(|spec| Some((spec, spec.filter?))) else {
        return args.first();
    };
    let parsed = options::parse(spec, args, 0, spec.ordered);
    let option = parsed.options.iter().find(|found| found.effect != Some(Effect::Plain)).map(|found| found.at);
    let file = parsed.operands.iter().skip(operands).copied().find(|at| args[*at].value() != Some("-"));
    args.iter().find(|arg| !arg.known).or(option.or(file).map(|at| &args[at]))
}

/// Whether a program takes code or commands, and so can never be a safe bin.
pub(crate) fn takes_code(name: &str) -> bool {
    table::spec(name).is_some_and(|spec| spec.runs != Runs::Nothing) || name == "jq"
}

/// A reading in the making. `spec` is that of the innermost subcommand found so far.
struct Call<'a> {
    name: &'a str,
    args: &'a [Arg],
    spec: &'static Spec,
    reading: Reading,
}

impl Call<'_> {
    /// Follows subcommands, and returns the arguments of the last.
    fn descend(&mut self) -> Parsed {
        let mut from = 0;
        loop {
            let spec = self.spec;
            self.reading.synonyms.extend(spec.same.iter().map(String::as_str));
            self.refuse_words(from);
            if spec.runs == Runs::Find {
                return self.find();
            }
            if !spec.commands.0.is_empty() {
                let own = options::parse(spec, self.args, from, true);
                let first = own.operands.first().map(|at| (*at, &self.args[*at]));
                let sub = first.and_then(|(_, arg)| spec.commands.0.get(arg.value()?));
                let is_sure = own.unknown().is_none() && own.wild.is_none();
                match (first, sub) {
                    (Some((at, arg)), Some(sub)) if is_sure => {
                        self.note_options(&own);
                        self.reading.subcommands.push(arg.text.clone());
                        (self.spec, from) = (sub, at + 1);
                        continue;
                    }
                    (Some((_, arg)), _) if is_sure && (!arg.known || spec.strict && spec.runs == Runs::Nothing) => {
                        self.hides(
                            Rule::RunsCode,
                            arg.word(),
                            "is no built-in subcommand of {}, so it may run anything",
                        );
                    }
                    _ if !is_sure => self.doubt_subcommand(&own),
                    _ => {}
                }
            }
            let parsed = options::parse(spec, self.args, from, spec.ordered);
            self.reading.grant_prefix = spec.grant.and_then(|kept| match kept {
                0 => Some(from),
                kept => parsed.operands.get(kept - 1).map(|at| at + 1).filter(|_| parsed.unknown().is_none()),
            });
            return parsed;
        }
    }

    /// After an option that may take a value, any operand could be the subcommand.
    fn doubt_subcommand(&mut self, own: &Parsed) {
        let could_run = |arg: &Arg| match arg.value() {
            Some(word) => self.spec.commands.0.get(word).is_some_and(|sub| sub.can_start()),
            None => true,
        };
        let suspect = own.operands.iter().map(|at| &self.args[*at]).find(|arg| could_run(arg));
        if let Some(arg) = suspect {
            let word = own.unknown().map_or(arg, |found| &self.args[found.at]).word();
            self.hides(
                Rule::RunsCode,
                word,
                "makes it unclear which subcommand {} would run; put the subcommand first",
            );
        }
    }

    fn refuse_words(&mut self, from: usize) {
        let Some(patterns) = self.spec.refuses.get("any") else { return };
        if let Some(arg) = self.args[from..].iter().find(|arg| matches_any(patterns, &arg.text)) {
            self.starts_program(arg.word());
        }
    }

    fn note_options(&mut self, parsed: &Parsed) {
        for found in &parsed.options {
            let word = self.args[found.at].word();
            match found.effect {
                Some(Effect::Starts) => self.starts_program(word),
                Some(Effect::Writes) => self.writes(word),
                None if self.spec.strict && !self.spec.inert => {
                    self.hides(Rule::RunsCode, word, "is not a known option of {}; leave it out")
                }
                None if self.spec.shipped != Shipped::AnyOptions => self.writes(word),
                _ => {}
            }
            if let Some(value) = found.value.as_ref().filter(|value| !self.spec.accepts(found, value)) {
                self.starts_program(value.word());
            }
            self.reading.options.push(found.name.clone());
            self.reading.unknown_options.extend(found.effect.is_none().then(|| found.name.clone()));
            self.reading.words.extend(found.value.clone());
        }
    }

    fn judge(&mut self, parsed: &Parsed) {
        let (spec, args) = (self.spec, self.args);
        self.note_options(parsed);
        let operands: Vec<&Arg> = parsed.operands.iter().map(|at| &args[*at]).collect();
        self.reading.words.extend(operands.iter().copied().cloned());

        if let Some(word) = parsed.wild.map(|at| args[at].word()) {
            self.reading.wild = true;
            if !spec.inert {
                let problem = "could expand to an option of {}; spell it out, or put `./` or `--` before it";
                let obstacle = Obstacle::new(Rule::Expansion, word, &self.about(problem));
                let hides_commands = spec.can_start() || table::spec(self.name).is_some_and(Spec::refuses_options);
                self.reading.obstacles.push(Obstacle { hides_commands, ..obstacle });
            } else if spec.options.any(Effect::Writes) || spec.shipped != Shipped::AnyOptions {
                self.writes(word);
            }
        }

        let lists = parsed.has(Effect::Lists);
        let surplus = spec
            .max_operands
            .filter(|_| !lists)
            .and_then(|most| operands.get(most).or(operands.iter().find(|arg| arg.many)));
        let unexpected =
            spec.operands.as_ref().and_then(|patterns| operands.iter().find(|arg| !matches_any(patterns, &arg.text)));
        // An operand of a program with subcommands is one that the table does not know.
        let subcommand = operands.first().filter(|_| !spec.commands.0.is_empty() && spec.runs == Runs::Nothing);
        if let Some(arg) = surplus.or(unexpected).or(subcommand) {
            self.writes(arg.word());
        }

        match spec.runs {
            Runs::Nothing | Runs::Find => {}
            Runs::Anything => self.hides(Rule::RunsCode, &self.title(), "can run commands that cannot be checked"),
            Runs::Sed | Runs::Awk => self.script(parsed),
            Runs::GitConfig => self.git_config(parsed, &operands),
            Runs::Command | Runs::Env | Runs::Xargs | Runs::Tool => self.wrapper(parsed, &operands),
            Runs::Bash | Runs::Sh | Runs::File => self.interpreter(parsed),
        }

        let is_shipped = spec.shipped != Shipped::Never && (spec.shipped != Shipped::Listing || lists);
        if !is_shipped {
            let first = args.first().filter(|_| spec.shipped == Shipped::Listing).map(|arg| arg.word().to_owned());
            self.reading.not_read_only = self.reading.subcommands.last().cloned().or(first);
        }
        self.reading.read_only = is_shipped && self.reading.not_read_only.is_none() && !self.reading.needs_arguments;
    }

    fn starts_program(&mut self, word: &str) {
        self.hides(Rule::RunsCode, word, "can make {} run a program or code that cannot be checked; do without it");
    }

    fn writes(&mut self, word: &str) {
        self.reading.not_read_only.get_or_insert_with(|| word.to_owned());
    }

    fn hides(&mut self, rule: Rule, word: &str, problem: &str) {
        // Only the first is ever shown.
        if !self.reading.obstacles.iter().any(|obstacle| obstacle.hides_commands) {
            self.reading.obstacles.push(Obstacle::hiding(rule, word, &self.about(problem)));
        }
    }

    /// Puts the program and its subcommands in place of `{}`.
    fn about(&self, problem: &str) -> String {
        problem.replace("{}", &crate::display::quote(&self.title()))
    }

    fn title(&self) -> String {
        self.reading.subcommands.iter().fold(self.name.to_owned(), |title, sub| format!("{title} {sub}"))
    }
}

impl Spec {
    fn can_start(&self) -> bool {
        let by_subcommand = self.commands.0.values().any(|sub| sub.can_start());
        self.runs != Runs::Nothing || self.options.any(Effect::Starts) || !self.allows.is_empty() || by_subcommand
    }

    fn refuses_options(&self) -> bool {
        self.refuses
            .get("any")
            .is_some_and(|patterns| patterns.split_whitespace().any(|pattern| pattern.starts_with('-')))
    }

    /// Whether `value` is harmless as the value of this option.
    fn accepts(&self, option: &Found, value: &Arg) -> bool {
        let applies = |(names, _): &(&String, &String)| names.split(' ').any(|name| name == option.name);
        let allowed = self.allows.iter().find(applies).is_none_or(|(_, patterns)| {
            let key = value.text.split_once('=').map(|(key, _)| key).or(value.value());
            key.is_some_and(|key| matches_any(patterns, &key.to_lowercase()))
        });
        let refused = self.refuses.iter().find(applies).is_some_and(|(_, patterns)| {
            let is_path = value.text.starts_with('/') || value.text.starts_with("./");
            !is_path && (!value.known || matches_any(patterns, &value.text))
        });
        allowed && !refused
    }
}

fn matches_any(patterns: &str, text: &str) -> bool {
    patterns.split_whitespace().any(|pattern| glob::matches(pattern, text))
}
