//! From HTML to what a person would read of it.

use anyhow::Result;
use html2text::render::{TaggedLine, TextDecorator};
use html2text::{Element, Handle, RcDom, config};
use serde::{Deserialize, Serialize};
use url::Url;

/// So wide that a paragraph stays one line.
const WIDTH: usize = 10_000;
const NEVER_SHOWN: [&str; 6] = ["svg", "iframe", "select", "button", "dialog", "template"];
const SURROUNDINGS: [&str; 3] = ["nav", "aside", "footer"];
/// A table whose cells hold these lays out a page, and is no table of data.
const LAYOUT: [&str; 10] = ["table", "div", "ul", "ol", "pre", "blockquote", "h1", "h2", "h3", "h4"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Style {
    pub markdown: bool,
    /// With menus, sidebars and footers.
    pub whole: bool,
    /// Of relative links.
    pub base: String,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub title: String,
    pub text: String,
}

pub fn readable(style: &Style, source: &str) -> Result<Page> {
    let document = parse(source)?;
    let title = descendants(&document).find(|node| name(node) == "title").map(|title| plain(&title));
    for node in descendants(&document) {
        node.children.borrow_mut().retain(|child| {
            let is_around =
                SURROUNDINGS.contains(&name(child)) || attribute(child, "role") == Some("navigation".into());
            !(NEVER_SHOWN.contains(&name(child)) || attribute(child, "hidden").is_some() || is_around && !style.whole)
        });
    }
    let bar = descendants(&parse("<b> | </b>")?).last();
    descendants(&document).filter(|node| name(node) == "tr").for_each(|row| join_cells(&row, bar.as_ref()));
    let only = |tag: &str| {
        let mut found = descendants(&document).filter(|node| name(node) == tag && !style.whole);
        found.next().filter(|_| found.next().is_none())
    };
    let content = only("main").or_else(|| only("article"));
    let base = Url::parse(&style.base).ok();
    let own_base = descendants(&document).find(|node| name(node) == "base").and_then(|base| attribute(&base, "href"));
    let base = own_base.and_then(|own| base.as_ref()?.join(&own).ok()).or(base);
    let marks = Marks { markdown: style.markdown, base, links: Vec::new() };
    let all = render(&document, marks.clone())?;
    // One that holds little of the page is a teaser or a shell, whatever its tag says.
    let content = content.map(|part| render(&part, marks)).transpose()?.filter(|part| part.len() * 4 >= all.len());
    Ok(Page { title: title.unwrap_or_default(), text: content.unwrap_or(all) })
}

/// Moves a row of data into its first cell, since each cell would get a line of its own.
fn join_cells(row: &Handle, bar: Option<&Handle>) {
    let cells: Vec<_> =
        row.children.borrow().iter().filter(|cell| matches!(name(cell), "td" | "th")).cloned().collect();
    let has_paragraphs = |cell| descendants(cell).filter(|node| name(node) == "p").nth(1).is_some();
    if cells.len() < 2 || descendants(row).any(|node| LAYOUT.contains(&name(&node))) || cells.iter().any(has_paragraphs)
    {
        return;
    }
    let mut line = Vec::new();
    for (index, cell) in cells.iter().enumerate() {
        line.extend(bar.filter(|_| index > 0).cloned());
        for child in cell.children.take() {
            line.extend(if name(&child) == "p" { child.children.take() } else { vec![child] });
        }
    }
    cells[0].children.replace(line);
    row.children.replace(cells[..1].to_vec());
}

pub fn parse(source: &str) -> Result<Handle> {
    let document = config::plain().parse_html(source.as_bytes())?.document;
    // The renderer adds these numbers up unchecked. Spans mean nothing here, where no table is laid out.
    for node in descendants(&document) {
        let Element { attrs, .. } = &node.data else { continue };
        attrs.borrow_mut().retain(|attribute| match &*attribute.name.local {
            "colspan" | "rowspan" => false,
            "start" => attribute.value.parse::<i32>().is_ok(),
            _ => true,
        });
    }
    Ok(document)
}

/// In the order of the text, `root` first.
pub fn descendants(root: &Handle) -> impl Iterator<Item = Handle> + use<> {
    let (mut stack, mut last) = (vec![root.clone()], None::<Handle>);
    std::iter::from_fn(move || {
        // Only now, so that the caller may remove children.
        last.iter().for_each(|last| stack.extend(last.children.borrow().iter().rev().cloned()));
        last = stack.pop();
        last.clone()
    })
}

pub fn attribute(node: &Handle, wanted: &str) -> Option<String> {
    let Element { attrs, .. } = &node.data else { return None };
    attrs.borrow().iter().find(|attribute| &*attribute.name.local == wanted).map(|found| found.value.to_string())
}

/// The words in `node`, on one line.
pub fn plain(node: &Handle) -> String {
    let text = render(node, Marks { markdown: false, base: None, links: Vec::new() }).unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn name(node: &Handle) -> &str {
    if let Element { name, .. } = &node.data { &name.local } else { "" }
}

fn render(node: &Handle, marks: Marks) -> Result<String> {
    let (dom, config) = (RcDom::default(), config::with_decorator(marks).raw_mode(true).allow_width_overflow());
    dom.document.children.borrow_mut().clone_from(&node.children.borrow());
    let text = config.dom_to_render_tree(&dom).and_then(|tree| config.render_to_string(tree, WIDTH));
    // A node that is dropped empties all that is beneath it, shared or not.
    dom.document.children.borrow_mut().clear();
    Ok(text?.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim().to_owned())
}

/// Markdown's headings, links and code, or none.
#[derive(Clone)]
struct Marks {
    markdown: bool,
    base: Option<Url>,
    /// Those that are open. `None` leads nowhere that could be fetched.
    links: Vec<Option<Url>>,
}

impl Marks {
    fn mark(&self, mark: &str) -> String {
        if self.markdown { mark.to_owned() } else { String::new() }
    }
}

impl TextDecorator for Marks {
    type Annotation = ();

    fn decorate_link_start(&mut self, url: &str) -> (String, ()) {
        let whole = self.base.as_ref().filter(|_| !url.starts_with('#')).and_then(|base| base.join(url).ok());
        let whole = whole.filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
        let mark = self.mark(if whole.is_some() { "[" } else { "" });
        self.links.push(whole);
        (mark, ())
    }

    fn decorate_link_end(&mut self) -> String {
        self.links.pop().flatten().map(|url| self.mark(&format!("]({url})"))).unwrap_or_default()
    }

    fn decorate_em_start(&self) -> (String, ()) {
        (self.mark("*"), ())
    }

    fn decorate_em_end(&self) -> String {
        self.mark("*")
    }

    fn decorate_strong_start(&self) -> (String, ()) {
        (self.mark("**"), ())
    }

    fn decorate_strong_end(&self) -> String {
        self.mark("**")
    }

    fn decorate_strikeout_start(&self) -> (String, ()) {
        (String::new(), ())
    }

    fn decorate_strikeout_end(&self) -> String {
        String::new()
    }

    fn decorate_code_start(&self) -> (String, ()) {
        (self.mark("`"), ())
    }

    fn decorate_code_end(&self) -> String {
        self.mark("`")
    }

    fn decorate_preformat_first(&self) {}

    fn decorate_preformat_cont(&self) {}

    fn decorate_image(&mut self, _source: &str, title: &str) -> (String, ()) {
        (title.to_owned(), ())
    }

    fn header_prefix(&self, level: usize) -> String {
        self.mark(&format!("{} ", "#".repeat(level)))
    }

    fn quote_prefix(&self) -> String {
        self.mark("> ")
    }

    fn unordered_item_prefix(&self) -> String {
        "- ".to_owned()
    }

    fn ordered_item_prefix(&self, number: i64) -> String {
        format!("{number}. ")
    }

    fn make_subblock_decorator(&self) -> Self {
        self.clone()
    }

    fn finalise(&mut self, _links: Vec<String>) -> Vec<TaggedLine<()>> {
        Vec::new()
    }
}
