//! What a reader sees of each platform's markup.

const TELEGRAM_TAGS: [&str; 15] = [
    "a",
    "b",
    "strong",
    "i",
    "em",
    "u",
    "ins",
    "s",
    "strike",
    "del",
    "code",
    "pre",
    "blockquote",
    "tg-spoiler",
    "tg-emoji",
];

/// Fails as Telegram's parser does.
pub fn telegram(html: &str) -> Result<String, String> {
    let (mut text, mut open, mut rest) = (String::new(), Vec::new(), html);
    while let Some((before, after)) = rest.split_once('<') {
        text += &unescape(&before.replace("&quot;", "\""));
        let (tag, after) = after.split_once('>').ok_or("Unclosed start tag")?;
        let name = tag.split(' ').next().unwrap_or_default();
        match name.strip_prefix('/') {
            Some(name) if open.pop() == Some(name) => {}
            Some(name) => return Err(format!("Unmatched end tag \"</{name}>\"")),
            None if tag.matches('"').count() % 2 == 1 => return Err("Unclosed start tag".into()),
            None if TELEGRAM_TAGS.contains(&name) => open.push(name),
            None => return Err(format!("Unsupported start tag \"{name}\"")),
        }
        rest = after;
    }
    match open.pop() {
        Some(name) => Err(format!("Can't find end tag corresponding to start tag \"{name}\"")),
        None => Ok(text + &unescape(&rest.replace("&quot;", "\""))),
    }
}

pub fn discord(markdown: &str) -> String {
    let (mut text, mut rest) = (String::new(), markdown);
    while let Some(first) = rest.chars().next() {
        let after_word = text.ends_with(char::is_alphanumeric);
        let styled = ["**", "__", "~~", "||", "*", "_"].iter().filter(|&&marker| marker != "_" || !after_word);
        let link = || between(rest, "[", "](").and_then(|(label, after)| Some((label, after.split_once(')')?.1)));
        let (seen, after) = if let Some((code, after)) = between(rest, "```", "```") {
            let code = code.split_once('\n').filter(|(language, _)| !language.contains(' ')).map_or(code, |(_, c)| c);
            (code.trim_end_matches('\n').into(), after)
        } else if let Some((code, after)) = between(rest, "``", "``").or_else(|| between(rest, "`", "`")) {
            (code.trim().into(), after)
        } else if first == '\\' && rest[1..].starts_with(|c: char| c.is_ascii_punctuation()) {
            (rest[1..2].into(), &rest[2..])
        } else if rest.starts_with("https://") || rest.starts_with("http://") {
            let (address, after) = rest.split_at(rest.find([' ', '\n', '<']).unwrap_or(rest.len()));
            (address.into(), after)
        } else if let Some((inner, after)) = styled.filter_map(|m| between(rest, m, m)).next().or_else(link) {
            (discord(inner), after)
        } else {
            (first.to_string(), &rest[first.len_utf8()..])
        };
        text += &seen;
        rest = after;
    }
    text
}

/// With `styled` off, only the escapes and angle brackets count.
pub fn slack(mrkdwn: &str, styled: bool) -> String {
    let (mut text, mut rest) = (String::new(), mrkdwn);
    while let Some(first) = rest.chars().next() {
        let may_open = styled && !text.ends_with(char::is_alphanumeric);
        let style = |marker: &&str| {
            let (inner, after) = between(rest, marker, marker).filter(|_| may_open)?;
            let tight = inner.trim() == inner && !inner.contains('\n') && !after.starts_with(char::is_alphanumeric);
            tight.then_some((inner, after))
        };
        let code = between(rest, "```", "```").or_else(|| between(rest, "`", "`")).filter(|_| styled);
        let (seen, after) = if let Some((code, after)) = code {
            (slack(code.trim_matches('\n'), false), after)
        } else if let Some((inner, after)) = between(rest, "<", ">") {
            (slack(inner.split_once('|').map_or(inner, |(_, label)| label), false), after)
        } else if let Some((inner, after)) = ["*", "_", "~"].iter().find_map(style) {
            (slack(inner, true), after)
        } else if let Some(entity) = ["&lt;", "&gt;", "&amp;"].iter().find(|entity| rest.starts_with(*entity)) {
            (unescape(entity), &rest[entity.len()..])
        } else {
            (first.to_string(), &rest[first.len_utf8()..])
        };
        text += &seen;
        rest = after;
    }
    text
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

/// What is between `open`, at the start of `text`, and the next `close`; and what follows.
fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<(&'a str, &'a str)> {
    text.strip_prefix(open)?.split_once(close).filter(|(inner, _)| !inner.is_empty())
}
