//! Keeping the two ends of something too long, since that is where commands and errors say the most.

use std::borrow::Cow;
use std::collections::VecDeque;

/// `text` in at most `max_chars` characters: its start, a mark that counts what is missing, and its end.
/// A limit too small to hold the mark gives the start alone.
pub fn head_and_tail(text: &str, max_chars: usize) -> Cow<'_, str> {
    let total = text.chars().count();
    if total <= max_chars {
        return text.into();
    }
    let offset = |chars| text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset);
    let Some(kept) = max_chars.checked_sub(mark(total as u64, "characters").len()) else {
        return text[..offset(max_chars)].into();
    };
    let (head, tail) = (&text[..offset(kept.div_ceil(2))], &text[offset(total - kept / 2)..]);
    format!("{head}{}{tail}", mark((total - kept) as u64, "characters")).into()
}

fn mark(missing: u64, unit: &str) -> String {
    format!("\n[... {missing} {unit} cut ...]\n")
}

/// The two ends of a stream of any length, in bounded memory.
pub(crate) struct Ends {
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    missing: u64,
}

impl Ends {
    pub(crate) fn new(max_bytes: usize) -> Self {
        Self { half: max_bytes / 2, head: Vec::new(), tail: VecDeque::new(), missing: 0 }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(bytes.len().min(self.half - self.head.len()));
        self.head.extend(head);
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(self.half);
        self.tail.drain(..excess);
        self.missing += excess as u64;
    }

    pub(crate) fn into_text(mut self) -> String {
        if self.missing > 0 {
            self.head.extend(mark(self.missing, "bytes").bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_fits_the_limit_and_counts_characters() {
        let text = format!("αβγ{}χψω", "é".repeat(94));
        assert_eq!(head_and_tail(&text, 100), text);
        assert_eq!(head_and_tail(&text, 36), "αβγ\n[... 94 characters cut ...]\nχψω");
        assert_eq!(head_and_tail(&text, 2), "αβ");
        assert!((0..100).all(|limit| head_and_tail(&text, limit).chars().count() <= limit));
    }

    #[test]
    fn a_stream_keeps_its_ends_however_it_is_chunked() {
        for size in 1..12 {
            for (text, expected) in [("0123456789", "012\n[... 4 bytes cut ...]\n789"), ("01é45", "01é45")] {
                let mut ends = Ends::new(6);
                text.as_bytes().chunks(size).for_each(|chunk| ends.push(chunk));
                assert_eq!(ends.into_text(), expected);
            }
        }
    }
}
