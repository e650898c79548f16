//! Identifiers and credentials.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

pub fn uuid() -> String {
    uuid::Uuid::new_v4().to_string()
}

/// Short enough to type on a phone.
pub fn short_id() -> String {
    hex::encode(bytes::<5>())
}

pub fn token() -> String {
    URL_SAFE_NO_PAD.encode(bytes::<32>())
}

pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel's random source is always there");
    bytes
}
