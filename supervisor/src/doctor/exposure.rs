//! Who can reach the gateway and the agents, beyond their owner.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use openclaw_channels::config::{DmPolicy, GroupPolicy};
use openclaw_node::doctor::Finding;
use openclaw_policies::{ApprovalsFile, Ask, Security};

use super::approvers::policy;
use crate::config::{AuthMode, Settings};
use crate::gateway::tls;

const MIN_SECRET_CHARS: usize = 16;
/// Addresses that are kept for examples. A list of proxies that holds one holds the internet.
const STRANGERS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::new(203, 0, 113, 1)), IpAddr::V6(Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1))];

pub fn check(settings: &Settings, grants: &ApprovalsFile) -> Vec<Finding> {
    let mut findings = vec![listener(settings)];
    findings.extend(sign_in(settings).into_iter().flatten());
    for (id, account) in &settings.chats.accounts {
        let (own, section) = (&account.settings, format!("channels.{}", id.channel));
        if own.dm_policy != DmPolicy::Disabled && own.allow_from.0.iter().any(|entry| entry == "*") {
            findings.push(Finding::warning(
                format!("Anyone can write to {id}, as a guest and at your cost."),
                format!("Take \"*\" out of {section}.allowFrom, and set its dmPolicy to \"pairing\"."),
            ));
        }
        if own.group_policy == GroupPolicy::Open {
            findings.push(Finding::warning(
                format!("Anyone in a group with {id} can give it work, as a guest and at your cost."),
                format!("Set {section}.groupPolicy to \"allowlist\", and list your groups."),
            ));
        }
    }
    for agent in settings.agents.values() {
        let policy = policy(settings, agent, grants);
        if policy.security() == Security::Full && policy.ask() != Ask::Always {
            findings.push(Finding::warning(
                format!("Agent {} runs commands unasked, with only the sandbox to stop them.", agent.id),
                "Unless you mean that, set tools.exec.security to \"allowlist\".",
            ));
        }
    }
    findings
}

fn listener(settings: &Settings) -> Finding {
    let gateway = &settings.config.gateway;
    let (address, port, own) = (gateway.address(), gateway.port(), &gateway.tls);
    // Loading a certificate that we generate would make it.
    let is_supplied = own.cert_path.is_some() || own.key_path.is_some() || own.auto_generate == Some(false);
    if is_supplied && let Err(error) = tls::load(settings) {
        return Finding::error(format!("{error:#}"), "Correct certPath and keyPath, or remove both to have one made.");
    }
    let place = if address.is_unspecified() { "every address".to_owned() } else { address.to_string() };
    let in_the_clear = format!("The gateway listens on {place}, port {port}, without TLS");
    let fix = "Set gateway.tls.enabled to true, or gateway.bind to \"loopback\" behind a proxy that ends TLS.";
    match (address.is_loopback(), own.enabled, gateway.trusted_proxies.is_empty()) {
        (true, ..) => Finding::ok(format!("The gateway listens only on this machine, at port {port}.")),
        (false, true, _) => Finding::ok(format!("The gateway listens on {place}, port {port}, with TLS.")),
        (false, false, false) => Finding::warning(format!("{in_the_clear}, so clients can go round the proxy."), fix),
        (false, false, true) => Finding::error(format!("{in_the_clear}, so its token can be overheard."), fix),
    }
}

fn sign_in(settings: &Settings) -> [Option<Finding>; 5] {
    let gateway = &settings.config.gateway;
    let auth = &gateway.auth;
    let is_short = auth.secret().is_some_and(|secret| secret.expose().chars().count() < MIN_SECRET_CHARS);
    [
        (auth.mode() == AuthMode::None).then(|| {
            Finding::warning(
                "gateway.auth.mode is \"none\", so every user and program on this machine can approve commands.",
                "Remove gateway.auth.mode, and a token is made.",
            )
        }),
        is_short.then(|| {
            Finding::warning(
                format!("The gateway's token or password has fewer than {MIN_SECRET_CHARS} characters."),
                "Choose a longer one, or remove it, and a token is made.",
            )
        }),
        STRANGERS.into_iter().any(|address| gateway.trusts_proxy(address)).then(|| {
            Finding::error(
                "gateway.trustedProxies takes in the whole internet, so any client can say who it is.",
                "List only your proxy's address there.",
            )
        }),
        (auth.mode() == AuthMode::TrustedProxy && auth.trusted_proxy.allow_users.is_empty()).then(|| {
            Finding::warning(
                "Everyone whom the proxy admits can use the gateway.",
                "List your own users in gateway.auth.trustedProxy.allowUsers.",
            )
        }),
        gateway.control_ui.allowed_origins.iter().any(|origin| origin == "*").then(|| {
            Finding::warning(
                "Any site that is open in your browser can try to sign in to the gateway.",
                "Take \"*\" out of gateway.controlUi.allowedOrigins.",
            )
        }),
    ]
}
