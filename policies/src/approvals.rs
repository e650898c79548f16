//! `exec-approvals.json`, in OpenClaw's format.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

use crate::{Ask, Grant, Security};

/// The document as it was read, so that writing it back changes only what was added or revoked.
/// Deserializing checks every part that the policy uses.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct ApprovalsFile(Map<String, Value>);

/// What the file says for one agent.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub(crate) struct Limits {
    pub security: Option<Security>,
    pub ask: Option<Ask>,
    pub ask_fallback: Option<Security>,
}

impl ApprovalsFile {
    /// Every grant, with the key under `agents` that holds it.
    pub fn grants(&self) -> Vec<(String, Grant)> {
        let agents = self.agents().flat_map(|(key, agent)| grants_of(agent).map(|grant| (key.clone(), grant)));
        agents.collect()
    }

    /// The grants that apply to an agent: its own, those of `*`, and for `main` those of `default`.
    pub fn grants_for(&self, agent_id: &str) -> Vec<Grant> {
        self.sections(agent_id).flat_map(grants_of).collect()
    }

    /// Stores a grant under the given id and time. False if the agent already has the same rule.
    pub fn add(&mut self, agent_id: &str, grant: &Grant, id: &str, now_ms: u64) -> bool {
        if self.grants_for(agent_id).iter().any(|stored| stored.is_same_rule(grant)) {
            return false;
        }
        let entry = json!(Grant { id: Some(id.to_owned()), last_used_at: Some(now_ms), ..grant.clone() });
        // Indexing makes an object of null, and deserializing has ruled out every other type.
        match &mut self.0.entry("agents").or_insert(Value::Null)[agent_id]["allowlist"] {
            Value::Array(entries) => entries.push(entry),
            absent => *absent = json!([entry]),
        }
        true
    }

    /// Removes and returns the grants whose id or whole pattern is `selector`, under one key of `agents` or all.
    pub fn revoke(&mut self, agent_key: Option<&str>, selector: &str) -> Vec<Grant> {
        let mut revoked = Vec::new();
        let agents = self.0.get_mut("agents").and_then(Value::as_object_mut).into_iter().flatten();
        for (_, agent) in agents.filter(|(key, _)| agent_key.is_none_or(|wanted| wanted == *key)) {
            let Some(Value::Array(entries)) = agent.get_mut("allowlist") else { continue };
            entries.retain(|entry| {
                let selected = |grant: &Grant| grant.id.as_deref() == Some(selector) || grant.pattern == selector;
                read_grant(entry).ok().filter(selected).map(|grant| revoked.push(grant)).is_none()
            });
        }
        revoked
    }

    /// The key under which an agent's grants for a node are kept.
    pub fn key_on_node(agent_id: &str, node_id: &str) -> String {
        format!("{agent_id}@{node_id}")
    }

    /// The file as it holds on a node, where a path means another program: only grants made for that node count.
    pub fn on_node(&self, node_id: &str) -> Self {
        let mut file = self.clone();
        let Some(agents) = file.0.get_mut("agents").and_then(Value::as_object_mut) else { return file };
        agents.values_mut().filter_map(Value::as_object_mut).for_each(|agent| drop(agent.remove("allowlist")));
        let suffix = Self::key_on_node("", node_id);
        for (key, section) in self.agents() {
            if let Some(agent_id) = key.strip_suffix(&suffix) {
                agents.entry(agent_id).or_insert(Value::Null)["allowlist"] = section["allowlist"].clone();
            }
        }
        file
    }

    /// Whether it sets `security` or `ask` for this agent.
    pub fn sets_a_mode(&self, agent_id: &str) -> bool {
        let limits = self.limits(agent_id);
        limits.security.is_some() || limits.ask.is_some()
    }

    /// Field by field: the agent's own value, else that of `*`, else that of `defaults`.
    pub(crate) fn limits(&self, agent_id: &str) -> Limits {
        let sections = self.sections(agent_id).chain(self.0.get("defaults"));
        sections.filter_map(|section| Limits::deserialize(section).ok()).fold(Limits::default(), |first, next| Limits {
            security: first.security.or(next.security),
            ask: first.ask.or(next.ask),
            ask_fallback: first.ask_fallback.or(next.ask_fallback),
        })
    }

    fn agents(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.get("agents").and_then(Value::as_object).into_iter().flatten()
    }

    fn sections<'a>(&'a self, agent_id: &'a str) -> impl Iterator<Item = &'a Value> {
        let keys = [Some(agent_id), (agent_id == "main").then_some("default"), Some("*")];
        keys.into_iter().flatten().filter_map(|key| self.0.get("agents")?.get(key))
    }

    fn validate(&self) -> Result<(), String> {
        let present = |key| self.0.get(key).filter(|value| !value.is_null());
        if let Some(version) = present("version").filter(|version| **version != 1) {
            return Err(format!("version: expected 1, found {version}"));
        }
        if present("agents").is_some_and(|agents| !agents.is_object()) {
            return Err("agents: expected an object with one entry for each agent".into());
        }
        let agents = self.agents().map(|(key, agent)| (format!("agents.{key}"), agent));
        for (path, section) in agents.chain(present("defaults").map(|defaults| ("defaults".into(), defaults))) {
            if !section.is_object() && !section.is_null() {
                return Err(format!("{path}: expected an object"));
            }
            Option::<Limits>::deserialize(section).map_err(|error| format!("{path}: {error}"))?;
            let entries = match &section["allowlist"] {
                Value::Null => continue,
                Value::Array(entries) => entries,
                _ => return Err(format!("{path}.allowlist: expected a list")),
            };
            for (n, entry) in entries.iter().enumerate() {
                read_grant(entry).map_err(|error| format!("{path}.allowlist[{n}]: {error}"))?;
            }
        }
        Ok(())
    }
}

impl Default for ApprovalsFile {
    fn default() -> Self {
        Self(Map::from_iter([("version".to_owned(), json!(1))]))
    }
}

impl<'de> Deserialize<'de> for ApprovalsFile {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let file = Self(Map::deserialize(deserializer)?);
        file.validate().map_err(D::Error::custom)?;
        Ok(file)
    }
}

fn grants_of(agent: &Value) -> impl Iterator<Item = Grant> {
    agent["allowlist"].as_array().into_iter().flatten().filter_map(|entry| read_grant(entry).ok())
}

/// Old files hold bare patterns.
fn read_grant(entry: &Value) -> serde_json::Result<Grant> {
    match entry {
        Value::String(pattern) => Ok(Grant::program(pattern)),
        entry => Grant::deserialize(entry),
    }
}
