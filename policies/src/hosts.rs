//! Which hosts an agent may connect to.

use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;
use std::sync::LazyLock;

use ipnet::IpNet;
use serde::Deserialize;

use crate::display::quote;
use crate::{Rule, Verdict};

/// Loopback, private, shared, link-local, documentation, multicast and reserved ranges, and Azure's platform address.
/// IPv6 needs fewer, since only `2000::/3` is public at all.
static SPECIAL: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
     192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
     ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20"
        .split_whitespace()
        .map(|range| range.parse().expect("a valid range"))
        .collect()
});

/// A list such as `sandbox.hosts`. Ask [`check_name`](Self::check_name) before resolving a name, since a lookup
/// already carries data out, and [`check_address`](Self::check_address) for the address that is then dialled.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct HostRules(Vec<HostEntry>);

/// `name`, `*.suffix`, `*`, an address or a CIDR range. All but a range may end in `:port`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct HostEntry {
    target: Target,
    port: Option<u16>,
}

#[derive(Clone, Debug, PartialEq)]
enum Target {
    Name(String),
    /// With its leading dot.
    Suffix(String),
    AnyPublic,
    Range(IpNet),
}

enum Host {
    Name(String),
    Address(IpAddr),
}

impl HostRules {
    /// Listed: allow. Unknown and public: ask. Local or private without an entry, or malformed: deny.
    pub fn check_name(&self, host: &str, port: u16) -> Verdict {
        let Some(parsed) = parse_host(host) else {
            return Verdict::deny(Rule::Host, host, format!("{} is not a host name or an address", quote(host)));
        };
        let listed = match &parsed {
            Host::Address(ip) if is_special(*ip) => return self.check_address(host, *ip, port),
            Host::Name(name) if name == "localhost" || name.ends_with(".localhost") => {
                return self.check_address(host, Ipv4Addr::LOCALHOST.into(), port);
            }
            Host::Address(ip) => self.lists_address(*ip, port),
            Host::Name(name) => self.targets(port).any(|target| match target {
                Target::Name(listed) => listed == name,
                Target::Suffix(suffix) => name.ends_with(suffix),
                Target::AnyPublic | Target::Range(_) => false,
            }),
        };
        if listed || self.targets(port).any(|target| *target == Target::AnyPublic) {
            return Verdict::allow(Rule::Host, format!("{} is in sandbox.hosts", quote(host)));
        }
        Verdict::ask(Rule::Host, host, format!("{} (port {port}) is not in sandbox.hosts", quote(host)))
    }

    /// Judges what `host` resolved to, once its name has passed or been approved. A public address is allowed. Any
    /// other needs an entry for the address, or for that exact name: a wildcard is not enough. A name never opens a
    /// link-local address, where cloud machines keep their credentials.
    pub fn check_address(&self, host: &str, ip: IpAddr, port: u16) -> Verdict {
        let ip = embedded_v4(ip);
        if !is_special(ip) {
            return Verdict::allow(Rule::Host, format!("{ip} is a public address"));
        }
        let link_local = match ip {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        };
        let named = matches!(parse_host(host), Some(Host::Name(name))
            if self.targets(port).any(|target| matches!(target, Target::Name(listed) if *listed == name)));
        if named && !link_local || self.lists_address(ip, port) {
            return Verdict::allow(Rule::PrivateAddress, format!("{} is in sandbox.hosts", quote(host)));
        }
        let entry = std::net::SocketAddr::new(ip, port);
        let reason = format!("{} is a local or private address; \"{entry}\" in sandbox.hosts allows it", quote(host));
        Verdict::deny(Rule::PrivateAddress, host, reason)
    }

    fn lists_address(&self, ip: IpAddr, port: u16) -> bool {
        self.targets(port).any(|target| matches!(target, Target::Range(range) if range.contains(&ip)))
    }

    fn targets(&self, port: u16) -> impl Iterator<Item = &Target> {
        self.0.iter().filter(move |entry| entry.port.is_none_or(|only| only == port)).map(|entry| &entry.target)
    }
}

impl FromIterator<HostEntry> for HostRules {
    fn from_iter<I: IntoIterator<Item = HostEntry>>(entries: I) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl IntoIterator for HostRules {
    type Item = HostEntry;
    type IntoIter = std::vec::IntoIter<HostEntry>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl FromStr for HostEntry {
    type Err = String;

    fn from_str(entry: &str) -> Result<Self, String> {
        parse_entry(entry).ok_or_else(|| {
            let forms = "example.com, *.example.com, example.com:8443, 10.0.0.5, [::1]:3000 or 10.0.0.0/8";
            format!("{} is not a host: expected a form such as {forms}, with no scheme or path", quote(entry))
        })
    }
}

impl TryFrom<String> for HostEntry {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        entry.parse()
    }
}

fn parse_entry(entry: &str) -> Option<HostEntry> {
    if let Ok(range) = entry.parse() {
        return Some(HostEntry { target: Target::Range(range), port: None });
    }
    let (host, port) = match entry.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, Some(port.parse().ok().filter(|port| *port != 0)?))
        }
        _ => (entry, None),
    };
    if host == "*" {
        return Some(HostEntry { target: Target::AnyPublic, port });
    }
    let suffix = host.strip_prefix("*.");
    let target = match (parse_host(suffix.unwrap_or(host))?, suffix) {
        (Host::Name(name), Some(_)) => Target::Suffix(format!(".{name}")),
        (Host::Name(name), None) => Target::Name(name),
        (Host::Address(ip), None) => Target::Range(ip.into()),
        (Host::Address(_), Some(_)) => return None,
    };
    Some(HostEntry { target, port })
}

fn parse_host(host: &str) -> Option<Host> {
    let bracketed = host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']'));
    if let Ok(ip) = bracketed.unwrap_or(host).parse() {
        return Some(Host::Address(embedded_v4(ip)));
    }
    let name = host.strip_suffix('.').unwrap_or(host).to_ascii_lowercase();
    let is_label = |label: &str| {
        (1..=63).contains(&label.len()) && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
    };
    if name.len() > 253 || !name.split('.').all(is_label) {
        return None;
    }
    let last = name.rsplit('.').next()?;
    if last.starts_with("0x") || last.bytes().all(|b| b.is_ascii_digit()) {
        return numeric_v4(&name).map(|ip| Host::Address(ip.into()));
    }
    Some(Host::Name(name))
}

/// The spellings of `inet_aton`, which resolvers accept: `2130706433`, `0x7f.1`, `0177.0.0.1`.
fn numeric_v4(name: &str) -> Option<Ipv4Addr> {
    let number = |part: &str| match part.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16).ok(),
        None => u32::from_str_radix(part, if part.starts_with('0') { 8 } else { 10 }).ok(),
    };
    let parts: Vec<u32> = name.split('.').map(number).collect::<Option<_>>()?;
    let (last, leading) = parts.split_last().filter(|_| parts.len() <= 4)?;
    let mut octets = last.to_be_bytes();
    for (octet, part) in octets.iter_mut().zip(leading) {
        *octet = u8::try_from(*part).ok().filter(|_| *octet == 0)?;
    }
    Some(octets.into())
}

/// The IPv4 address that a v4-mapped or NAT64 address reaches.
fn embedded_v4(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from(v6.to_bits() as u32).into()
        }
        ip => ip.to_canonical(),
    }
}

fn is_special(ip: IpAddr) -> bool {
    SPECIAL.iter().any(|range| range.contains(&ip))
}
