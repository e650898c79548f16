//! The host and port that a child asks for, in the one spelling that is both judged and resolved.

use std::fmt;
use std::net::IpAddr;

use hyper::http::uri::Authority;
use reqwest::Url;

const MAX_NAME_BYTES: usize = 253;

/// Where a child wants to connect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// A lower-case name without a trailing dot, or an address in its usual form and without brackets.
    pub host: String,
    pub port: u16,
}

impl Target {
    /// Resolvers read `0x7f.1` and `2130706433` as addresses, so the judge has to see them as addresses too.
    pub(super) fn parse(authority: &Authority, default_port: Option<u16>) -> Option<Self> {
        let port = match authority.as_str().strip_prefix(authority.host())? {
            "" => default_port?,
            suffix => suffix.strip_prefix(':')?.parse().ok().filter(|port| *port != 0)?,
        };
        let url = Url::parse(&format!("http://{}", authority.host())).ok()?;
        let host = url.host_str()?;
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return Some(Self { host: address.to_canonical().to_string(), port });
        }
        let name = host.strip_suffix('.').unwrap_or(host);
        let is_label =
            |label: &str| !label.is_empty() && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        (name.len() <= MAX_NAME_BYTES && name.split('.').all(is_label)).then(|| Self { host: name.to_owned(), port })
    }

    /// Whether the spelling alone says that this is the machine itself.
    pub(super) fn is_loopback(&self) -> bool {
        match self.host.parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || address.is_unspecified(),
            Err(_) => self.host == "localhost" || self.host.ends_with(".localhost"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<String> {
        Target::parse(&text.parse().ok()?, None).map(|target| target.to_string())
    }

    #[test]
    fn every_spelling_becomes_one() {
        for (text, expected) in [
            ("Example.COM.:443", "example.com:443"),
            ("0x7f.1:80", "127.0.0.1:80"),
            ("2130706433:80", "127.0.0.1:80"),
            ("0177.0.0.1:80", "127.0.0.1:80"),
            ("[::ffff:127.0.0.1]:80", "127.0.0.1:80"),
            ("[0:0::1]:80", "[::1]:80"),
        ] {
            assert_eq!(parse(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn malformed_targets_are_refused() {
        let long = format!("{}com:80", "a.".repeat(130));
        for text in ["a.com", "a.com:0", "a.com:65536", "a.com@b.com:80", "a..com:80", "*.com:80", ".:80", &long] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
