//! Cuts a document into chunks at places that its content picks, so that an edit moves no cut but those near it.

use std::cmp::Reverse;

use crate::Chunking;
use crate::words::is_unspaced;

/// A line that is longer, in quarter tokens, is taken in pieces.
const PIECE: usize = 160;

#[derive(Debug, PartialEq)]
pub struct Chunk {
    /// Counted from 1.
    pub first_line: u32,
    pub last_line: u32,
    pub text: String,
}

/// How good a place is for a cut, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Seam {
    InLine,
    Line,
    Paragraph,
    Heading,
}

/// Text that is never cut. It ends where the next begins.
struct Piece {
    start: usize,
    line: u32,
    /// Quarter tokens before it.
    offset: usize,
    /// Its hash breaks ties in the same way wherever it stands.
    rank: (Seam, u64),
}

pub fn split(text: &str, Chunking { tokens, overlap }: Chunking) -> Vec<Chunk> {
    let (body, overlap) = ((tokens - overlap) * 4, overlap * 4);
    let pieces = pieces(text, PIECE.min(body / 2));
    let between = |from: usize, to: usize| pieces[to].offset - pieces[from].offset;
    let (mut chunks, mut open) = (Vec::new(), vec![(0, pieces.len() - 1)]);
    while let Some((from, to)) = open.pop() {
        let cuts = (from + 1..to).filter(|&at| between(from, at).min(between(at, to)) >= body / 2);
        let best = cuts.max_by_key(|&at| (pieces[at].rank, Reverse(between(from, at).abs_diff(between(at, to)))));
        if let Some(at) = best.filter(|_| between(from, to) > body * 3 / 2) {
            open.extend([(at, to), (from, at)]);
        } else if from < to {
            let first = (0..from).rev().take_while(|&at| between(at, from) <= overlap).last().unwrap_or(from);
            chunks.push(Chunk {
                first_line: pieces[first].line,
                last_line: pieces[to - 1].line,
                text: text[pieces[first].start..pieces[to].start].trim_end().to_owned(),
            });
        }
    }
    chunks
}

/// With one more that marks the end.
fn pieces(text: &str, size: usize) -> Vec<Piece> {
    let (mut pieces, mut start, mut offset, mut follows_blank) = (Vec::new(), 0, 0, false);
    for (line, mut rest) in (1..).zip(text.split_inclusive('\n')) {
        if rest.trim().is_empty() {
            (start, offset, follows_blank) = (start + rest.len(), offset + rest.len(), true);
            continue;
        }
        let mut seam = match std::mem::take(&mut follows_blank) {
            _ if rest.starts_with('#') && rest.trim_start_matches('#').starts_with(' ') => Seam::Heading,
            true => Seam::Paragraph,
            false => Seam::Line,
        };
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(piece_end(rest, size));
            pieces.push(Piece { start, line, offset, rank: (seam, hash(piece)) });
            offset += piece.chars().map(weight).sum::<usize>();
            (start, rest, seam) = (start + piece.len(), after, Seam::InLine);
        }
    }
    pieces.push(Piece { start, line: 0, offset, rank: (Seam::InLine, 0) });
    pieces
}

/// All of `line` if it fits, else up to the last sentence or word that does.
fn piece_end(line: &str, size: usize) -> usize {
    let (mut total, mut sentence, mut word, mut previous) = (0, None, None, ' ');
    for (at, letter) in line.char_indices() {
        total += weight(letter);
        if total > size && letter != '\n' {
            return sentence.or(word).unwrap_or(at);
        }
        let after = Some(at + letter.len_utf8());
        match letter {
            '。' | '！' | '？' => sentence = after,
            ' ' if matches!(previous, '.' | '!' | '?') => sentence = after,
            ' ' => word = after,
            _ => {}
        }
        previous = letter;
    }
    line.len()
}

/// In quarter tokens.
fn weight(letter: char) -> usize {
    match letter {
        _ if letter.is_ascii() => 1,
        _ if is_unspaced(letter) => 4,
        _ => 2,
    }
}

/// FNV-1a, which unlike the standard library's hash stays the same from one release to the next.
fn hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
}

#[cfg(test)]
mod tests {
    use super::*;

    const USUAL: Chunking = Chunking { tokens: 400, overlap: 80 };

    fn prose(random: &mut fastrand::Rng, words: usize) -> String {
        let word = |_| (0..random.usize(2..9)).map(|_| random.lowercase()).collect::<String>();
        (0..words).map(word).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn chunks_cover_every_line_overlap_and_know_their_place() {
        let random = &mut fastrand::Rng::with_seed(1);
        let lines: Vec<_> = (0..2000).map(|at| if at % 7 == 0 { String::new() } else { prose(random, 12) }).collect();
        let chunks = split(&lines.join("\n"), USUAL);
        assert_eq!((chunks[0].first_line, chunks.last().unwrap().last_line), (2, 2000));
        for chunk in &chunks {
            assert_eq!(chunk.text, lines[chunk.first_line as usize - 1..chunk.last_line as usize].join("\n"));
        }
        assert!(chunks.windows(2).all(|pair| pair[1].first_line <= pair[0].last_line));
        let mean = chunks.iter().map(|chunk| chunk.text.len() / 4).sum::<usize>() / chunks.len();
        assert!((330..=430).contains(&mean), "{mean}");
    }

    #[test]
    fn odd_text_gives_bounded_chunks() {
        assert_eq!(split("", USUAL), []);
        assert_eq!(split(" \n\n", USUAL), []);
        for text in ["x".repeat(100_000), "猫".repeat(30_000), "same\n".repeat(20_000), "🙂 ".repeat(9000)] {
            let chunks = split(&text, USUAL);
            assert!(chunks.iter().map(|chunk| chunk.text.len()).sum::<usize>() >= text.len());
            assert!(chunks.iter().all(|chunk| chunk.text.chars().map(weight).sum::<usize>() <= 560 * 4));
        }
    }

    #[test]
    fn an_inserted_line_changes_few_chunks() {
        let random = &mut fastrand::Rng::with_seed(2);
        let lines: Vec<_> = (0..1500).map(|_| prose(random, 12)).collect();
        let before = split(&lines.join("\n"), USUAL);
        let changed = (0..50).map(|_| {
            let mut edited = lines.clone();
            edited.insert(random.usize(..lines.len()), prose(random, 20));
            let after = split(&edited.join("\n"), USUAL);
            after.iter().filter(|new| before.iter().all(|old| old.text != new.text)).count()
        });
        let changed: Vec<_> = changed.collect();
        assert!(before.len() > 70 && changed.iter().sum::<usize>() < 2 * 50, "{changed:?}");
    }
}
