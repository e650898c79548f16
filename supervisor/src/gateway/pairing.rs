//! Which devices are known, with what rights, and how a new one becomes known.

use std::sync::Arc;

use anyhow::Result;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::handshake::ClientInfo;
use openclaw_protocol::{ErrorCode, WireError};
use serde_json::{Value, json};

use super::caller::known_scopes;
use crate::app::App;
use crate::events::Topic;
use crate::store::Tx;
use crate::store::devices::{self, Device, PairingRequest, RoleGrant};
use crate::{clock, page, random};

const REQUEST_LIFETIME_MS: i64 = 5 * 60 * 1000;
const MAX_REQUESTS: usize = 64;
/// Anyone can make one of these, so they must not crowd out the others.
const MAX_PAGE_REQUESTS: usize = 8;

/// The device's grant, or the refusal that tells it to wait for approval. `silently` pairs it without asking.
pub fn admit(
    app: &Arc<App>,
    tx: &Tx,
    mut wish: PairingRequest,
    silently: bool,
) -> Result<Result<RoleGrant, WireError>> {
    let device = devices::get(tx, &wish.device)?;
    let reason = match device
        .as_ref()
        .map(|device| (same_kind(&device.client, &wish.client), device.grants.get(&wish.role)))
    {
        None => "not-paired",
        Some((false, _)) => "metadata-upgrade",
        Some((_, None)) => "role-upgrade",
        Some((_, Some(grant))) if covers(&known_scopes(&grant.scopes), &wish.scopes) => return Ok(Ok(grant.clone())),
        Some(_) => "scope-upgrade",
    };
    if silently {
        return Ok(Ok(approve(tx, &wish)?.1));
    }

    let waiting = pending(tx)?;
    // An id stands for one exact wish, so that approving it can grant nothing that was not listed.
    let same = |other: &&PairingRequest| {
        (&other.device, &other.role, &other.scopes, &other.commands, &other.client)
            == (&wish.device, &wish.role, &wish.scopes, &wish.commands, &wish.client)
    };
    match waiting.iter().find(same) {
        Some(earlier) => wish.id.clone_from(&earlier.id),
        None if waiting.len() >= MAX_REQUESTS => {
            return Ok(Err(WireError::unavailable(format!("{MAX_REQUESTS} devices are waiting to be paired already"))));
        }
        None => {
            let (app, shown) = (app.clone(), request_to_wire(&wish));
            tx.after_commit(move || app.events.emit(Topic::PairingRequested, || shown));
        }
    }
    devices::save_request(tx, &wish)?;
    let family = if wish.role == crate::nodes::pairing::ROLE { "nodes" } else { "devices" };
    let hint = format!("run `openclaw-supervisor {family} approve {}` on the supervisor's machine", wish.id);
    let details = json!({"code": "PAIRING_REQUIRED", "reason": reason, "requestId": wish.id, "deviceId": wish.device,
        "requestedRole": wish.role, "remediationHint": hint,
        "approvedRoles": device.map(|device| device.grants.into_keys().collect::<Vec<_>>()).unwrap_or_default(),
        "recommendedNextStep": "wait_then_retry", "retryable": true, "pauseReconnect": false});
    Ok(Err(WireError::new(ErrorCode::NotPaired, format!("pairing required: {hint}")).with_details(details)))
}

/// For a browser that shows no credential but its key. It is a paired one, or waits for approval if it `asks` to.
pub fn admit_page(app: &Arc<App>, tx: &Tx, wish: PairingRequest, asks: bool) -> Result<Result<RoleGrant, WireError>> {
    let waiting: Vec<_> = pending(tx)?.into_iter().filter(|request| page::is_page(&request.client)).collect();
    let refuse = |code: &str, message: &str| {
        Ok(Err(WireError::new(ErrorCode::NotPaired, message).with_details(json!({"code": code}))))
    };
    let sign_in = || refuse("SIGN_IN_REQUIRED", "this browser is not signed in; run `openclaw-supervisor dashboard`");
    match devices::get(tx, &wish.device)? {
        // Any other kind of device needs its token.
        Some(device) if !page::is_page(&device.client) => sign_in(),
        Some(device) if device.grants.contains_key(&wish.role) => admit(app, tx, wish, false),
        _ if waiting.iter().any(|request| request.device == wish.device) => admit(app, tx, wish, false),
        _ if !asks => sign_in(),
        _ if waiting.len() >= MAX_PAGE_REQUESTS => refuse("TOO_MANY_REQUESTS", "Too many browsers are waiting."),
        _ => admit(app, tx, wish, false),
    }
}

/// Adds to what the device had, and keeps its token.
pub fn approve(tx: &Tx, wish: &PairingRequest) -> Result<(Device, RoleGrant)> {
    let mut grants = devices::get(tx, &wish.device)?.map(|device| device.grants).unwrap_or_default();
    let fresh = || RoleGrant { scopes: Vec::new(), token: random::token(), issued_at: clock::now() };
    let grant = grants.entry(wish.role.clone()).or_insert_with(fresh);
    grant.scopes.extend(wish.scopes.iter().cloned());
    grant.scopes.sort();
    grant.scopes.dedup();
    let grant = grant.clone();
    let (id, public_key, client) = (wish.device.clone(), wish.public_key.clone(), wish.client.clone());
    let device = Device { id, public_key, client, approved_at: clock::now(), grants };
    devices::save(tx, &device)?;
    devices::remove_request(tx, &device.id)?;
    Ok((device, grant))
}

pub fn pending(tx: &Tx) -> Result<Vec<PairingRequest>> {
    devices::requests(tx, clock::now() - REQUEST_LIFETIME_MS)
}

fn covers(held: &[Scope], wanted: &[String]) -> bool {
    known_scopes(wanted).into_iter().all(|wanted| held.iter().any(|held| held.implies(wanted)))
}

/// A key that turns up on another kind of machine may have been copied.
fn same_kind(paired: &ClientInfo, now: &ClientInfo) -> bool {
    let kind = |client: &ClientInfo| {
        [&client.platform, client.device_family.as_deref().unwrap_or_default()]
            .map(|part| part.trim().to_ascii_lowercase())
    };
    kind(paired) == kind(now)
}

pub fn request_to_wire(request: &PairingRequest) -> Value {
    let client = &request.client;
    json!({"requestId": request.id, "deviceId": request.device, "publicKey": request.public_key,
        "displayName": client.display_name, "platform": client.platform, "clientId": client.id, "clientMode": client.mode,
        "role": request.role, "roles": [request.role], "scopes": request.scopes, "commands": request.commands,
        "remoteIp": request.address, "ts": request.asked_at})
}

/// Without its tokens.
pub fn device_to_wire(app: &App, device: &Device) -> Value {
    let client = &device.client;
    let connected = app.events.listeners().iter().any(|listener| listener.caller.device.as_ref() == Some(&device.id));
    let tokens: Vec<_> = device
        .grants
        .iter()
        .map(|(role, grant)| json!({"role": role, "scopes": grant.scopes, "createdAtMs": grant.issued_at}))
        .collect();
    json!({"deviceId": device.id, "publicKey": device.public_key, "displayName": client.display_name, "platform": client.platform,
        "clientId": client.id, "clientMode": client.mode, "roles": device.grants.keys().collect::<Vec<_>>(),
        "scopes": device.grants.values().flat_map(|grant| &grant.scopes).collect::<Vec<_>>(),
        "approvedAtMs": device.approved_at, "connected": connected, "tokens": tokens})
}
