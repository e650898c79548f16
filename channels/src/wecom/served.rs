//! A file as WeCom serves it: encrypted, and named in a header.

use aws_lc_rs::cipher::{AES_256, DecryptingKey, DecryptionContext, UnboundCipherKey};
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};

/// WeCom pads to two AES blocks, where PKCS #7 would pad to one.
pub const MOST_PADDING: u8 = 32;
/// A key may be 43 random letters, with no `=` and with bits to spare.
const KEY_BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn decrypt(mut bytes: Vec<u8>, key: &str) -> Option<Vec<u8>> {
    let key = KEY_BASE64.decode(key).ok()?;
    let start: [u8; 16] = *key.first_chunk()?;
    let cipher = DecryptingKey::cbc(UnboundCipherKey::new(&AES_256, &key).ok()?).ok()?;
    cipher.decrypt(&mut bytes, DecryptionContext::Iv128(start.into())).ok()?;
    let padding = *bytes.last().filter(|padding| (1..=MOST_PADDING).contains(*padding))?;
    let tail = bytes.split_off(bytes.len().checked_sub(padding.into())?);
    tail.iter().all(|byte| *byte == padding).then_some(bytes)
}

pub fn file_name(disposition: &str) -> Option<String> {
    let lower = disposition.to_ascii_lowercase();
    let start = ["filename*=utf-8''", "filename="].iter().find_map(|key| Some(lower.find(key)? + key.len()))?;
    let name = match disposition[start..].trim_start().strip_prefix('"') {
        Some(quoted) => quoted.replace("\\\"", "%22").split('"').next()?.to_owned(),
        None => disposition[start..].split(';').next()?.trim().to_owned(),
    };
    let form = format!("name={}", name.replace('+', "%2B").replace('&', "%26"));
    url::form_urlencoded::parse(form.as_bytes()).next().map(|(_, name)| name.into_owned()).filter(|it| !it.is_empty())
}
