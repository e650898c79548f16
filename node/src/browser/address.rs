//! The addresses that a model or a page asks for.

use std::net::IpAddr;

use url::Url;

pub type Host = (String, u16);

/// For a card or a log.
pub fn without_password(mut url: Url) -> String {
    let _ = url.set_password(None);
    url.into()
}

/// `file:` and `chrome:` would show the browser's own profile, cookies included.
pub fn web_address(written: &str) -> Result<String, String> {
    let written = written.trim();
    let url = match Url::parse(written) {
        Err(url::ParseError::RelativeUrlWithoutBase) => Url::parse(&format!("https://{written}")),
        parsed => parsed,
    };
    match url {
        Ok(url) if matches!(url.scheme(), "http" | "https") || url.as_str() == "about:blank" => Ok(url.into()),
        _ => Err(format!("{:?} cannot be opened; give an http:// or https:// address", super::clip(written, 200))),
    }
}

/// Spelled as the proxy spells it.
pub fn host_of(url: &str) -> Option<Host> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"))?;
    let host = url.host_str()?.trim_matches(['[', ']']).trim_end_matches('.');
    let host = host.parse::<IpAddr>().map_or_else(|_| host.to_owned(), |address| address.to_canonical().to_string());
    Some((host, url.port_or_known_default()?))
}
