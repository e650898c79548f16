//! Tokens that pair a node without anyone approving it: for one machine, or for a fleet.

use std::sync::Arc;

use anyhow::{Result, ensure};
use openclaw_protocol::WireError;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::pairing;
use crate::app::App;
use crate::store::Tx;
use crate::store::nodes::{self, Invite};
use crate::{clock, random};

const MAX_INVITES: usize = 1000;
const MAX_NODES: usize = 10_000;
const EPHEMERAL_ABSENCE_MS: i64 = 3600 * 1000;

/// Returns the invitation and its token, of which only the hash is kept.
pub fn create(tx: &Tx, terms: Invite) -> Result<(Invite, String)> {
    let full = WireError::invalid(format!("{MAX_INVITES} invitations are open already; revoke some"));
    ensure!(nodes::invites(tx)?.len() < MAX_INVITES, full);
    if let Some(name) = &terms.name {
        let taken = format!("a node is called {name} already; revoke or rename it, or give this one another name");
        ensure!(nodes::named(tx, name)?.is_none(), WireError::invalid(taken));
    }
    let token = random::token();
    let invite = Invite { id: random::short_id(), token_hash: hash(&token), created_at: clock::now(), ..terms };
    nodes::save_invite(tx, &invite)?;
    Ok((invite, token))
}

/// The invitation, if `token` admits `device`. A single-use one then admits no other.
pub fn redeem(app: &Arc<App>, tx: &Tx, token: &str, device: &str) -> Result<Invite> {
    let admits = |invite: &Invite| {
        invite.used_by.as_ref().is_none_or(|user| user == device)
            && !invite.barred.iter().any(|barred| barred == device)
    };
    let mut invite = nodes::invite(tx, &hash(token))?.filter(admits).ok_or_else(|| {
        let message = "unauthorized: the join code has expired, was used or was revoked; make another with `openclaw-supervisor nodes invite`";
        WireError::invalid(message).with_details(json!({"code": "AUTH_BOOTSTRAP_TOKEN_INVALID"}))
    })?;
    if !invite.reusable && invite.used_by.replace(device.to_owned()).is_none() {
        nodes::save_invite(tx, &invite)?;
    }
    // Only a join makes the list grow, so that is when it is pruned.
    let departed = app.nodes.departed(clock::now() - EPHEMERAL_ABSENCE_MS, app.started_at);
    departed.iter().try_for_each(|id| pairing::forget(app, tx, id))?;
    let full = WireError::unavailable(format!("{MAX_NODES} nodes are paired already"));
    ensure!(app.nodes.len() < MAX_NODES + departed.len(), full);
    Ok(invite)
}

/// Returns how many nodes had joined with it and went with it.
pub fn revoke(app: &Arc<App>, tx: &Tx, id: &str, keep_nodes: bool) -> Result<usize> {
    let invite = nodes::invites(tx)?.into_iter().find(|invite| invite.id == id);
    let joined: Vec<_> = nodes::list(tx)?.into_iter().filter(|node| node.invite.as_deref() == Some(id)).collect();
    let unknown = WireError::invalid("unknown invitation; `openclaw-supervisor nodes invites` lists them");
    ensure!(invite.is_some() || !joined.is_empty(), unknown);
    invite.iter().try_for_each(|invite| nodes::remove_invite(tx, invite))?;
    let leaving = if keep_nodes { &[] } else { &joined[..] };
    leaving.iter().try_for_each(|node| pairing::forget(app, tx, &node.id))?;
    Ok(leaving.len())
}

pub fn to_wire(invite: &Invite) -> Value {
    json!({"inviteId": invite.id, "name": invite.name, "labels": invite.labels, "reusable": invite.reusable,
        "ephemeral": invite.ephemeral, "createdAtMs": invite.created_at, "expiresAtMs": invite.expires_at, "usedBy": invite.used_by})
}

fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}
