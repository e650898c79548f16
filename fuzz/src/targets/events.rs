//! What the platforms say has happened.

use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use crate::commands::syntax::{shell_line, split};
use crate::hooks::mail::{Account, letter};
use crate::{Chat, Event, Message, Sender};
use crate::{dingtalk, discord, email, feishu, googlechat, line, matrix, msteams, qqbot, signal, slack, telegram};
use crate::{wecom, whatsapp_cloud, zalo};

/// Stands in a sample for what a stranger writes.
const WORDS: &str = "WORDS";
/// Each line is a platform's name and an event.
const SAMPLES: [&str; 4] = [
    include_str!("../../seeds/chat_event/a-f"),
    include_str!("../../seeds/chat_event/g-m"),
    include_str!("../../seeds/chat_event/q-s"),
    include_str!("../../seeds/chat_event/t-z"),
];

fn hear(platform: &str, wire: &Value) -> Option<Event> {
    fn read<T: DeserializeOwned>(wire: &Value) -> Option<T> {
        from_value(wire.clone()).ok()
    }
    let said = |message: Option<Message>| Some(Event::Message(Box::new(message?)));
    let typed = |text: String| said(Some(Message { text, ..Message::default() }));
    let is_own = |id: &str| id == "own";
    match platform {
        "dingtalk" => dingtalk::messages::event(wire),
        "discord" => said(read::<discord::events::Post>(wire)?.message(Chat::default(), "1", Some("9"))),
        "feishu" => {
            let content = feishu::content::Content::read("m", wire["type"].as_str()?, &wire["content"].to_string());
            typed(feishu::content::typed(&content.text, wire["mentions"].as_array()?, "ou_1").0)
        }
        "googlechat" => googlechat::events::event(wire, is_own),
        "line" => line::events::event(wire, is_own),
        "matrix" => {
            let (text, me) = (
                wire["body"].as_str()?,
                Sender { id: "@claw:a.test".into(), name: "Claw".into(), ..Sender::default() },
            );
            let is_mentioned = matrix::addressing::mentions(wire, text, &me.id);
            typed(if is_mentioned { matrix::addressing::without_address(text, &me) } else { text }.into())
        }
        "msteams" => msteams::activities::event(wire, msteams::activities::chat(&wire["conversation"])),
        "qqbot" => said(qqbot::messages::message("GROUP_MESSAGE_CREATE", wire)),
        "signal" => signal::envelopes::Reader { number: "+1".into(), uuid: None, takes_attachments: true }.event(wire),
        "slack" if wire["actions"].is_array() => read::<slack::posts::Interaction>(wire)?.press().map(Event::Press),
        "slack" => said(read::<slack::posts::Post>(wire)?.message(Chat::default(), "U1")),
        "telegram" => read::<telegram::updates::Update>(wire)?.event(&read(&json!({"id": 1, "username": "claw"}))?),
        "wecom" => wecom::messages::event(wire),
        "whatsapp" => whatsapp_cloud::events::event(wire, &wire["messages"][0]),
        "zalo" => zalo::updates::event(wire, "Claw"),
        _ => None,
    }
}

fn sample(line: &str) -> Option<(&str, Value)> {
    let (platform, json) = line.split_once(' ')?;
    Some((platform, serde_json::from_str(json).ok()?))
}

pub fn chat_event(input: &str) {
    for (line, (platform, wire)) in input.lines().filter_map(|line| Some((line, sample(line)?))) {
        let Some(event) = hear(platform, &wire) else { continue };
        assert_eq!(from_value::<Event>(json!(event)).unwrap(), event, "it cannot be stored");
        if let Event::Message(message) = event {
            assert!(message.text.len() <= line.len().pow(2), "a name was expanded again");
        }
    }
}

/// The input is what somebody wrote, and goes into a genuine event of each kind.
pub fn chat_words(words: &str) {
    let written = json!(words).to_string();
    for line in SAMPLES.into_iter().flat_map(str::lines).filter(|line| line.contains(WORDS)) {
        let message = |line: &str| match sample(line).map(|(platform, wire)| hear(platform, &wire)).unwrap() {
            Some(Event::Message(message)) => Some(message),
            _ => None,
        };
        let plain = message(line).expect(line);
        assert!(plain.text.contains(WORDS), "{line}");
        let Some(heard) = message(&line.replace(WORDS, &written[1..written.len() - 1])) else { continue };
        assert_eq!((&heard.sender, &heard.chat, &heard.id), (&plain.sender, &plain.chat, &plain.id), "{line}");
        if plain.text.starts_with('[') {
            let is_command = split(&heard.text).0.starts_with('/') || shell_line(heard.text.trim()).is_some();
            assert!(!is_command && heard.mentioned == plain.mentioned, "another's words count as the sender's: {line}");
        }
        if words == words.trim() && !words.contains(['<', '>', '&', '@', '\u{a0}', '\u{fffc}']) {
            assert!(heard.text.contains(words), "plain words were changed: {line}");
        }
    }
}

/// The server's verdict comes first, and the rest is the sender's.
pub fn mail_event(raw: &[u8]) {
    let vouched = b"Authentication-Results: mx.test; dmarc=pass header.from=example.test\r\n";
    let Ok((Event::Message(message), thread)) = email::read(&[vouched, raw].concat()) else { return };
    assert!(message.sender.id.ends_with("@example.test"), "{} passed for another domain", message.sender.id);
    let ids = thread.into_iter().flat_map(|thread| [thread.first, thread.newest]).chain([message.id]);
    assert!({ ids }.all(|id| email::incoming::is_id(&id)), "an id could end a header");
}

pub fn mail_hook(raw: &[u8]) {
    let allowed_senders = vec!["ada@example.test".into(), "@staff.example.test".into()];
    let account = Account { allowed_senders, include_body: None, max_bytes: 101.try_into().ok() };
    let vouched = b"Authentication-Results: mx.test; dmarc=pass header.from=example.test\r\n";
    let Ok(shown) = letter::read(&account, &[vouched, raw].concat()) else { return };
    assert_eq!(shown["from"], "ada@example.test");
    assert!(shown["body"].as_str().is_none_or(|body| body.len() <= 101));
    assert!(shown["subject"].as_str().is_none_or(|subject| !subject.contains(['\r', '\x1b', '\u{202e}'])));
}
