//! Where a request really comes from: directly, through a trusted proxy, or from a web page.

use std::net::{IpAddr, SocketAddr};

use axum::http::{HeaderMap, Uri, header};
use openclaw_protocol::{ErrorCode, WireError};
use serde_json::json;

use crate::config::Gateway;

pub struct Peer {
    /// The client's own address, behind any trusted proxy.
    pub address: IpAddr,
    /// The other end of the socket.
    pub hop: IpAddr,
    /// On this machine, with no proxy between.
    pub is_local: bool,
    pub headers: HeaderMap,
}

impl Peer {
    /// An unknown proxy is refused: on loopback it would make the whole internet look local.
    pub fn identify(settings: &Gateway, socket: SocketAddr, headers: HeaderMap) -> Result<Self, WireError> {
        let hop = socket.ip().to_canonical();
        let forwarded = headers.keys().any(|name| {
            ["forwarded", "x-real-ip"].contains(&name.as_str()) || name.as_str().starts_with("x-forwarded-")
        });
        if forwarded && !settings.trusts_proxy(hop) {
            let message = format!("forwarding headers came from {hop}, which is not in gateway.trustedProxies");
            return Err(WireError::new(ErrorCode::Forbidden, message));
        }
        // Each proxy appends whom it heard from, so only the end of the chain can be believed.
        let chain =
            headers.get_all("x-forwarded-for").iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
        // Some proxies add the port.
        let read = |entry: &str| entry.parse().ok().or_else(|| entry.parse::<SocketAddr>().ok().map(|it| it.ip()));
        let hops = chain.rev().map_while(|entry| read(entry.trim())).map(|address: IpAddr| address.to_canonical());
        let address = { hops }.find(|&address| !settings.trusts_proxy(address)).unwrap_or(hop);
        Ok(Self { address, hop, is_local: hop.is_loopback() && !forwarded, headers })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim).filter(|value| !value.is_empty())
    }

    pub fn bearer(&self) -> Option<&str> {
        let (scheme, token) = self.header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// A page passes if it is listed, or is our own under a name that no other site can rebind to us.
    pub fn check_origin(&self, settings: &Gateway) -> Result<(), WireError> {
        if !self.headers.contains_key(header::ORIGIN) {
            return Ok(());
        }
        let origin = self.header("origin").unwrap_or_default();
        let listed =
            |allowed: &String| allowed == "*" || allowed.trim().trim_end_matches('/').eq_ignore_ascii_case(origin);
        let ours = origin.parse::<Uri>().ok().and_then(|uri| uri.into_parts().authority).is_some_and(|authority| {
            let is_address = authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
            (is_address || authority.host() == "localhost" || origin.starts_with("https://"))
                && self.header("host") == Some(authority.as_str())
        });
        if ours || settings.control_ui.allowed_origins.iter().any(listed) {
            return Ok(());
        }
        Err(WireError::invalid(format!("origin not allowed: add {origin:?} to gateway.controlUi.allowedOrigins"))
            .with_details(json!({"code": "CONTROL_UI_ORIGIN_NOT_ALLOWED"})))
    }
}
