//! What is read out of the user's own scripts and settings.

/// The path on a script's `#!` line, or the name that it gives to `env`.
pub fn interpreter(script: &[u8]) -> Option<&str> {
    let line = script.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?;
    let mut words = str::from_utf8(line).ok()?.split_whitespace();
    let first = words.next().filter(|word| word.starts_with('/'))?;
    if first.ends_with("/env") { words.find(|word| !word.starts_with('-') && !word.contains('=')) } else { Some(first) }
}

pub fn seems_to_hold_credential(text: &str) -> bool {
    let text = text.to_lowercase();
    let has_login = |url: &str| url.split(['/', '"', '\n']).next().is_some_and(|authority| authority.contains('@'));
    ["token", "password", "secret", "key", "[env]"].iter().any(|word| text.contains(word))
        || text.split("://").skip(1).any(has_login)
}

/// A config file with the entries that `git config --null` has listed.
pub fn git_config(listing: &str) -> String {
    let entry = |entry: &str| {
        let (key, value) = entry.split_once('\n')?;
        let (section, name) = key.split_once('.')?;
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        Some(format!("[{section}]\n\t{name} = \"{value}\"\n"))
    };
    listing.split('\0').filter_map(entry).collect()
}
