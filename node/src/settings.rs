//! The `sandbox` section of `agents.defaults` and of each agent.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::path::PathBuf;

use openclaw_policies::hosts::{HostEntry, HostRules};
use openclaw_sandbox::{Ceiling, Limits};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

/// What is added to, or taken from, the default sandbox.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SandboxSettings {
    /// Further paths to read and execute: absolute, or under `~`.
    #[serde(deserialize_with = "paths")]
    pub read: Vec<PathBuf>,
    /// Further paths to change. They must exist.
    #[serde(deserialize_with = "paths")]
    pub write: Vec<PathBuf>,
    /// Hosts that are reached without asking.
    #[serde(deserialize_with = "hosts")]
    pub hosts: Vec<String>,
    /// Ports on which the agent's servers appear on this machine's loopback.
    pub ports: Vec<NonZeroU16>,
    pub limits: LimitSettings,
    /// Accepts running with all the user's rights on a machine that cannot confine. It changes nothing on one that can.
    pub allow_unconfined: Option<bool>,
    pub network_fallback: Option<NetworkFallback>,
    /// Uses less than the kernel offers.
    pub ceiling: Option<Ceiling>,
    pub mode: Option<SandboxMode>,
    pub workspace_access: Option<WorkspaceAccess>,
}

/// [`Limits`] as written: the outer `None` is a key that is left out, and the inner one is `null`, which lifts a limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LimitSettings {
    #[serde(deserialize_with = "written")]
    processes: Option<Option<NonZeroU32>>,
    #[serde(deserialize_with = "written")]
    memory_mb: Option<Option<NonZeroU64>>,
    #[serde(deserialize_with = "written")]
    file_mb: Option<Option<NonZeroU64>>,
}

impl LimitSettings {
    /// With each number that `other` gives, where that is the lower.
    pub(crate) fn lowered_to(self, other: Self) -> Self {
        fn lower<T: Ord>(own: Option<T>, other: Option<Option<T>>) -> Option<Option<T>> {
            Some(own.into_iter().chain(other.flatten()).min())
        }
        let own = self.in_force();
        Self {
            processes: lower(own.processes, other.processes),
            memory_mb: lower(own.memory_mb, other.memory_mb),
            file_mb: lower(own.file_mb, other.file_mb),
        }
    }

    /// The stricter of each. A key that both leave out stays out, for the machine that applies it to fill in.
    pub fn within(self, other: Self) -> Self {
        fn stricter<T: Ord + Copy>(written: [Option<Option<T>>; 2], usual: Option<T>) -> Option<Option<T>> {
            let in_force = written.into_iter().filter_map(|limit| limit.unwrap_or(usual));
            written.iter().any(Option::is_some).then(|| in_force.min())
        }
        let usual = Limits::default();
        Self {
            processes: stricter([self.processes, other.processes], usual.processes),
            memory_mb: stricter([self.memory_mb, other.memory_mb], usual.memory_mb),
            file_mb: stricter([self.file_mb, other.file_mb], usual.file_mb),
        }
    }

    pub(crate) fn in_force(self) -> Limits {
        let usual = Limits::default();
        Limits {
            processes: self.processes.unwrap_or(usual.processes),
            memory_mb: self.memory_mb.unwrap_or(usual.memory_mb),
            file_mb: self.file_mb.unwrap_or(usual.file_mb),
        }
    }
}

/// What to accept where a child cannot have a network of its own, from the least to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum NetworkFallback {
    /// Start nothing that needs the network.
    Refuse,
    /// Port rules: the proxy's port and the published ones, but on any host.
    #[default]
    Ports,
    /// Port rules if the kernel has them, and otherwise the whole network.
    Open,
}

/// OpenClaw's choice of sessions to sandbox. Here every session is, and this only says to which of them
/// [`WorkspaceAccess`] applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SandboxMode {
    Off,
    NonMain,
    All,
}

/// From the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkspaceAccess {
    /// A scratch folder takes the workspace's place.
    None,
    Ro,
    Rw,
}

impl SandboxSettings {
    /// Lists add up, and any other value of the agent's wins.
    pub fn merged(defaults: &Self, agent: &Self) -> Self {
        let (own, shared) = (agent.limits, defaults.limits);
        Self {
            read: [&defaults.read[..], &agent.read].concat(),
            write: [&defaults.write[..], &agent.write].concat(),
            hosts: [&defaults.hosts[..], &agent.hosts].concat(),
            ports: [&defaults.ports[..], &agent.ports].concat(),
            limits: LimitSettings {
                processes: own.processes.or(shared.processes),
                memory_mb: own.memory_mb.or(shared.memory_mb),
                file_mb: own.file_mb.or(shared.file_mb),
            },
            allow_unconfined: agent.allow_unconfined.or(defaults.allow_unconfined),
            network_fallback: agent.network_fallback.or(defaults.network_fallback),
            ceiling: agent.ceiling.or(defaults.ceiling),
            mode: agent.mode.or(defaults.mode),
            workspace_access: agent.workspace_access.or(defaults.workspace_access),
        }
    }

    /// `hosts`, ready to judge with.
    pub fn host_rules(&self) -> HostRules {
        self.hosts.iter().filter_map(|entry| entry.parse().ok()).collect()
    }

    /// Never more than OpenClaw gives with the same settings. It ignores `workspaceAccess` when no `mode` is set;
    /// we honour it, as whoever wrote it meant it.
    pub fn workspace_access(&self, main_session: bool) -> WorkspaceAccess {
        match self.mode {
            None => self.workspace_access.unwrap_or(WorkspaceAccess::Rw),
            Some(SandboxMode::Off) => WorkspaceAccess::Rw,
            Some(SandboxMode::NonMain) if main_session => WorkspaceAccess::Rw,
            Some(SandboxMode::NonMain | SandboxMode::All) => self.workspace_access.unwrap_or(WorkspaceAccess::None),
        }
    }
}

fn written<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

fn paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(deserializer)?;
    match paths.iter().find(|path| !path.is_absolute() && !path.starts_with("~")) {
        Some(path) => Err(D::Error::custom(format!("{path:?}: expected a path that starts with / or ~/"))),
        None => Ok(paths),
    }
}

fn hosts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let hosts = Vec::<String>::deserialize(deserializer)?;
    hosts.iter().try_for_each(|entry| entry.parse::<HostEntry>().map(drop)).map_err(D::Error::custom)?;
    Ok(hosts)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn settings(value: Value) -> SandboxSettings {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn lists_add_up_and_the_agent_wins() {
        let defaults =
            json!({"read": ["~/a"], "hosts": ["a.test"], "allowUnconfined": true, "limits": {"memoryMb": 99}});
        let agent = json!({"read": ["/b"], "hosts": ["b.test"], "allowUnconfined": false, "limits": {"processes": 7}});
        let expected = json!({
            "read": ["~/a", "/b"], "hosts": ["a.test", "b.test"], "allowUnconfined": false,
            "limits": {"memoryMb": 99, "processes": 7},
        });
        assert_eq!(SandboxSettings::merged(&settings(defaults), &settings(agent)), settings(expected));
    }

    #[test]
    fn an_agents_limit_wins_even_when_it_is_the_usual_one() {
        let defaults = settings(json!({"limits": {"processes": null, "fileMb": 5}}));
        let agent = settings(json!({"limits": {"processes": 4096, "fileMb": null}}));
        assert_eq!(SandboxSettings::merged(&defaults, &agent).limits.in_force(), Limits::default());
    }

    #[test]
    fn the_stricter_limit_wins_whether_it_is_written_or_usual() {
        let limits = |value: Value| settings(json!({"limits": value})).limits;
        for (one, other, both) in [
            (json!({"fileMb": 9, "processes": 5}), json!({"fileMb": 2}), json!({"fileMb": 2, "processes": 5})),
            (json!({"processes": null}), json!({}), json!({"processes": 4096})),
            (json!({"processes": 9000}), json!({}), json!({"processes": 4096})),
            (json!({"processes": null}), json!({"processes": null}), json!({"processes": null})),
        ] {
            let (one, other, both) = (limits(one), limits(other), limits(both));
            assert_eq!((one.within(other), other.within(one)), (both, both));
        }
    }

    #[test]
    fn workspace_access_is_never_wider_than_openclaws() {
        use WorkspaceAccess::*;
        for (value, main, other) in [
            (json!({}), Rw, Rw),
            (json!({"workspaceAccess": "ro"}), Ro, Ro),
            (json!({"mode": "off", "workspaceAccess": "none"}), Rw, Rw),
            (json!({"mode": "non-main"}), Rw, None),
            (json!({"mode": "all"}), None, None),
            (json!({"mode": "all", "workspaceAccess": "ro"}), Ro, Ro),
        ] {
            let settings = settings(value.clone());
            assert_eq!((settings.workspace_access(true), settings.workspace_access(false)), (main, other), "{value}");
        }
    }

    #[test]
    fn wrong_values_are_refused() {
        for value in [
            json!({"write": ["src"]}),
            json!({"read": ["~bob"]}),
            json!({"hosts": ["https://a.test"]}),
            json!({"ports": [0]}),
            json!({"mode": "on"}),
        ] {
            assert!(serde_json::from_value::<SandboxSettings>(value.clone()).is_err(), "{value}");
        }
    }
}
