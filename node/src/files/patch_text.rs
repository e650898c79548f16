//! OpenAI's patch format, and what its hunks make of a text.

use crate::head_and_tail;

const MAX_FILES: usize = 256;
const MAX_QUOTED_CHARS: usize = 2000;
/// Told only to a model that gets it wrong, since a tool's description is paid for in every request.
const FORMAT: &str = "A patch starts with the line `*** Begin Patch` and ends with `*** End Patch`. In between come \
    `*** Add File: PATH` with lines that start with +, `*** Delete File: PATH`, and `*** Update File: PATH` with an \
    optional `*** Move to: PATH` and hunks. A hunk is `@@`, then lines that start with a space, - or +.";

/// A path is an index into the list of them.
pub enum Change<'a> {
    Add { path: usize, lines: Vec<&'a str> },
    Delete { path: usize },
    Update { path: usize, to: Option<usize>, hunks: Vec<Hunk<'a>> },
}

#[derive(Default)]
pub struct Hunk<'a> {
    /// Lines to pass first, such as the one that opens a function.
    after: Vec<&'a str>,
    /// Each with its mark: ` `, `-` or `+`.
    lines: Vec<(char, &'a str)>,
    at_end: bool,
}

pub fn patched(text: &str, hunks: &[Hunk]) -> Result<String, String> {
    let (mark, text) = text.strip_prefix('\u{feff}').map_or(("", text), |rest| ("\u{feff}", rest));
    let usual = if text.matches("\r\n").count() * 2 > text.matches('\n').count() { "\r\n" } else { "\n" };
    let whole: Vec<_> = text.split_inclusive('\n').collect();
    let lines: Vec<_> = text.lines().collect();
    let (mut result, mut done) = (mark.to_owned(), 0);
    let mut push = |line: &str| {
        result.push_str(line);
        result.push_str(if line.ends_with('\n') { "" } else { usual });
    };
    for hunk in hunks {
        let old: Vec<_> = hunk.lines.iter().filter(|(mark, _)| *mark != '+').map(|(_, line)| *line).collect();
        let mut from = done;
        for line in &hunk.after {
            from = find(&lines, &[line], from).ok_or_else(|| not_found(&[line]))? + 1;
        }
        let last = lines.len().saturating_sub(old.len());
        let start = match (old.is_empty(), hunk.at_end) {
            (true, false) if !hunk.after.is_empty() => Some(from),
            (true, _) => Some(lines.len()),
            (false, true) => find(&lines, &old, last.max(from)),
            // The first line of context often repeats the one after `@@`.
            (false, false) => find(&lines, &old, from).or_else(|| find(&lines, &old, from.saturating_sub(1).max(done))),
        };
        let start = start.ok_or_else(|| not_found(&old))?;
        whole[done..start].iter().for_each(|line| push(line));
        done = start;
        for (mark, line) in &hunk.lines {
            match mark {
                '+' => push(line),
                '-' => done += 1,
                _ => {
                    push(whole[done]);
                    done += 1;
                }
            }
        }
    }
    whole[done..].iter().for_each(|line| push(line));
    if !text.is_empty() && !text.ends_with('\n') && result.ends_with(usual) {
        result.truncate(result.len() - usual.len());
    }
    Ok(result)
}

fn not_found(lines: &[&str]) -> String {
    format!("these lines were not found; read the file again:\n{}", head_and_tail(&lines.join("\n"), MAX_QUOTED_CHARS))
}

/// An exact match wins over one that differs in blanks.
fn find(lines: &[&str], wanted: &[&str], from: usize) -> Option<usize> {
    let readings: [fn(&str) -> &str; 3] = [|line| line, str::trim_end, str::trim];
    readings.into_iter().find_map(|read| {
        let matches = |window: &[&str]| window.iter().zip(wanted).all(|(line, wanted)| read(line) == read(wanted));
        Some(from + lines.get(from..)?.windows(wanted.len()).position(matches)?)
    })
}

pub fn parse(text: &str) -> Result<(Vec<Change<'_>>, Vec<&str>), String> {
    let mut lines = text.trim().lines();
    if lines.next().map(str::trim) != Some("*** Begin Patch")
        || lines.next_back().map(str::trim) != Some("*** End Patch")
    {
        return Err(format!("its first or last line is wrong. {FORMAT}"));
    }
    let (mut changes, mut names) = (Vec::new(), Vec::new());
    for (number, line) in (2..).zip(lines) {
        let mut named = |header: &str| {
            names.push(Some(line.strip_prefix(header)?.trim()).filter(|name| !name.is_empty())?);
            Some(names.len() - 1)
        };
        if let Some(path) = named("*** Add File:") {
            changes.push(Change::Add { path, lines: Vec::new() });
        } else if let Some(path) = named("*** Delete File:") {
            changes.push(Change::Delete { path });
        } else if let Some(path) = named("*** Update File:") {
            changes.push(Change::Update { path, to: None, hunks: Vec::new() });
        } else {
            let taken = match (named("*** Move to:"), changes.last_mut()) {
                (Some(path), Some(Change::Update { to: to @ None, .. })) => to.replace(path).is_none(),
                (None, Some(Change::Update { hunks, .. })) => extend(hunks, line),
                (None, Some(Change::Add { lines, .. })) if line.starts_with('+') || line.trim().is_empty() => {
                    lines.push(line);
                    true
                }
                _ => line.trim().is_empty(),
            };
            if !taken {
                return Err(format!("line {number} of the patch is not valid there. {FORMAT}"));
            }
        }
    }
    for change in &mut changes {
        // An empty line before the next header parts the two. Any other is one whose mark was left out.
        if let Change::Add { lines, .. } = change {
            while lines.pop_if(|last| !last.starts_with('+')).is_some() {}
            lines.iter_mut().for_each(|line| *line = line.strip_prefix('+').unwrap_or(line));
        }
        let Change::Update { path, to, hunks } = change else { continue };
        hunks.iter_mut().for_each(|hunk| while hunk.lines.pop_if(|last| *last == ('\n', "")).is_some() {});
        hunks.retain(|hunk| !hunk.lines.is_empty());
        if hunks.is_empty() && to.is_none() {
            return Err(format!("the update of {} has no lines", names[*path]));
        }
    }
    match names.len() {
        1..=MAX_FILES => Ok((changes, names)),
        _ => Err(format!("a patch names from 1 to {MAX_FILES} files")),
    }
}

/// Whether `line` can be part of an update.
fn extend<'a>(hunks: &mut Vec<Hunk<'a>>, line: &'a str) -> bool {
    let header = line.strip_prefix("@@").map(str::trim);
    if hunks.last().is_none_or(|hunk| header.is_some() && !hunk.lines.is_empty()) {
        hunks.push(Hunk::default());
    }
    let Some(hunk) = hunks.last_mut() else { return false };
    match (header, line.chars().next()) {
        // Line numbers, as in a unified diff, say nothing that the context does not.
        (Some(header), _) => hunk
            .after
            .extend(Some(header).filter(|text| !(text.is_empty() || text.starts_with('-') && text.contains("@@")))),
        (_, Some(mark @ (' ' | '-' | '+'))) => hunk.lines.push((mark, &line[1..])),
        // Context whose space was trimmed away.
        (_, None) => hunk.lines.push(('\n', "")),
        _ if line.trim_end() == "*** End of File" => hunk.at_end = true,
        _ => return false,
    }
    true
}
