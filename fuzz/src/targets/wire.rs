//! What crosses the gateway's socket.

use futures_util::FutureExt;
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
