//! One line from the server, and the names that may be put into one of ours.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    /// Still escaped: no character that is escaped can be in an account name, and ids are only compared.
    tags: String,
    pub source: String,
    pub command: String,
    params: Vec<String>,
}

impl Line {
    pub fn parse(mut rest: &str) -> Self {
        let mut line = Self::default();
        if let Some(tagged) = rest.strip_prefix('@') {
            (line.tags, rest) = word(tagged);
        }
        if let Some(sourced) = rest.strip_prefix(':') {
            (line.source, rest) = word(sourced);
        }
        (line.command, rest) = word(rest);
        while !rest.is_empty() {
            let param;
            (param, rest) = rest.strip_prefix(':').map_or_else(|| word(rest), |last| (last.to_owned(), ""));
            line.params.push(param);
        }
        line
    }

    pub fn tag(&self, name: &str) -> Option<&str> {
        let mut tags = self.tags.split(';').map(|tag| tag.split_once('=').unwrap_or((tag, "")));
        tags.find(|tag| tag.0 == name).map(|tag| tag.1)
    }

    /// Empty if there is none.
    pub fn param(&self, index: usize) -> &str {
        self.params.get(index).map_or("", String::as_str)
    }

    pub fn params(&self) -> &[String] {
        &self.params
    }

    pub fn last(&self) -> &str {
        self.params.last().map_or("", String::as_str)
    }

    /// The server's words, fit for a log or a terminal.
    pub fn reason(&self) -> String {
        self.last().replace(char::is_control, "")
    }

    pub fn nick(&self) -> &str {
        self.source.split('!').next().unwrap_or_default()
    }

    pub fn numeric(&self) -> Option<u16> {
        self.command.parse().ok()
    }

    /// Whether this says that a message to `target` was not delivered. 716 is a person who accepts only friends.
    pub fn refuses(&self, target: &str) -> bool {
        matches!(self.numeric(), Some(400..600 | 716)) && self.param(1).eq_ignore_ascii_case(target)
    }
}

fn word(text: &str) -> (String, &str) {
    let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
    (word.to_owned(), rest.trim_start_matches(' '))
}

pub fn is_channel(name: &str) -> bool {
    name.starts_with(['#', '&', '+', '!'])
        && (2..=200).contains(&name.len())
        && !name.contains(|c: char| c.is_control() || c == ' ' || c == ',')
}

pub fn is_nick(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && name.chars().all(is_nick_char)
        && !name.starts_with(|c: char| c.is_ascii_digit() || c == '-')
}

pub fn is_nick_char(c: char) -> bool {
    c.is_alphanumeric() || "-_[]{}\\|^`".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_found() {
        let line = Line::parse("@account=al;bot;+account=eve :al!a@host  PRIVMSG #room ::) two  words ");
        assert_eq!((line.tag("account"), line.tag("bot"), line.tag("time")), (Some("al"), Some(""), None));
        assert_eq!((line.nick(), &*line.command), ("al", "PRIVMSG"));
        assert_eq!(line.params(), ["#room", ":) two  words "]);
        assert_eq!(Line::parse("PING token").params(), ["token"]);
        for broken in ["", "@", ":", "@a :", " "] {
            assert_eq!(Line::parse(broken).command, "");
        }
    }
}
