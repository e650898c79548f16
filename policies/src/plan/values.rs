//! What a word may expand to. Substitutions are traced on the way.

use super::{Context, Tracer};
use crate::Rule;
use crate::arg::{Arg, Shape};
use crate::obstacle::Obstacle;
use crate::shell::{Form, Part, Piece, Redirect, Script, Word, is_name};

/// Some of a file's name, as `*` matches it.
const NAME: Shape = Shape { slash: false, empty: false, ..Shape::ANY };

impl Tracer<'_> {
    pub(super) fn args(&mut self, words: &[Word], context: Context) -> Vec<Arg> {
        words.iter().map(|word| self.arg(word, context)).collect()
    }

    pub(super) fn arg(&mut self, word: &Word, context: Context) -> Arg {
        self.expand(word, true, context)
    }

    /// The right side of an assignment, which is neither split nor matched against files.
    pub(super) fn assigned_value(&mut self, word: &Word, context: Context) -> Arg {
        self.expand(word, false, context)
    }

    fn expand(&mut self, word: &Word, splits: bool, context: Context) -> Arg {
        self.afford(word.parts.len() + word.source.len() / 8);
        let unquoted = word.unquoted();
        let has_braces = splits && word.has_braces();
        let has_set = unquoted.find('[').is_some_and(|at| unquoted[at..].contains(']'));
        let is_assignment =
            !splits || unquoted.split_once('=').is_some_and(|(name, _)| is_name(name.trim_end_matches('+')));
        let is_special = |c| {
            splits && (c == '*' || c == '?' || c == '[' && has_set)
                || c == '{' && has_braces
                || c == '~' && is_assignment
        };

        let mut arg = Arg { source: word.source.clone(), ..Arg::literal("") };
        let mut is_loose = false;
        for (n, Part { piece, quoted }) in word.parts.iter().enumerate() {
            let Piece::Text(text) = piece else {
                let shape = self.shape(piece, context);
                let is_split = splits && !quoted && !matches!(piece, Piece::Pipe(_));
                is_loose |= is_split && shape.loose || matches!(piece, Piece::List);
                // With braces, `$a{b,c}` names other variables.
                is_loose |= has_braces && !quoted;
                arg.many |= is_split && shape.empty;
                arg.append_unknown(shape);
                continue;
            };
            let mut text = text.as_str();
            if let Some(rest) = text.strip_prefix('~').filter(|_| n == 0 && !quoted) {
                arg.append_unknown(self.state.shape("HOME"));
                text = rest;
            }
            let Some(at) = text.find(is_special).filter(|_| !quoted) else {
                arg.append(text);
                continue;
            };
            arg.append(&text[..at]);
            arg.many |= text[at..].contains(|c| c != '~' && is_special(c));
            arg.append_unknown(match text[at..].chars().next() {
                Some('{') => braces(&text[at..]),
                Some('~') => Shape::ANY,
                _ => NAME,
            });
        }
        let split = Shape { text: arg.shape.text || has_braces, ..Shape::ANY };
        if is_loose { Arg::unknown(&word.source, split, true) } else { arg }
    }

    fn shape(&mut self, piece: &Piece, context: Context) -> Shape {
        match piece {
            Piece::Text(text) => Shape::of(text),
            Piece::Variable(name) => self.state.shape(name),
            Piece::Derived | Piece::List => Shape::ANY,
            Piece::Status => Shape::COUNT,
            Piece::Job => Shape { empty: true, ..Shape::COUNT },
            Piece::Arithmetic(names) => {
                if let Some(name) = names.iter().find(|name| self.state.shape(name).text) {
                    self.evaluates(name);
                }
                Shape { dash: true, ..Shape::COUNT }
            }
            Piece::Output(script) | Piece::Pipe(script) => {
                let first_run = self.plan.runs.len();
                self.in_subshell(|tracer| tracer.script(script, Context { depth: context.depth + 1, ..context }));
                match piece {
                    Piece::Pipe(_) => Shape { loose: false, ..Shape::ABSOLUTE_PATH },
                    _ => self.output(script, first_run).unwrap_or(Shape::ANY),
                }
            }
        }
    }

    /// Bash reads a variable in arithmetic as an expression, and `a[$(cmd)]` is one.
    pub(super) fn evaluates(&mut self, word: &str) {
        let problem = "may not be a number, and bash would evaluate it as an expression, which can run commands";
        self.block(Obstacle::hiding(Rule::Expansion, word, problem));
    }

    /// What a substitution prints, for the few commands whose output has a known form.
    fn output(&self, script: &Script, first_run: usize) -> Option<Shape> {
        let [chain] = &script[..] else { return None };
        let [pipeline] = &chain.pipelines[..] else { return None };
        let command = pipeline.stages.last()?;
        let (run, earlier) = self.plan.runs[first_run..].split_last()?;
        let Form::Simple { words, .. } = &command.form else { return None };
        if words.first()?.source != run.name || !run.covered && !run.program.as_ref()?.trusted {
            return None;
        }
        let args: Vec<&str> = run.args.iter().map(Arg::value).collect::<Option<_>>()?;
        let starting_as = |text: &str| {
            let start = Shape::of(text.trim_end_matches('\n'));
            Some(Shape { dash: start.dash, slash: start.slash, empty: false, ..Shape::ANY }).filter(|_| !start.empty)
        };
        let hashes = Shape { empty: true, text: true, ..Shape::COUNT };
        match (run.name.as_str(), &args[..], &command.redirects[..]) {
            // BSD's `wc` puts blanks in front.
            ("wc", ["-l" | "-c" | "-m" | "-w"], [] | [Redirect::Read(_)]) => {
                Some(Shape { empty: true, loose: true, ..Shape::COUNT })
            }
            _ if !earlier.is_empty() || pipeline.stages.len() > 1 => None,
            ("cat", [], [Redirect::Text { body, input: true }]) => match &body.get()?.parts.first()? {
                Part { piece: Piece::Text(text), quoted: true } => starting_as(text),
                _ => None,
            },
            // The `echo` of `sh` turns `\055` into a dash.
            ("echo", [first, ..], []) if !first.starts_with(['-', '\\']) => starting_as(first),
            ("pwd", [], []) => Some(Shape::ABSOLUTE_PATH),
            ("nproc", [], []) => Some(Shape { empty: true, ..Shape::COUNT }),
            ("git", ["rev-parse", "--show-toplevel"], []) => Some(Shape { empty: true, ..Shape::ABSOLUTE_PATH }),
            ("git", ["rev-parse", "HEAD"], []) => Some(hashes),
            ("git", ["merge-base", commits @ ..], []) if !commits.iter().any(|arg| arg.starts_with('-')) => {
                Some(hashes)
            }
            _ => None,
        }
    }
}

/// What `text`, which starts with a brace, may expand to.
fn braces(text: &str) -> Shape {
    let Some((inside, after)) = text[1..].split_once('}').filter(|(inside, _)| !inside.contains('{')) else {
        return Shape::ANY;
    };
    let choice = |choice: &str| if choice.starts_with(['*', '?', '[', '~']) { Shape::ANY } else { Shape::of(choice) };
    let is_bound = |bound: &str| bound.len() == 1 || bound.parse::<u64>().is_ok();
    let choices = match inside.split_once("..") {
        _ if inside.contains(',') => inside.split(","),
        Some((from, to)) if is_bound(from) && is_bound(to) => inside.split(".."),
        // Bash looks on for a later `}`, as in `{a},-x}`.
        _ => return Shape::ANY,
    };
    let shape = choices.map(choice).reduce(Shape::or).unwrap_or(Shape::ANY);
    let is_count = !shape.text && !shape.empty && after.is_empty();
    match (shape.empty, is_count) {
        (true, _) => Shape::ANY,
        (_, true) => shape,
        _ => Shape { text: true, ..shape.then(choice(after)).then(Shape::of(after)) },
    }
}

impl Arg {
    fn append(&mut self, text: &str) {
        self.shape = self.shape.then(Shape::of(text));
        if self.known {
            self.text.push_str(text);
        }
    }

    fn append_unknown(&mut self, shape: Shape) {
        self.shape = self.shape.then(shape);
        self.known = false;
    }
}
