//! Making, listing and revoking the codes that nodes join with.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use openclaw_policies::scopes::Scope;
use openclaw_protocol::WireError;
use openclaw_protocol::dial::Fingerprint;
use openclaw_protocol::invite::JoinCode;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use super::{Call, Methods, NoParams};
use crate::clock;
use crate::nodes::name::check_name;
use crate::nodes::{door, invites, pairing};
use crate::store::Tx;
use crate::store::nodes::{self, Invite};

const SINGLE_USE_SECONDS: u64 = 600;
const MAX_SECONDS: u64 = 3653 * 24 * 3600;

pub fn register(methods: &mut Methods) {
    methods.add("node.invite.create", Scope::Admin, create);
    methods.add_tx("node.invite.list", Scope::Pairing, list);
    methods.add_tx("node.invite.revoke", Scope::Admin, revoke);
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Create {
    name: Option<String>,
    labels: Vec<String>,
    reusable: bool,
    ephemeral: bool,
    ttl_seconds: Option<u64>,
    /// The name under which nodes reach the gateway's own TLS listener.
    host: Option<String>,
    /// The address of a proxy in front of the gateway.
    url: Option<String>,
    tls_fingerprint: Option<Fingerprint>,
    /// Consent to listen beyond loopback.
    open: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Revoke {
    invite_id: String,
    #[serde(default)]
    keep_nodes: bool,
}

async fn create(call: Call, params: Create) -> Result<Value> {
    let invalid = WireError::invalid;
    ensure!(!(params.reusable && params.name.is_some()), invalid("a reusable code cannot give every node one name"));
    let is_sane = params.ttl_seconds.is_none_or(|seconds| (1..=MAX_SECONDS).contains(&seconds));
    ensure!(is_sane, invalid("a code lasts from a second to ten years; a reusable one needs no end"));
    params.name.iter().try_for_each(|name| check_name(name))?;
    pairing::check_labels(&params.labels)?;
    let (urls, tls_fingerprint) = addresses(&call, &params).await?;

    let Create { name, labels, reusable, ephemeral, ttl_seconds, .. } = params;
    let lifetime = ttl_seconds.or((!reusable).then_some(SINGLE_USE_SECONDS)).map(Duration::from_secs);
    let expires_at = lifetime.map(|lifetime| clock::after(clock::now(), lifetime));
    let terms = Invite { name, labels, reusable, ephemeral, expires_at, ..Invite::default() };
    let (invite, bootstrap_token) = call.app.store.run(|tx| invites::create(tx, terms)).await?;

    let mut wire = invites::to_wire(&invite);
    (wire["urls"], wire["tlsFingerprint"]) = (json!(urls), json!(tls_fingerprint));
    let (url, urls) = (urls[0].clone(), if urls.len() > 1 { urls } else { Vec::new() });
    wire["code"] = JoinCode { url, urls, bootstrap_token, expires_at_ms: expires_at, tls_fingerprint }.encode().into();
    Ok(wire)
}

/// At least one address, and the certificate to expect there.
async fn addresses(call: &Call, params: &Create) -> Result<(Vec<String>, Option<Fingerprint>)> {
    if let Some(text) = &params.url {
        ensure!(params.host.is_none(), WireError::invalid("give either a host or a url"));
        let text = text.trim().replacen("https://", "wss://", 1);
        let url = Url::parse(&text)
            .ok()
            .filter(|url| url.scheme() == "wss" || url.scheme() == "ws" && params.tls_fingerprint.is_none());
        let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
        let url = url.ok_or_else(|| WireError::invalid("url: expected an address such as wss://agents.example.com"))?;
        return Ok((vec![url.as_str().trim_end_matches('/').to_owned()], params.tls_fingerprint));
    }
    ensure!(params.tls_fingerprint.is_none(), WireError::invalid("a fingerprint goes with the url of a proxy"));
    let current = || call.app.nodes.door.borrow().clone();
    let plainly = |error: anyhow::Error| WireError::invalid(format!("{error:#}"));
    let port = current().address.map_or(0, |address| address.port());
    let named = params.host.as_deref().map(|host| named_url(host.trim(), port)).transpose()?;
    match current() {
        door if door.is_open() => {}
        door::Door { problem: Some(problem), .. } => bail!(WireError::invalid(problem)),
        _ if params.open => door::open(&call.app).await.map_err(plainly)?,
        door => {
            let is_plain = door.address.is_some_and(|address| !address.ip().is_loopback());
            let message =
                if is_plain { "the gateway does not serve TLS" } else { "the gateway listens only on loopback" };
            bail!(WireError::invalid(message).with_details(json!({"code": "TLS_LISTENER_CLOSED", "port": port})));
        }
    }
    let urls = named.map_or_else(|| current().urls("--host").map_err(plainly), |url| Ok(vec![url]))?;
    Ok((urls, current().certificate))
}

/// `host` may have a port of its own, for one that is forwarded.
fn named_url(host: &str, port: u16) -> Result<String, WireError> {
    if let Ok(address) = host.parse() {
        return Ok(format!("wss://{}", SocketAddr::new(address, port)));
    }
    let with_port = [format!("wss://{host}:{port}"), format!("wss://{host}")];
    let fits = |text: &String| !host.contains(['/', '@', '?', '#']) && Url::parse(text).is_ok();
    with_port
        .into_iter()
        .find(fits)
        .ok_or_else(|| WireError::invalid("host: expected a name or address, and maybe a port"))
}

fn list(_: &Call, tx: &Tx, _: NoParams) -> Result<Value> {
    Ok(json!({"invites": nodes::invites(tx)?.iter().map(invites::to_wire).collect::<Vec<_>>()}))
}

fn revoke(call: &Call, tx: &Tx, params: Revoke) -> Result<Value> {
    let revoked = invites::revoke(&call.app, tx, params.invite_id.trim(), params.keep_nodes)?;
    Ok(json!({"inviteId": params.invite_id, "revokedNodes": revoked}))
}
