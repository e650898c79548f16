//! The variable `OLLAMA_HOST`.

use url::Url;

const OLLAMA_PORT: u16 = 11434;

/// As Ollama reads it. The variable also tells its server where to listen, so it may name every address.
pub fn address(host: &str) -> Option<String> {
    let host = host.trim().trim_matches(['"', '\'']);
    let text = match host.parse::<std::net::Ipv6Addr>() {
        Ok(address) => format!("http://[{address}]"),
        Err(_) if host.contains("://") => host.to_owned(),
        Err(_) if host.is_empty() || host.starts_with(':') => format!("http://127.0.0.1{host}"),
        Err(_) => format!("http://{host}"),
    };
    let mut url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    if !host.contains("://") && url.port().is_none() && !host.trim_end_matches('/').ends_with(":80") {
        url.set_port(Some(OLLAMA_PORT)).ok()?;
    }
    if matches!(url.host_str()?, "0.0.0.0" | "[::]") {
        url.set_host(Some("127.0.0.1")).ok()?;
    }
    Some(url.as_str().trim_end_matches('/').to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn ollama_host_is_read_as_ollama_reads_it() {
        for (host, url) in [
            ("", Some("http://127.0.0.1:11434")),
            ("0.0.0.0", Some("http://127.0.0.1:11434")),
            (":9", Some("http://127.0.0.1:9")),
            (" \"attic.test\" ", Some("http://attic.test:11434")),
            ("attic.test:80", Some("http://attic.test")),
            ("::1", Some("http://[::1]:11434")),
            ("https://attic.test/llm/", Some("https://attic.test/llm")),
            ("ftp://attic.test", None),
            ("attic.test:many", None),
        ] {
            assert_eq!(super::address(host).as_deref(), url, "{host}");
        }
    }
}
