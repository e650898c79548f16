//! Pairing devices, and taking their rights away again.

use anyhow::{Result, ensure};
use openclaw_policies::scopes::{Role, Scope};
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Methods, NoParams};
use crate::events::Topic;
use crate::gateway::caller::{known_scopes, name_of};
use crate::gateway::pairing;
use crate::store::Tx;
use crate::store::devices::{self, Device, PairingRequest};
use crate::{clock, nodes, random};

pub fn register(methods: &mut Methods) {
    methods.add_tx("device.pair.list", Scope::Pairing, list);
    methods.add_tx("device.pair.approve", Scope::Pairing, approve);
    methods.add_tx("device.pair.reject", Scope::Pairing, reject);
    methods.add_tx("device.pair.remove", Scope::Pairing, remove);
    methods.add_tx("device.token.rotate", Scope::Pairing, rotate);
    methods.add_tx("device.token.revoke", Scope::Pairing, revoke);
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByRequest {
    request_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ByDevice {
    device_id: String,
    role: Option<Role>,
}

fn list(call: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    let pending: Vec<_> = pairing::pending(tx)?.iter().map(pairing::request_to_wire).collect();
    let paired: Vec<_> = devices::list(tx)?.iter().map(|device| pairing::device_to_wire(&call.app, device)).collect();
    Ok(json!({"pending": pending, "paired": paired}))
}

/// Nobody can hand out a scope that they lack themselves.
fn approve(call: &Call, tx: &Tx, params: ByRequest) -> Result<Value> {
    let request = resolve(call, tx, &params, "approved")?;
    let needed =
        if request.role == name_of(&Role::Operator) { known_scopes(&request.scopes) } else { vec![Scope::Admin] };
    needed.into_iter().try_for_each(|scope| call.caller.require(scope))?;
    let (device, _) = pairing::approve(tx, &request)?;
    if request.role == nodes::pairing::ROLE {
        nodes::pairing::enroll(&call.app, tx, &request, true, None)?;
    }
    Ok(json!({"requestId": request.id, "device": pairing::device_to_wire(&call.app, &device)}))
}

fn reject(call: &Call, tx: &Tx, params: ByRequest) -> Result<Value> {
    let request = resolve(call, tx, &params, "rejected")?;
    Ok(json!({"requestId": request.id, "deviceId": request.device}))
}

fn resolve(call: &Call, tx: &Tx, params: &ByRequest, decision: &str) -> Result<PairingRequest> {
    let request = pairing::pending(tx)?.into_iter().find(|request| request.id == params.request_id);
    let request = request.ok_or_else(|| {
        WireError::invalid("unknown requestId; a request lapses five minutes after the device last tried")
    })?;
    devices::remove_request(tx, &request.device)?;
    let app = call.app.clone();
    let event = json!({"requestId": request.id, "deviceId": request.device, "decision": decision, "ts": clock::now()});
    tx.after_commit(move || app.events.emit(Topic::PairingResolved, || event));
    Ok(request)
}

fn remove(call: &Call, tx: &Tx, params: ByDevice) -> Result<Value> {
    let device = managed(call, tx, &params.device_id)?;
    nodes::pairing::revoke(&call.app, tx, &device.id)?;
    devices::remove(tx, &device.id)?;
    disconnect(call, tx, &device.id, None);
    Ok(json!({"deviceId": device.id}))
}

fn rotate(call: &Call, tx: &Tx, params: ByDevice) -> Result<Value> {
    let (mut device, role) = (managed(call, tx, &params.device_id)?, params.role.unwrap_or(Role::Operator));
    let grant = device.grants.get_mut(&name_of(&role)).ok_or_else(no_such_role)?;
    (grant.token, grant.issued_at) = (random::token(), clock::now());
    let rotated = json!({"deviceId": device.id, "role": role, "token": grant.token, "scopes": grant.scopes, "rotatedAtMs": grant.issued_at});
    devices::save(tx, &device)?;
    // A device that rotates its own token must live to read the answer.
    if call.caller.device.as_ref() != Some(&device.id) {
        disconnect(call, tx, &device.id, Some(role));
    }
    Ok(rotated)
}

fn revoke(call: &Call, tx: &Tx, params: ByDevice) -> Result<Value> {
    let (mut device, role) = (managed(call, tx, &params.device_id)?, params.role.unwrap_or(Role::Operator));
    ensure!(device.grants.remove(&name_of(&role)).is_some(), no_such_role());
    devices::save(tx, &device)?;
    if role == Role::Node {
        nodes::pairing::revoke(&call.app, tx, &device.id)?;
    }
    disconnect(call, tx, &device.id, Some(role));
    Ok(json!({"deviceId": device.id, "role": role, "revokedAtMs": clock::now()}))
}

/// A device may manage itself; any other takes an admin, or the gateway's own credential.
fn managed(call: &Call, tx: &Tx, id: &str) -> Result<Device> {
    if call.caller.by_device_token && call.caller.device.as_deref() != Some(id) {
        call.caller.require(Scope::Admin)?;
    }
    Ok(devices::get(tx, id)?
        .ok_or_else(|| WireError::invalid("unknown deviceId; `openclaw-supervisor devices` lists them"))?)
}

fn no_such_role() -> WireError {
    WireError::invalid("the device has no token for that role")
}

fn disconnect(call: &Call, tx: &Tx, id: &str, role: Option<Role>) {
    let (app, id) = (call.app.clone(), id.to_owned());
    tx.after_commit(move || {
        for listener in app.events.listeners() {
            if listener.caller.device.as_ref() == Some(&id) && role.is_none_or(|role| role == listener.caller.role) {
                listener.dismiss("this device's access was withdrawn");
            }
        }
    });
}
