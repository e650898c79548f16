//! Announces the gateway on the local network by mDNS, as OpenClaw's apps expect. A hint only: it pairs nothing.

use anyhow::{Result, ensure};
use mdns_sd::{IfKind, ServiceDaemon, ServiceInfo};
use serde::Deserialize;

use super::door::Door;

const SERVICE: &str = "_openclaw-gw._tcp.local.";

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct DiscoverySettings {
    mdns: Mdns,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Mdns {
    mode: Mode,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Off,
    /// OpenClaw's `full` adds paths and an SSH port, which we do not tell.
    #[serde(alias = "full")]
    Minimal,
}

/// Announces until it is dropped.
pub struct Beacon(ServiceDaemon);

impl Beacon {
    pub fn start(settings: &DiscoverySettings, door: &Door) -> Option<Self> {
        (settings.mdns.mode != Mode::Off).then_some(())?;
        Self::announce(door).inspect_err(|error| tracing::warn!("discovery.mdns is not in effect: {error:#}")).ok()?
    }

    fn announce(door: &Door) -> Result<Option<Self>> {
        let Some(address) = door.address else { return Ok(None) };
        ensure!(!address.ip().is_loopback(), "the gateway listens only on loopback");
        let hostname = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        let name: String = hostname.split('.').next().unwrap_or_default().chars().take(40).collect();
        let mut facts = vec![
            ("role", "gateway".to_owned()),
            ("transport", "gateway".to_owned()),
            ("displayName", name.clone()),
            ("lanHost", format!("{name}.local")),
            ("gatewayPort", address.port().to_string()),
        ];
        if let Some(certificate) = door.certificate {
            facts.extend([("gatewayTls", "1".to_owned()), ("gatewayTlsSha256", certificate.to_string())]);
        }
        let beacon = Self(ServiceDaemon::new()?);
        // A host name of our own, as the system's responder defends the machine's.
        let (instance, host) = (format!("{name} (OpenClaw)"), format!("{name}-openclaw.local."));
        let service = if address.ip().is_unspecified() {
            beacon.0.disable_interface(IfKind::IPv6)?;
            ServiceInfo::new(SERVICE, &instance, &host, (), address.port(), &facts[..])?.enable_addr_auto()
        } else {
            ServiceInfo::new(SERVICE, &instance, &host, address.ip(), address.port(), &facts[..])?
        };
        beacon.0.register(service)?;
        Ok(Some(beacon))
    }
}

impl Drop for Beacon {
    fn drop(&mut self) {
        let _ = self.0.shutdown();
    }
}
