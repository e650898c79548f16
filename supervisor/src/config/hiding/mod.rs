//! Shows the config's text without its secrets, and puts them back into an edited copy.

mod clues;
mod search;

use std::ops::Range;

use anyhow::{Context, Result, anyhow, ensure};
use search::{Found, Layout};
use serde_json::Value;

use super::Schema;

/// OpenClaw's.
pub const PLACEHOLDER: &str = "__OPENCLAW_REDACTED__";

/// A config's text, and where its secrets are.
pub struct Hidden<'a> {
    text: &'a str,
    schema: &'a Schema,
    secrets: Vec<Found>,
}

impl<'a> Hidden<'a> {
    /// Fails for text that does not parse, in which nothing can be told from a secret.
    pub fn find(text: &'a str, schema: &'a Schema) -> Result<Self> {
        Ok(Self { text, schema, secrets: Layout::of(text)?.secrets(schema) })
    }

    /// A secret in a list or a comment has no key to be known by, so its placeholder is numbered.
    pub fn text(&self) -> String {
        let placeholders = self.secrets.iter().enumerate().map(|(index, secret)| {
            let number = if secret.has_fixed_path { String::new() } else { format!("#{}", index + 1) };
            (secret.range.clone(), format!("\"{PLACEHOLDER}{number}\""))
        });
        splice(self.text, placeholders).0
    }

    /// `message` without any of these secrets that it quotes.
    pub fn scrub(&self, message: &str) -> String {
        self.secrets.iter().fold(message.to_owned(), |message, Found { value, .. }| {
            let spellings = [format!("{value:?}"), format!("`{value}`")];
            spellings.iter().fold(message, |message, quoted| message.replace(quoted, "[redacted]"))
        })
    }

    /// `edited` with each placeholder replaced by the very bytes that it stood for.
    pub fn restore(&self, edited: &str) -> Result<String> {
        let layout = Layout::of(edited)?;
        let mut placeholders: Vec<_> = edited.match_indices(PLACEHOLDER).map(|(at, _)| (at, layout.at(at))).collect();
        // Live values choose first, so that a line that was commented out gets what is left.
        placeholders.sort_by_key(|(_, place)| place.is_none_or(|place| place.is_comment));
        let mut unused: Vec<_> = self.secrets.iter().filter(|secret| !secret.is_comment).collect();
        let mut replacements = Vec::new();
        for (at, place) in placeholders {
            let found = placeholder_at(edited, at).and_then(|(range, number)| match number {
                Some(number) => Some((range, self.secrets.get(number.checked_sub(1)?)?)),
                None => Some((range, self.for_key(place?, &unused)?)),
            });
            let (range, secret) = found.with_context(|| {
                format!("{}: this placeholder stands for no saved secret; write the value itself", line(edited, at))
            })?;
            unused.retain(|other| other.range != secret.range);
            replacements.push((range, self.text[secret.range.clone()].to_owned()));
        }
        replacements.sort_by_key(|(range, _)| range.start);

        let (restored, places) = splice(edited, replacements);
        let shown = "a hidden value cannot move there, where it would show; write the value itself";
        let hidden = Hidden::find(&restored, self.schema).map_err(|_| anyhow!("1: {shown}"))?.secrets;
        for place in places {
            let stays_hidden =
                hidden.iter().any(|secret| secret.range.start <= place.start && place.end <= secret.range.end);
            ensure!(stays_hidden, "{}: {shown}", line(&restored, place.start));
        }
        Ok(restored)
    }

    /// The secret that stood where `place` does. In a comment, the nesting is only a guess.
    fn for_key<'s>(&'s self, place: &Found, unused: &[&'s Found]) -> Option<&'s Found> {
        let same_key = |secret: &&Found| place.is_comment && secret.path.0.last() == place.path.0.last();
        // An edited list may have another secret at the same place.
        let mut fixed = self.secrets.iter().filter(|secret| secret.has_fixed_path && !secret.is_comment);
        let same_path = fixed.find(|secret| secret.path == place.path);
        same_path.or_else(|| unused.iter().copied().find(same_key))
    }
}

/// The range, with its quotes, and the number of the placeholder that starts at `at`, if it is a whole string.
fn placeholder_at(text: &str, at: usize) -> Option<(Range<usize>, Option<usize>)> {
    let quote = text[..at].chars().next_back().filter(|quote| ['"', '\''].contains(quote))?;
    let (suffix, after) = text[at + PLACEHOLDER.len()..].split_once(quote)?;
    let number = if suffix.is_empty() { None } else { Some(suffix.strip_prefix('#')?.parse().ok()?) };
    // One quote cannot both end this and begin the next.
    (!after.starts_with(PLACEHOLDER)).then(|| (at - 1..text.len() - after.len(), number))
}

/// A whole config's value, with the plain placeholder for each secret.
pub fn without_secrets(root: &Value, schema: &Schema) -> Result<Value> {
    let mut shown = root.clone();
    for Found { path, .. } in Hidden::find(&root.to_string(), schema)?.secrets {
        path.find(&mut shown).into_iter().for_each(|place| *place = PLACEHOLDER.into());
    }
    Ok(shown)
}

/// Also returns where the replacements ended up.
fn splice(text: &str, replacements: impl IntoIterator<Item = (Range<usize>, String)>) -> (String, Vec<Range<usize>>) {
    let (mut spliced, mut places, mut done) = (String::new(), Vec::new(), 0);
    for (range, replacement) in replacements {
        spliced.push_str(&text[done..range.start]);
        places.push(spliced.len()..spliced.len() + replacement.len());
        spliced.push_str(&replacement);
        done = range.end;
    }
    (spliced + &text[done..], places)
}

fn line(text: &str, at: usize) -> usize {
    text[..at].matches('\n').count() + 1
}
