//! Checks the gateway's own credential: the shared secret, or a trusted proxy's word.

use std::collections::BTreeSet;

use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde_json::json;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::caller::{Caller, known_scopes};
use super::peer::Peer;
use crate::config::{AuthMode, Gateway};

const SCOPES_HEADER: &str = "x-openclaw-scopes";

/// Returns the user whom a proxy vouched for, if that is how the peer got in.
pub fn check(settings: &Gateway, peer: &Peer, offered: &[&str]) -> Result<Option<String>, WireError> {
    let word = match settings.auth.mode() {
        AuthMode::None if peer.is_local => return Ok(None),
        AuthMode::None => {
            return Err(refusal("AUTH_UNAUTHORIZED", "gateway.auth.mode \"none\" admits only direct local clients"));
        }
        AuthMode::TrustedProxy if !peer.is_local || offered.is_empty() => return proxy_user(settings, peer).map(Some),
        AuthMode::Password => "password",
        AuthMode::Token | AuthMode::TrustedProxy => "token",
    };
    if settings.auth.secret().is_some_and(|secret| offered.iter().any(|offer| same(offer, secret.expose()))) {
        return Ok(None);
    }
    let upper = word.to_ascii_uppercase();
    let (problem, details) = if offered.is_empty() {
        (
            "missing",
            json!({"code": format!("AUTH_{upper}_MISSING"), "recommendedNextStep": "update_auth_configuration"}),
        )
    } else {
        let code = format!("AUTH_{upper}_MISMATCH");
        (
            "mismatch",
            json!({"code": code, "canRetryWithDeviceToken": true, "recommendedNextStep": "retry_with_device_token"}),
        )
    };
    let message =
        format!("unauthorized: gateway {word} {problem}; set OPENCLAW_GATEWAY_{upper} to the supervisor's {word}");
    Err(WireError::invalid(message).with_details(details))
}

/// Cuts a proxy's user down to what the config gives them, and to what the proxy says that they have.
pub fn narrow(settings: &Gateway, peer: &Peer, caller: &mut Caller) {
    let Some(user) = &caller.user else { return };
    let is_theirs = |name: &str| name == user || user.contains('@') && name.eq_ignore_ascii_case(user);
    let listed = settings.auth.identity_scopes.as_ref().filter(|_| caller.device.is_none());
    let listed = listed
        .map(|users| users.iter().filter(|(name, _)| is_theirs(name)).flat_map(|(_, scopes)| scopes.clone()).collect());
    let declared = peer.headers.contains_key(SCOPES_HEADER).then(|| {
        let names = peer.header(SCOPES_HEADER).unwrap_or_default().split(',');
        known_scopes(&names.map(|name| name.trim().to_owned()).collect::<Vec<_>>())
    });
    for cap in [listed, declared].into_iter().flatten() {
        let within = |held: &[Scope], scope: &Scope| held.iter().any(|held| held.implies(*scope));
        let both =
            caller.scopes.iter().chain(&cap).filter(|scope| within(&caller.scopes, scope) && within(&cap, scope));
        caller.scopes = both.copied().collect::<BTreeSet<_>>().into_iter().collect();
    }
}

/// Takes the same time wherever the two differ, and whatever their lengths.
pub fn same(one: &str, other: &str) -> bool {
    Sha256::digest(one).as_slice().ct_eq(Sha256::digest(other).as_slice()).into()
}

fn proxy_user(settings: &Gateway, peer: &Peer) -> Result<String, WireError> {
    let proxy = &settings.auth.trusted_proxy;
    let refuse = |problem: String| Err(refusal("AUTH_UNAUTHORIZED", &problem));
    if settings.roles.is_some() {
        return refuse("gateway.roles is not supported, so no user of a proxy is admitted".into());
    }
    if !settings.trusts_proxy(peer.hop) {
        return refuse(format!("{} is not in gateway.trustedProxies", peer.hop));
    }
    if peer.hop.is_loopback() && !proxy.allow_loopback {
        return refuse("a proxy on this machine needs gateway.auth.trustedProxy.allowLoopback".into());
    }
    if let Some(missing) =
        proxy.required_headers.iter().chain(&proxy.user_header).find(|name| peer.header(name).is_none())
    {
        return refuse(format!("the proxy did not send {missing}"));
    }
    match proxy.user_header.as_deref().and_then(|name| peer.header(name)) {
        Some(user) if proxy.allow_users.is_empty() || proxy.allow_users.iter().any(|allowed| allowed == user) => {
            Ok(user.to_owned())
        }
        _ => refuse("this user is not in gateway.auth.trustedProxy.allowUsers".into()),
    }
}

fn refusal(code: &str, problem: &str) -> WireError {
    WireError::invalid(format!("unauthorized: {problem}")).with_details(json!({"code": code}))
}
