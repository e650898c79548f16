//! Text with buttons, as one Adaptive Card. Teams would split a text beside a card into two messages.

use serde_json::{Value, json};

use crate::{Button, ButtonStyle, Text};

pub fn card(text: &Text, buttons: &[Button]) -> Value {
    let actions: Value = buttons.iter().map(action).collect();
    let body = text.formatted.as_deref().map_or_else(|| vec![literal(&text.plain, "Default")], blocks);
    let content = json!({
        "type": "AdaptiveCard", "version": "1.4", "msteams": { "width": "Full" }, "body": body, "actions": actions,
    });
    json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": content })
}

fn action(button: &Button) -> Value {
    let style = match button.style {
        ButtonStyle::Primary => "positive",
        ButtonStyle::Secondary => "default",
        ButtonStyle::Danger => "destructive",
    };
    json!({ "type": "Action.Execute", "title": button.label, "style": style, "verb": "press", "data": { "press": button.data } })
}

/// A code block is set apart, so that its lines cannot pose as the card's own.
fn blocks(html: &str) -> Vec<Value> {
    let parts = html.split("<pre>").flat_map(|part| match part.split_once("</pre>") {
        Some((code, prose)) => vec![(true, code), (false, prose)],
        None => vec![(false, part)],
    });
    let block = |(is_code, html): (bool, &str)| match is_code {
        true => json!({ "type": "Container", "style": "emphasis", "items": [literal(&unmarked(html), "Monospace")] }),
        false => literal(&unmarked(html), "Default"),
    };
    parts.filter(|(_, html)| !html.is_empty()).map(block).collect()
}

/// Unlike a `TextBlock`, it is not read as Markdown.
fn literal(text: &str, font: &str) -> Value {
    json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text, "fontType": font }] })
}

fn unmarked(html: &str) -> String {
    let html = html.replace("<br>", "\n");
    let text: String = html.split('<').map(|part| part.split_once('>').map_or(part, |(_, text)| text)).collect();
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
