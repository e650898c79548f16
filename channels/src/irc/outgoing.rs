//! Turns a message into `PRIVMSG` lines that arrive whole and mean nothing but text.

use unicode_segmentation::UnicodeSegmentation;

use super::line;
use crate::Text;

/// Bold, italics, underline, strikethrough and monospace: each is turned on and off by the same code.
const STYLES: [char; 5] = ['\x02', '\x1d', '\x1f', '\x1e', '\x11'];
const RESET: char = '\x0f';
/// A line that starts with one has it repeated where it wraps, so that quoted text cannot pose as the bot's own.
const GUTTERS: [&str; 2] = ["│ ", "> "];
const ZERO_WIDTH_SPACE: &str = "\u{200b}";

/// A server cuts a line at 512 bytes after it has put `prefix_bytes` of our address in front.
pub fn lines(target: &str, text: &Text, prefix_bytes: usize) -> Vec<String> {
    let head = format!("PRIVMSG {target} :");
    let room = 512 - prefix_bytes - head.len() - "\r\n".len() - STYLES.len() - ZERO_WIDTH_SPACE.len();
    let is_style = |c| text.formatted.is_some() && (STYLES.contains(&c) || c == RESET);
    let mut lines = Vec::new();
    for line in text.formatted.as_ref().unwrap_or(&text.plain).split(['\r', '\n']) {
        let line = line.replace(|c: char| c.is_control() && c != '\t' && !is_style(c), "");
        let gutter = GUTTERS.into_iter().find(|gutter| line.starts_with(gutter)).unwrap_or_default();
        let (mut rest, mut open) = (&line[gutter.len()..], String::new());
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(cut(rest, room - gutter.len()));
            let visible = piece.replace(is_style, "");
            // Services carry out "!kick" and the like in a channel, with the rights of whoever says it.
            let command = visible.strip_prefix('!').is_some_and(|name| name.starts_with(char::is_alphabetic));
            let guard = if command && gutter.is_empty() && line::is_channel(target) { ZERO_WIDTH_SPACE } else { "" };
            if !visible.trim().is_empty() {
                lines.push(format!("{head}{guard}{gutter}{open}{piece}"));
            }
            for c in piece.chars().filter(|&c| is_style(c)) {
                match c {
                    RESET => open.clear(),
                    c if open.contains(c) => open.retain(|other| other != c),
                    c => open.push(c),
                }
            }
        }
    }
    lines
}

/// Where a piece of at most `room` bytes ends: after a space in its second half, or else between two characters.
fn cut(text: &str, room: usize) -> usize {
    if text.len() <= room {
        return text.len();
    }
    let starts = text.grapheme_indices(true).map(|(at, _)| at);
    let whole = starts.take_while(|&at| at <= room).last().filter(|&at| at > 0);
    let end = whole.unwrap_or_else(|| text.floor_char_boundary(room));
    text[..end].rfind(' ').filter(|&space| space > end / 2).map_or(end, |space| space + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn said(target: &str, plain: &str, formatted: Option<&str>) -> Vec<String> {
        let lines = lines(target, &Text { plain: plain.into(), formatted: formatted.map(Into::into) }, 100);
        assert!(lines.iter().all(|line| 100 + line.len() + 2 <= 512));
        lines.iter().map(|line| line.strip_prefix(&format!("PRIVMSG {target} :")).unwrap().to_owned()).collect()
    }

    #[test]
    fn text_is_never_protocol() {
        assert_eq!(
            said("al", "a\r\nQUIT\rJOIN 0\n\n \n\x01VERSION\x01\0\x02", None),
            ["a", "QUIT", "JOIN 0", "VERSION"]
        );
        assert_eq!(said("al", "", Some("\x02\x01DCC\x02\x03\n\x02\x02")), ["\x02DCC\x02"]);
        assert_eq!(said("#room", "", Some("\x02!op\x02 eve\n!= 1")), ["\u{200b}\x02!op\x02 eve", "!= 1"]);
    }

    #[test]
    fn a_long_line_is_wrapped_whole() {
        let family = "👨‍👩‍👧";
        for text in ["word ".repeat(300), "界".repeat(500), family.repeat(90), format!("e{}", "\u{301}".repeat(900))] {
            assert_eq!(said("al", &text, None).concat(), text);
        }
        assert!(said("al", &"word ".repeat(300), None).iter().all(|line| line.ends_with(' ')));
        assert!(said("al", &family.repeat(90), None).iter().all(|line| line.len() % family.len() == 0));
    }

    #[test]
    fn quoted_text_stays_quoted_after_a_wrap() {
        let lines = said("al", &format!("│ ls{}Folder: /safe", " ".repeat(900)), None);
        assert_eq!(lines.len(), 2);
        assert!(lines.iter().all(|line| line.starts_with("│ ")));
    }

    #[test]
    fn styles_go_on_after_a_wrap() {
        let lines =
            said("#room", "", Some(&format!("\x02\x1d\x1f\x1e\x11{}\x0f{}", "!a".repeat(500), "b".repeat(500))));
        assert!(lines[1].trim_start_matches(ZERO_WIDTH_SPACE).starts_with("\x02\x1d\x1f\x1e\x11"));
        assert!(lines[3].starts_with('b'));
    }
}
