//! What is done to a message's text on every platform.

use crate::format::ZERO_WIDTH;

/// Marks a forwarded message, whose words are not the sender's and must not be taken for a command or an answer.
pub fn forwarded(text: &str) -> String {
    format!("[Forwarded message]\n{text}")
}

/// `text` with each of the platform's placeholders replaced. Names are anybody's text, so none is searched again.
pub fn spelled_out(text: &str, names: &[(String, String)]) -> String {
    let (mut spelled, mut rest) = (String::new(), text);
    while let Some(letter) = rest.chars().next() {
        // `@_user_1` is the start of `@_user_10`.
        let fitting = names.iter().filter(|(key, _)| !key.is_empty() && rest.starts_with(key));
        let own = &rest[..letter.len_utf8()];
        let (key, name) = fitting.max_by_key(|(key, _)| key.len()).map_or((own, own), |(key, name)| (key, name));
        spelled += name;
        rest = &rest[key.len()..];
    }
    spelled
}

/// Breaks up each `trigger`, which is lower-case ASCII, unless it is only the start of a word.
pub fn defuse(text: &str, trigger: &str) -> String {
    let is_letter = |character: char| character.is_ascii_alphanumeric();
    let (lower, mut out) = (text.to_ascii_lowercase(), text.to_owned());
    for (at, _) in lower.rmatch_indices(trigger) {
        if !(trigger.ends_with(is_letter) && lower[at + trigger.len()..].starts_with(is_letter)) {
            out.insert(at + 1, ZERO_WIDTH);
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_looks_like_a_placeholder_stays_a_name() {
        let names = [("@_1", "@_10 @_10"), ("@_10", "@_1"), ("", "never")].map(|(key, name)| (key.into(), name.into()));
        assert_eq!(spelled_out("é@_1, @_10", &names), "é@_10 @_10, @_1");
    }
}
