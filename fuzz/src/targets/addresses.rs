//! Addresses that a person, a model, a page or a platform gives.

use openclaw_protocol::dial::Fingerprint;
use url::Url;

use crate::browser::address::{host_of, web_address};
use crate::egress;
use crate::onboard::ollama_host;
use crate::web::Address;
use crate::webhook::shelf;

pub fn browser_address(written: &str) {
    if let Ok(url) = web_address(written) {
        assert!(url.starts_with("http://") || url.starts_with("https://") || url == "about:blank");
        assert_eq!(web_address(&url).as_ref(), Ok(&url));
    }
    let Some((host, port)) = host_of(written) else { return };
    let authority = format!("{}:{port}", Url::parse(written).unwrap().host_str().unwrap());
    if let Some(target) = egress::parse(&authority) {
        assert_eq!((host, port), (target.host, target.port), "the proxy would wait for another host");
    }
}

pub fn file_address(written: &str) {
    let root = Address::try_from("http://api.test:81/v1".to_owned()).unwrap();
    if let Ok(url) = root.file(written, &["files.test"]) {
        let origin = url.origin().ascii_serialization();
        let is_platforms = url.scheme() == "https" && format!(".{}", url.domain().unwrap()).ends_with(".files.test");
        assert!(url.scheme() == "http" && origin == "http://api.test:81" || is_platforms, "a token would go to {url}");
    }
    if let Some((path, name)) = shelf::locate(written) {
        assert!(written.starts_with(&format!("{path}/files/{name}/")));
        assert!(!name.starts_with('.') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'.'));
    }
}

pub fn server_address(written: &str) {
    if let Some(url) = ollama_host::address(written) {
        assert!(matches!(Url::parse(&url).unwrap().host_str(), Some(host) if host != "0.0.0.0" && host != "[::]"));
    }
    if let Ok(fingerprint) = written.parse::<Fingerprint>() {
        assert_eq!(fingerprint.to_string().parse::<Fingerprint>().ok(), Some(fingerprint));
    }
}
