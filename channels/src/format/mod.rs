//! Markdown in, messages for one platform out.
//!
//! The text is flattened to styled runs and split before any markup is written, so each message closes what it opens.

mod parse;
mod split;
mod write;

#[cfg(feature = "adapters")]
pub(crate) use write::{ZERO_WIDTH, escape_discord};

use crate::{Limit, Markup, Text};

/// The least room that splitting works with; a smaller limit is raised to it.
pub const MIN_LIMIT: usize = 64;

/// Renders `markdown` as messages that each fit `limit`. Blank text gives none.
pub fn render(markdown: &str, markup: Markup, limit: Limit) -> Vec<Text> {
    let limit = Limit { length: limit.length.max(MIN_LIMIT), ..limit };
    split::split(&parse::parse(markdown, limit.length / 2), markup, limit)
}

/// Markdown that shows `text` as it is, on one line.
pub fn literal(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_ascii_punctuation() {
            escaped.push('\\');
        }
        escaped.push(if matches!(character, '\n' | '\r') { ' ' } else { character });
    }
    escaped
}

/// A Markdown code block that nothing in `text` can close.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{text}\n{fence}")
}

/// Listed from the outermost to the innermost.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    /// A code block and its language.
    Block(String),
    Quote,
    Bold,
    Italic,
    Strike,
    Link(String),
    Code,
}

#[derive(Default)]
struct Document {
    text: String,
    /// Where each run of `text` ends, and its marks in order.
    runs: Vec<(usize, Vec<Mark>)>,
}

impl Document {
    fn slice(&self, start: usize, end: usize) -> impl Iterator<Item = (&str, &[Mark])> {
        let first = self.runs.partition_point(|(run_end, _)| *run_end <= start);
        self.runs[first..].iter().scan(start, move |from, (run_end, marks)| {
            let range = *from..end.min(*run_end);
            *from = range.end;
            (!range.is_empty()).then(|| (&self.text[range], marks.as_slice()))
        })
    }
}
