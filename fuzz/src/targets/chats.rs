//! What goes to chat platforms, and what comes from them.

use futures_util::FutureExt;
use mail_parser::MessageParser;
use openclaw_channels::format::{code_block, literal, render};
use openclaw_channels::{Limit, Markup, Text, Unit};

use super::choose;
use crate::email::dialogue::Dialogue;
use crate::feishu::frame::Frame;
use crate::irc::line::Line;
use crate::mail::{nesting, proof};
use crate::{email, irc, people, signal, slack};

pub fn markdown(markdown: &str) {
    use Markup::*;
    let markups = [Plain, TelegramHtml, MatrixHtml, Discord, SlackMrkdwn, WhatsApp, GoogleChat, Irc];
    let (markup, _) = choose(&markups, markdown.as_bytes());
    let unit = [Unit::Bytes, Unit::Chars, Unit::Utf16][markdown.len() % 3];
    let limit = Limit { length: 64 + markdown.len() % 100, unit };
    for Text { plain, formatted } in render(markdown, markup, limit) {
        assert!(!plain.trim().is_empty());
        assert!(!plain.contains("@everyone"), "{plain:?}");
        let wire = formatted.as_ref().unwrap_or(&plain);
        assert!(unit.measure(&plain).max(unit.measure(wire)) <= limit.length, "{wire:?}");
        if matches!(markup, TelegramHtml | MatrixHtml) && formatted.is_some() {
            assert_tags_pair_up(wire);
            let (text, styles) = signal::styles::from_html(wire);
            for style in styles {
                let end: usize = style.split(':').take(2).map(|number| number.parse::<usize>().unwrap()).sum();
                assert!(end <= text.encode_utf16().count());
            }
        }
    }

    let letters = |text: &str| text.replace(|it: char| !it.is_ascii_graphic(), "");
    for quoted in [literal(markdown.trim_start()), code_block(markdown)] {
        let shown: String = render(&quoted, Plain, limit).into_iter().map(|text| text.plain).collect();
        assert_eq!(letters(&shown), letters(markdown), "quoted text is shown as it is");
    }
}

fn assert_tags_pair_up(html: &str) {
    let mut open = Vec::new();
    for tag in html.split('<').skip(1).filter_map(|rest| rest.split(['>', ' ']).next()).filter(|tag| *tag != "br") {
        match tag.strip_prefix('/') {
            Some(name) => assert_eq!(open.pop(), Some(name), "{html:?}"),
            None => open.push(tag),
        }
    }
    assert!(open.is_empty(), "{html:?}");
}

pub fn text(text: &str) {
    slack::text::typed(text, "U1");
    assert_eq!(slack::text::typed(&slack::text::escape(text), "U1"), (text.trim().to_owned(), false));
    assert!(text.ends_with(people::addressed(text, &["claw".into(), "İé".into()]).1));
    for read in [people::phone_number, people::mail_address] {
        if let Some(name) = read(text) {
            assert!(name.bytes().all(|byte| byte.is_ascii_graphic() && !b"<>,;\"".contains(&byte)));
            assert_eq!(read(&name), Some(name));
        }
    }
    for is_reply in [false, true] {
        assert!(email::words::own(text, is_reply).lines().all(|line| text.contains(line)));
    }
}

pub fn irc(text: &str) {
    if let Some(message) = irc::incoming::message(&Line::parse(text), "claw", &irc::config::Config::default()) {
        assert!(!message.text.contains(|it: char| it.is_control() && it != '\t'));
    }
    for formatted in [None, Some(text.to_owned())] {
        for line in irc::outgoing::lines("#room", &Text { plain: text.into(), formatted }, 400) {
            assert!(400 + line.len() + 2 <= 512 && !line.contains(['\r', '\n', '\0', '\x01']), "{line:?}");
            let read = Line::parse(&line);
            assert_eq!((read.command.as_str(), read.param(0), read.params().len()), ("PRIVMSG", "#room", 2));
        }
    }
}

pub fn mail(raw: &[u8]) {
    let passes = |raw: &[u8]| {
        let flat = nesting::unnested(raw).ok()?;
        let mail = MessageParser::default().parse(&flat)?;
        assert!(mail.parts.iter().all(|part| !part.is_message()), "a mail inside a mail was parsed");
        proof::sole_sender(&mail);
        Some(proof::passed_dmarc(&mail, &["mx.test"], "example.test"))
    };
    passes(raw);
    let failed = b"Authentication-Results: mx.test; dmarc=fail header.from=example.test\r\n";
    assert_ne!(passes(&[failed, raw].concat()), Some(true), "the sender's headers outrank the server's");
}

pub fn smtp(reply: &[u8]) {
    let mut dialogue = Dialogue(tokio::io::BufReader::new(tokio::io::join(reply, tokio::io::sink())));
    match dialogue.hear().now_or_never().unwrap() {
        Ok(text) => {
            let last = reply.split(|byte| *byte == b'\n').nth(text.lines().count() - 1).unwrap();
            assert!(matches!(last[0], b'2' | b'3'));
        }
        Err(error) => assert!(!error.message.contains(char::is_control)),
    }
}

pub fn feishu_frame(bytes: &[u8]) {
    let Some(frame) = Frame::decode(bytes) else { return };
    let kind = frame.header("type");
    let answer = Frame::decode(&frame.acknowledgement(std::time::Duration::ZERO, "{}".into())).unwrap();
    assert_eq!((answer.header("type"), answer.payload()), (kind, &b"{}"[..]));
}
