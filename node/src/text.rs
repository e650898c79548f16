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

    pub(crate) fn total(&self) -> u64 {
        (self.head.len() + self.tail.len()) as u64 + self.missing
    }

    /// What came after the first `offset` bytes, and where that ends. Half a character waits for its rest.
    pub(crate) fn since(&self, offset: u64) -> (String, u64) {
        let beyond = |start: u64| usize::try_from(offset.saturating_sub(start)).unwrap_or(usize::MAX);
        let tail_start = self.head.len() as u64 + self.missing;
        let mut bytes = self.head.get(beyond(0)..).unwrap_or_default().to_vec();
        let lost = tail_start.saturating_sub(offset).min(self.missing);
        if lost > 0 {
            bytes.extend(mark(lost, "bytes").bytes());
        }
        bytes.extend(self.tail.iter().skip(beyond(tail_start)));
        let last = bytes.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let held = if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) { last.len() } else { 0 };
        (String::from_utf8_lossy(&bytes[..bytes.len() - held]).into_owned(), self.total().saturating_sub(held as u64))
    }

    pub(crate) fn into_text(mut self) -> String {
        if self.missing > 0 {
            self.head.extend(mark(self.missing, "bytes").bytes());
        }
        self.head.extend(self.tail);
        String::from_utf8_lossy(&self.head).into_owned()
    }
}

/// Bytes in JSON.
pub(crate) mod base64 {
    use ::base64::prelude::{BASE64_STANDARD, Engine};
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(bytes))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(D::Error::custom)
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
    fn a_stream_is_read_on_from_any_offset() {
        let mut ends = Ends::new(6);
        ends.push(&"01é".as_bytes()[..3]);
        assert_eq!(ends.since(0), ("01".to_owned(), 2));
        ends.push(&"é456789".as_bytes()[1..]);
        assert_eq!(ends.since(5), ("\n[... 2 bytes cut ...]\n789".to_owned(), 10));
        assert_eq!(ends.since(8), ("89".to_owned(), 10));
        assert_eq!(ends.since(99), (String::new(), 10));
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
