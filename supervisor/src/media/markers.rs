//! What an agent writes into a reply to attach a file or to have words spoken.

use std::path::PathBuf;

use pulldown_cmark::{Event, Parser, Tag};

pub const EXPLANATION: &str =
    "To attach a file from your working folder to a reply, put MEDIA:path on a line of its own.";

const SPOKEN: [&str; 2] = ["[[tts:text]]", "[[/tts:text]]"];

#[derive(Debug, Default, PartialEq)]
pub struct Marked {
    /// What is left to show.
    pub text: String,
    pub files: Vec<PathBuf>,
    /// `[[audio_as_voice]]`: audio files go as voice notes.
    pub as_voice: bool,
    /// `[[tts]]`, or a block of words that are only to be spoken.
    pub asks_for_speech: bool,
    pub spoken: String,
}

pub fn without_markers(reply: &str) -> String {
    parse(reply).text
}

/// Code is only ever text.
pub fn parse(reply: &str) -> Marked {
    if !reply.contains("MEDIA:") && !reply.contains("[[") {
        return Marked { text: reply.to_owned(), ..Marked::default() };
    }
    let is_code = |event: &Event| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let mut code = Parser::new(reply).into_offset_iter().filter(|(event, _)| is_code(event)).map(|it| it.1).peekable();
    let (mut marked, mut at, mut is_spoken) = (Marked::default(), 0, false);
    while let Some(first) = reply[at..].chars().next() {
        let rest = &reply[at..];
        while code.next_if(|span| span.end <= at).is_some() {}
        let is_text = code.peek().is_none_or(|span| span.start > at);
        let starts_line = at == 0 || reply.as_bytes()[at - 1] == b'\n';
        let line = (is_text && starts_line).then(|| rest.split_inclusive('\n').next()).flatten();
        let tag = ["[[audio_as_voice]]", "[[tts]]", SPOKEN[0], SPOKEN[1]].into_iter().find(|tag| rest.starts_with(tag));
        if let Some((line, path)) = line.and_then(|line| Some((line, file(line)?))) {
            marked.files.push(path);
            at += line.len();
        } else if let Some(tag) = tag.filter(|_| is_text) {
            marked.as_voice |= !tag.contains("tts");
            marked.asks_for_speech |= tag.contains("tts");
            is_spoken = tag == SPOKEN[0] || is_spoken && tag != SPOKEN[1];
            at += tag.len();
        } else {
            if is_spoken { &mut marked.spoken } else { &mut marked.text }.push(first);
            at += first.len_utf8();
        }
    }
    marked.text = marked.text.trim_start_matches(['\n', '\r']).trim_end().to_owned();
    marked
}

/// A web address stays in the text, where it is a link.
fn file(line: &str) -> Option<PathBuf> {
    let unindented = Some(line.trim_start_matches(' ')).filter(|rest| line.len() - rest.len() < 4)?;
    let path = unindented.strip_prefix("MEDIA:")?.trim().trim_matches(['"', '\'', '`']);
    let is_link = path.starts_with("http://") || path.starts_with("https://");
    let from_url = || url::Url::parse(path).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok();
    (!path.is_empty() && !is_link).then(|| from_url().unwrap_or_else(|| path.into()))
}
