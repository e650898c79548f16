//! The two kinds of wildcard that settings use.

/// `*` stands for any text, slashes included.
pub fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(mut rest) = pieces.next().and_then(|first| text.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else { return false };
        rest = after;
    }
    rest.ends_with(last)
}

/// `*` and `?` stay within one path component, and `**` crosses them.
pub(crate) fn matches_path(pattern: &str, path: &str) -> bool {
    if !pattern.contains(['*', '?']) {
        return pattern == path;
    }
    let path: Vec<char> = path.chars().collect();
    // `reached[n]`: the pattern so far can match the first n characters.
    let mut reached = vec![false; path.len() + 1];
    reached[0] = true;
    let mut pattern = pattern.chars().peekable();
    while let Some(symbol) = pattern.next() {
        if symbol == '*' {
            let crosses = pattern.next_if_eq(&'*').is_some();
            for (n, c) in path.iter().enumerate() {
                reached[n + 1] |= reached[n] && (crosses || *c != '/');
            }
        } else {
            for (n, c) in path.iter().enumerate().rev() {
                reached[n + 1] = reached[n] && (*c == symbol || symbol == '?' && *c != '/');
            }
            reached[0] = false;
        }
    }
    reached[path.len()]
}
