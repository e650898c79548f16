//! What is offered as proof.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::KeyPair as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, from_value, json};

use super::first_line;
use crate::egress::{self, token::Token};
use crate::googlechat::account::Account;
use crate::mcp;
use crate::webhook::jwt::Jwt;

static KEY: LazyLock<KeyPair> = LazyLock::new(|| KeyPair::generate(KeySize::Rsa2048).unwrap());

fn load(given: Value) -> Option<Account> {
    let setup = from_value(json!({"account": "a", "config": {}, "stateDir": "/nowhere", "pingSeconds": 1})).unwrap();
    Account::load(Some(given), None, &setup).ok()
}

/// `space` parts the lines of its key.
fn account(space: &str) -> Option<Account> {
    let key = BASE64_STANDARD.encode(KEY.as_der().unwrap().as_ref());
    let lines = ["-----BEGIN PRIVATE KEY-----", &key[..64], &key[64..], "-----END PRIVATE KEY-----"];
    load(json!({"client_email": "a@a.test", "private_key": lines.join(space)}))
}

/// The input is tried as a token, as the claims in one, and as an addition to a genuine one.
pub fn jwt(input: &str) {
    const NOW: i64 = 1_800_000_000;
    let encode = |part: &str| BASE64_URL_SAFE_NO_PAD.encode(part);
    for token in [input.to_owned(), format!("{}.{}.AAAA", encode(r#"{"alg":"RS256"}"#), encode(input))] {
        let token = Jwt::read(&token);
        if token.check(&["issuer.test"], "bot", NOW).is_ok() {
            assert!(token.claims["iss"] == "issuer.test" && token.claims["aud"] == "bot");
            assert!(token.check(&["issuer.test"], "other", NOW).is_err() && token.check(&[], "bot", NOW).is_err());
            assert!(token.claims["exp"].as_f64().unwrap() > (NOW - 3600) as f64, "it has expired");
        }
    }

    static GENUINE: LazyLock<String> = LazyLock::new(|| account("\n").unwrap().assertion().unwrap());
    // Where DER has a modulus of this size, with its leading zero.
    let n = BASE64_URL_SAFE_NO_PAD.encode(&KEY.public_key().as_ref()[8..265]);
    let (start, rest) = GENUINE.split_at(input.len() % GENUINE.rfind('.').unwrap());
    assert!(Jwt::read(&GENUINE).is_signed_by(&n, "AQAB"));
    assert_eq!(Jwt::read(&format!("{start}{input}{rest}")).is_signed_by(&n, "AQAB"), input.is_empty());
}

pub fn proxy_password(input: &str) {
    static TOKEN: LazyLock<Token> = LazyLock::new(|| Token::generate().unwrap());
    let (user, rest) = first_line(input);
    let offer =
        |pair: &str| egress::is_authorized(&TOKEN, format!("Basic {}", BASE64_STANDARD.encode(pair)).as_bytes());
    assert!(!egress::is_authorized(&TOKEN, input.as_bytes()) && !offer(input));
    let url = url::Url::parse(&TOKEN.proxy_url(1)).unwrap();
    assert_eq!(offer(&format!("{user}:{}{rest}", url.password().unwrap())), !user.contains(':') && rest.is_empty());
}

pub fn service_account(input: &str) {
    for given in [Value::from(input), json!({"client_email": "a@a.test", "private_key": input})] {
        assert!(load(given).is_none(), "it made up a key");
    }
    assert!(!input.trim().is_empty() || account(input).is_some(), "a key is lost to how it was pasted");
}

/// Each line is an argument of an MCP server, and the first is a secret as well.
pub fn server_arguments(input: &str) {
    let secret = first_line(input).0;
    let endings = [
        ["--api-key".to_owned(), secret.trim_start_matches('-').to_owned()],
        ["-e".to_owned(), format!("API_KEY={secret}")],
        ["run".to_owned(), format!("--header=X-Key:{secret}")],
    ];
    for ending in endings {
        let args: Vec<_> = input.lines().map(str::to_owned).chain(ending).collect();
        let is_it = |(name, value): &(&str, &str)| {
            name.to_lowercase().contains("key") && value.ends_with(secret.trim_start_matches('-'))
        };
        assert!(mcp::named_values(&args).iter().any(is_it), "it would not be masked: {args:?}");
    }
}
