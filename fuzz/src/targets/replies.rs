//! What happens to a reply or a command's output on its way to a person.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use serde_json::Map;

use super::{choose, first_line};
use crate::delivery::silence::without_silence;
use crate::inbox::Envelope;
use crate::media::markers;
use crate::media::spoken::speakable;
use crate::schedule::checklist::{is_blank, news};
use crate::text::{Ends, head_and_tail};
use crate::tui::draw::{markdown::markdown, text};
use crate::{redact, untrusted};

pub fn markers(reply: &str) {
    let marked = markers::parse(reply);
    assert!(marked.text.len() + marked.spoken.len() <= reply.len());
    assert!(marked.files.len() <= reply.matches("MEDIA:").count());
    let quoted = markers::parse(&openclaw_channels::format::code_block(reply));
    assert!(quoted.files.is_empty() && !quoted.asks_for_speech && !quoted.as_voice, "code is only text");
}

pub fn output(input: &[u8]) {
    let (piece, bytes) = choose(&[1, 2, 3, 7, 50], input);
    let (mut ends, mut at_once, mut offset, mut followed) = (Ends::new(64), Ends::new(64), 0, String::new());
    at_once.push(bytes);
    for piece in bytes.chunks(piece) {
        ends.push(piece);
        let (more, end) = ends.since(offset);
        assert!((offset..=ends.total()).contains(&end));
        (offset, followed) = (end, followed + &more);
    }
    assert_eq!(ends.into_text(), at_once.into_text());
    let Ok(text) = str::from_utf8(bytes) else { return };
    assert!(piece > 7 || followed == text, "a reader that keeps up loses nothing");
    assert!(head_and_tail(text, piece).chars().count() <= piece);
}

pub fn redaction(text: &str) {
    // One holds another, two overlap, and one overlaps itself. Only they have these letters.
    const SECRETS: [&str; 4] = ["QWQWQWQW", "XYZ-XYZ-Ü", "U:XYZ-XYZ-Ü@VVV", "VVV/KKKKJ"];
    SECRETS.into_iter().for_each(redact::remember);
    let masked = redact::text(text);
    let is_secret = |at: usize| {
        let covers = |secret: &&str| {
            (at.saturating_sub(secret.len() - 1)..=at)
                .any(|start| text.as_bytes()[start..].starts_with(secret.as_bytes()))
        };
        SECRETS.iter().any(covers)
    };
    let public: String = text.char_indices().filter(|(at, _)| !is_secret(*at)).map(|(_, letter)| letter).collect();
    let capitals = |text: &str| text.replace(|it: char| !it.is_uppercase(), "");
    assert_eq!(capitals(&masked), capitals(&public), "a part of a secret survives");
    for (at, _) in text.char_indices().take(64) {
        assert!(masked.starts_with(&redact::so_far(&text[..at])), "the stream showed more than the whole does");
    }
}

/// The length of the first line is the width of the screen.
pub fn terminal(input: &str) {
    let (ruler, source) = first_line(input);
    assert!(source.contains(['\x1b', '\r']) || text::plain_output(source) == source.trim_end());
    let width = ruler.len().clamp(1, 100);
    for row in markdown(source, width) {
        let mut screen = Buffer::empty(Rect::new(0, 0, width as u16, 1));
        text::paint(&mut screen, 0, &row, true);
        for cell in screen.content() {
            let ours = ["\x1b[2X", "\x1b]8;id=tui;", "\x1b]8;;", "\x1b\\"];
            let rest = ours.iter().fold(cell.symbol().to_owned(), |symbol, code| symbol.replace(code, ""));
            assert!(!rest.contains(char::is_control), "{rest:?} steers the terminal");
        }
    }
}

pub fn untrusted(foreign: &str) {
    let context = Map::from_iter([(foreign.to_owned(), foreign.into())]);
    let envelope = Envelope { text: "mine".into(), context, images: Vec::new() };
    let prompt = untrusted::prompt([&envelope, &envelope]).text;
    assert_eq!(untrusted::own_words(&untrusted::prompt([&envelope]).text), "mine");
    assert!(untrusted::own_lines(prompt.lines()).filter(|line| !line.is_empty()).eq(["mine", "mine"]));
}

/// The words that keep a reply from being delivered, or a heartbeat from running.
pub fn verdict_words(reply: &str) {
    assert!(reply.starts_with(without_silence(reply)) && reply.contains(news(reply)));
    assert!(reply.contains("NO_REPLY") || without_silence(reply) == reply.trim_end());
    assert!(reply.contains("HEARTBEAT_OK") || news(reply) == reply);
    assert!(!is_blank(&format!("{reply}\ncheck the mail")), "a task was hidden");
}

pub fn speech(markdown: &str) {
    let words = speakable(markdown);
    assert!(markdown.contains('&') || words.chars().all(|it| markdown.contains(it) || " \n\u{fffd}".contains(it)));
    assert_eq!(speakable(&openclaw_channels::format::code_block(markdown)), "", "code is read aloud");
}
