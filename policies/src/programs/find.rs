//! The expression of `find`, whose options are whole words.

use super::options::{Found, Parsed};
use super::table::{Effect, Takes};
use super::{Call, Launch, Target};
use crate::Rule;
use crate::arg::{Arg, Shape};

impl Call<'_> {
    pub(super) fn find(&mut self) -> Parsed {
        let mut parsed = Parsed::default();
        let mut next = 0;
        while let Some(arg) = self.args.get(next) {
            let at = next;
            next += 1;
            if arg.is_wild() {
                parsed.wild.get_or_insert(at);
            }
            let Some(name) = arg.value().filter(|word| word.len() > 1 && word.starts_with('-')) else {
                parsed.operands.push(at);
                continue;
            };
            // `-newermt`, `-newerBa` and the like.
            let listed = if name.starts_with("-newer") { "-newer" } else { name };
            let known = self.spec.options.0.get(listed).copied();
            let mut value = None;
            if let Some((Effect::Code, _)) = known {
                next = self.find_command(name, next);
            } else if let Some((_, Takes::Value)) = known {
                value = self.args.get(next).cloned();
                // `-fprintf` alone takes two.
                next += if name == "-fprintf" { 2 } else { 1 };
                let taken = self.args.iter().enumerate().take(next).skip(at + 1);
                parsed.wild = parsed.wild.or(taken.filter(|(_, arg)| arg.many).map(|(at, _)| at).next());
            }
            parsed.options.push(Found { name: name.to_owned(), effect: known.map(|(effect, _)| effect), value, at });
        }
        parsed
    }

    /// Records the command of an `-exec` that starts at `from`, and returns where the expression goes on.
    fn find_command(&mut self, action: &str, from: usize) -> usize {
        let rest = &self.args[from..];
        let ends = |(n, arg): (usize, &Arg)| match arg.value() {
            Some("+") => action.starts_with("-exec") && n > 0 && rest[n - 1].text.contains("{}"),
            word => word == Some(";"),
        };
        let Some(length) = rest.iter().enumerate().position(ends) else {
            self.hides(Rule::Syntax, action, "has no `\\;` or `+` to end its command");
            return self.args.len();
        };
        let words = &rest[..length];
        // A word that turns out to be `;` ends the command early, and what follows it becomes part of the expression.
        let may_end = |arg: &Arg| !arg.known && [";", "+", "{}"].iter().any(|end| arg.may_start_with(end));
        if let Some(n) = words.iter().position(may_end)
            && (words[n].many || words[n + 1..].iter().any(|arg| arg.shape.dash))
        {
            self.hides(Rule::Expansion, words[n].word(), "could end the command of {} early; spell it out");
        }
        // A path starts as its starting point does, but BSD's `-execdir` gives the bare name.
        let changes_folder = action.ends_with("dir");
        let path = Shape { dash: changes_folder, empty: false, ..Shape::ANY };
        let argv = words.iter().map(|arg| arg.filled("{}", path, rest[length].text == "+")).collect();
        self.reading.launches.push(Launch { changes_folder, ..Launch::of(Target::Command(argv)) });
        from + length + 1
    }
}
