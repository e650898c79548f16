//! How fakes sign what they post: with a shared secret, or with a token under a key that they publish.

use std::sync::LazyLock;

use aws_lc_rs::{
    encoding::AsDer,
    hmac,
    rand::SystemRandom,
    rsa::KeySize,
    signature::{self, KeyPair, RsaKeyPair, UnparsedPublicKey},
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as URL_SAFE, Engine};
use serde_json::{Value, json};

use super::Posting;

/// Requests that the platforms' SDKs have verified. `tests/peers/webhook-vectors.mjs` writes the file.
pub static VECTORS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("webhook-vectors.json")).expect("JSON"));
static KEY: LazyLock<RsaKeyPair> = LazyLock::new(|| RsaKeyPair::generate(KeySize::Rsa2048).expect("a key"));

pub fn hmac_sha256(secret: &str, body: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()), body.as_bytes()).as_ref().into()
}

/// `sign` signs `event` with the secret that it is given, in `header`.
pub fn forged_signatures(
    header: &'static str,
    secret: &str,
    sign: impl Fn(&str) -> Posting,
) -> Vec<(&'static str, Posting)> {
    let genuine = sign(secret);
    vec![
        ("no signature", Posting { headers: Vec::new(), ..genuine.clone() }),
        ("an empty signature", genuine.clone().with(header, "")),
        ("another secret", sign("another-secret")),
        ("a changed body", Posting { body: format!("{} ", genuine.body), ..genuine }),
    ]
}

/// The key `usual`, the same as `other-channel` with another endorsement, and the key of the vectors.
pub fn key_set() -> Value {
    // Where the modulus lies in the DER of a 2048-bit key.
    let n = URL_SAFE.encode(&KEY.public_key().as_ref()[9..265]);
    let key = |id, channel| json!({ "kty": "RSA", "kid": id, "n": n, "e": "AQAB", "endorsements": [channel] });
    json!({ "keys": [key("usual", "msteams"), key("other-channel", "webchat"), VECTORS["key"]] })
}

pub fn private_key_pem() -> String {
    let der = KEY.as_der().expect("PKCS #8");
    format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", BASE64_STANDARD.encode(der.as_ref()))
}

/// `claims`, valid for an hour unless they say otherwise.
pub fn token(key: &str, claims: &Value) -> String {
    let mut all = json!({ "iat": now(), "nbf": now(), "exp": now() + 3600 });
    crate::merge(&mut all, claims.clone());
    let signed = format!("{}.{}", part(json!({ "alg": "RS256", "typ": "JWT", "kid": key })), part(all));
    let mut signature = vec![0; KEY.public_modulus_len()];
    KEY.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .expect("a signature");
    format!("{signed}.{}", URL_SAFE.encode(signature))
}

/// The claims of a token that [`private_key_pem`] signed.
pub fn verified(token: &str) -> Option<Value> {
    let (signed, signature) = token.rsplit_once('.')?;
    let key = UnparsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, KEY.public_key().as_ref());
    key.verify(signed.as_bytes(), &URL_SAFE.decode(signature).ok()?).ok()?;
    serde_json::from_slice(&URL_SAFE.decode(signed.split_once('.')?.1).ok()?).ok()
}

pub fn bearing(event: &Value, token: &str) -> Posting {
    Posting::json(event).with("authorization", format!("Bearer {token}"))
}

/// The flaws that any token can have, and those in `changes` to its claims.
pub fn forged_tokens(
    event: &Value,
    claims: &Value,
    changes: Vec<(&'static str, Value)>,
) -> Vec<(&'static str, Posting)> {
    let genuine = token("usual", claims);
    let (signed, _) = genuine.rsplit_once('.').expect("three parts");
    let unsigned = format!("{}.{}.", part(json!({ "alg": "none" })), signed.split_once('.').expect("two parts").1);
    let borrowed = format!("{signed}.{}", token("usual", &json!({})).rsplit_once('.').expect("three parts").1);
    let mut forgeries = vec![
        ("no token", Posting::json(event)),
        ("no algorithm", bearing(event, &unsigned)),
        ("another token's signature", bearing(event, &borrowed)),
        ("an unknown key", bearing(event, &token("unknown", claims))),
    ];
    let usual = [
        ("another issuer", json!({ "iss": "https://issuer.example" })),
        ("another audience", json!({ "aud": "another-app" })),
        ("an expired token", json!({ "exp": now() - 3600 })),
        ("a token that is not valid yet", json!({ "nbf": now() + 3000 })),
    ];
    for (flaw, change) in usual.into_iter().chain(changes) {
        let mut claims = claims.clone();
        crate::merge(&mut claims, change);
        forgeries.push((flaw, bearing(event, &token("usual", &claims))));
    }
    forgeries
}

fn part(json: Value) -> String {
    URL_SAFE.encode(json.to_string())
}

fn now() -> i64 {
    chrono::Utc::now().timestamp()
}
