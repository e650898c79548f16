//! A cursor over shell text that joins continued lines as bash does.

use std::collections::BTreeSet;
use std::ops::Range;

use super::redirects::Heredoc;
use super::{Dialect, MAX_DEPTH, Refusal};

pub(super) type Result<T> = std::result::Result<T, Refusal>;

pub(super) struct Reader<'a> {
    pub text: &'a str,
    pub at: usize,
    pub dialect: Dialect,
    pub depth: usize,
    /// Heredocs whose bodies start on the next line.
    pub pending: Vec<Heredoc>,
    pub heredocs_seen: usize,
    /// Where each command's name starts, in order.
    pub names: Vec<usize>,
    /// Text that the grammar is known to misread, each with the byte that it is shown instead.
    pub masks: Vec<(Range<usize>, u8)>,
    /// Where each continuation that was skipped starts.
    pub joins: BTreeSet<usize>,
    /// Substitutions whose end old versions of bash may not find.
    pub unbalanced: usize,
}

/// Whether an unquoted `c` ends a word.
pub(super) fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

impl<'a> Reader<'a> {
    pub fn new(text: &'a str, dialect: Dialect, depth: usize) -> Self {
        let (pending, names, masks, joins) = Default::default();
        Self { text, at: 0, dialect, depth, pending, heredocs_seen: 0, names, masks, joins, unbalanced: 0 }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// The next character, past any continuations.
    pub fn peek(&mut self) -> Option<char> {
        while self.rest().starts_with("\\\n") {
            self.joins.insert(self.at);
            self.at += 2;
        }
        self.rest().chars().next()
    }

    /// Takes the very next character, for places where bash joins no lines.
    pub fn take_raw(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.at += c.len_utf8())
    }

    pub fn take_if(&mut self, wanted: impl Fn(char) -> bool) -> Option<char> {
        self.peek().filter(|c| wanted(*c)).and_then(|_| self.take_raw())
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.take_if(&wanted)).collect()
    }

    /// Runs `read`, and goes back if it finds nothing.
    pub fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.peek();
        let start = self.at;
        read(self).or_else(|| {
            self.at = start;
            None
        })
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.attempt(|reader| token.chars().try_for_each(|t| reader.take_if(|c| c == t).map(drop))).is_some()
    }

    pub fn sees(&mut self, token: &str) -> bool {
        self.peek();
        let start = self.at;
        let seen = self.eat(token);
        self.at = start;
        seen
    }

    /// Takes `keyword` if it is the whole of the next word.
    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        let whole = |reader: &mut Self| reader.peek().is_none_or(ends_word) && !reader.sees("<(") && !reader.sees(">(");
        self.attempt(|reader| (reader.eat(keyword) && whole(reader)).then_some(())).is_some()
    }

    /// Skips blanks and a comment, up to the end of the line.
    pub fn skip_blanks(&mut self) {
        while self.take_if(|c| c == ' ' || c == '\t').is_some() {}
        if self.peek() == Some('#') {
            self.at += self.rest().find('\n').unwrap_or(self.rest().len());
        }
    }

    /// Skips blanks, comments and line ends, reading the heredocs that follow each.
    pub fn skip_lines(&mut self) -> Result<()> {
        self.skip_blanks();
        while self.eat("\n") {
            self.heredoc_bodies()?;
            self.skip_blanks();
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Refusal::TooDeep);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    pub fn require(&self, holds: bool, problem: &'static str) -> Result<()> {
        if holds { Ok(()) } else { Err(self.refusal(problem)) }
    }

    pub fn bash_only(&self) -> Result<()> {
        self.require(self.dialect == Dialect::Bash, "syntax that `sh` reads differently from bash; use `bash -c`")
    }

    pub fn finish(&mut self) -> Result<()> {
        let ended = self.peek().is_none();
        self.require(ended, "unexpected text")?;
        self.require(self.pending.is_empty(), "a heredoc without a body")
    }

    pub fn refusal(&self, problem: &'static str) -> Refusal {
        self.refusal_at(self.at, problem)
    }

    /// Blames the blank-separated word around `at`.
    pub fn refusal_at(&self, at: usize, problem: &'static str) -> Refusal {
        let blank = [' ', '\t', '\n'];
        let (before, after) = self.text.split_at(self.text.floor_char_boundary(at));
        let after = after.split(blank).next().unwrap_or_default();
        let before = if after.is_empty() { before.trim_end_matches(blank) } else { before };
        Refusal::Syntax { near: format!("{}{after}", before.rsplit(blank).next().unwrap_or_default()), problem }
    }
}
