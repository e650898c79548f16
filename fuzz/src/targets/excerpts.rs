//! Long text that is shown a part at a time, or cut.

use serde_json::{from_value, json};

use super::first_line;
use crate::files::lines;
use crate::logs::{self, Record, tail};
use crate::places::output::{page, unseen};
use crate::tokens::{add_identifiers, cut, tokens_in};

/// Reads on for as long as a last line says where to.
fn read_all(first: usize, read: impl Fn(usize) -> String) -> Vec<String> {
    let (mut offset, mut parts) = (first, Vec::new());
    loop {
        let shown = read(offset);
        let Some((part, note)) = shown.rsplit_once("\n[").filter(|(_, note)| note.contains("offset=")) else {
            parts.push(shown);
            return parts;
        };
        let next = note.split("offset=").nth(1).unwrap().split(['.', ',']).next().unwrap().parse().unwrap();
        assert!(next > offset);
        offset = next;
        parts.push(part.to_owned());
    }
}

pub fn paging(text: &str) {
    let limit = text.len() % 7;
    let read = |text: &str, offset, limit| lines::read(text.as_bytes(), Some(offset), Some(limit));
    for far in [usize::MAX, text.len()] {
        let _ = (read(text, far, far), page(text, far, far));
    }
    if !text.contains(['\0', '[']) {
        assert_eq!(read_all(1, |offset| read(text, offset, limit).unwrap()).concat(), text);
        let pages = read_all(0, |offset| page(text, offset, limit));
        assert_eq!(pages.join("\n"), text.lines().collect::<Vec<_>>().join("\n"));

        let long = text.repeat(200_000 / text.len().max(1));
        // A last line that is cut names the next one, before it is known that there is none.
        let parts = read_all(1, |offset| read(&long, offset, usize::MAX).unwrap_or_default());
        assert!(parts.iter().all(|part| part.chars().count() <= 96_000));
        assert!(!text.contains('\n') || parts.concat() == long, "a line was lost or repeated");
    }

    // The second half is new, and a mask may have changed the length of the first.
    let (old, new) = text.split_at(text.floor_char_boundary(text.len() / 2));
    for seen in [old.len(), old.len() + limit, old.len().saturating_sub(limit)] {
        assert!(unseen(text, seen as u64, (seen + new.len()) as u64).ends_with(new), "output was skipped");
    }
}

/// The first line is what a crash left in the file, and each other one is logged after it.
pub fn log_tail(input: &str) {
    let ((left, messages), folder) = (first_line(input), tempfile::tempdir().unwrap());
    let path = folder.path().join("node.log");
    std::fs::write(&path, left).unwrap();
    let query = json!({"cursor": left.len() / 2, "maxBytes": input.len() / 3, "limit": 2});
    let last = tail::tail(&path, from_value(query.clone()).unwrap()).unwrap();
    assert!(last.lines.is_empty(), "half a line was shown");

    // Whoever can write that into the log can also empty it.
    let has_offset = left.contains("offset");
    let mut cursor = None;
    for message in messages.lines().take(12) {
        let line = logs::append(&path, message, 400);
        let fresh = tail::tail(&path, tail::Query::since(cursor)).unwrap();
        assert!(has_offset || fresh.lines.last() == Some(&line) && !fresh.truncated && !fresh.reset);
        let is_logged = |line: &&String| Record::parse(line).unwrap().subsystem == "fuzz";
        assert!(has_offset || cursor.is_none() || fresh.lines.iter().filter(is_logged).count() == 1);
        cursor = Some(fresh.cursor);
    }
    assert!(tail::tail(&path, from_value(query).unwrap()).unwrap().lines.len() <= 2);
}

pub fn token_cut(text: &str) {
    let (mut short, room) = (text.to_owned(), text.len() % 200);
    assert_eq!(cut(&mut short, room), short != text);
    assert!(tokens_in(&short) <= room.max(48) || short.len() <= room.max(48));
    assert!(!cut(&mut short.clone(), room), "what was cut is cut again");

    let mut summary = String::new();
    add_identifiers(&mut summary, &[text.to_owned()], room);
    let list = summary.trim_start_matches("\nAlso mentioned:");
    assert!(tokens_in(list) <= room && list.split_whitespace().all(|word| text.contains(word)));
}
