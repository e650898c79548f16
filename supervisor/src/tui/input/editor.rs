//! The text being written, and a cursor that moves by graphemes, words and rows.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

use crate::tui::draw::text::{breaks, columns};

/// Even with every byte escaped, this fits in a frame.
pub const MAX_BYTES: usize = 4 << 20;
/// Only this much on each side of the cursor is laid out, so a long paste does not slow the keys.
const NEAR_BYTES: usize = 16 << 10;

#[derive(Clone, Copy)]
pub enum Motion {
    Left,
    Right,
    WordLeft,
    WordRight,
    LineStart,
    LineEnd,
}

#[derive(Default)]
pub struct Editor {
    text: String,
    cursor: usize,
    /// What Ctrl+Y puts back.
    cut: String,
    /// The width at which it was last shown.
    room: usize,
}

impl Editor {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Returns the text that it replaces.
    pub fn replace(&mut self, text: String) -> String {
        self.cursor = text.len();
        std::mem::replace(&mut self.text, text)
    }

    /// Whether it fitted.
    pub fn insert(&mut self, text: &str) -> bool {
        let fits = self.text.len() + text.len() <= MAX_BYTES;
        if fits {
            self.text.insert_str(self.cursor, text);
            self.cursor += text.len();
        }
        fits
    }

    pub fn go(&mut self, motion: Motion) {
        self.cursor = self.target(motion);
    }

    pub fn delete(&mut self, motion: Motion) {
        let target = self.target(motion);
        let range = self.cursor.min(target)..self.cursor.max(target);
        self.cursor = range.start;
        let deleted: String = self.text.drain(range).collect();
        if !deleted.is_empty() && !matches!(motion, Motion::Left | Motion::Right) {
            self.cut = deleted;
        }
    }

    /// Turns the backslash before the cursor into a new line, if there is one.
    pub fn continue_line(&mut self) -> bool {
        let has_backslash = self.text[..self.cursor].ends_with('\\');
        if has_backslash {
            self.text.replace_range(self.cursor - 1..self.cursor, "\n");
        }
        has_backslash
    }

    pub fn clear(&mut self) {
        self.cut = self.replace(String::new());
    }

    pub fn put_back(&mut self) {
        self.insert(&self.cut.clone());
    }

    /// Up or down by one row. `false` at the edge.
    pub fn step(&mut self, by: isize) -> bool {
        let (rows, (x, y)) = self.lay_out();
        let Some(row) = y.checked_add_signed(by).and_then(|y| rows.get(y)) else { return false };
        let mut used = 0;
        let mut graphemes = self.text[row.clone()].grapheme_indices(true);
        let beyond = graphemes.find(|(_, grapheme)| {
            used += columns(grapheme);
            used > x
        });
        // The end of a wrapped row is the start of the next.
        let is_wrapped = rows.iter().any(|next| next.start == row.end && next != row);
        let last = self.text[row.clone()].grapheme_indices(true).next_back().filter(|_| is_wrapped);
        self.cursor = beyond.or(last).map_or(row.end, |(at, _)| row.start + at);
        true
    }

    /// At most `most` rows around the cursor, and its column and row among them.
    pub fn view(&mut self, room: usize, most: usize) -> (Vec<&str>, (usize, usize)) {
        self.room = room;
        let (rows, (x, y)) = self.lay_out();
        let most = most.max(1);
        let first = y.saturating_sub(most / 2).min(rows.len().saturating_sub(most));
        (rows.into_iter().skip(first).take(most).map(|row| &self.text[row]).collect(), (x, y - first))
    }

    fn lay_out(&self) -> (Vec<Range<usize>>, (usize, usize)) {
        // In whole steps, or the rows of a long line would shift with each key.
        let start = self.text.floor_char_boundary((self.cursor / NEAR_BYTES).saturating_sub(1) * NEAR_BYTES);
        let end = self.text.floor_char_boundary(self.cursor + NEAR_BYTES);
        let graphemes: Vec<_> = self.text[start..end].grapheme_indices(true).collect();
        let byte = |index: usize| graphemes.get(index).map_or(end, |(at, _)| start + at);
        let rows = breaks(graphemes.iter().map(|(_, grapheme)| *grapheme), self.room.max(2));
        let rows: Vec<_> = rows.into_iter().map(|row| byte(row.start)..byte(row.end)).collect();
        let y = rows.iter().rposition(|row| row.start <= self.cursor).unwrap_or(0);
        let x = self.text[rows[y].start..self.cursor].graphemes(true).map(columns).sum();
        (rows, (x, y))
    }

    fn target(&self, motion: Motion) -> usize {
        let (before, after) = self.text.split_at(self.cursor);
        let is_word = |c: char| !c.is_whitespace();
        match motion {
            Motion::Left => before.grapheme_indices(true).next_back().map_or(0, |(at, _)| at),
            Motion::Right => self.cursor + after.graphemes(true).next().map_or(0, str::len),
            Motion::WordLeft => before.trim_end().trim_end_matches(is_word).len(),
            Motion::WordRight => self.text.len() - after.trim_start().trim_start_matches(is_word).len(),
            Motion::LineStart => before.rfind('\n').map_or(0, |at| at + 1),
            Motion::LineEnd => self.cursor + after.find('\n').unwrap_or(after.len()),
        }
    }
}
