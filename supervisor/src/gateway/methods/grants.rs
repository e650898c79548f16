//! What was allowed for good: `exec-approvals.json`, and hosts.

use anyhow::{Result, ensure};
use openclaw_policies::ApprovalsFile;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Call, Methods, NoParams};
use crate::store::{Tx, host_grants};

pub fn register(methods: &mut Methods) {
    methods.add("exec.approvals.get", Scope::Admin, |call, _: NoParams| async move { Ok(snapshot(&call)) });
    methods.add("exec.approvals.set", Scope::Admin, set);
    methods.add_tx("exec.grants.list", Scope::Approvals, list);
    methods.add("exec.grants.revoke", Scope::Approvals, revoke);
}

fn hash(file: &ApprovalsFile) -> String {
    hex::encode(Sha256::digest(json!(file).to_string()))
}

fn snapshot(call: &Call) -> Value {
    let (path, file) = (call.app.settings().home.exec_approvals(), call.app.grants.current());
    let mut shown = json!(*file);
    if let Some(socket) = shown.get_mut("socket").and_then(Value::as_object_mut) {
        socket.shift_remove("token");
    }
    json!({"path": path.to_string_lossy(), "exists": path.exists(), "file": shown, "hash": hash(&file)})
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Set {
    file: ApprovalsFile,
    base_hash: Option<String>,
}

async fn set(call: Call, set: Set) -> Result<Value> {
    let replace = move |file: &mut ApprovalsFile| {
        let current = set.base_hash.map_or(*file == ApprovalsFile::default(), |base| base == hash(file));
        ensure!(
            current,
            WireError::invalid(
                "exec approvals changed since they were read; get them again and pass their hash as baseHash"
            )
        );
        *file = set.file;
        Ok(())
    };
    let app = call.app.clone();
    tokio::task::spawn_blocking(move || app.grants.edit(replace)).await??;
    Ok(snapshot(&call))
}

fn list(call: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    let commands = call.app.grants.current().grants().into_iter().map(|(agent, grant)| {
        json!({"id": grant.id.as_ref().unwrap_or(&grant.pattern), "agentId": agent, "kind": "command", "rule": grant.to_string()})
    });
    let hosts = host_grants::list(tx)?.into_iter().map(|grant| {
        json!({"id": grant.id, "agentId": grant.agent, "kind": "host", "rule": format!("{}:{}", grant.host, grant.port)})
    });
    Ok(json!({"grants": commands.chain(hosts).collect::<Vec<_>>()}))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revoke {
    id: String,
    agent_id: Option<String>,
}

async fn revoke(call: Call, Revoke { id, agent_id }: Revoke) -> Result<Value> {
    let (app, selector) = (call.app.clone(), id.clone());
    let commands =
        tokio::task::spawn_blocking(move || app.grants.edit(|file| Ok(file.revoke(agent_id.as_deref(), &selector))))
            .await??;
    let unknown =
        WireError::invalid(format!("there is no grant {id}; `openclaw-supervisor approvals grants` lists them"));
    let revoked = commands.len() + usize::from(call.app.store.run(move |tx| host_grants::revoke(tx, &id)).await?);
    ensure!(revoked > 0, unknown);
    Ok(json!({"ok": true, "revoked": revoked}))
}
