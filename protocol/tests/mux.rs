//! Streams between two multiplexers that are wired back to back.

use std::io::ErrorKind;

use futures_util::FutureExt;
use openclaw_protocol::mux::{Incoming, Mux, Side};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

const WINDOW: usize = 256 << 10;

/// The gateway's end, the node's, and the streams that arrive at either.
fn wired() -> (Mux, Mux, UnboundedReceiver<Incoming>) {
    let (gateway, node) = (Mux::new(Side::Gateway), Mux::new(Side::Node));
    let (arrive, arrivals) = unbounded_channel();
    for (from, to) in [(gateway.clone(), node.clone()), (node.clone(), gateway.clone())] {
        let arrive = arrive.clone();
        tokio::spawn(async move {
            loop {
                if let Some(incoming) = to.receive(&from.next_frame().await).expect("a valid frame") {
                    let _ = arrive.send(incoming);
                }
            }
        });
    }
    (gateway, node, arrivals)
}

#[tokio::test]
async fn a_stalled_stream_holds_one_window_and_delays_no_other() {
    let (gateway, node, mut arrivals) = wired();
    let mut stalled = gateway.open("stalled", Value::Null).unwrap();
    let mut unread = arrivals.recv().await.unwrap().stream;
    stalled.write_all(&vec![1; WINDOW]).await.unwrap();

    let (mut reader, mut writer) = tokio::io::split(node.open("echo", json!({"n": 1})).unwrap());
    let Incoming { name, header, stream } = arrivals.recv().await.unwrap();
    assert_eq!((name.as_str(), header), ("echo", json!({"n": 1})));
    tokio::spawn(async move {
        let (mut from, mut to) = tokio::io::split(stream);
        tokio::io::copy(&mut from, &mut to).await.unwrap();
    });
    let (sent, mut echoed) =
        (std::iter::repeat_with(|| fastrand::u8(..)).take(3 << 20).collect::<Vec<_>>(), Vec::new());
    let write = async {
        writer.write_all(&sent).await?;
        writer.shutdown().await
    };
    tokio::try_join!(write, reader.read_to_end(&mut echoed)).unwrap();
    assert!(sent == echoed);

    assert!(stalled.write(b"x").now_or_never().is_none(), "it wrote past its credit");
    unread.read_exact(&mut vec![0; WINDOW]).await.unwrap();
    stalled.write_all(b"x").await.unwrap();
}

#[tokio::test]
async fn each_way_to_end_can_be_told_from_the_others() {
    let (gateway, node, mut arrivals) = wired();
    let mut pair = async || {
        let (near, mut far) = (gateway.open("s", Value::Null).unwrap(), arrivals.recv().await.unwrap().stream);
        far.write_all(b"last words").await.unwrap();
        (near, far)
    };
    let mut heard = String::new();

    let (mut near, far) = pair().await;
    drop(far);
    near.read_to_string(&mut heard).await.unwrap();
    assert_eq!((heard.as_str(), near.write(b"x").await.unwrap_err().kind()), ("last words", ErrorKind::BrokenPipe));

    let (mut near, far) = pair().await;
    far.reset("not here");
    let error = near.read_to_string(&mut heard).await.unwrap_err();
    assert_eq!((error.kind(), error.to_string().as_str()), (ErrorKind::ConnectionReset, "not here"));

    let (mut near, _far) = pair().await;
    near.read_exact(&mut [0; 4]).await.unwrap();
    gateway.close();
    near.read_exact(&mut [0; 6]).await.unwrap();
    assert_eq!(near.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionAborted);
    assert_eq!(near.write(b"x").await.unwrap_err().kind(), ErrorKind::ConnectionAborted);
    assert_eq!(node.open_streams(), 1);
}

#[tokio::test]
async fn a_peer_that_breaks_the_rules_is_found_out() {
    let frame = |kind: u8, id: u64, payload: &[u8]| [&[kind][..], &id.to_be_bytes(), payload].concat();
    let gateway = Mux::new(Side::Gateway);
    let open = |id| gateway.receive(&frame(1, id, br#"["s", null]"#));
    let held: Vec<_> = (0..1024).map(|n| open(2 * n + 1).unwrap().unwrap()).collect();
    assert!(open(9999).unwrap().is_none());
    assert!(gateway.next_frame().await.ends_with(b"at most 1024 streams"));
    assert!(gateway.receive(&frame(2, 1, &vec![0; WINDOW])).is_ok() && gateway.receive(&frame(4, 3, b"")).is_ok());
    for (what, bytes) in [
        ("past the window", frame(2, 1, b"x")),
        ("after the end", frame(2, 3, b"x")),
        ("credit for nothing", frame(3, 5, &1_u32.to_be_bytes())),
        ("an id in use", frame(1, 1, br#"["s", null]"#)),
        ("an id of the other side's", frame(1, 2, br#"["s", null]"#)),
        ("no greeting", frame(1, 7777, b"{")),
        ("an unknown kind", frame(9, 1, b"")),
        ("too short", vec![2, 0]),
    ] {
        assert!(gateway.receive(&bytes).is_err(), "{what}");
    }
    drop(held);
    assert_eq!(gateway.open_streams(), 0);
}
