//! `subagents`, in the defaults and of one agent.

use std::num::NonZeroU32;

use serde::Deserialize;

use crate::config::{Agent, Settings};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SubagentSettings {
    /// The agents that may be started, each in its own workspace. Without it any may, in the parent's.
    pub allow_agents: Option<Vec<String>>,
    pub require_agent_id: Option<bool>,
    #[serde(deserialize_with = "model")]
    pub model: Option<String>,
    pub thinking: Option<String>,
    /// 0 means no limit but a turn's own.
    pub run_timeout_seconds: Option<u32>,
    pub max_children_per_agent: Option<NonZeroU32>,
    /// These two are read from the defaults alone.
    pub max_spawn_depth: Option<NonZeroU32>,
    max_concurrent: Option<NonZeroU32>,
}

impl SubagentSettings {
    pub fn of(settings: &Settings, agent: &Agent) -> Self {
        let (own, shared) = (agent.entry.subagents.clone(), settings.config.agents.defaults.subagents.clone());
        Self {
            allow_agents: own.allow_agents.or(shared.allow_agents),
            require_agent_id: own.require_agent_id.or(shared.require_agent_id),
            model: own.model.or(shared.model),
            thinking: own.thinking.or(shared.thinking),
            run_timeout_seconds: own.run_timeout_seconds.or(shared.run_timeout_seconds),
            max_children_per_agent: own.max_children_per_agent.or(shared.max_children_per_agent),
            ..shared
        }
    }

    pub fn max_concurrent(&self) -> u32 {
        self.max_concurrent.map_or(8, NonZeroU32::get)
    }

    pub fn max_children(&self) -> usize {
        self.max_children_per_agent.map_or(5, NonZeroU32::get) as usize
    }

    /// `None` if there is no list.
    pub fn lists(&self, agent: &str) -> Option<bool> {
        let names = |entry: &String| entry.trim() == "*" || entry.trim().eq_ignore_ascii_case(agent);
        self.allow_agents.as_ref().map(|list| list.iter().any(names))
    }
}

fn model<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let written = serde_json::Value::deserialize(deserializer)?;
    let name = written.as_str().or(written["primary"].as_str()).map(|name| Some(name.trim().to_owned()));
    name.ok_or_else(|| serde::de::Error::custom("expected \"provider/model\", or { primary: \"provider/model\" }"))
}
