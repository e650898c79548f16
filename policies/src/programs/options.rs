//! Sorts arguments into options, values and operands, as `getopt_long` would.
//!
//! A spec need not list every option. One that it lacks may take a value, so the next word is in doubt: it is still
//! read as an option, but cannot end the options or swallow the word after it.

use std::ops::Bound;

use super::table::{Effect, Spec, Takes};
use crate::arg::Arg;

pub(super) struct Found {
    /// In full, if the spec knows it.
    pub name: String,
    /// `None` if the spec does not know it.
    pub effect: Option<Effect>,
    pub value: Option<Arg>,
    /// The argument that holds it.
    pub at: usize,
}

#[derive(Default)]
pub(super) struct Parsed {
    pub options: Vec<Found>,
    pub operands: Vec<usize>,
    /// The first argument that is not known and could be any option.
    pub wild: Option<usize>,
}

impl Parsed {
    pub fn with(&self, effect: Effect) -> impl Iterator<Item = &Found> {
        self.options.iter().filter(move |found| found.effect == Some(effect))
    }

    pub fn has(&self, effect: Effect) -> bool {
        self.with(effect).next().is_some()
    }

    pub fn unknown(&self) -> Option<&Found> {
        self.options.iter().find(|found| found.effect.is_none())
    }
}

struct Parser<'a> {
    spec: &'a Spec,
    args: &'a [Arg],
    next: usize,
    /// Whether the word being read may really be the value of the option before it.
    in_doubt: bool,
    doubts_next: bool,
    parsed: Parsed,
}

/// Reads `args[from..]`. With `ordered`, the first operand ends the options.
pub(super) fn parse(spec: &Spec, args: &[Arg], from: usize, ordered: bool) -> Parsed {
    let mut parser = Parser { spec, args, next: from, in_doubt: false, doubts_next: false, parsed: Parsed::default() };
    let mut doubts_all = false;
    while let Some(arg) = args.get(parser.next) {
        let at = parser.next;
        parser.next += 1;
        parser.in_doubt = std::mem::take(&mut parser.doubts_next) || doubts_all;
        let text = arg.text.as_str();
        if arg.value() == Some("--") && !spec.options.0.contains_key("--") {
            if !parser.in_doubt {
                break;
            }
        } else if text.starts_with("--") && (arg.known || text.contains('=')) {
            parser.long(at);
        } else if !arg.known && parser.has_value_attached(text) {
            parser.short(text.as_bytes()[1].into(), at, Some(2));
        } else if arg.is_wild() || spec.dashless && at == from && !arg.known {
            parser.parsed.wild.get_or_insert(at);
            parser.parsed.operands.push(at);
            parser.doubts_next = true;
        } else if text.len() > 1 && text.starts_with('-') {
            parser.cluster(at);
        } else if spec.dashless && at == from {
            text.chars().for_each(|letter| _ = parser.short(letter, at, None));
            // Each letter that is not known may take one of the words that follow.
            doubts_all = parser.in_doubt;
        } else {
            parser.parsed.operands.push(at);
            parser.doubts_next = parser.in_doubt && arg.many;
            if ordered {
                break;
            }
        }
        if parser.parsed.options.last().is_some_and(|last| last.effect == Some(Effect::Module) && last.value.is_some())
        {
            break;
        }
    }
    parser.parsed.operands.extend(parser.next..args.len());
    parser.parsed
}

impl Parser<'_> {
    /// Whether all that follows `start` is one option's value, as in `-j"$n"`.
    fn has_value_attached(&self, start: &str) -> bool {
        let takes = start.get(..2).and_then(|name| self.spec.options.0.get(name)).map(|(_, takes)| *takes);
        !self.in_doubt && (takes == Some(Takes::Attached) || takes == Some(Takes::Value) && start.len() > 2)
    }

    fn long(&mut self, at: usize) {
        let arg = &self.args[at];
        let (written, attached) = match arg.text.split_once('=') {
            Some((name, _)) => (name, Some(arg.after(name.len() + 1))),
            None => (arg.text.as_str(), None),
        };
        let options = &self.spec.options.0;
        let from = options.range::<str, _>((Bound::Included(written), Bound::Unbounded));
        let longer: Vec<_> = from.take_while(|(name, _)| name.starts_with(written)).collect();
        let with = |effect| longer.iter().find(|(_, (has, _))| *has == effect);
        // An abbreviation counts as the worst option that it could stand for. Where the spec lists only some options,
        // it may as well be the full name of another, so it earns nothing.
        let meant = match longer[..] {
            [exact, ..] if exact.0 == written => Some(exact),
            [only] if self.spec.strict => Some(only),
            _ => {
                let is_guarded = |name: &str| self.spec.guards(name);
                let worst = with(Effect::Starts).or(longer.iter().find(|(name, _)| is_guarded(name)));
                self.in_doubt = true;
                self.doubts_next = attached.is_none();
                worst.or(with(Effect::Writes)).copied()
            }
        };
        let name = meant.map_or(written, |(name, _)| name).to_owned();
        let takes = meant.map(|(_, (_, takes))| *takes);
        let value = attached.or_else(|| (takes == Some(Takes::Value)).then(|| self.value()).flatten());
        self.parsed.options.push(Found { name, effect: meant.map(|(_, (effect, _))| *effect), value, at });
    }

    fn cluster(&mut self, at: usize) {
        let arg = &self.args[at];
        let is_count = arg.text[1..].bytes().all(|b| b.is_ascii_digit());
        if is_count && self.spec.options.0.contains_key("-#") {
            self.parsed.options.push(Found { name: arg.text.clone(), effect: Some(Effect::Plain), value: None, at });
            return;
        }
        for (offset, letter) in arg.text.char_indices().skip(1) {
            let end = offset + letter.len_utf8();
            if self.short(letter, at, (end < arg.text.len()).then_some(end)) {
                return;
            }
        }
    }

    /// `rest` is where the word goes on after the letter. True if that was the option's value.
    fn short(&mut self, letter: char, at: usize, rest: Option<usize>) -> bool {
        let name = format!("-{letter}");
        let known = self.spec.options.0.get(&name).copied();
        let value = match (known, rest) {
            (None, _) => {
                (self.in_doubt, self.doubts_next) = (true, true);
                None
            }
            (Some((_, Takes::Nothing)), _) | (Some((_, Takes::Attached)), None) => None,
            (Some(_), Some(rest)) => Some(self.args[at].after(rest)),
            (Some((_, Takes::Value)), None) => self.value(),
        };
        let ends_word = value.is_some();
        // A letter that repeats says nothing new, and a long word of them should cost nothing.
        let mut same_word = self.parsed.options.iter().rev().take_while(|found| found.at == at).take(64);
        if ends_word || !same_word.any(|found| found.name == name) {
            self.parsed.options.push(Found { name, effect: known.map(|(effect, _)| effect), value, at });
        }
        ends_word
    }

    /// The next word, as a value. It is read again if it may be something else, or more than one word.
    fn value(&mut self) -> Option<Arg> {
        let value = self.args.get(self.next)?.clone();
        if self.in_doubt || value.many {
            self.doubts_next = true;
            if value.many && self.spec.strict {
                self.parsed.wild.get_or_insert(self.next);
            }
        } else {
            self.next += 1;
        }
        Some(value)
    }
}

impl Spec {
    /// Whether the spec restricts this option's value.
    fn guards(&self, option: &str) -> bool {
        self.allows.keys().chain(self.refuses.keys()).any(|names| names.split(' ').any(|name| name == option))
    }
}
