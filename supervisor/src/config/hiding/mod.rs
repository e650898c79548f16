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
        let mut unused: Vec<_> = self.secrets.iter().collect();
        let mut replacements = Vec::new();
        // Live values choose first, so that a line that was commented out gets what is left.
        let mut placeholders: Vec<_> = layout.candidates().filter(|found| found.value.contains(PLACEHOLDER)).collect();
        placeholders.sort_by_key(|found| found.is_comment);
        for Found { range, value, path, is_comment, .. } in placeholders {
            let secret = match value.strip_prefix(PLACEHOLDER) {
                Some("") => {
                    self.secrets.iter().find(|secret| !secret.is_comment && secret.path == *path).or_else(|| {
                        let same_key = |secret: &&Found| !secret.is_comment && secret.path.0.last() == path.0.last();
                        unused.iter().copied().find(same_key).filter(|_| *is_comment)
                    })
                }
                rest => rest
                    .and_then(|rest| self.secrets.get(rest.strip_prefix('#')?.parse::<usize>().ok()?.checked_sub(1)?)),
            };
            let secret = secret.with_context(|| {
                format!(
                    "{}: {path}: this placeholder stands for no saved secret; write the value itself",
                    line(edited, range)
                )
            })?;
            unused.retain(|other| other.range != secret.range);
            replacements.push((range.clone(), self.text[secret.range.clone()].to_owned()));
        }
        replacements.sort_by_key(|(range, _)| range.start);

        let (restored, places) = splice(edited, replacements);
        let shown = "a hidden value cannot move there, where it would show; write the value itself";
        let hidden = Hidden::find(&restored, self.schema).map_err(|_| anyhow!("1: {shown}"))?.secrets;
        for place in places {
            let stays_hidden =
                hidden.iter().any(|secret| secret.range.start <= place.start && place.end <= secret.range.end);
            ensure!(stays_hidden, "{}: {shown}", line(&restored, &place));
        }
        Ok(restored)
    }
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

fn line(text: &str, range: &Range<usize>) -> usize {
    text[..range.start].matches('\n').count() + 1
}
