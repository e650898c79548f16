//! Everything that a shell string would run, in every branch and through every wrapper.

mod builtins;
mod lookup;
mod state;
mod values;
mod variables;

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

pub(crate) use lookup::Program;
pub(crate) use state::Folders;
use state::State;

use crate::arg::{Arg, Shape};
use crate::obstacle::Obstacle;
use crate::programs::{self, Launch, Reading, Target};
use crate::shell::{self, Chain, Command, Dialect, Form, MAX_DEPTH, Pipeline, Redirect, Script, Word};
use crate::{Resolver, Rule};

const MAX_BYTES: usize = 256 * 1024;
/// Loops and wrappers have text looked at again. This many bytes in all bounds the time of a check.
const MAX_WORK: usize = 4 * MAX_BYTES;

#[derive(Default)]
pub(crate) struct Plan {
    pub runs: Vec<Run>,
    pub obstacles: Vec<Obstacle>,
}

/// One program or builtin, with its arguments.
pub(crate) struct Run {
    /// As written, after quote removal.
    pub name: String,
    /// `None` if it is not found.
    pub program: Option<Rc<Program>>,
    pub args: Vec<Arg>,
    pub reading: Reading,
    pub folders: Folders,
    /// Its input is redirected from a file.
    pub file_input: bool,
    /// It needs no entry of its own: it is a harmless builtin, or its launcher's grant covers it.
    pub covered: bool,
}

/// What a command inherits from those around it.
#[derive(Clone, Copy)]
struct Context {
    depth: usize,
    dialect: Dialect,
    file_input: bool,
    /// `PATH` is unset, so programs are looked for in the system's folders.
    default_path: bool,
    by_grant: bool,
}

struct Tracer<'a> {
    resolver: &'a dyn Resolver,
    plan: Plan,
    state: State,
    found: HashMap<String, Option<Rc<Program>>>,
    work: usize,
    is_ascii: bool,
}

pub(crate) fn trace(command: &str, env: &[(&str, &str)], cwd: &Path, resolver: &dyn Resolver) -> Plan {
    if command.len() > MAX_BYTES {
        return Plan { runs: Vec::new(), obstacles: vec![Obstacle::limit("256 KiB")] };
    }
    let (state, is_ascii) = (State::new(cwd), command.is_ascii());
    let mut tracer = Tracer { resolver, plan: Plan::default(), state, found: HashMap::new(), work: 0, is_ascii };
    for (name, value) in env {
        tracer.export(name, &Arg::literal(value));
    }
    let context = Context { depth: 0, dialect: Dialect::Bash, file_input: false, default_path: false, by_grant: false };
    tracer.text(command, context);
    if tracer.work > MAX_WORK {
        tracer.block(Obstacle::limit("work for one check"));
    }
    tracer.plan
}

impl Tracer<'_> {
    fn block(&mut self, obstacle: Obstacle) {
        self.plan.obstacles.push(obstacle);
    }

    fn afford(&mut self, bytes: usize) -> bool {
        self.work += bytes + 1;
        self.work <= MAX_WORK
    }

    fn text(&mut self, text: &str, context: Context) {
        if self.afford(text.len()) {
            match shell::parse(text, context.dialect, context.depth) {
                Ok(script) => self.script(&script, context),
                Err(refusal) => self.block(refusal.into()),
            }
        }
    }

    fn script(&mut self, script: &Script, context: Context) {
        for chain in script {
            if chain.background {
                self.in_subshell(|tracer| tracer.chain(chain, context));
            } else {
                self.chain(chain, context);
            }
        }
    }

    fn in_subshell(&mut self, trace: impl FnOnce(&mut Self)) {
        let outer = self.state.clone();
        trace(self);
        self.state = outer;
    }

    /// A script that may not run: afterwards, what it set is not sure to be set.
    fn perhaps(&mut self, script: &Script, context: Context) {
        let set = self.state.variables.len();
        self.script(script, context);
        self.state.variables.truncate(set);
    }

    fn chain(&mut self, chain: &Chain, context: Context) {
        let mut anywhere = self.state.folders.clone();
        let mut surely_set = None;
        let mut only_and = true;
        for pipeline in &chain.pipelines {
            only_and &= !pipeline.after_or;
            if let (false, Some(set)) = (only_and, surely_set) {
                self.state.folders = anywhere.clone();
                self.state.variables.truncate(set);
            }
            let moved = self.pipeline(pipeline, context);
            anywhere.add(&self.state.folders);
            surely_set.get_or_insert(self.state.variables.len());
            // What follows `cd x &&` runs only if the `cd` worked.
            if let Some(target) = moved.filter(|_| only_and && !pipeline.negated) {
                self.state.folders = target;
            }
        }
        self.state.folders = anywhere;
        self.state.variables.truncate(surely_set.unwrap_or(usize::MAX));
    }

    /// This and the functions below return where a lone `cd` leads if it works.
    fn pipeline(&mut self, pipeline: &Pipeline, context: Context) -> Option<Folders> {
        if let [only] = &pipeline.stages[..] {
            return self.command(only, context);
        }
        for (n, stage) in pipeline.stages.iter().enumerate() {
            let context = Context { file_input: context.file_input && n == 0, ..context };
            self.in_subshell(|tracer| drop(tracer.command(stage, context)));
        }
        None
    }

    fn command(&mut self, command: &Command, outer: Context) -> Option<Folders> {
        self.afford(0).then_some(())?;
        let mut context = outer;
        // Without a command, bash assigns first and redirects afterwards.
        let only_assigns = matches!(&command.form, Form::Simple { words, .. } if words.is_empty());
        let (before, after) = command.redirects.split_at(if only_assigns { 0 } else { command.redirects.len() });
        for redirect in before {
            context.file_input |= self.redirect(redirect, context);
        }
        let inner = Context { depth: context.depth + 1, ..context };
        let set = self.state.variables.len();
        let mut moved = None;
        match &command.form {
            Form::Simple { assignments, words } => moved = self.simple(assignments, words, context),
            Form::Group(script) => self.perhaps(script, inner),
            Form::Subshell(script) => self.in_subshell(|tracer| tracer.script(script, inner)),
            Form::Branches { words, parts } => {
                self.args(words, context);
                parts.iter().for_each(|part| self.perhaps(part, inner));
            }
            Form::Loop { each, parts } => self.repeat(each.as_ref(), parts, inner),
            Form::Test(words) => {
                let args = self.args(words, context);
                self.extended_test(&args);
            }
            Form::Function { name, body } => {
                self.block(Obstacle::hiding(
                    Rule::RunsCode,
                    name,
                    "is defined as a function; run its commands directly",
                ));
                self.in_subshell(|tracer| drop(tracer.command(body, inner)));
            }
        }
        // A redirection that fails skips the command.
        if !command.redirects.is_empty() {
            self.state.variables.truncate(set);
        }
        after.iter().for_each(|redirect| _ = self.redirect(redirect, context));
        moved
    }

    /// Goes round until one more round would teach nothing new.
    fn repeat(&mut self, each: Option<&(String, Vec<Word>)>, parts: &[Script], context: Context) {
        let set = self.state.variables.len();
        if let Some((name, words)) = each {
            let shape = self.args(words, context).iter().map(|arg| arg.shape).reduce(Shape::or);
            self.assign(name, &Arg::unknown(name, shape.unwrap_or(Shape::ANY), false));
        }
        loop {
            let before = self.state.clone();
            parts.iter().for_each(|part| self.perhaps(part, context));
            if self.state.folders != before.folders {
                self.state.folders = Folders::Unknown;
            }
            if self.state == before {
                return self.state.variables.truncate(set);
            }
        }
    }

    /// True if the command may then read a file as its input.
    fn redirect(&mut self, redirect: &Redirect, context: Context) -> bool {
        let (Redirect::Read(word) | Redirect::Write(word)) = redirect else {
            if let Redirect::Text { body, .. } = redirect {
                body.get().map(|body| self.arg(body, context));
            }
            return matches!(redirect, Redirect::Duplicate { input: true });
        };
        let target = self.arg(word, context);
        let is_pipe = matches!(&word.parts[..], [only] if matches!(only.piece, shell::Piece::Pipe(_)));
        if is_pipe || target.value() == Some("/dev/null") {
            return false;
        }
        if matches!(redirect, Redirect::Write(_)) {
            let problem = "would be written by a redirection; print to standard output, or use the write tool";
            self.block(Obstacle::new(Rule::Redirection, target.word(), problem));
        } else if target.may_start_with("/dev/tcp/") || target.may_start_with("/dev/udp/") {
            let problem = "could make the redirection open a network connection; pass the file as an argument";
            self.block(Obstacle::new(Rule::Redirection, target.word(), problem));
        }
        matches!(redirect, Redirect::Read(_))
    }

    fn simple(&mut self, assignments: &[(String, Word)], words: &[Word], context: Context) -> Option<Folders> {
        let argv = self.args(words, context);
        let is_read = argv.first().and_then(Arg::value) == Some("read");
        for (name, word) in assignments {
            let value = self.assigned_value(word, context);
            match (argv.is_empty(), is_read && name == "IFS") {
                (true, _) => self.assign(name, &value),
                (false, true) => {}
                (false, false) => self.export(name, &value),
            }
        }
        self.builtin_or_program(&argv, context)
    }

    fn program(&mut self, argv: &[Arg], context: Context) {
        let Some((name, args)) = argv.split_first() else { return };
        if !self.afford(argv.iter().map(|arg| arg.text.len() + 1).sum()) {
            return;
        }
        let Some(name) = name.value().filter(|name| !name.starts_with('-')) else {
            let problem = "leaves the name of the program unknown; spell it out, with a full path in place of `~`";
            return self.block(Obstacle::hiding(Rule::Expansion, name.word(), problem));
        };
        let program = self.find(name, context);
        let (known_as, args) = lookup::identify(name, program.as_deref(), args);
        let mut reading = programs::read(known_as, &args);
        self.plan.obstacles.append(&mut reading.obstacles);
        let launches = std::mem::take(&mut reading.launches);
        self.record(name, program, args, reading, context.by_grant, context);
        for launch in launches {
            self.in_subshell(|tracer| tracer.launch(launch, context));
        }
    }

    fn record(
        &mut self,
        name: &str,
        program: Option<Rc<Program>>,
        args: Vec<Arg>,
        reading: Reading,
        covered: bool,
        context: Context,
    ) {
        let (name, folders, file_input) = (name.to_owned(), self.state.folders.clone(), context.file_input);
        self.plan.runs.push(Run { name, program, args, reading, folders, file_input, covered });
    }

    fn launch(&mut self, launch: Launch, mut context: Context) {
        if context.depth >= MAX_DEPTH {
            return self.block(shell::Refusal::TooDeep.into());
        }
        context.depth += 1;
        context.default_path |= launch.clears_path;
        context.by_grant |= launch.by_grant;
        // A shell passes these on to its script, but a wrapper may unset them.
        let is_shell = matches!(launch.target, Target::Script(..));
        self.state.variables.retain(|(name, _)| is_shell && state::FOLDER_VARIABLES.contains(&&**name));
        if launch.changes_folder {
            self.state.folders = Folders::Unknown;
        }
        for variable in &launch.variables {
            self.export_pair(variable);
        }
        match launch.target {
            Target::Command(argv) => self.program(&argv, context),
            Target::Script(text, dialect) => self.text(&text, Context { dialect, ..context }),
        }
    }
}
