//! Writes styled runs in a platform's dialect.

use super::Mark;
use crate::Markup;

/// Breaks up what a platform would act on, and shows as nothing.
pub const ZERO_WIDTH: char = '\u{200b}';

pub fn write<'a>(runs: impl Iterator<Item = (&'a str, &'a [Mark])>, markup: Markup) -> String {
    let mut writer = Writer { markup, out: String::new(), open: Vec::new(), space: String::new(), label: 0 };
    for (text, marks) in runs {
        writer.run(text, marks);
    }
    writer.switch(&[]);
    match markup {
        // Code is not set apart here, so it gets the same care as prose.
        Markup::Plain | Markup::Irc => {
            defuse_pings(&writer.out).split('\n').map(defuse_command).collect::<Vec<_>>().join("\n")
        }
        _ => defuse_command(&writer.out),
    }
}

struct Writer<'a> {
    markup: Markup,
    out: String,
    open: Vec<&'a Mark>,
    /// White space that is held back, since a marker only counts next to text.
    space: String,
    /// Where the open link's label starts in `out`.
    label: usize,
}

impl<'a> Writer<'a> {
    fn run(&mut self, text: &str, marks: &'a [Mark]) {
        if let Some(Mark::Block(_)) = marks.first() {
            self.switch(marks);
            return self.code(text);
        }
        for (index, line) in text.split('\n').enumerate() {
            if index > 0 {
                // Only HTML carries a style over a line break.
                let carried = self.open.iter().zip(marks).take_while(|(a, b)| self.is_html() && **a == *b).count();
                self.close_to(carried);
                self.space.push('\n');
            }
            let words = line.trim();
            if words.is_empty() {
                self.space.push_str(line);
                continue;
            }
            self.space.push_str(&line[..line.len() - line.trim_start().len()]);
            match marks.split_last() {
                // These have no way to put a backtick in inline code.
                Some((Mark::Code, outer)) if self.is_like_slack() && words.contains('`') => {
                    self.switch(outer);
                    self.prose(words);
                }
                Some((Mark::Code, _)) => {
                    self.switch(marks);
                    self.inline_code(words);
                }
                _ => {
                    self.switch(marks);
                    self.prose(words);
                }
            }
            self.space.push_str(&line[line.trim_end().len()..]);
        }
    }

    fn switch(&mut self, marks: &'a [Mark]) {
        let kept = self.open.iter().zip(marks).take_while(|(a, b)| **a == *b).count();
        self.close_to(kept);
        let mut space = std::mem::take(&mut self.space);
        if self.markup == Markup::MatrixHtml {
            // A block element makes its own gap, and HTML folds indentation away.
            let after_block = self.out.ends_with("</pre>") || self.out.ends_with("</blockquote>");
            if after_block || matches!(marks.get(kept), Some(Mark::Block(_) | Mark::Quote)) {
                space.clear();
            }
            space = space.replace("  ", "\u{a0}\u{a0}").replace('\n', "<br>");
        }
        // A quote's marker comes before the line's indentation.
        if marks.get(kept) == Some(&Mark::Quote) {
            space.truncate(space.rfind('\n').map_or(0, |at| at + 1));
        }
        self.out.push_str(&space);
        for mark in &marks[kept..] {
            let (opener, _) = self.tags(mark);
            // In CommonMark that would be a picture, which a reader's app fetches unasked.
            if opener == "[" && self.out.ends_with('!') {
                self.out.push(ZERO_WIDTH);
            }
            self.out.push_str(&opener);
            self.open.push(mark);
            if let Mark::Link(_) = mark {
                self.label = self.out.len();
            }
        }
    }

    fn close_to(&mut self, depth: usize) {
        for mark in self.open.split_off(depth).into_iter().rev() {
            let shows_address = |address: &str| self.out[self.label..].replace('\\', "") == address;
            match (mark, self.markup) {
                (Mark::Link(address), Markup::Plain | Markup::Irc | Markup::WhatsApp) if shows_address(address) => {}
                // Discord does not take an address as a link's label.
                (Mark::Link(address), Markup::Discord) if shows_address(address) => {
                    self.out.replace_range(self.label - 1.., address);
                }
                _ => {
                    let (_, closer) = self.tags(mark);
                    self.out.push_str(&closer);
                }
            }
        }
    }

    fn tags(&self, mark: &Mark) -> (String, String) {
        use Markup::{Discord, GoogleChat, Irc, MatrixHtml, Plain, SlackMrkdwn, TelegramHtml, WhatsApp};
        let pair = |opener: &str, closer: &str| (opener.to_owned(), closer.to_owned());
        let both = |marker: &str| pair(marker, marker);
        let element = |name: &str| (format!("<{name}>"), format!("</{name}>"));
        match (mark, self.markup) {
            (Mark::Block(language), TelegramHtml | MatrixHtml) if !language.is_empty() => {
                pair(&format!("<pre><code class=\"language-{language}\">"), "</code></pre>")
            }
            (Mark::Block(_), TelegramHtml) => element("pre"),
            (Mark::Block(_), MatrixHtml) => pair("<pre><code>", "</code></pre>"),
            (Mark::Block(language), Discord) => pair(&format!("```{language}\n"), "\n```"),
            (Mark::Block(_), SlackMrkdwn | WhatsApp | GoogleChat) => pair("```\n", "\n```"),
            (Mark::Quote, TelegramHtml | MatrixHtml) => element("blockquote"),
            (Mark::Quote, _) => pair("> ", ""),
            (Mark::Bold, TelegramHtml | MatrixHtml) => element("b"),
            (Mark::Bold, Discord) => both("**"),
            (Mark::Bold, SlackMrkdwn | WhatsApp | GoogleChat) | (Mark::Italic, Discord) => both("*"),
            (Mark::Bold, Irc) => both("\x02"),
            (Mark::Italic, TelegramHtml | MatrixHtml) => element("i"),
            (Mark::Italic, SlackMrkdwn | WhatsApp | GoogleChat) => both("_"),
            (Mark::Italic, Irc) => both("\x1d"),
            (Mark::Strike, TelegramHtml | MatrixHtml) => element("s"),
            (Mark::Strike, Discord) => both("~~"),
            (Mark::Strike, SlackMrkdwn | WhatsApp | GoogleChat | Plain) => both("~"),
            (Mark::Strike, Irc) => both("\x1e"),
            (Mark::Link(address), TelegramHtml | MatrixHtml) => {
                pair(&format!("<a href=\"{}\">", entities(address)), "</a>")
            }
            (Mark::Link(address), Discord) => pair("[", &format!("](<{address}>)")),
            (Mark::Link(address), SlackMrkdwn) => pair(&format!("<{}|", entities(address)), ">"),
            (Mark::Link(address), GoogleChat) => pair(&format!("<{address}|"), ">"),
            (Mark::Link(address), Plain | Irc | WhatsApp) => pair("", &format!(" ({address})")),
            (Mark::Code, TelegramHtml | MatrixHtml) => element("code"),
            (Mark::Code, SlackMrkdwn | WhatsApp | GoogleChat) => both("`"),
            // Discord's marker depends on the code inside it.
            (Mark::Code, Discord) | (Mark::Code | Mark::Block(_), Plain | Irc) | (Mark::Bold | Mark::Italic, Plain) => {
                both("")
            }
        }
    }

    fn prose(&mut self, text: &str) {
        let text = defuse_pings(text);
        match self.markup {
            Markup::Plain | Markup::Irc => self.out.push_str(&text),
            Markup::TelegramHtml | Markup::MatrixHtml => self.out.push_str(&entities(&text)),
            Markup::SlackMrkdwn if self.open.iter().any(|mark| matches!(mark, Mark::Link(_))) => {
                self.out.push_str(&defuse_fences(&entities(&text)));
            }
            Markup::SlackMrkdwn => self.out.extend(defuse_fences(&text).split_inclusive(' ').map(slack_word)),
            Markup::WhatsApp | Markup::GoogleChat => self.out.push_str(&defuse_fences(&text)),
            Markup::Discord => self.out.push_str(&escape_discord(&text)),
        }
    }

    fn inline_code(&mut self, text: &str) {
        match self.markup {
            Markup::Discord if text.contains('`') => self.out += &format!("`` {} ``", defuse_fences(text)),
            Markup::Discord => self.out += &format!("`{text}`"),
            _ => self.code(text),
        }
    }

    fn code(&mut self, text: &str) {
        self.out += &match self.markup {
            Markup::Plain | Markup::Irc => text.to_owned(),
            Markup::TelegramHtml | Markup::MatrixHtml => entities(text),
            Markup::SlackMrkdwn => defuse_fences(&entities(text)),
            Markup::Discord | Markup::WhatsApp | Markup::GoogleChat => defuse_fences(text),
        };
    }

    fn is_like_slack(&self) -> bool {
        matches!(self.markup, Markup::SlackMrkdwn | Markup::WhatsApp | Markup::GoogleChat)
    }

    fn is_html(&self) -> bool {
        matches!(self.markup, Markup::TelegramHtml | Markup::MatrixHtml)
    }
}

/// Slack is told not to look for pings, and then makes no link of a bare address either.
fn slack_word(word: &str) -> String {
    let closes_outside = word.matches(')').count() > word.matches('(').count();
    let address = word.trim_end_matches(|c| " .,;:!?".contains(c) || c == ')' && closes_outside);
    let is_address = ["https://", "http://"].iter().any(|scheme| address.starts_with(scheme))
        && address.chars().all(|c| c.is_ascii_graphic() && !"<>|`".contains(c));
    if is_address { format!("<{}>{}", entities(address), &word[address.len()..]) } else { entities(word) }
}

fn entities(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Discord cannot turn its formatting off. The result is also literal in CommonMark, which has entities and pictures.
pub fn escape_discord(text: &str) -> String {
    let (mut out, mut in_address, mut opens_line) = (String::new(), false, true);
    for (at, character) in text.char_indices() {
        // Discord takes an address whole, so a backslash would become part of it.
        in_address |= text[at..].starts_with("https://") || text[at..].starts_with("http://");
        let ends_label = character == '(' && text[..at].ends_with(']');
        let is_entity = character == '&' && is_entity(&text[at + 1..]);
        in_address &= !character.is_whitespace() && !"<`\\".contains(character) && !is_entity;
        in_address &= !(character == '[' && text[..at].ends_with('!'));
        let starts_block = opens_line && "#>-".contains(character);
        if starts_block || is_entity || (in_address && ends_label) || (!in_address && "\\*_~|`[]<".contains(character))
        {
            out.push('\\');
        }
        out.push(character);
        opens_line = character == '\n' || opens_line && character.is_whitespace();
    }
    out
}

/// Whether an `&` before `text` would stand for another character, such as the `@` of a mention.
fn is_entity(text: &str) -> bool {
    let name = text.strip_prefix('#').unwrap_or(text);
    name.trim_start_matches(|character: char| character.is_ascii_alphanumeric()).starts_with(';')
}

fn defuse_fences(text: &str) -> String {
    let apart = format!("`{ZERO_WIDTH}`");
    text.replace("``", &apart).replace("``", &apart)
}

fn defuse_pings(text: &str) -> String {
    let mut parts = text.split('@');
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        out.push('@');
        let names = |crowd: &&str| part.get(..crowd.len()).is_some_and(|name| name.eq_ignore_ascii_case(crowd));
        if ["everyone", "here", "channel", "room"].iter().any(names) {
            out.push(ZERO_WIDTH);
        }
        out.push_str(part);
    }
    out
}

/// Other bots, and IRC services, obey a line that starts with `!` or `/name`. A path is left as it is.
fn defuse_command(line: &str) -> String {
    let shown = line.trim_start_matches(|character: char| character.is_control() || character == ' ');
    let word = shown.split_whitespace().next().unwrap_or_default();
    let is_command = word.starts_with('!') || word.strip_prefix('/').is_some_and(|name| !name.contains('/'));
    if is_command { format!("{ZERO_WIDTH}{line}") } else { line.to_owned() }
}
