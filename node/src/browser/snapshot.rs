//! A page as its accessibility tree, one line for each thing that a reader would notice, frames included.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::outline::{describe, has, name, property};
use super::page::{MOST_CHARS, Page, USUAL_CHARS};
use super::request::View;
use super::tabs::Node;
use super::{Outcome, text};

const MAX_FRAMES: usize = 32;
const MAX_INDENT: usize = 12;

struct Frame {
    session: String,
    owner: Option<Box<Node>>,
    nodes: HashMap<String, Value>,
}

/// A node that is yet to be visited.
struct Visit {
    frame: usize,
    id: String,
    depth: usize,
    /// The name of the line above, which often repeats the text beneath.
    above: String,
}

impl Page<'_> {
    pub async fn snapshot(&self, view: &View) -> Result<Outcome> {
        let (top, root) = self.tree(&self.session, None, json!({})).await?;
        let (mut frames, mut stack) = (vec![top], vec![Visit { frame: 0, id: root, depth: 0, above: String::new() }]);
        let (query, most) = (view.query.to_lowercase(), view.max_chars.unwrap_or(USUAL_CHARS).min(MOST_CHARS));
        let (mut lines, mut length) = (String::new(), 0);
        while let Some(Visit { frame, id, mut depth, mut above }) = stack.pop() {
            let Some(node) = frames[frame].nodes.remove(&id) else { continue };
            let Frame { session, owner, .. } = &frames[frame];
            let dom = node["backendDOMNodeId"].as_i64();
            let dom = dom.map(|id| Node { session: session.clone(), id, owner: owner.clone() });
            let is_wanted = |(line, _): &(String, String)| {
                let line = line.to_lowercase();
                query.split_whitespace().all(|word| line.contains(word))
            };
            if let Some((mut line, value)) = describe(&node, &above, view).filter(is_wanted) {
                let is_structure = name(&node).is_empty() && !has(&node, "focusable");
                if let Some(dom) = dom.clone().filter(|_| !is_structure) {
                    let number = self.browser.change(|tabs| tabs.reference(self.tab, dom).context("the tab closed"))?;
                    let _ = write!(line, " [ref=e{number}]");
                }
                let line = format!("{}- {line}{value}\n", "  ".repeat(depth.min(MAX_INDENT)));
                length += line.chars().count();
                if length > most {
                    let advice = "more follows; narrow it with `query` or `interactive`, or raise `maxChars`";
                    return Ok(Outcome::of("snapshot", lines).with("truncated", advice));
                }
                lines.push_str(&line);
                (depth, above) = (depth + 1, name(&node));
            }
            // What a plain field holds is its value.
            if property(&node, "editable").is_none_or(|kind| kind != "plaintext") {
                let children = node["childIds"].as_array().into_iter().flatten().rev();
                stack.extend(children.map(|id| Visit { frame, id: text(id).to_owned(), depth, above: above.clone() }));
            }
            if text(&node["role"]["value"]).starts_with("Iframe")
                && frames.len() < MAX_FRAMES
                && let Some(iframe) = dom
                && let Ok((inner, id)) = self.inside(iframe).await
            {
                stack.push(Visit { frame: frames.len(), id, depth, above: String::new() });
                frames.push(inner);
            }
        }
        Ok(Outcome::of("snapshot", lines))
    }

    /// With the id of its root.
    async fn tree(&self, session: &str, owner: Option<Box<Node>>, which: Value) -> Result<(Frame, String)> {
        let answer = self.browser.pipe.call(session, "Accessibility.getFullAXTree", which).await?;
        let root = text(&answer["nodes"][0]["nodeId"]).to_owned();
        let nodes = match answer {
            Value::Object(mut answer) => answer.remove("nodes").and_then(|nodes| serde_json::from_value(nodes).ok()),
            _ => None,
        };
        let nodes: Vec<Value> = nodes.context("the page has no accessibility tree")?;
        let nodes = nodes.into_iter().filter(Value::is_object).map(|node| (text(&node["nodeId"]).to_owned(), node));
        Ok((Frame { session: session.to_owned(), owner, nodes: nodes.collect() }, root))
    }

    async fn inside(&self, iframe: Node) -> Result<(Frame, String)> {
        let element = self.browser.pipe.call(&iframe.session, "DOM.describeNode", json!({"backendNodeId": iframe.id}));
        let frame = element.await?["node"]["frameId"].as_str().context("the frame is empty")?.to_owned();
        let apart = {
            let tabs = self.browser.tabs.borrow();
            tabs.parts.iter().find(|(_, part)| part.target == frame).map(|(session, _)| session.clone())
        };
        match apart {
            Some(session) => self.tree(&session, Some(iframe.into()), json!({})).await,
            None => self.tree(&iframe.session, iframe.owner, json!({"frameId": frame})).await,
        }
    }
}
