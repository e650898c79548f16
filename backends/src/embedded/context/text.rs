//! Text in tokens, without a tokenizer. The guesses run high, and the provider's own count corrects them.

use std::fmt::Write;

const PARTS_PER_TOKEN: usize = 12;
const MARK_TOKENS: usize = 24;

fn parts(letter: char) -> usize {
    match letter {
        'a'..='z' | ' ' => 3,
        'A'..='Z' => 5,
        '\0'..='\u{7ff}' => 8,
        _ => 14,
    }
}

pub fn tokens_in(text: &str) -> usize {
    text.chars().map(parts).sum::<usize>().div_ceil(PARTS_PER_TOKEN)
}

/// How many bytes of `letters` fit in `tokens`.
fn span(letters: impl Iterator<Item = char>, tokens: usize) -> usize {
    let mut spent = 0;
    let fitting = letters.take_while(|letter| {
        spent += parts(*letter);
        spent <= tokens * PARTS_PER_TOKEN
    });
    fitting.map(char::len_utf8).sum()
}

/// Cuts `text` to its head and tail, and says whether it did. What has been cut is not cut again.
pub fn cut(text: &mut String, tokens: usize) -> bool {
    let tokens = tokens.max(2 * MARK_TOKENS);
    if text.len() <= tokens || tokens_in(text) <= tokens {
        return false;
    }
    let kept = tokens - MARK_TOKENS;
    let (head, tail) = (span(text.chars(), kept * 2 / 3), text.len() - span(text.chars().rev(), kept / 3));
    text.replace_range(head..tail, &format!("\n[{} bytes left out]\n", tail - head));
    true
}

/// Adds the paths, addresses and codes of `sources` that the summary lacks, the latest first.
pub fn add_identifiers(summary: &mut String, sources: &[String], tokens: usize) {
    let is_identifier = |word: &&str| {
        let has = |test: fn(&u8) -> bool| word.as_bytes().iter().any(test);
        let is_code = has(u8::is_ascii_digit) || word.contains(['/', '@', '_']);
        (5..=200).contains(&word.len()) && word.is_ascii() && is_code && has(u8::is_ascii_alphanumeric)
    };
    let mut list = String::new();
    for source in sources.iter().rev().filter(|source| !source.contains("UNTRUSTED")) {
        let words = source.split(|letter: char| letter.is_whitespace() || "\"'`,;()[]<>".contains(letter));
        for word in words.map(|word| word.trim_end_matches(['.', ':', '?', '!'])).filter(is_identifier) {
            if !summary.contains(word) && !list.contains(word) && tokens_in(&list) + tokens_in(word) < tokens {
                let _ = write!(list, " {word}");
            }
        }
    }
    if !list.is_empty() {
        let _ = write!(summary, "\nAlso mentioned:{list}");
    }
}
