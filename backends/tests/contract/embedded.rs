//! The embedded loop.

use std::time::Duration;

use openclaw_backends::*;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::mpsc;

use crate::rig::*;

/// Ends a response whose connection then stays open and silent.
const STALL: &str = ": stall\n";

pub fn response(status: u16, body: &str) -> String {
    format!("HTTP/1.1 {status} X\r\nconnection: close\r\nlocation: /elsewhere\r\n\r\n{body}")
}

/// Gives each connection the next response, a byte at a time. Returns its URL and the requests it gets.
pub async fn serve(responses: Vec<String>) -> (String, mpsc::UnboundedReceiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (requests, received) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        for response in responses {
            let mut socket = BufReader::new(listener.accept().await.unwrap().0);
            socket.get_ref().set_nodelay(true).unwrap();
            let mut request = String::new();
            while socket.read_line(&mut request).await.is_ok_and(|length| length > 2) {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
            let length = length.map_or(0, |length| length.parse().unwrap());
            (&mut socket).take(length).read_to_string(&mut request).await.ok();
            requests.send(request).ok();
            for byte in response.bytes() {
                socket.write_u8(byte).await.ok();
                tokio::task::yield_now().await;
            }
            if response.ends_with(STALL) {
                socket.read_u8().await.ok();
            }
        }
    });
    (url, received)
}

fn stream(deltas: &[Value], end: &str) -> String {
    let events =
        deltas.iter().map(|delta| format!(": comment\r\ndata:{}\r\n\r\n", json!({"choices": [{"delta": delta}]})));
    response(200, &format!("{}{end}", events.collect::<String>()))
}

async fn scripted(responses: Vec<String>) -> (Rig, mpsc::UnboundedReceiver<String>) {
    let (base_url, requests) = serve(responses).await;
    let config = json!({"baseUrl": base_url, "apiKey": "dummy-key", "headers": {"X-Team": "t"}, "models": [{"id": "m1", "maxTokens": 77}]});
    let mut rig = Rig::new(Runtime::Embedded);
    rig.spec.endpoint = Some(serde_json::from_value::<ProviderSettings>(config).unwrap().endpoint("m1").unwrap());
    rig.spec.model = Some("m1".into());
    (rig, requests)
}

#[tokio::test]
async fn streams_calls_tools_and_takes_steering() {
    let rig = peer!("node");
    let mut agent = rig.start().await;
    let (end, seen) = say(&mut agent, "RUN: ls").await;
    assert_eq!(
        (end.text.as_str(), seen.streamed.as_str(), end.usage.total_tokens),
        ("RESULT: pong", "RESULT: pong", 30)
    );
    assert_eq!(seen.outline(), ["call exec", "result exec", "text"]);
    assert_eq!(seen.tool_calls[0].2, json!({"command": "ls"}));

    let (end, _) = drive(&mut agent, turn("RUN: ls"), steer_once("change of plan")).await;
    assert_eq!(end.unwrap().text, "ECHO: change of plan");
    drive(&mut agent, with_image("look"), Some).await.0.unwrap();
    assert!(rig.model_saw(&format!("data:image/png;base64,{PIXEL}")).await);

    for (status, kind) in [
        ("401", FailureKind::Auth),
        ("429", FailureKind::RateLimit),
        ("503", FailureKind::Overloaded),
        ("400 overflow", FailureKind::Overflow),
    ] {
        assert_eq!(failure(&mut agent, &format!("FAIL: {status}")).await.kind, kind);
    }
}

#[tokio::test]
async fn a_damaged_history_is_repaired() {
    let rig = peer!("node");
    let call =
        |id| json!({"role": "assistant", "content": [{"type": "toolCall", "id": id, "name": "exec", "arguments": {}}]});
    let result =
        |id, text| json!({"role": "toolResult", "toolCallId": id, "content": [{"type": "text", "text": text}]});
    let history = json!([
        result("cut", "orphan"),
        call("a"), call("b"), {"role": "user", "content": "between"}, result("b", "B"), result("a", "A"),
        {"role": "assistant", "content": []},
        call("a"),
    ]);
    let history = serde_json::from_value(history).unwrap();
    drive(&mut rig.start().await, Turn { history, ..turn("now") }, Some).await.0.unwrap();
    let request = rig.last_request().await;
    let sent = request["messages"].as_array().unwrap().iter().map(|message| {
        let said = message["content"].as_str().or(message["tool_calls"][0]["id"].as_str()).unwrap();
        format!("{} {said}", message["role"].as_str().unwrap())
    });
    let expected = [
        "system Be brief, SYSTEM-ONE.",
        "user [Earlier messages are left out.]",
        "assistant a",
        "tool A",
        "assistant b",
        "tool B",
        "user between",
        "assistant a_2",
        "tool This call was cut off. Whether it took effect is unknown.",
        "user now",
    ];
    assert_eq!(sent.collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn calls_are_pieced_together_and_bad_ones_go_back_to_the_model() {
    let part = |index, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let calls = [
        part(0, "a", "exec", "{\"command\":"),
        part(1, "b", "exec", "{\"cut"),
        part(0, "", "", "\"é😀\"}"),
        part(1, "c", "missing", "{}"),
    ];
    let done = "data: [DONE]\n\n";
    let (rig, mut requests) = scripted(vec![stream(&calls, done), stream(&[json!({"content": "ok"})], done)]).await;
    let (end, seen) = say(&mut rig.start().await, "go").await;
    assert_eq!(end.text, "ok");
    assert_eq!(seen.tool_calls, [("a".into(), "exec".into(), json!({"command": "é😀"}))]);
    let mut outline = seen.outline().split_off(1);
    outline.sort();
    assert_eq!(outline, ["error exec", "error missing", "result exec", "text"]);

    let first = requests.recv().await.unwrap();
    for expected in ["POST /chat/completions ", "authorization: Bearer dummy-key\r", "x-team: t\r", "\"max_tokens\":77"]
    {
        assert!(first.contains(expected), "{expected} in {first}");
    }
    assert!(!requests.recv().await.unwrap().contains("cut"));
}

#[tokio::test]
async fn broken_responses_fail_in_plain_words() {
    let half = [json!({"content": "half"})];
    let cases = [
        (stream(&half, ""), FailureKind::Unreachable, "ended before"),
        (stream(&half, STALL), FailureKind::Unreachable, "timeoutSeconds"),
        (
            stream(&half, "data: {\"error\":{\"code\":429,\"message\":\"slow down\"}}\n\n"),
            FailureKind::RateLimit,
            "slow down",
        ),
        (stream(&half, "data: {oops\n\n"), FailureKind::Unreachable, "broken JSON"),
        (response(307, ""), FailureKind::Other, "redirects are not followed"),
        (response(401, r#"{"error":{"message":"bad key dummy-key"}}"#), FailureKind::Auth, "bad key [secret]"),
        (response(502, "<html>gateway</html>"), FailureKind::Overloaded, "HTTP 502"),
    ];
    for (response, kind, words) in cases {
        let timeout = response.ends_with(STALL).then_some(Duration::from_millis(200));
        let (mut rig, _requests) = scripted(vec![response]).await;
        rig.spec.endpoint.as_mut().unwrap().timeout = timeout;
        let failure = failure(&mut rig.start().await, "go").await;
        assert!(failure.kind == kind && failure.message.contains(words), "{words}: {failure:?}");
    }
}

#[tokio::test]
async fn an_interrupt_keeps_the_text_and_runs_no_further_call() {
    let call = |index| json!({"tool_calls": [{"index": index, "function": {"name": "exec", "arguments": "{}"}}]});
    let responses =
        vec![stream(&[call(0), json!({"content": "half"})], STALL), stream(&[call(0), call(1)], "data: [DONE]\n\n")];
    let (mut rig, _requests) = scripted(responses).await;
    rig.spec.embedded.serial_tools = &["exec"];
    let mut agent = rig.start().await;
    for (text, outline) in [("half", vec!["text"]), ("", vec!["call exec", "error exec", "error exec"])] {
        let (turn, interrupt) = interruptible("go");
        let mut held = Vec::new();
        let (end, seen) = drive(&mut agent, turn, |event| {
            if !matches!(event, TurnEvent::TextDelta(_) | TurnEvent::Tool { .. }) {
                return Some(event);
            }
            interrupt.cancel();
            held.push(event);
            None
        })
        .await;
        assert_eq!(end.unwrap(), TurnEnd { text: text.into(), interrupted: true, ..Default::default() });
        assert_eq!(seen.outline(), outline);
        assert_eq!(held.len(), 1);
    }
}
