//! Markdown as rows. A text that stops halfway, as a streamed one does, is drawn as far as it goes.

use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd, TextMergeStream};
use ratatui::style::Style;

use super::highlight::highlight;
use super::text::{self, ACCENT, PLAIN, Piece, QUIET, Row, STRONG, beside, hang, link, linked, pad, piece, wrap};

const COLUMN_GAP: usize = 3;
const MIN_COLUMN: usize = 6;

pub fn markdown(source: &str, width: usize) -> Vec<Row> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let mut page = Page { width, ..Page::default() };
    TextMergeStream::new(Parser::new_ext(source, options)).for_each(|event| page.take(event));
    page.end_line();
    page.rows
}

#[derive(Default)]
struct Page {
    width: usize,
    rows: Vec<Row>,
    line: Row,
    styles: Vec<Style>,
    /// One for each open quote and list item.
    margins: Vec<Margin>,
    /// The next number of each open list that has numbers.
    lists: Vec<Option<u64>>,
    wants_gap: bool,
    /// The address and the label so far of each open link.
    links: Vec<(String, String)>,
    /// The language and the text of an open block of code.
    code: Option<(String, String)>,
    alignments: Vec<Alignment>,
    table: Vec<Vec<Row>>,
}

struct Margin {
    first: Option<Piece>,
    rest: Piece,
    width: usize,
}

impl Page {
    fn take(&mut self, event: Event) {
        match event {
            Event::Start(tag) => self.open(tag),
            Event::End(tag) => self.close(tag),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.write(&text, self.style()),
            Event::Code(text) => self.write(&text, self.style().patch(ACCENT)),
            Event::SoftBreak | Event::HardBreak => self.line.push(piece("\n", PLAIN)),
            Event::TaskListMarker(is_done) => self.line.push(piece(if is_done { "[x] " } else { "[ ] " }, QUIET)),
            Event::Rule => {
                self.end_line();
                self.add(vec![vec![piece("─".repeat(self.room()), QUIET)]]);
                self.wants_gap = true;
            }
            _ => {}
        }
    }

    fn open(&mut self, tag: Tag) {
        let style = self.style();
        match tag {
            Tag::Emphasis => self.styles.push(style.italic()),
            Tag::Strong | Tag::TableHead => self.styles.push(style.bold()),
            Tag::Strikethrough => self.styles.push(style.crossed_out()),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url.into_string(), String::new()));
            }
            Tag::TableCell | Tag::TableRow => {}
            block => {
                self.end_line();
                self.open_block(block);
            }
        }
    }

    fn open_block(&mut self, tag: Tag) {
        match tag {
            Tag::Heading { level: HeadingLevel::H1, .. } => self.styles.push(STRONG.underlined()),
            Tag::Heading { .. } => self.styles.push(STRONG),
            Tag::BlockQuote(_) => {
                self.add(Vec::new());
                self.margins.push(Margin { first: None, rest: piece("▎ ", QUIET), width: 2 });
            }
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.code = Some((info.split([' ', ',']).next().unwrap_or_default().to_owned(), String::new()));
            }
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::List(first) => self.lists.push(first),
            Tag::Item => {
                self.add(Vec::new());
                let mark = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, number.saturating_add(1))),
                    _ => "• ".to_owned(),
                };
                let width = mark.chars().count();
                let (first, rest) = (Some(piece(mark, QUIET)), piece(" ".repeat(width), PLAIN));
                self.margins.push(Margin { first, rest, width });
            }
            Tag::Table(alignments) => (self.alignments, self.table) = (alignments, vec![Vec::new()]),
            _ => {}
        }
    }

    fn close(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => drop(self.styles.pop()),
            TagEnd::Link | TagEnd::Image => {
                // A label can lie, and not every terminal has links.
                if let Some((address, _)) = self.links.pop().filter(|(address, label)| address != label) {
                    self.line.extend([piece(" (", QUIET), link(&address, QUIET, &address), piece(")", QUIET)]);
                }
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.line);
                if let Some(cells) = self.table.last_mut() {
                    cells.push(cell);
                }
            }
            TagEnd::TableHead | TagEnd::TableRow => {
                self.styles.clear();
                self.table.push(Vec::new());
            }
            block => {
                self.end_line();
                self.close_block(block);
            }
        }
    }

    fn close_block(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Heading(_) => drop(self.styles.pop()),
            TagEnd::Item => {
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.add(vec![Row::new()]);
                }
                self.margins.pop();
                return;
            }
            TagEnd::BlockQuote(_) => drop(self.margins.pop()),
            TagEnd::List(_) => {
                self.lists.pop();
                self.wants_gap |= self.lists.is_empty();
                return;
            }
            TagEnd::CodeBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                // With only spaces ahead of it, code can be selected and pasted.
                let rows = wrap(&highlight(code.trim_end_matches('\n'), &language), self.room().saturating_sub(2));
                self.add(beside(&piece("  ", PLAIN), rows));
            }
            TagEnd::Table => {
                let mut table = std::mem::take(&mut self.table);
                table.pop();
                self.add(lay_out(&table, &self.alignments, self.room()));
            }
            _ => {}
        }
        self.wants_gap = true;
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        match (&mut self.code, self.links.last_mut()) {
            (Some((_, code)), _) => code.push_str(text),
            (None, Some((address, label))) => {
                label.push_str(text);
                self.line.push(link(text, style, address));
            }
            (None, None) => self.line.extend(linked(text, style)),
        }
    }

    /// How many of the margins are drawn, and their width. Deep nesting must leave room for its text.
    fn indentation(&self) -> (usize, usize) {
        let widths = self.margins.iter().scan(0, |sum, margin| {
            *sum += margin.width;
            Some(*sum)
        });
        (1..).zip(widths).take_while(|(_, width)| *width <= self.width / 2).last().unwrap_or_default()
    }

    fn room(&self) -> usize {
        self.width - self.indentation().1
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.is_empty() {
            self.add(wrap(&line, self.room()));
        }
    }

    fn add(&mut self, rows: Vec<Row>) {
        let drawn = self.indentation().0;
        let margins = &mut self.margins[..drawn];
        if std::mem::take(&mut self.wants_gap) {
            self.rows.push(margins.iter().map(|margin| margin.rest.clone()).collect());
        }
        for row in rows {
            let marks = margins.iter_mut().map(|margin| margin.first.take().unwrap_or_else(|| margin.rest.clone()));
            self.rows.push(marks.chain(row).collect());
        }
    }
}

fn lay_out(table: &[Vec<Row>], alignments: &[Alignment], room: usize) -> Vec<Row> {
    let widest = |column| table.iter().filter_map(|cells| cells.get(column)).map(|it: &Row| text::width(it)).max();
    let natural: Vec<_> = (0..alignments.len()).map(|column| widest(column).unwrap_or(0).max(1)).collect();
    let gaps = COLUMN_GAP * natural.len().saturating_sub(1);
    let fits = |most: &usize| natural.iter().map(|width| width.min(most)).sum::<usize>() + gaps <= room;
    let Some(most) = (MIN_COLUMN..=room).rev().find(fits) else { return as_records(table, room) };
    let widths: Vec<_> = natural.iter().map(|&width| width.min(most)).collect();

    let mut rows = Vec::new();
    for (index, cells) in table.iter().enumerate() {
        let cells: Vec<_> = cells.iter().zip(&widths).map(|(cell, &width)| wrap(cell, width)).collect();
        for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let mut row = Row::new();
            for ((cell, &width), alignment) in cells.iter().zip(&widths).zip(alignments) {
                let part = cell.get(line).cloned().unwrap_or_default();
                let spare = width.saturating_sub(text::width(&part));
                let ahead = match alignment {
                    Alignment::Right => spare,
                    Alignment::Center => spare / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                // One column more, for the space that a wrapped row can end with.
                row.extend(pad([vec![piece(" ".repeat(ahead), PLAIN)], part].concat(), width + 1));
                row.push(piece("│ ", QUIET));
            }
            row.pop();
            rows.push(row);
        }
        if index == 0 {
            let rules: Vec<_> = widths.iter().map(|&width| "─".repeat(width)).collect();
            rows.push(vec![piece(rules.join("─┼─"), QUIET)]);
        }
    }
    rows
}

/// For a table with more columns than fit: each cell on a line, after its heading.
fn as_records(table: &[Vec<Row>], room: usize) -> Vec<Row> {
    let Some((head, body)) = table.split_first() else { return Vec::new() };
    let record = |cells: &Vec<Row>| {
        let lines = head.iter().zip(cells).map(|(name, cell)| [name, &[piece(": ", QUIET)][..], cell].concat());
        hang(piece("• ", QUIET), lines.flat_map(|line| wrap(&line, room.saturating_sub(2))).collect())
    };
    body.iter().flat_map(record).collect()
}
