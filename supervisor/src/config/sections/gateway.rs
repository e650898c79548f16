//! `gateway`: where we listen, and who may connect.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::num::NonZeroU32;

use ipnet::IpNet;
use openclaw_backends::Secret;
use openclaw_policies::scopes::Scope;
use openclaw_protocol::dial::Fingerprint;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Gateway {
    pub mode: Mode,
    pub port: Option<u16>,
    pub bind: Bind,
    pub custom_bind_host: Option<IpAddr>,
    pub auth: Auth,
    pub remote: Remote,
    pub tls: Tls,
    pub trusted_proxies: Vec<Network>,
    pub control_ui: ControlUi,
    pub reload: Reload,
    pub nodes: Nodes,
    /// Not supported. It narrows what a proxy's users may do, so with it none is admitted.
    pub roles: Option<serde_json::Value>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Local,
    Remote,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Bind {
    #[default]
    #[serde(alias = "auto")]
    Loopback,
    Lan,
    Custom,
    Tailnet,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Auth {
    mode: Option<AuthMode>,
    pub token: Option<Secret>,
    pub password: Option<Secret>,
    pub trusted_proxy: TrustedProxy,
    pub rate_limit: RateLimit,
    /// By a proxy's user. Once it is set, a user without a paired device has only what it lists.
    pub identity_scopes: Option<BTreeMap<String, Vec<Scope>>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum AuthMode {
    Token,
    Password,
    TrustedProxy,
    None,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TrustedProxy {
    pub user_header: Option<String>,
    pub required_headers: Vec<String>,
    /// Empty admits everyone whom the proxy admits.
    pub allow_users: Vec<String>,
    /// Any local process can pose as a proxy on loopback, so that takes this opt-in.
    pub allow_loopback: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimit {
    pub max_attempts: NonZeroU32,
    pub window_ms: u32,
    pub lockout_ms: u32,
    pub exempt_loopback: bool,
}

impl Default for RateLimit {
    fn default() -> Self {
        let max_attempts = NonZeroU32::MIN.saturating_add(9);
        Self { max_attempts, window_ms: 60_000, lockout_ms: 300_000, exempt_loopback: true }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Remote {
    pub tls_fingerprint: Option<Fingerprint>,
    pub url: Option<String>,
    pub token: Option<Secret>,
    pub password: Option<Secret>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tls {
    pub enabled: bool,
    pub auto_generate: Option<bool>,
    pub cert_path: Option<String>,
    pub key_path: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ControlUi {
    /// False lets no browser in by its key or a link.
    pub enabled: Option<bool>,
    pub allowed_origins: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Reload {
    pub mode: ReloadMode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReloadMode {
    #[default]
    #[serde(alias = "hot", alias = "restart")]
    Hybrid,
    Off,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nodes {
    pub pairing: Pairing,
    pub commands: NodeCommands,
    /// The older names of `commands.allow` and `commands.deny`.
    pub allow_commands: Vec<String>,
    pub deny_commands: Vec<String>,
    pub browser: crate::browser::NodeRouting,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct NodeCommands {
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pairing {
    pub auto_approve_local: Option<bool>,
}

/// An address, or a range of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Network(IpNet);

impl<'de> Deserialize<'de> for Network {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let network = text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from));
        network.map(Self).map_err(|_| D::Error::custom("expected an IP address, or a range such as \"10.0.0.0/24\""))
    }
}

impl Gateway {
    pub fn is_remote(&self) -> bool {
        self.mode == Mode::Remote
    }

    pub fn port(&self) -> u16 {
        self.port.unwrap_or(openclaw_protocol::handshake::DEFAULT_PORT)
    }

    pub fn address(&self) -> IpAddr {
        match (self.bind, self.custom_bind_host) {
            (Bind::Lan, _) => Ipv4Addr::UNSPECIFIED.into(),
            (Bind::Custom, Some(address)) => address,
            _ => Ipv4Addr::LOCALHOST.into(),
        }
    }

    pub fn trusts_proxy(&self, address: IpAddr) -> bool {
        self.trusted_proxies.iter().any(|network| network.0.contains(&address))
    }
}

impl Auth {
    pub fn mode(&self) -> AuthMode {
        let only_password = self.password.is_some() && self.token.is_none();
        self.mode.unwrap_or(if only_password { AuthMode::Password } else { AuthMode::Token })
    }

    /// The shared secret of this mode. Behind a trusted proxy it serves the machine's own command line.
    pub fn secret(&self) -> Option<&Secret> {
        match self.mode() {
            AuthMode::Token => self.token.as_ref(),
            AuthMode::Password => self.password.as_ref(),
            AuthMode::TrustedProxy => self.password.as_ref().or(self.token.as_ref()),
            AuthMode::None => None,
        }
    }
}
