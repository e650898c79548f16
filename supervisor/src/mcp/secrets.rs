//! Which of a server's variables, headers and arguments are masked from then on.

use std::path::Path;

use url::Url;

use super::settings::Entry;
use crate::redact;

/// Other values, such as a `PATH`, would mask ordinary text.
const SECRET_WORDS: [&str; 8] = ["key", "token", "secret", "pass", "auth", "cookie", "credential", "dsn"];
/// These take a variable or a header, as for docker and mcp-remote.
const PASSING_ON: [&str; 4] = ["-e", "--env", "-H", "--header"];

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
    named_values(&entry.args).for_each(|(name, value)| remember_secret(name, value));
}

/// What each argument gives, and to what. The name may be empty.
pub(super) fn named_values(args: &[String]) -> impl Iterator<Item = (&str, &str)> {
    [""].into_iter().chain(args.iter().map(String::as_str)).zip(args).flat_map(|(before, argument)| {
        let joined = argument.split_once('=').filter(|_| argument.starts_with('-'));
        let (option, value) = joined.unwrap_or((before, argument));
        let is_variable = |name: &str| name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        let inner = value.split_once(['=', ':']).filter(|(name, _)| PASSING_ON.contains(&option) || is_variable(name));
        [(if joined.is_some() || takes_secret(option) { option } else { "" }, value)].into_iter().chain(inner)
    })
}

/// Stricter than for `--name=value`: what follows a switch such as `--no-auth` is no value of it.
fn takes_secret(option: &str) -> bool {
    let ends_so = ["key", "token", "secret", "password"].iter().any(|word| option.to_ascii_lowercase().ends_with(word));
    ends_so && option.starts_with('-') && !option.starts_with("--no-") && !option.contains('=')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_options_value_is_masked_in_either_spelling() {
        let args = ["--token", "first-dummy-value", "--api-key=second-dummy-value", "--keyspace", "an-ordinary-name"];
        remember_all(&serde_json::from_value(serde_json::json!({"command": "server", "args": args})).unwrap());
        assert_eq!(args.map(|argument| redact::text(argument) == argument), [true, false, false, true, true]);
    }

    #[test]
    fn a_variable_or_a_header_that_is_passed_on_is_masked() {
        let args = [
            "-e",
            "API_KEY=third-dummy",
            "--header=Authorization: Bearer fourth-dummy",
            "keycloak:ordinary-tag",
            "DB_PASS=fifth-dummy",
        ];
        remember_all(&serde_json::from_value(serde_json::json!({"command": "server", "args": args})).unwrap());
        assert_eq!(
            redact::text("third-dummy fourth-dummy ordinary-tag fifth-dummy"),
            "[redacted] [redacted] ordinary-tag [redacted]"
        );
    }
}
