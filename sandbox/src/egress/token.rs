//! A secret that belongs to one child and is worthless once it has ended.

use std::{fmt, io};

use base64::prelude::{BASE64_STANDARD, Engine};
use subtle::ConstantTimeEq;

/// A random secret, safe to put in a URL or a header.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    pub fn generate() -> io::Result<Self> {
        let mut bytes = [0; 24];
        getrandom::fill(&mut bytes).map_err(io::Error::other)?;
        Ok(Self(hex::encode(bytes)))
    }

    /// The value for `HTTPS_PROXY` and its kin, for a proxy that the child reaches on `port`.
    pub fn proxy_url(&self, port: u16) -> String {
        format!("http://sandbox:{}@127.0.0.1:{port}", self.0)
    }

    /// Whether a client that was given [`Self::proxy_url`] sent this `Proxy-Authorization`.
    pub(super) fn is_password_in(&self, header: &[u8]) -> bool {
        let password = || {
            let (scheme, encoded) = str::from_utf8(header).ok()?.split_once(' ')?;
            let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim_ascii()).ok()?).ok()?;
            Some(pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?.1.to_owned())
        };
        password().is_some_and(|password| self.matches(password.as_bytes()))
    }

    pub(super) fn expose(&self) -> &str {
        &self.0
    }

    pub(super) fn matches(&self, offered: &[u8]) -> bool {
        self.0.as_bytes().ct_eq(offered).into()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
