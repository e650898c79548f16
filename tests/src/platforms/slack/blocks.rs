//! Checks a message's text and Block Kit blocks, and works out what they show.

use std::collections::HashSet;

use serde_json::Value;

use super::methods::{Outcome, require};
use crate::platforms::fake::{Call, Post, markup};

const CROWDS: [&str; 3] = ["channel", "here", "everyone"];

/// Without `blocks`, a message keeps those that it had.
pub fn write(post: &mut Post, call: &Call, is_edit: bool) -> Outcome<()> {
    let text = call.text("text");
    // A longer new message is not refused but cut into several, which breaks its markup.
    require(text.len() <= 4000, "msg_too_long")?;
    let blocks = if call.text("blocks").is_empty() { post.wire["blocks"].clone() } else { call.json("blocks") };
    require(blocks.is_array() || call.text("blocks").is_empty(), "invalid_blocks_format")?;
    require(!text.trim().is_empty() || !list(&blocks).is_empty(), "no_text")?;
    require(list(&blocks).len() <= 50, "invalid_blocks")?;
    let parse = call.text("parse");
    no_pings(&text, call.json("link_names") == true || parse == "full" || is_edit && parse.is_empty())?;

    let (mut source, mut seen, mut buttons) = (String::new(), String::new(), Vec::new());
    if list(&blocks).is_empty() {
        seen = markup::slack(&text, call.json("mrkdwn") != false);
        source.clone_from(&text);
    }
    for block in list(&blocks) {
        match block["type"].as_str() {
            Some("section") if block["text"]["type"] == "mrkdwn" => {
                let text = sized(&block["text"]["text"], 3000)?;
                no_pings(text, block["text"]["verbatim"] != true)?;
                source += text;
                seen += &markup::slack(text, true);
            }
            Some("rich_text") => {
                for element in list(&block["elements"]).iter().flat_map(|section| list(&section["elements"])) {
                    require(element["type"] == "text", "invalid_blocks")?;
                    let text = sized(&element["text"], 12_000)?;
                    source += text;
                    seen += text;
                }
            }
            Some("actions") => buttons.extend(actions(list(&block["elements"]))?),
            _ => require(false, "invalid_blocks")?,
        }
    }
    post.show(&source, seen.trim(), buttons);
    post.wire["text"] = text.into();
    post.wire["blocks"] = blocks;
    Ok(())
}

pub fn no_pings(text: &str, links_names: bool) -> Outcome<()> {
    let pings = |crowd| text.contains(&format!("<!{crowd}")) || links_names && text.contains(&format!("@{crowd}"));
    require(!CROWDS.into_iter().any(pings) && !text.contains("<!subteam"), "a mass ping")
}

fn actions(elements: &[Value]) -> Outcome<Vec<(String, String)>> {
    require((1..=25).contains(&elements.len()), "invalid_blocks")?;
    let mut ids = HashSet::new();
    let button = |button: &Value| {
        let style = button.get("style").is_none_or(|style| style == "primary" || style == "danger");
        let (label, id) = (sized(&button["text"]["text"], 75)?, sized(&button["action_id"], 255)?);
        let shaped = button["type"] == "button" && button["text"]["type"] == "plain_text";
        require(shaped && style && ids.insert(id.to_owned()), "invalid_blocks")?;
        Ok((label.into(), id.into()))
    };
    elements.iter().map(button).collect()
}

fn sized(text: &Value, most: usize) -> Outcome<&str> {
    let text = text.as_str().unwrap_or_default();
    require((1..=most).contains(&text.chars().count()), "invalid_blocks").map(|()| text)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
