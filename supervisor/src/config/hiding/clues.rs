//! What gives a secret away: its name, its looks, or the words before it. In doubt, it is one.

use std::ops::Range;

use heck::ToSnakeCase;

const NAMES: [&str; 16] = [
    "token",
    "password",
    "passwd",
    "pass",
    "pwd",
    "passphrase",
    "secret",
    "key",
    "apikey",
    "authorization",
    "auth",
    "bearer",
    "cookie",
    "credential",
    "credentials",
    "pin",
];
const HARMLESS_NAMES: [&str; 2] = ["session_key", "public_key"];
const PREFIXES: [&str; 8] = ["sk-", "xoxb-", "xoxp-", "xapp-", "ghp_", "github_pat_", "AKIA", "AIza"];

/// For a key, a variable or an option.
pub fn names_secret(name: &str) -> bool {
    let name = name.to_snake_case();
    let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_');
    let last = name.rsplit('_').next().unwrap_or_default();
    (NAMES.contains(&last) || ["token", "password", "secret", "apikey"].iter().any(|word| last.ends_with(word)))
        && !HARMLESS_NAMES.iter().any(|harmless| name.ends_with(harmless))
}

/// Whether the next argument of a command is a secret.
pub fn announces_secret(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains('=') && names_secret(argument)
        || ["-H", "--header", "-u", "-p", "-k", "-t"].contains(&argument)
}

/// Whether any part of a value is one, as in a URL or a command line.
pub fn holds_secret(text: &str) -> bool {
    let words = words(text);
    (0..words.len()).any(|at| is_introduced(&words, at) || looks_secret(words[at].text))
}

pub fn looks_secret(text: &str) -> bool {
    let has = |run: &str, class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
    let in_address = text.split_once("://").is_some_and(|(_, rest)| {
        rest.contains(['@', '?']) || rest.contains("hook") && rest.contains('/') || rest.contains('=')
    });
    in_address
        || text.split(|letter: char| !letter.is_ascii_alphanumeric() && !"-_".contains(letter)).any(|run| {
            let is_mixed = has(run, u8::is_ascii_uppercase) && has(run, u8::is_ascii_lowercase);
            let is_random =
                |part: &str| part.len() >= 16 && has(part, u8::is_ascii_digit) && has(part, u8::is_ascii_alphabetic);
            run.len() >= 8 && PREFIXES.iter().any(|prefix| run.starts_with(prefix))
                || run.len() >= 32 && is_mixed
                || run.split(['-', '_']).any(is_random)
                || uuid::Uuid::try_parse(run).is_ok()
        })
}

/// Whether the words before this one say that it is a secret.
pub fn is_introduced(words: &[Word], at: usize) -> bool {
    let before = |back: usize| at.checked_sub(back).map(|index| &words[index]);
    let (word, Some(last)) = (&words[at], before(1)) else { return false };
    if word.is_bracket() || is_variable(word.text) {
        return false;
    }
    let is_capitals =
        last.text.len() > 1 && last.text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    match last.sign {
        Some(sign) => names_secret(last.text) || is_capitals && (sign == '=' || last.text.contains('_')),
        None if ["is", "was"].contains(&last.text) => before(2).is_some_and(|name| names_secret(name.text)),
        None => {
            let stands_out = word.is_quoted || word.text.contains(|letter: char| letter.is_ascii_digit());
            announces_secret(last.text) || last.text == "Bearer" || stands_out && names_secret(last.text)
        }
    }
}

/// `${NAME}` only says where the secret is.
pub fn is_variable(text: &str) -> bool {
    let name = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(crate::config::variables::is_name)
}

/// A piece of free text, which may be prose or a line of config.
pub struct Word<'a> {
    /// Without its quotes.
    pub text: &'a str,
    pub range: Range<usize>,
    pub is_quoted: bool,
    /// The `:` or `=` that follows it.
    pub sign: Option<char>,
}

impl Word<'_> {
    pub fn is_bracket(&self) -> bool {
        !self.is_quoted && ["{", "}", "[", "]"].contains(&self.text)
    }
}

pub fn words(text: &str) -> Vec<Word<'_>> {
    let (mut words, mut at): (Vec<Word>, _) = (Vec::new(), 0);
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let quoted = quoted_length(rest);
        let length = match first {
            ':' | '=' => {
                words.last_mut().into_iter().for_each(|word| word.sign = Some(first));
                at += 1;
                continue;
            }
            _ if first.is_whitespace() || first == ',' => {
                at += first.len_utf8();
                continue;
            }
            '{' | '}' | '[' | ']' => 1,
            _ => quoted.unwrap_or_else(|| bare_length(rest).max(first.len_utf8())),
        };
        let inner = if quoted.is_some() { &rest[1..length - 1] } else { &rest[..length] };
        words.push(Word { text: inner, range: at..at + length, is_quoted: quoted.is_some(), sign: None });
        at += length;
    }
    words
}

/// With both quotes, if `text` starts with a string that ends on its line.
fn quoted_length(text: &str) -> Option<usize> {
    let quote = text.bytes().next().filter(|first| b"\"'`".contains(first))?;
    let mut is_escaped = false;
    let ends = |byte: u8| {
        let ends = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    };
    text.bytes().skip(1).take_while(|byte| *byte != b'\n').position(ends).map(|inside| inside + 2)
}

fn bare_length(text: &str) -> usize {
    let until =
        |ends: &str| text.find(|letter: char| letter.is_whitespace() || ends.contains(letter)).unwrap_or(text.len());
    match until(",{}[]\":=") {
        end if text[end..].starts_with("://") || text.starts_with("${") => until("\","),
        end => end,
    }
}
