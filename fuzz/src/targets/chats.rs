//! What goes to chat platforms, and what comes from them.

use aws_lc_rs::cipher::{AES_256, EncryptingKey, EncryptionContext, UnboundCipherKey};
use futures_util::FutureExt;
use mail_parser::MessageParser;
use openclaw_channels::format::{code_block, literal, render};
use openclaw_channels::{Limit, Markup, Text, Unit};

use super::choose;
use crate::email::dialogue::Dialogue;
use crate::feishu::frame::Frame;
use crate::irc::line::Line;
use crate::mail::{passed_dmarc, sole_sender, unnested};
use crate::web::defuse;
use crate::{email, irc, msteams, people, signal, slack, wecom};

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

    for quoted in [literal(markdown.trim_start()), code_block(markdown)] {
        let shown: String = render(&quoted, Plain, limit).into_iter().map(|text| text.plain).collect();
        assert_eq!(letters(&shown), letters(markdown), "quoted text is shown as it is");
    }
}

fn letters(text: &str) -> String {
    text.replace(|it: char| !it.is_ascii_graphic(), "")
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
    for trigger in ["<at", "<users/", "@all", "<@", "<qqbot-"] {
        let safe = defuse(text, trigger);
        assert!(![" ", ">"].iter().any(|end| safe.to_ascii_lowercase().contains(&format!("{trigger}{end}"))));
        assert_eq!(safe.replace('\u{200b}', ""), text.replace('\u{200b}', ""));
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
        let flat = unnested(raw).ok()?;
        let mail = MessageParser::default().parse(&flat)?;
        assert!(mail.parts.iter().all(|part| !part.is_message()), "a mail inside a mail was parsed");
        sole_sender(&mail);
        Some(passed_dmarc(&mail, &["mx.test"], "example.test"))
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

/// The input is a command that a card shows.
pub fn teams_card(command: &str) {
    let limit = Limit { length: 100_000, unit: Unit::Bytes };
    for text in render(&format!("Run?\n{}", code_block(command)), Markup::MatrixHtml, limit) {
        let card = msteams::card::card(&text, &[]);
        let body = card["content"]["body"].as_array().unwrap();
        assert!(body.len() <= 2 && body[0]["inlines"][0]["text"].as_str().unwrap().trim() == "Run?", "{card}");
        let shown = card["content"]["body"][1]["items"][0]["inlines"][0]["text"].as_str().unwrap_or_default();
        assert_eq!(letters(shown), letters(command), "the card shows another command");
    }
}

/// The input is a file, its key and its name.
pub fn wecom_file(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for key in [&"k".repeat(43), &*text] {
        let plain = wecom::served::decrypt(input.to_vec(), key);
        assert!(plain.is_none_or(|plain| (1..=32).contains(&(input.len() - plain.len()))));
    }
    let padding = 32 - input.len() % 32;
    let mut sealed = [input, &vec![padding as u8; padding]].concat();
    let cipher = EncryptingKey::cbc(UnboundCipherKey::new(&AES_256, &[0; 32]).unwrap()).unwrap();
    cipher.less_safe_encrypt(&mut sealed, EncryptionContext::Iv128([0; 16].into())).unwrap();
    assert_eq!(wecom::served::decrypt(sealed, &"A".repeat(43)).as_deref(), Some(input));

    wecom::served::file_name(&text);
    let escaped: String = text.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let name = |header: String| wecom::served::file_name(&header).unwrap_or_default();
    assert_eq!(name(format!("attachment; filename=x; Filename*=utf-8''{escaped}")), text);
    if !text.contains(['%', '\\', '*']) {
        assert_eq!(name(format!("attachment; filename=\"{}\"; size=1", text.replace('"', "\\\""))), text);
    }
}
