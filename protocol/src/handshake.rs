//! The challenge that opens a connection, and the `connect` request that answers it.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The protocol versions that we speak.
pub const VERSIONS: RangeInclusive<u32> = 3..=4;
pub const CHALLENGE_EVENT: &str = "connect.challenge";
pub const DEFAULT_PORT: u16 = 18789;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Challenge {
    pub nonce: String,
    pub ts: i64,
}

/// OpenClaw refuses unknown keys, so absent fields are left out when this is sent.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connect {
    pub min_protocol: u32,
    pub max_protocol: u32,
    pub client: ClientInfo,
    #[serde(default = "operator")]
    pub role: String,
    #[serde(default)]
    pub scopes: Vec<String>,
    #[serde(default)]
    pub caps: Vec<String>,
    /// What a node offers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commands: Vec<String>,
    #[serde(default)]
    pub auth: Credentials,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<DeviceProof>,
}

fn operator() -> String {
    "operator".into()
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientInfo {
    pub id: String,
    pub mode: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub platform: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device_family: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub display_name: Option<String>,
}

/// Not `Debug`, so that it cannot reach a log.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Credentials {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub password: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_token: Option<String>,
    /// From a join code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bootstrap_token: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceProof {
    pub id: String,
    pub public_key: String,
    pub signature: String,
    pub signed_at: i64,
    #[serde(default)]
    pub nonce: String,
}

impl Connect {
    /// An operator's request. Its version range reaches both generations of gateway.
    pub fn operator(client: ClientInfo, scopes: &[&str], auth: Credentials) -> Self {
        Self {
            min_protocol: *VERSIONS.start(),
            max_protocol: *VERSIONS.end(),
            client,
            role: operator(),
            scopes: scopes.iter().map(|&scope| scope.to_owned()).collect(),
            caps: Vec::new(),
            commands: Vec::new(),
            auth,
            device: None,
        }
    }

    /// A node's request. OpenClaw admits nodes under this one client id, and picks their allow list by platform.
    pub fn node(name: &str, caps: Vec<String>, commands: Vec<String>, auth: Credentials) -> Self {
        let client = ClientInfo {
            id: "node-host".into(),
            mode: "node".into(),
            version: env!("CARGO_PKG_VERSION").into(),
            platform: std::env::consts::OS.into(),
            device_family: Some(if cfg!(target_os = "macos") { "Mac" } else { "Linux" }.into()),
            display_name: Some(name.into()),
        };
        Self { role: "node".into(), caps, commands, ..Self::operator(client, &[], auth) }
    }

    /// The newest version that both sides speak.
    pub fn common_version(&self) -> Option<u32> {
        VERSIONS.rev().find(|version| (self.min_protocol..=self.max_protocol).contains(version))
    }
}
