//! A JSON Web Token that is signed with RS256.

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::Value;

const CLOCK_SKEW_SECONDS: f64 = 300.0;

/// Not yet trusted.
pub struct Jwt<'a> {
    header: Value,
    pub claims: Value,
    signed: &'a str,
    signature: &'a str,
}

impl<'a> Jwt<'a> {
    /// What cannot be read is empty, and so passes no check.
    pub fn read(token: &'a str) -> Self {
        let (signed, signature) = token.rsplit_once('.').unwrap_or_default();
        let (header, claims) = signed.split_once('.').unwrap_or_default();
        let json = |part| serde_json::from_slice(&decode(part)).unwrap_or_default();
        Self { header: json(header), claims: json(claims), signed, signature }
    }

    /// All but the signature, whose key may have to be fetched first. `now` is in seconds.
    pub fn check(&self, issuers: &[&str], audience: &str, now: i64) -> Result<(), &'static str> {
        let (claims, now) = (&self.claims, now as f64);
        let require = |holds: bool, problem| if holds { Ok(()) } else { Err(problem) };
        require(self.header["alg"] == "RS256", "it has no token signed with RS256")?;
        require(issuers.iter().any(|issuer| claims["iss"] == *issuer), "its token has another issuer")?;
        require(claims["aud"] == audience, "its token is for another audience; check the app's id or audience")?;
        let has_begun = claims["nbf"].as_f64().is_none_or(|start| start <= now + CLOCK_SKEW_SECONDS);
        let is_current = has_begun && claims["exp"].as_f64().is_some_and(|end| end > now - CLOCK_SKEW_SECONDS);
        require(is_current, "its token is not valid now; check this machine's clock")
    }

    pub fn key_id(&self) -> &str {
        self.header["kid"].as_str().unwrap_or_default()
    }

    /// The key's two numbers are as a key set writes them.
    pub fn is_signed_by(&self, modulus: &str, exponent: &str) -> bool {
        let (n, e) = (decode(modulus), decode(exponent));
        let public = RsaPublicKeyComponents { n: n.strip_prefix(&[0]).unwrap_or(&n), e: &e[..] };
        public.verify(&RSA_PKCS1_2048_8192_SHA256, self.signed.as_bytes(), &decode(self.signature)).is_ok()
    }
}

fn decode(part: &str) -> Vec<u8> {
    BASE64_URL_SAFE_NO_PAD.decode(part.trim_end_matches('=')).unwrap_or_default()
}
