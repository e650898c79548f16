//! The part of a background command's output that a model is shown.

/// What follows the first `seen` of `total` bytes. Cuts, masks and bytes that are no text have changed the length of
/// `text`, so this counts from both ends and would rather repeat than skip.
pub fn unseen(text: &str, seen: u64, total: u64) -> &str {
    if seen >= total {
        return "";
    }
    let start = seen.min((text.len() as u64).saturating_sub(total - seen));
    &text[text.floor_char_boundary(start.try_into().unwrap_or_default())..]
}

pub fn page(text: &str, offset: usize, limit: usize) -> String {
    let mut lines: Vec<_> = text.lines().skip(offset).take(limit.max(1)).collect();
    let (next, count) = (offset + lines.len(), text.lines().count());
    let more = format!("[Continue with offset={next}, of {count} lines.]");
    lines.extend((next < count).then_some(more.as_str()));
    lines.join("\n")
}
