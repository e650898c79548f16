//! What a node or a label may be called.

use openclaw_protocol::WireError;

/// How tools and settings name the supervisor's own machine.
pub const OWN_MACHINE: &str = "gateway";
pub const MAX_NAME_CHARS: usize = 63;

/// For a name or a label that an operator gives.
pub fn check_name(name: &str) -> Result<(), WireError> {
    if name.is_empty() || plain(name) != name || name.eq_ignore_ascii_case(OWN_MACHINE) {
        return Err(WireError::invalid(format!(
            "{name:?} cannot be a name or label: use up to {MAX_NAME_CHARS} ASCII letters, digits and - _ . = and not \"{OWN_MACHINE}\""
        )));
    }
    Ok(())
}

/// Safe in a log, a shell and a model's context.
pub fn plain(text: &str) -> String {
    let text = text.replace(['\'', '’'], "");
    let words =
        text.split(|c: char| !(c.is_ascii_alphanumeric() || "-_.=".contains(c))).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").trim_start_matches('-').chars().take(MAX_NAME_CHARS).collect()
}
