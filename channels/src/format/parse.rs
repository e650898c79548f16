//! Flattens Markdown to styled runs. Lists, headings and tables become what every chat can show.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd, TextMergeStream};

use super::{Document, Mark};

/// Deeper lists are indented no further, and wider cells are not padded to, which keeps the output in proportion.
const MAX_INDENT: usize = 8;
const MAX_COLUMN: usize = 40;

/// A link whose address is longer than `longest_link` is written out, so that it can be split.
pub fn parse(markdown: &str, longest_link: usize) -> Document {
    let options = Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TABLES | Options::ENABLE_TASKLISTS;
    let mut builder = Builder { longest_link, ..Builder::default() };
    // In a list, or with CRLF, code comes line by line, and a blank line would read as the end of its block.
    for event in TextMergeStream::new(Parser::new_ext(markdown, options)) {
        builder.event(event);
    }
    builder.document
}

#[derive(Default)]
struct Builder {
    document: Document,
    longest_link: usize,
    /// The marks in force, each with how many open tags ask for it.
    marks: std::collections::BTreeMap<Mark, usize>,
    /// For each open tag, the mark that it added.
    tags: Vec<Option<Mark>>,
    /// For each open list, its next number.
    lists: Vec<Option<u64>>,
    /// For each open link, its address and where its label starts.
    links: Vec<(String, usize)>,
    /// Line breaks owed before the next text.
    breaks: usize,
    after_bullet: bool,
    table: Option<Vec<Vec<String>>>,
}

impl Builder {
    fn event(&mut self, event: Event) {
        match event {
            Event::Start(tag) => {
                let mark = self.start(tag);
                if let Some(mark) = &mark {
                    *self.marks.entry(mark.clone()).or_default() += 1;
                }
                self.tags.push(mark);
            }
            Event::End(tag) => {
                let mark = self.tags.pop().flatten();
                if let Some(mark) = &mark
                    && let Some(count) = self.marks.remove(mark)
                    && count > 1
                {
                    self.marks.insert(mark.clone(), count - 1);
                }
                self.end(tag, mark.is_some());
            }
            // No chat takes arbitrary HTML, and in an agent's reply `<T>` is nearly always meant literally.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.text(&text, None),
            Event::Code(text) => self.text(&text, Some(Mark::Code)),
            Event::SoftBreak | Event::HardBreak => self.breaks = 1,
            Event::Rule => {
                self.gap(2);
                self.text("———", None);
                self.gap(2);
            }
            Event::TaskListMarker(done) => self.bullet(if done { "☑ " } else { "☐ " }),
            Event::InlineMath(_) | Event::DisplayMath(_) | Event::FootnoteReference(_) => {}
        }
    }

    fn start(&mut self, tag: Tag) -> Option<Mark> {
        match tag {
            Tag::Strong => return Some(Mark::Bold),
            Tag::Emphasis => return Some(Mark::Italic),
            Tag::Strikethrough => return Some(Mark::Strike),
            Tag::Heading { .. } => {
                self.gap(2);
                return Some(Mark::Bold);
            }
            Tag::BlockQuote(_) => {
                self.gap(2);
                return Some(Mark::Quote);
            }
            Tag::CodeBlock(kind) => {
                self.breaks = self.breaks.max(1);
                return Some(Mark::Block(language(&kind)));
            }
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                let native = self.links.is_empty() && self.is_linkable(&dest_url);
                self.links.push((dest_url.to_string(), self.document.text.len()));
                return native.then(|| Mark::Link(dest_url.into_string()));
            }
            Tag::Paragraph | Tag::HtmlBlock => self.gap(2),
            Tag::List(first) => {
                self.gap(if self.lists.is_empty() { 2 } else { 1 });
                self.lists.push(first);
            }
            Tag::Item => {
                self.breaks = self.breaks.max(1);
                let indent = "  ".repeat(self.lists.len().saturating_sub(1).min(MAX_INDENT));
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                self.bullet(&number.map_or(format!("{indent}• "), |number| format!("{indent}{number}. ")));
            }
            Tag::Table(_) => self.table = Some(Vec::new()),
            Tag::TableHead | Tag::TableRow => self.table.as_mut()?.push(Vec::new()),
            Tag::TableCell => self.table.as_mut()?.last_mut()?.push(String::new()),
            _ => {}
        }
        None
    }

    fn end(&mut self, tag: TagEnd, marked: bool) {
        match tag {
            TagEnd::Link | TagEnd::Image => {
                let Some((address, start)) = self.links.pop() else { return };
                let label = self.document.text[start..].trim();
                if label.is_empty() && self.table.is_none() {
                    self.text(&address, None);
                } else if (!marked || self.table.is_some()) && label != address && !address.is_empty() {
                    self.text(&format!(" ({address})"), None);
                }
            }
            TagEnd::List(_) => {
                self.lists.pop();
                self.after_bullet = false;
                self.gap(if self.lists.is_empty() { 2 } else { 1 });
            }
            TagEnd::Table => {
                let rows = self.table.take().unwrap_or_default();
                self.breaks = 2;
                self.text(&align(&rows), Some(Mark::Block(String::new())));
                self.breaks = 2;
            }
            TagEnd::CodeBlock | TagEnd::HtmlBlock | TagEnd::Heading(_) | TagEnd::BlockQuote(_) | TagEnd::Paragraph => {
                self.breaks = 2;
            }
            _ => {}
        }
    }

    /// Other schemes can mention people or run scripts, and platforms refuse them.
    fn is_linkable(&self, address: &str) -> bool {
        let rest = address.strip_prefix("https://").or(address.strip_prefix("http://"));
        rest.is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_alphanumeric()))
            && address.len() <= self.longest_link
            && !address.contains("![")
            && address.chars().all(|c| c.is_ascii_graphic() && !"<>|\"`()\\".contains(c))
    }

    fn gap(&mut self, breaks: usize) {
        if !self.after_bullet {
            self.breaks = self.breaks.max(breaks);
        }
    }

    fn bullet(&mut self, bullet: &str) {
        self.text(bullet, None);
        self.after_bullet = true;
    }

    fn text(&mut self, text: &str, extra: Option<Mark>) {
        let text: String = text.chars().filter(|character| *character != '\r').map(visible).collect();
        if let Some(rows) = &mut self.table {
            if let Some(cell) = rows.last_mut().and_then(|row| row.last_mut()) {
                cell.push_str(&text);
            }
            return;
        }
        let mut marks: Vec<Mark> = self.marks.keys().cloned().chain(extra).collect();
        marks.sort();
        // Telegram nests nothing in or around code.
        if matches!(marks.first(), Some(Mark::Block(_))) {
            marks.truncate(1);
        } else if marks.iter().any(|mark| matches!(mark, Mark::Link(_))) {
            marks.retain(|mark| *mark != Mark::Code);
        } else if marks.contains(&Mark::Code) {
            marks.retain(|mark| matches!(mark, Mark::Quote | Mark::Code));
        }

        // A block's last line break is owed instead, so that it stays outside the block.
        let body = text.strip_suffix('\n').unwrap_or(&text);
        if !body.is_empty() {
            self.pay_breaks(&marks);
            self.push(body, marks);
            self.after_bullet = false;
        }
        self.breaks += usize::from(body.len() < text.len());
    }

    fn pay_breaks(&mut self, next: &[Mark]) {
        let breaks = std::mem::take(&mut self.breaks);
        if let Some((_, previous)) = self.document.runs.last().filter(|_| breaks > 0) {
            let shared = previous.iter().zip(next).take_while(|(a, b)| a == b).map(|(mark, _)| mark.clone());
            // Two code blocks in a row stay two.
            let shared = shared.filter(|mark| breaks < 2 || !matches!(mark, Mark::Block(_))).collect();
            self.push(&"\n".repeat(breaks), shared);
        }
    }

    fn push(&mut self, text: &str, marks: Vec<Mark>) {
        self.document.text.push_str(text);
        let end = self.document.text.len();
        match self.document.runs.last_mut() {
            Some(last) if last.1 == marks => last.0 = end,
            _ => self.document.runs.push((end, marks)),
        }
    }
}

/// Control characters are commands and formatting on IRC, so they are shown as their pictures.
fn visible(character: char) -> char {
    match character {
        '\n' | '\t' => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(character)).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ => character,
    }
}

fn language(kind: &CodeBlockKind) -> String {
    let CodeBlockKind::Fenced(info) = kind else { return String::new() };
    info.chars().take_while(|c| c.is_ascii_alphanumeric() || "+-#".contains(*c)).take(16).collect()
}

fn align(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).map(|width| width.min(MAX_COLUMN)).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<String> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join(" | ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
