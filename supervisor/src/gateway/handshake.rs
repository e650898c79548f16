//! Judges a `connect` request.

use std::collections::BTreeSet;

use openclaw_policies::scopes::Role;
use openclaw_protocol::handshake::{Connect, DeviceProof, VERSIONS};
use openclaw_protocol::{ErrorCode, WireError, identity, mux};
use serde_json::{Value, json};

use super::caller::{known_scopes, name_of};
use super::methods::{fault, parse};
use super::peer::Peer;
use super::{Caller, Gateway, auth, pairing};
use crate::config::Settings;
use crate::events::Topic;
use crate::nodes::{self, invites};
use crate::store::Tx;
use crate::store::devices::{self, PairingRequest, RoleGrant};
use crate::{clock, page, random};

pub const TICK_MS: u64 = 30_000;
const MAX_COMMANDS: usize = 256;
pub const PROTOCOL_MISMATCH: &str = "PROTOCOL_MISMATCH";

/// Returns the caller and its `hello-ok`.
pub async fn accept(
    gateway: &Gateway,
    settings: &Settings,
    peer: &Peer,
    nonce: &str,
    params: Value,
) -> Result<(Caller, Value), WireError> {
    let connect: Connect = parse("connect", params)?;
    let version = connect.common_version().ok_or_else(|| mismatch(&connect))?;
    let role = serde_json::from_value(json!(connect.role));
    let role: Role = role.map_err(|_| WireError::invalid("invalid role: expected \"operator\" or \"node\""))?;
    let config = &settings.config.gateway;
    peer.check_origin(config)?;

    gateway.limiter.check(config.auth.rate_limit, peer)?;
    let proved = prove(gateway, settings, peer, nonce, &connect).await;
    let proof = proved.inspect_err(|refusal| {
        if refusal.code != ErrorCode::Unavailable {
            gateway.limiter.count_failure(config.auth.rate_limit, peer);
        }
    })?;

    let mut caller = Caller {
        role,
        scopes: if role == Role::Operator { known_scopes(&connect.scopes) } else { Vec::new() },
        client: connect.client.clone(),
        device: connect.device.as_ref().map(|device| device.id.clone()),
        by_device_token: !matches!(proof, Proof::Gateway { .. }),
        user: if let Proof::Gateway { user } = &proof { user.clone() } else { None },
        wants_tool_events: connect.caps.iter().any(|cap| cap == "tool-events"),
    };
    let grant = match &connect.device {
        Some(device) => Some(pair(gateway, settings, peer, &caller, &connect, device, proof).await?),
        None if role == Role::Operator && (peer.is_local || caller.user.is_some()) => None,
        None => {
            let message = "device identity required: nodes, and clients on other machines, must sign the challenge";
            return Err(
                WireError::new(ErrorCode::NotPaired, message).with_details(json!({"code": "DEVICE_IDENTITY_REQUIRED"}))
            );
        }
    };
    if let Some(grant) = grant.as_ref().filter(|_| caller.by_device_token && connect.scopes.is_empty()) {
        caller.scopes = known_scopes(&grant.scopes);
    }
    auth::narrow(config, peer, &mut caller);
    let hello = hello(gateway, settings, version, &caller, grant);
    Ok((caller, hello))
}

enum Proof {
    Gateway {
        user: Option<String>,
    },
    DeviceToken,
    Invitation {
        token: String,
    },
    /// The web page, which has shown only its key and maybe a sign-in link.
    Page {
        has_link: bool,
    },
}

async fn prove(
    gateway: &Gateway,
    settings: &Settings,
    peer: &Peer,
    nonce: &str,
    connect: &Connect,
) -> Result<Proof, WireError> {
    if let Some(device) = &connect.device {
        identity::verify(connect, device, nonce, clock::now()).map_err(|error| {
            let (code, reason) = error.wire_names();
            WireError::invalid(error.to_string()).with_details(json!({"code": code, "reason": reason}))
        })?;
    }
    let credentials = &connect.auth;
    let offered: Vec<_> =
        [&credentials.token, &credentials.password].into_iter().filter_map(Option::as_deref).collect();
    if let (Some(device), Some(token), nodes::pairing::ROLE) =
        (&connect.device, &credentials.bootstrap_token, connect.role.as_str())
    {
        let (app, id, shown) = (gateway.app.clone(), device.id.clone(), token.clone());
        match gateway.app.store.run(move |tx| invites::redeem(&app, tx, &shown, &id)).await {
            Ok(_) => return Ok(Proof::Invitation { token: token.clone() }),
            Err(error) if offered.is_empty() && credentials.device_token.is_none() => return Err(fault(error)),
            Err(_) => {}
        }
    }
    let is_page =
        connect.device.is_some() && page::is_page(&connect.client) && connect.role == name_of(&Role::Operator);
    if is_page && settings.config.gateway.control_ui.enabled == Some(false) {
        return Err(WireError::invalid("The web page is switched off by gateway.controlUi.enabled."));
    }
    if is_page && let Some(token) = &credentials.bootstrap_token {
        let spent = WireError::invalid("That sign-in link was used, has expired or is for the supervisor's machine.");
        return match gateway.app.page_links.redeem(token, peer.is_local) {
            true => Ok(Proof::Page { has_link: true }),
            false => Err(spent.with_details(json!({"code": "AUTH_BOOTSTRAP_TOKEN_INVALID"}))),
        };
    }
    let refusal = match auth::check(&settings.config.gateway, peer, &offered) {
        Ok(user) => return Ok(Proof::Gateway { user }),
        Err(_) if is_page && offered.is_empty() => return Ok(Proof::Page { has_link: false }),
        Err(refusal) => refusal,
    };

    let (Some(device), Some(token)) =
        (&connect.device, credentials.device_token.as_ref().or(credentials.token.as_ref()))
    else {
        return Err(refusal);
    };
    let id = device.id.clone();
    let paired = gateway.app.store.run(move |tx| devices::get(tx, &id)).await.map_err(fault)?;
    if paired
        .is_some_and(|paired| paired.grants.get(&connect.role).is_some_and(|grant| auth::same(&grant.token, token)))
    {
        Ok(Proof::DeviceToken)
    } else if credentials.device_token.is_some() {
        Err(WireError::invalid(
            "unauthorized: device token mismatch; connect with the gateway's token to get a new one",
        )
        .with_details(json!({"code": "AUTH_DEVICE_TOKEN_MISMATCH", "recommendedNextStep": "update_auth_credentials"})))
    } else {
        Err(refusal)
    }
}

async fn pair(
    gateway: &Gateway,
    settings: &Settings,
    peer: &Peer,
    caller: &Caller,
    connect: &Connect,
    device: &DeviceProof,
    proof: Proof,
) -> Result<RoleGrant, WireError> {
    let is_node = caller.role == Role::Node;
    let commands: BTreeSet<_> = connect.commands.iter().filter(|name| is_node && is_command_name(name)).collect();
    let wish = PairingRequest {
        id: random::uuid(),
        device: device.id.clone(),
        public_key: device.public_key.clone(),
        client: caller.client.clone(),
        role: name_of(&caller.role),
        scopes: caller.scopes.iter().map(name_of).collect(),
        commands: commands.into_iter().take(MAX_COMMANDS).cloned().collect(),
        has_streams: connect.caps.iter().any(|cap| cap == mux::CAPABILITY),
        address: peer.address.to_string(),
        asked_at: clock::now(),
    };
    // A device's own token never widens its rights.
    let silently = peer.is_local
        && !caller.by_device_token
        && settings.config.gateway.nodes.pairing.auto_approve_local != Some(false);
    let (app, asks_to_pair) = (gateway.app.clone(), connect.caps.iter().any(|cap| cap == "ask-to-pair"));
    let admit = move |tx: &Tx| {
        // Looked up again, in case it was revoked since.
        let invite = match &proof {
            Proof::Invitation { token } => Some(invites::redeem(&app, tx, token, &wish.device)?),
            Proof::Gateway { .. } | Proof::DeviceToken => None,
            Proof::Page { has_link: true } => return pairing::admit(&app, tx, wish, true),
            Proof::Page { has_link: false } => return pairing::admit_page(&app, tx, wish, asks_to_pair),
        };
        let admitted = pairing::admit(&app, tx, wish.clone(), silently || invite.is_some())?;
        if is_node && admitted.is_ok() {
            nodes::pairing::enroll(&app, tx, &wish, silently, invite.as_ref())?;
        }
        Ok(admitted)
    };
    gateway.app.store.run(admit).await.map_err(fault)?
}

/// They are shown to people and to models.
fn is_command_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

fn mismatch(connect: &Connect) -> WireError {
    let (oldest, newest) = (VERSIONS.start(), VERSIONS.end());
    WireError::invalid(format!("protocol mismatch: this gateway speaks {oldest} to {newest}")).with_details(json!({"code": PROTOCOL_MISMATCH,
        "expectedProtocol": newest, "clientMinProtocol": connect.min_protocol, "clientMaxProtocol": connect.max_protocol}))
}

fn hello(gateway: &Gateway, settings: &Settings, version: u32, caller: &Caller, grant: Option<RoleGrant>) -> Value {
    let (limits, agent) = (settings.config.limits, &settings.default_agent().id);
    let mut auth = json!({"role": caller.role, "scopes": caller.scopes});
    if let Some(grant) = grant {
        (auth["deviceToken"], auth["issuedAtMs"]) = (grant.token.into(), grant.issued_at.into());
    }
    json!({
        "type": "hello-ok",
        "protocol": version,
        "server": {"version": env!("CARGO_PKG_VERSION"), "connId": random::uuid()},
        "features": {"methods": gateway.methods.names(), "events": Topic::ADVERTISED.map(Topic::name), "capabilities": [mux::CAPABILITY]},
        "snapshot": {
            "presence": [], "health": {"ok": true}, "stateVersion": {"presence": 0, "health": 0},
            "uptimeMs": clock::now() - gateway.app.started_at,
            "sessionDefaults": {"defaultAgentId": agent, "mainKey": "main", "mainSessionKey": format!("agent:{agent}:main"), "scope": "per-sender"},
        },
        "auth": auth,
        "policy": {
            "maxPayload": limits.frame_bytes, "maxBufferedBytes": limits.unsent_bytes, "tickIntervalMs": TICK_MS,
            "attachments": {"maxBytes": limits.attachment_bytes, "maxImageBytes": limits.attachment_bytes},
        },
    })
}
