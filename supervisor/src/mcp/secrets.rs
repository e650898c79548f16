//! Which of a server's variables, headers and arguments are masked from then on.

use std::path::Path;

use url::Url;

use super::settings::Entry;
use crate::redact;

/// Other values, such as a `PATH`, would mask ordinary text.
const SECRET_WORDS: [&str; 8] = ["key", "token", "secret", "pass", "auth", "cookie", "credential", "dsn"];

/// Masks the value of a variable or header if its name says that it is secret, and the password in an address.
pub fn remember_secret(name: &str, value: &str) {
    let (name, value) = (name.to_ascii_lowercase(), value.trim());
    let names_a_file = || value.starts_with('/') && Path::new(value).exists();
    if SECRET_WORDS.iter().any(|word| name.contains(word)) && !names_a_file() {
        redact::remember(value);
        // A server that rejects a token may quote it without its scheme.
        value.strip_prefix("Bearer ").into_iter().for_each(redact::remember);
    }
    Url::parse(value).ok().as_ref().and_then(Url::password).into_iter().for_each(redact::remember);
}

pub(super) fn remember_all(entry: &Entry) {
    for (name, value) in entry.env.iter().chain(&entry.headers) {
        remember_secret(name, value.expose());
    }
    for argument in &entry.args {
        let (name, value) = argument.split_once('=').filter(|_| argument.starts_with('-')).unwrap_or(("", argument));
        remember_secret(name, value);
    }
}
