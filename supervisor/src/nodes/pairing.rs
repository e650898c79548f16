//! How a paired device becomes a node with a name and approved commands, and how it stops being one.

use std::sync::Arc;

use anyhow::{Result, ensure};
use openclaw_protocol::WireError;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Node;
use super::name::{MAX_NAME_CHARS, check_name, plain};
use crate::app::App;
use crate::clock;
use crate::events::Topic;
use crate::store::Tx;
use crate::store::devices::{self, PairingRequest};
use crate::store::nodes::{self, Invite, Record};

pub const ROLE: &str = "node";
const MAX_LABELS: usize = 32;

/// Notes what the node declares. Its commands count as approved if it is `trusted` or `invited`.
pub fn enroll(app: &Arc<App>, tx: &Tx, wish: &PairingRequest, trusted: bool, invite: Option<&Invite>) -> Result<()> {
    let before = nodes::get(tx, &wish.device)?;
    let mut record = match before.clone() {
        Some(record) => record,
        None => {
            let asked = invite.and_then(|invite| invite.name.as_ref()).or(wish.client.display_name.as_ref());
            let name = free_name(tx, asked.map_or("", String::as_str), &wish.device)?;
            Record { id: wish.device.clone(), name, paired_at: clock::now(), ..Record::default() }
        }
    };
    let brief = |text: &str| text.chars().take(MAX_NAME_CHARS).collect();
    (record.platform, record.version) = (brief(&wish.client.platform), brief(&wish.client.version));
    (record.declared, record.is_ours) = (wish.commands.clone(), wish.has_streams);
    if trusted || invite.is_some() {
        approve(&mut record);
    }
    if let Some(invite) = invite {
        (record.invite, record.ephemeral) = (Some(invite.id.clone()), invite.ephemeral);
        record.labels = union(&record.labels, &invite.labels);
        if let Some(name) = &invite.name
            && nodes::named(tx, name)?.is_none()
        {
            record.name.clone_from(name);
        }
    }
    if before.as_ref() != Some(&record) {
        let (events, id) = (app.clone(), record.id.clone());
        save(app, tx, record)?;
        tx.after_commit(move || {
            if let Some(request) = events.nodes.get(&id).as_ref().and_then(request_to_wire) {
                events.events.emit(Topic::NodePairingRequested, || request);
            }
        });
    }
    Ok(())
}

pub fn approve(record: &mut Record) {
    record.approved = union(&record.approved, &record.declared);
}

pub fn save(app: &Arc<App>, tx: &Tx, record: Record) -> Result<()> {
    nodes::save(tx, &record)?;
    let app = app.clone();
    tx.after_commit(move || app.nodes.put(record));
    Ok(())
}

/// Takes the node's token away and cuts its link. The code that it joined with will not admit it again.
pub fn revoke(app: &Arc<App>, tx: &Tx, id: &str) -> Result<()> {
    let invite = nodes::get(tx, id)?.and_then(|record| record.invite);
    if let Some(mut invite) = nodes::invites(tx)?.into_iter().find(|other| Some(&other.id) == invite.as_ref()) {
        invite.barred.push(id.to_owned());
        nodes::save_invite(tx, &invite)?;
    }
    forget(app, tx, id)
}

pub(super) fn forget(app: &Arc<App>, tx: &Tx, id: &str) -> Result<()> {
    nodes::remove(tx, id)?;
    if let Some(mut device) = devices::get(tx, id)? {
        device.grants.remove(ROLE);
        if device.grants.is_empty() { devices::remove(tx, id).map(drop) } else { devices::save(tx, &device) }?;
    }
    let (app, id) = (app.clone(), id.to_owned());
    tx.after_commit(move || app.nodes.remove(&id));
    Ok(())
}

/// What a node waits to have approved. The id stands for exactly these commands.
pub fn request_to_wire(node: &Node) -> Option<Value> {
    let id = Sha256::digest(json!([node.id, node.unapproved]).to_string());
    let request = json!({"requestId": hex::encode(&id[..16]), "nodeId": node.id, "displayName": node.name,
        "platform": node.platform, "remoteIp": node.address, "caps": [], "commands": node.unapproved,
        "requiredApproveScopes": ["operator.pairing", "operator.admin"], "ts": node.changed_at.unwrap_or_else(clock::now)});
    (!node.unapproved.is_empty()).then_some(request)
}

pub fn check_labels(labels: &[String]) -> Result<()> {
    ensure!(labels.len() <= MAX_LABELS, WireError::invalid(format!("a node has at most {MAX_LABELS} labels")));
    Ok(labels.iter().try_for_each(|label| check_name(label))?)
}

/// A node cannot take over another's name, and with it that node's agents.
pub fn free_name(tx: &Tx, asked: &str, id: &str) -> Result<String> {
    let name = Some(plain(asked)).filter(|name| check_name(name).is_ok()).unwrap_or_else(|| ROLE.to_owned());
    for candidate in [name.clone(), format!("{name:.56}-{id:.6}")] {
        if nodes::named(tx, &candidate)?.is_none() {
            return Ok(candidate);
        }
    }
    Ok(id.to_owned())
}

fn union(one: &[String], other: &[String]) -> Vec<String> {
    one.iter().chain(other).cloned().collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
