//! Cuts a document into messages, measuring each as it will be sent.

use unicode_segmentation::UnicodeSegmentation;

use super::{Document, Mark, write::write};
use crate::{Limit, Markup, Text};

pub fn split(document: &Document, markup: Markup, limit: Limit) -> Vec<Text> {
    let mut messages = Vec::new();
    let mut start = 0;
    loop {
        start += leading_blank(&document.text[start..]);
        if start == document.text.len() {
            return messages;
        }
        let cutter = Cutter { document, markup, limit, start, styled: true };
        // Where the markup alone leaves no room, the text goes without it. One bare character always fits.
        let Some((end, text)) = cutter.cut().or_else(|| Cutter { styled: false, ..cutter }.cut()) else {
            return messages;
        };
        if !text.plain.trim().is_empty() {
            messages.push(text);
        }
        start = end;
    }
}

/// The blank lines at the start of `text`. The indentation of the first real line stays.
fn leading_blank(text: &str) -> usize {
    let blank = text.len() - text.trim_start().len();
    if blank == text.len() { blank } else { text[..blank].rfind('\n').map_or(0, |at| at + 1) }
}

#[derive(Clone, Copy)]
struct Cutter<'a> {
    document: &'a Document,
    markup: Markup,
    limit: Limit,
    start: usize,
    styled: bool,
}

impl Cutter<'_> {
    /// The next message and where it ends.
    fn cut(&self) -> Option<(usize, Text)> {
        let rest = &self.document.text[self.start..];
        // No unit counts a character as less than one.
        let window = rest.char_indices().nth(self.limit.length).map_or(rest, |(at, _)| &rest[..at]);
        if window.len() == rest.len()
            && let Some(whole) = self.fit(rest.len())
        {
            return Some(whole);
        }
        let context = &rest[..rest.ceil_char_boundary(window.len() + 1)];
        let graphemes = context.grapheme_indices(true).map(|(at, _)| at).skip(1);
        let characters = || window.char_indices().map(|(at, character)| at + character.len_utf8());
        let longest = self.longest(graphemes.collect()).or_else(|| self.longest(characters().collect()))?;

        let fitting = &rest[..longest.0 - self.start];
        let pause = |separator: &str| fitting.rfind(separator).filter(|at| *at >= fitting.len() / 3);
        let mut pauses = ["\n\n", "\n", "。", " "].into_iter().filter_map(|at| Some(pause(at)? + at.len()));
        Some(pauses.find_map(|length| self.fit(length)).unwrap_or(longest))
    }

    fn longest(&self, lengths: Vec<usize>) -> Option<(usize, Text)> {
        let fitting = lengths.partition_point(|length| self.fit(*length).is_some());
        lengths[..fitting].iter().rev().find_map(|length| self.fit(*length))
    }

    fn fit(&self, length: usize) -> Option<(usize, Text)> {
        let shown = self.document.text[self.start..self.start + length].trim_end().len();
        let render = |markup| {
            let runs = self.document.slice(self.start, self.start + shown);
            let text =
                write(runs.map(|(text, marks)| (text, if self.styled { marks } else { &[] as &[Mark] })), markup);
            (self.limit.unit.measure(&text) <= self.limit.length).then_some(text)
        };
        let formatted = if self.markup == Markup::Plain { None } else { Some(render(self.markup)?) };
        Some((self.start + length, Text { plain: render(Markup::Plain)?, formatted }))
    }
}
