//! Paired devices. They keep their keys and tokens, and so connect as before.

use std::collections::BTreeMap;

use anyhow::Result;
use openclaw_protocol::handshake::ClientInfo;
use serde_json::Value;

use super::source::{id, members, read_object, strings};
use super::{Kind, Pass};
use crate::clock;
use crate::nodes::pairing::{ROLE, free_name};
use crate::store::devices::{self, Device, RoleGrant};
use crate::store::nodes::{self, Record};

pub fn import(pass: &mut Pass) -> Result<()> {
    for paired in read(pass)? {
        let label = ["operatorLabel", "displayName", "clientId"].iter().find_map(|key| id(&paired[key]));
        let name =
            format!("{} ({:.12})", label.unwrap_or("unnamed".into()), id(&paired["deviceId"]).unwrap_or_default());
        let device = match device(&paired) {
            Ok(device) => device,
            Err(why) => {
                pass.report.leave_out(Kind::Device, name, format!("{why}; pair it again"));
                continue;
            }
        };
        if pass.has_come(Kind::Device, &device.id)? || devices::get(pass.tx, &device.id)?.is_some() {
            pass.report.was_here(Kind::Device, name);
            continue;
        }
        devices::save(pass.tx, &device)?;
        if device.grants.contains_key(ROLE) {
            add_node(pass, &device, &paired["nodeSurface"])?;
        }
        pass.set_mark(Kind::Device, &device.id, "")?;
        pass.report.came(Kind::Device, name, format!("as {}", Vec::from_iter(device.grants.into_keys()).join(" and ")));
    }
    Ok(())
}

fn read(pass: &mut Pass) -> Result<Vec<Value>> {
    let file = pass.source.folder.join("devices/paired.json");
    if let Some(rows) = pass.source.rows("device_pairing_paired")? {
        pass.pass_over(&file);
        return Ok(rows);
    }
    let nodes = read_object(&pass.source.folder.join("nodes/paired.json"))?.unwrap_or_default();
    let with_node = |(id, device): (&String, &Value)| {
        let mut device = device.as_object().cloned().unwrap_or_default();
        device.entry("nodeSurface").or_insert(nodes[id].clone());
        Value::Object(device)
    };
    Ok(members(&read_object(&file)?.unwrap_or_default()).map(with_node).collect())
}

fn device(paired: &Value) -> Result<Device, &'static str> {
    let text = |key: &str| id(&paired[key]);
    let is_fingerprint = |id: &String| id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (id, public_key) = text("deviceId").filter(is_fingerprint).zip(text("publicKey")).ok_or("it has no key")?;
    let approved_at = paired["approvedAtMs"].as_i64().unwrap_or_else(clock::now);
    let grant = |(role, token): (&String, &Value)| {
        let secret = token["token"].as_str().filter(|it| !it.trim().is_empty() && token["revokedAtMs"].is_null())?;
        let issued_at = token["createdAtMs"].as_i64().unwrap_or(approved_at);
        Some((role.clone(), RoleGrant { scopes: strings(&token["scopes"]), token: secret.into(), issued_at }))
    };
    let grants: BTreeMap<_, _> = members(&paired["tokens"]).filter_map(grant).collect();
    if grants.is_empty() {
        return Err("its tokens were revoked");
    }
    let client = ClientInfo {
        id: text("clientId").unwrap_or_default(),
        mode: text("clientMode").unwrap_or_default(),
        version: String::new(),
        platform: text("platform").unwrap_or_default(),
        device_family: text("deviceFamily"),
        display_name: text("operatorLabel").or(text("displayName")),
    };
    Ok(Device { id, public_key, client, approved_at, grants })
}

/// `surface` is what was approved of the node's offer.
fn add_node(pass: &mut Pass, device: &Device, surface: &Value) -> Result<()> {
    let asked = id(&surface["displayName"]).or(device.client.display_name.clone()).unwrap_or_default();
    let (name, commands) = (free_name(pass.tx, &asked, &device.id)?, strings(&surface["commands"]));
    if commands.is_empty() {
        pass.report.point_out(Kind::Device, &name, "once it has connected, approve its commands with `nodes approve`");
    }
    let record = Record {
        id: device.id.clone(),
        name,
        platform: device.client.platform.clone(),
        declared: commands.clone(),
        approved: commands,
        paired_at: device.approved_at,
        ..Record::default()
    };
    nodes::save(pass.tx, &record)
}
