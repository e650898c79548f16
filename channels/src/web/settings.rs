//! Addresses, checked as the config is read.

use reqwest::Url;
use serde::Deserialize;

use crate::{ConfigError, Error};

/// An `http` or `https` URL.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Address(pub Url);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected an http:// or https:// URL")
    }
}

impl Address {
    /// The configured `apiRoot`, or else the platform's own.
    pub fn root(configured: Option<Self>, usual: &str) -> Result<Self, ConfigError> {
        configured.map_or_else(|| Self::try_from(usual.to_owned()), Ok).map_err(|e| ConfigError::new("apiRoot", e))
    }

    /// Appends to the path. Each segment is escaped, so none can lead elsewhere.
    pub fn join<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// Parses `url` if it is at this address, or over TLS at or under one of `domains`.
    pub fn trusts(&self, url: &str, domains: &[&str]) -> Option<Url> {
        let url = Url::parse(url).ok()?;
        let host = url.domain().unwrap_or_default();
        let under = |domain: &&str| host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'));
        (url.origin() == self.0.origin() || url.scheme() == "https" && domains.iter().any(under)).then_some(url)
    }

    /// As [`Address::trusts`], for a file whose URL may come with `http:` or with no scheme. It is fetched over TLS.
    pub fn file(&self, url: &str, domains: &[&str]) -> Result<Url, Error> {
        let secured = format!("https://{}", url.trim_start_matches("http:").trim_start_matches('/'));
        let url = self.trusts(url, domains).or_else(|| self.trusts(&secured, domains));
        url.ok_or_else(|| Error::permanent("the file is not on a server of the platform's"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_platforms_own_hosts_are_trusted() {
        let root = Address::try_from("http://127.0.0.1:9/api".to_owned()).unwrap();
        for (url, trusted) in [
            ("http://127.0.0.1:9/file", true),
            ("https://chat.example/file", true),
            ("https://files.chat.example/file", true),
            ("http://127.0.0.1:10/file", false),
            ("http://files.chat.example/file", false),
            ("https://otherchat.example/file", false),
            ("https://chat.example.other.example/file", false),
            ("https://chat.example@other.example/file", false),
            ("file:///file", false),
        ] {
            assert_eq!(root.trusts(url, &["chat.example"]).is_some(), trusted, "{url}");
        }
    }

    #[test]
    fn a_file_is_fetched_over_tls_or_not_at_all() {
        let root = Address::try_from("https://api.example".to_owned()).unwrap();
        for url in ["http://chat.example/a", "//chat.example/a", "chat.example/a", "https://chat.example/a"] {
            assert_eq!(root.file(url, &["chat.example"]).unwrap().as_str(), "https://chat.example/a");
        }
        assert!(root.file("http://other.example/a", &["chat.example"]).is_err());
    }

    #[test]
    fn a_segment_cannot_leave_its_place() {
        let root = Address::try_from("https://chat.example/api/".to_owned()).unwrap();
        assert_eq!(root.join(["a", "../b?c#d"]).as_str(), "https://chat.example/api/a/..%2Fb%3Fc%23d");
    }
}
