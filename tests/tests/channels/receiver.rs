//! The webhook receiver's own promises, shown through LINE and WhatsApp.

use openclaw_channels::{Action, Chat, ChatKind, ErrorKind, File};
use openclaw_tests::platforms::{Platform, Posting, User::Alice, line::Line, whatsapp_cloud::WhatsAppCloud};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::bare::Bare;
use crate::stage::ALICE;
use crate::webhooks::outcome;

pub fn port(platform: &impl Platform) -> u16 {
    platform.config()["webhookPort"].as_u64().unwrap().try_into().unwrap()
}

/// macOS leaves a connection to a port that is only reserved unanswered.
pub async fn is_open(port: u16) -> bool {
    let connecting = tokio::time::timeout(std::time::Duration::from_secs(2), TcpStream::connect(("127.0.0.1", port)));
    matches!(connecting.await, Ok(Ok(_)))
}

#[tokio::test]
async fn an_event_is_acknowledged_only_once_it_is_stored() {
    let line = Line::start().await;
    let mut bot = Bare::started(&line, json!({})).await;
    let posting = line.intercept(Alice, ALICE, "kept".into()).unwrap().genuine;
    bot.heard.log().refuse = true;
    assert!(!posting.send().await.is_ok_and(|response| response.status().is_success()));
    assert_eq!(bot.ended().await.message, "the disk is full");
    bot.start().await.unwrap();
    assert_eq!((outcome(&posting).await, &*bot.message().await.text), ((200, true), "kept"));
}

#[tokio::test]
async fn platforms_share_a_port_by_path_until_the_last_one_stops() {
    let (line, whatsapp) = (Line::start().await, WhatsAppCloud::start().await);
    let mut first = Bare::started(&line, json!({})).await;
    let mut second = Bare::started(&whatsapp, json!({"webhookPort": port(&line)})).await;
    assert_eq!(Bare::new(&line, json!({})).start().await.unwrap_err().kind, ErrorKind::Conflict);

    let to_line = line.intercept(Alice, ALICE, "for LINE".into()).unwrap().genuine;
    let url = format!("http://127.0.0.1:{}/whatsapp-cloud", port(&line));
    let to_whatsapp = Posting { url, ..whatsapp.intercept(Alice, ALICE, "for WhatsApp".into()).unwrap().genuine };
    assert_eq!(outcome(&to_line).await, (200, true));
    first.kill().await;
    assert_eq!((outcome(&to_line).await, outcome(&to_whatsapp).await), ((404, false), (200, true)));
    assert_eq!([first.message().await.text, second.message().await.text], ["for LINE", "for WhatsApp"]);
    second.kill().await;
    let is_closed = async || (!is_open(port(&line)).await).then_some(());
    openclaw_tests::eventually("the port to close", is_closed).await;
}

#[tokio::test]
async fn what_is_too_large_too_old_or_no_http_is_refused_and_disturbs_nothing() {
    let line = Line::start().await;
    let bot = Bare::started(&line, json!({})).await;
    let _silent = TcpStream::connect(("127.0.0.1", port(&line))).await.unwrap();
    let mut garbled = TcpStream::connect(("127.0.0.1", port(&line))).await.unwrap();
    garbled.write_all(b"\xff\0 no request\r\n\r\n").await.unwrap();
    let mut answer = [0; 12];
    garbled.read_exact(&mut answer).await.unwrap();
    assert_eq!(&answer, b"HTTP/1.1 400");
    let posting = line.intercept(Alice, ALICE, "unsent".into()).unwrap().genuine;
    assert_eq!(outcome(&Posting { body: " ".repeat((1 << 20) + 1), ..posting }).await, (413, false));

    let (source, message) =
        (json!({"type": "user", "userId": "U1"}), json!({"id": "1", "type": "text", "text": "old"}));
    line.deliver(json!({"events": [{"type": "message", "timestamp": 1_700_000_000_000_u64, "source": source, "message": message}]}));
    line.deliver(json!(["of a shape that is not known"]));
    line.say(Alice, ALICE, "new".into()).await;
    assert_eq!(bot.message().await.text, "new");
}

#[tokio::test]
async fn a_link_serves_its_own_file_as_a_download_until_it_expires() {
    let line = Line::start().await;
    let bot = Bare::started(&line, json!({})).await;
    let chat = Chat { kind: ChatKind::Direct, id: line.sender_id(Alice), thread: None };
    let file = File { name: "../a page.html".into(), mime: "text/html".into(), bytes: b"<p>".into() };
    bot.perform(Action::Upload { chat, file, key: "a".into() }).await.unwrap();
    let link = line.shown(ALICE).await.remove(0).text;
    let response = reqwest::get(&link).await.unwrap();
    assert_eq!(response.headers()["content-disposition"], "attachment");
    assert_eq!(response.text().await.unwrap(), "<p>");

    let (shelf, _) = link.split_once("/files/").unwrap();
    std::fs::write(bot.setup.state_dir.join("private.bin"), "private").unwrap();
    for name in [&format!("{}.bin", "0".repeat(32)), "..%2Fprivate.bin", ""] {
        assert_eq!(reqwest::get(format!("{shelf}/files/{name}/x")).await.unwrap().status(), 404, "{name}");
    }
    let stored = std::fs::read_dir(bot.setup.state_dir.join("files")).unwrap().next().unwrap().unwrap().path();
    std::fs::File::open(stored).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(reqwest::get(&link).await.unwrap().status(), 404);
}
