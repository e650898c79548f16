//! What crosses the gateway's socket.

use crate::config::Gateway;
use crate::egress::{
    self,
    upstream::{ModelApi, Upstream},
};
use crate::gateway::peer::Peer;
use futures_util::FutureExt;
use hyper::Method;
use hyper::header::{HeaderName, HeaderValue};
use openclaw_protocol::frame::Frame;
use openclaw_protocol::handshake::Connect;
use openclaw_protocol::invite::JoinCode;
use openclaw_protocol::mux::{Mux, Side};
use openclaw_protocol::session_key::{DmScope, PeerKind, SessionKey};
use serde_json::{Value, from_str, from_value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

pub fn frame(text: &str) {
    if let Ok(frame) = from_str::<Frame>(text) {
        let again: Frame = from_str(&frame.to_text()).unwrap();
        assert_eq!(std::mem::discriminant(&again), std::mem::discriminant(&frame));
        if let Frame::Request(request) = frame {
            let _ = from_value::<Connect>(request.params);
        }
    }
    if let Some(code) = JoinCode::decode(text).ok().or_else(|| from_str(text).ok()) {
        let pasted = format!(" \"oc-pair://{}\"\n", code.encode());
        assert_eq!(json!(JoinCode::decode(&pasted).unwrap()), json!(code));
    }
}

/// Each line is a frame from a node.
pub fn mux(input: &[u8]) {
    let mux = Mux::new(Side::Gateway);
    let mut streams = vec![mux.open("ours", Value::Null).unwrap()];
    streams[0].write_all(b"some bytes to grant credit for").now_or_never().unwrap().unwrap();
    for frame in input.split(|byte| *byte == b'\n') {
        let Ok(opened) = mux.receive(frame) else { break };
        streams.extend(opened.map(|incoming| incoming.stream));
    }
    assert_eq!(mux.open_streams(), streams.len());
    mux.close();
    let mut received = Vec::new();
    for mut stream in streams {
        let _ = stream.read_to_end(&mut received).now_or_never().expect("no read waits on a closed link");
    }
    assert!(received.len() <= input.len());
    assert_eq!(mux.open_streams(), 0);
}

/// A key is stored as text, and must come back as itself.
pub fn session_key(text: &str) {
    let keys = [
        SessionKey::parse(text, "main"),
        SessionKey::direct("main", DmScope::PerChannelPeer, "irc", "default", text),
        SessionKey::room("main", "irc", PeerKind::Group, text),
    ];
    for key in keys.into_iter().flatten() {
        for relative in [key.parent(), key.thread(text).ok(), Some(key.clone())].into_iter().flatten() {
            assert_eq!(relative.agent(), key.agent());
            assert_eq!(from_value::<SessionKey>(json!(relative)).unwrap(), relative);
        }
        assert!(key.topic("1").ok().is_none_or(|topic| topic.parent() == Some(key)));
    }
}

/// The path that an agent asks of its model's stand-in address.
pub fn model_route(path: &str) {
    for api in [ModelApi::Anthropic, ModelApi::OpenAi, ModelApi::Gemini] {
        let upstream = Upstream::new(api, "https://model.test/team/v1?v=1", None, []).unwrap();
        for url in [Method::GET, Method::POST].iter().filter_map(|method| egress::route(&upstream, method, path)) {
            assert_eq!(url.as_str(), format!("https://model.test/team{path}?v=1"), "it was read as another route");
        }
    }
}

/// A stranger's own `X-Forwarded-For`, to which our proxy appends, and after it their `Origin` or `Authorization`.
pub fn peer(input: &str) {
    let (claimed, origin) = super::first_line(input);
    for appended in ["203.0.113.7", "203.0.113.7:5678", "[::ffff:203.0.113.7]:5678"] {
        let values = [
            ("x-forwarded-for", &*format!("{claimed}, {appended}")),
            ("origin", origin),
            ("host", "localhost:1"),
            ("authorization", origin),
        ]
        .map(|(name, value)| Some((HeaderName::from_static(name), value.parse::<HeaderValue>().ok()?)));
        let Some(headers) = values.into_iter().collect() else { return };
        let peer = Peer::identify(&Gateway::default(), ([127, 0, 0, 1], 1).into(), headers).unwrap();
        assert_eq!((peer.address.to_string().as_str(), peer.is_local), ("203.0.113.7", false));
        let offered = origin.trim().get(..7).is_some_and(|start| start.eq_ignore_ascii_case("bearer "));
        assert!(!origin.is_ascii() || peer.bearer() == offered.then(|| origin.trim()[7..].trim()));
        let is_ours = origin.contains("localhost:1")
            && url::Url::parse(origin)
                .ok()
                .is_none_or(|url| url.host_str().is_none_or(|host| host == "localhost" && url.port() == Some(1)));
        assert!(peer.check_origin(&Gateway::default()).is_err() || is_ours, "another site's page was let in");
    }
}
