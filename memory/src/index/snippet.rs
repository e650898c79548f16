//! The part of a chunk that a result shows.

use super::Hit;
use crate::words::Term;

const MAX_CHARS: usize = 700;
/// Shown ahead of the first match.
const LEAD_CHARS: usize = 200;

/// Cuts each to the place that has most of the question, and drops one whose place is shown already, as chunks overlap.
/// One with none of the question's words stays whole, since any part may be the reason that it was found.
pub fn shorten(hits: Vec<Hit>, terms: &[Term], count: usize) -> Vec<Hit> {
    let mut shown: Vec<Hit> = Vec::new();
    for mut hit in hits {
        if shown.len() == count {
            break;
        }
        if let Some((start, core, end)) = place(&hit.snippet, terms) {
            let (text, lines) = (&hit.snippet, |text: &str| text.matches('\n').count() as u32);
            let (line, sample) =
                (hit.start_line + lines(&text[..core]), text[core..].chars().take(40).collect::<String>());
            let shows_it = |other: &Hit| {
                other.path == hit.path
                    && (other.start_line..=other.end_line).contains(&line)
                    && other.snippet.contains(sample.lines().next().unwrap_or_default())
            };
            if shown.iter().any(shows_it) {
                continue;
            }
            let kept = text[start..end].trim_end();
            hit.start_line += lines(&text[..start]);
            hit.end_line = hit.start_line + lines(kept);
            hit.snippet = kept.to_owned();
        }
        shown.push(hit);
    }
    shown
}

/// The offsets of the window's start, of the match that it is for, and of its end.
fn place(text: &str, terms: &[Term]) -> Option<(usize, usize, usize)> {
    // Unlike full lowercasing, this keeps every offset.
    let lower = text.to_ascii_lowercase();
    let mut matches: Vec<_> = (terms.iter().enumerate())
        .flat_map(|(term, Term { text: word, .. })| {
            // Stands in for stemming.
            let stem =
                if word.is_ascii() { &word[..word.len().saturating_sub(3).max(4).min(word.len())] } else { word };
            let starts_word =
                |at: &usize| !word.is_ascii() || !lower[..*at].ends_with(|it: char| it.is_ascii_alphanumeric());
            lower
                .match_indices(stem)
                .map(|(at, _)| at)
                .filter(starts_word)
                .take(16)
                .map(|at| (at, term))
                .collect::<Vec<_>>()
        })
        .collect();
    matches.sort_unstable();
    let forward = |from: usize, chars| text[from..].char_indices().nth(chars).map_or(text.len(), |(at, _)| from + at);
    let worth = |first: usize| {
        let end = forward(matches[first].0, MAX_CHARS - LEAD_CHARS);
        let near = matches[first..].iter().take_while(|(at, _)| *at < end);
        let found = near.fold(0_u64, |found, (_, term)| found | 1 << term);
        terms.iter().enumerate().filter(|(term, _)| found & 1 << term != 0).map(|(_, term)| term.weight).sum::<f32>()
    };
    let worths = (0..matches.len()).rev().map(|first| (worth(first), matches[first].0));
    let (_, core) = worths.max_by(|a, b| a.0.total_cmp(&b.0))?;
    if forward(0, MAX_CHARS) == text.len() {
        return Some((0, core, text.len()));
    }

    let earliest = text[..core].char_indices().rev().nth(LEAD_CHARS).map(|(at, _)| at);
    let after = |from: usize, gap| text[from..core].find(gap).map(|at| from + at + 1);
    let start = earliest.map_or(0, |from| after(from, '\n').or(after(from, ' ')).unwrap_or(from));
    let limit = forward(start, MAX_CHARS);
    let line_end =
        text[core..limit].rfind('\n').map(|at| core + at).filter(|at| limit - at < 120 && limit < text.len());
    Some((start, core, line_end.unwrap_or(limit)))
}
