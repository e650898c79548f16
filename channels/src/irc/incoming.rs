//! Turns a `PRIVMSG` into a message.

use chrono::DateTime;

use super::{
    config::Config,
    identity::Identity,
    line::{self, Line},
};
use crate::{Chat, ChatKind, Message, Sender};

pub fn message(line: &Line, me: &str, config: &Config) -> Option<Message> {
    // A batch of messages is history that a server or bouncer plays back, where an old "allow" must not count again.
    if line.tag("batch").is_some() || line.nick().eq_ignore_ascii_case(me) || config.is_service(line.nick()) {
        return None;
    }
    let mut identities = Identity::of_sender(line).into_iter().map(|identity| identity.to_string());
    let sender = Sender {
        id: identities.next()?,
        aliases: identities.collect(),
        name: line.nick().to_owned(),
        is_bot: line.tag("bot").is_some(),
        ..Sender::default()
    };
    let (kind, id) = match line.param(0) {
        target if target.eq_ignore_ascii_case(me) => (ChatKind::Direct, sender.id.clone()),
        target if line::is_channel(target) => (ChatKind::Group, target.to_ascii_lowercase()),
        // To a channel's operators, or to the whole network.
        _ => return None,
    };
    let text = match line.param(1).strip_prefix('\x01') {
        // Every other CTCP request goes unanswered.
        Some(request) => format!("* {} {}", sender.name, request.strip_prefix("ACTION ")?),
        None => line.param(1).to_owned(),
    };
    let text = without_formatting(&text);
    let mentioned = text.split(|c| !line::is_nick_char(c)).any(|word| word.eq_ignore_ascii_case(me));
    let text = without_address(text.trim(), me).to_owned();
    let id_given = line.tag("msgid").filter(|id| !id.is_empty());
    (mentioned || !text.is_empty()).then(|| Message {
        id: id_given.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned),
        chat: Chat { kind, id, thread: None },
        sender,
        text,
        mentioned,
        sent_at: line.tag("time").and_then(|time| Some(DateTime::parse_from_rfc3339(time).ok()?.timestamp_millis())),
        ..Message::default()
    })
}

/// Takes off a leading `me:`, `me,` or `@me`.
fn without_address<'a>(text: &'a str, me: &str) -> &'a str {
    let bare = text.strip_prefix('@').unwrap_or(text);
    let (name, rest) = bare.split_at(bare.find(|c| !line::is_nick_char(c)).unwrap_or(bare.len()));
    let rest = rest.strip_prefix([':', ',']).or((bare != text || rest.starts_with(" /")).then_some(rest));
    rest.filter(|_| name.eq_ignore_ascii_case(me)).map_or(text, str::trim_start)
}

fn without_formatting(text: &str) -> String {
    let mut plain = String::new();
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        match c {
            '\x03' => rest = after_colours(rest, 2, u8::is_ascii_digit),
            '\x04' => rest = after_colours(rest, 6, u8::is_ascii_hexdigit),
            c if c.is_control() && c != '\t' => {}
            c => plain.push(c),
        }
    }
    plain
}

/// Skips a colour of up to `width` digits, and a second one after a comma.
fn after_colours(text: &str, width: usize, is_digit: fn(&u8) -> bool) -> &str {
    let digits = |text: &str| text.bytes().take(width).take_while(is_digit).count();
    let rest = &text[digits(text)..];
    match rest.strip_prefix(',') {
        Some(second) if digits(text) > 0 && digits(second) > 0 => &second[digits(second)..],
        _ => rest,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heard(line: &str) -> Option<Message> {
        message(&Line::parse(line), "claw", &Config::default())
    }

    #[test]
    fn text_is_as_typed() {
        for (typed, text, mentioned) in [
            ("Claw: hello", "hello", true),
            ("@claw hello", "hello", true),
            ("claw /status", "/status", true),
            (" /status", "/status", false),
            ("claw is slow", "claw is slow", true),
            ("claw_: clawed", "claw_: clawed", false),
            ("\x02a\x02 \x0304,12b\x03, \x03123 \x04ff00ffé", "a b, 3 é", false),
            ("\x01ACTION pokes claw\x01", "* al pokes claw", true),
        ] {
            let message = heard(&format!(":al!a@host PRIVMSG #Room :{typed}")).unwrap();
            assert_eq!((&*message.text, message.mentioned, &*message.chat.id), (text, mentioned, "#room"));
        }
    }

    #[test]
    fn a_direct_chat_belongs_to_an_identity() {
        let message = heard("@account=Al;msgid=7 :Al_!a@Host PRIVMSG CLAW :hi").unwrap();
        assert_eq!(message.chat, Chat { kind: ChatKind::Direct, id: "account:al".into(), thread: None });
        assert_eq!((&*message.id, message.sender.aliases), ("7", vec!["al_!a@host".to_owned()]));
        assert_eq!(heard("@+account=al :al!a@host PRIVMSG claw :hi").unwrap().sender.id, "al!a@host");
    }

    #[test]
    fn the_time_is_the_servers_or_none() {
        for (tags, sent_at) in
            [("@time=2023-11-14T22:13:20.123Z ", Some(1_700_000_000_123)), ("@time=now ", None), ("", None)]
        {
            assert_eq!(heard(&format!("{tags}:al!a@host PRIVMSG claw :hi")).unwrap().sent_at, sent_at);
        }
    }

    #[test]
    fn some_lines_are_nobodys_message() {
        for line in [
            ":irc.example.org PRIVMSG claw :hi",
            ":claw!c@host PRIVMSG #room :hi",
            ":NickServ!s@services PRIVMSG claw :hi",
            ":al!a@host PRIVMSG @#room :hi",
            ":al!a@host PRIVMSG $* :hi",
            ":al!a@host PRIVMSG claw :\x01VERSION\x01",
            ":al!a@host PRIVMSG claw",
            "@batch=1 :al!a@host PRIVMSG #room :allow",
        ] {
            assert_eq!(heard(line), None, "{line}");
        }
    }
}
