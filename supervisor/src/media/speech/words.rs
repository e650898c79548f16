//! What of a reply is read aloud.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The words of Markdown, without its marks, its code blocks or the addresses of its links.
pub fn speakable(markdown: &str) -> String {
    let (mut words, mut in_code) = (String::new(), false);
    for event in Parser::new_ext(markdown, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH) {
        match event {
            Event::Start(Tag::CodeBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock) => in_code = false,
            Event::Text(text) | Event::Code(text) if !in_code => words.push_str(&text),
            Event::End(TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough | TagEnd::Link) => {}
            Event::SoftBreak | Event::End(TagEnd::TableCell) => words.push(' '),
            Event::HardBreak | Event::End(_) | Event::Start(Tag::List(_)) if !words.ends_with('\n') => words.push('\n'),
            _ => {}
        }
    }
    words.trim().to_owned()
}
