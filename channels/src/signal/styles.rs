//! Signal has no markup: styles travel beside the text, as ranges of UTF-16 units.

/// The text of the formatter's HTML, and its styles as `START:LENGTH:STYLE`.
pub fn from_html(html: &str) -> (String, Vec<String>) {
    let (mut text, mut styles, mut open, mut rest) = (String::new(), Vec::new(), Vec::new(), html);
    while let Some((before, after)) = rest.split_once('<')
        && let Some((tag, after)) = after.split_once('>')
    {
        text += &unescape(before);
        rest = after;
        if !tag.starts_with('/') {
            open.push((tag, text.len()));
            continue;
        }
        let Some((tag, start)) = open.pop() else { continue };
        if let Some(address) = tag.strip_prefix("a href=").map(|quoted| unescape(quoted.trim_matches('"')))
            && text[start..] != address
        {
            text += &format!(" ({address})");
        }
        let style = match tag {
            "b" => "BOLD",
            "i" | "blockquote" => "ITALIC",
            "s" => "STRIKETHROUGH",
            "code" | "pre" => "MONOSPACE",
            _ => continue,
        };
        styles.push(format!(
            "{}:{}:{style}",
            text[..start].encode_utf16().count(),
            text[start..].encode_utf16().count()
        ));
    }
    (text + &unescape(rest), styles)
}

fn unescape(html: &str) -> String {
    html.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}
