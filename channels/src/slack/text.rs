//! Slack's escapes, and the angle brackets that it puts round mentions and links.

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// What the person typed, and whether it mentions the user `me`. A mention of `me` that leads the text is left out.
pub fn typed(wire: &str, me: &str) -> (String, bool) {
    let (mut text, mut mentioned, mut rest) = (String::new(), false, wire);
    while let Some((before, (inside, after))) = rest.split_once('<').and_then(|(a, b)| Some((a, b.split_once('>')?))) {
        text += before;
        rest = after;
        let (target, label) = inside.split_once('|').map_or((inside, None), |(target, label)| (target, Some(label)));
        let names_me = target.strip_prefix('@') == Some(me);
        mentioned |= names_me;
        text += &match (target.split_at_checked(1), label) {
            _ if names_me && text.trim().is_empty() => String::new(),
            (Some((sign @ ("@" | "#"), id)), _) => format!("{sign}{}", label.filter(|l| !l.is_empty()).unwrap_or(id)),
            (Some(("!", _)), Some(label)) => label.into(),
            (Some(("!", special)), None) => format!("@{special}"),
            (_, None) => target.into(),
            // Slack makes a link of anything that looks like a host or an address, such as `main.rs`.
            (_, Some(label)) if is_automatic(target, label) => label.into(),
            (_, Some(label)) => format!("{label} ({target})"),
        };
    }
    text += rest;
    (unescape(text.trim()), mentioned)
}

fn unescape(text: &str) -> String {
    text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn is_automatic(target: &str, label: &str) -> bool {
    matches!(target.strip_suffix(label), Some("" | "http://" | "https://" | "mailto:" | "tel:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_what_was_typed() {
        for (wire, text, mentioned) in [
            ("<@U1> ! a &amp;&amp; b &gt; c", "! a && b > c", true),
            ("ask <@U1> or <@U2|bo>", "ask @U1 or @bo", true),
            ("<@U12> &lt;@U1&gt; &amp;lt;", "@U12 <@U1> &lt;", false),
            ("cat <http://main.rs|main.rs> <mailto:a@b.example|a@b.example>", "cat main.rs a@b.example", false),
            (
                "<https://a.example/?b&amp;c> <https://a.example|it>",
                "https://a.example/?b&c it (https://a.example)",
                false,
            ),
            ("<!here> <#C1|dev> <#C2|> <!subteam^S1|@ops>", "@here #dev #C2 @ops", false),
            (" /approve <> <é", "/approve  <é", false),
        ] {
            assert_eq!(typed(wire, "U1"), (text.into(), mentioned));
        }
    }
}
