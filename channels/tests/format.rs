//! Rendering and splitting.

use openclaw_channels::{
    Limit, Markup, Text, Unit,
    format::{code_block, literal, render},
};
use proptest::prelude::*;

const MARKUPS: [Markup; 6] =
    [Markup::Plain, Markup::TelegramHtml, Markup::Discord, Markup::SlackMrkdwn, Markup::MatrixHtml, Markup::Irc];
const ROOMY: Limit = Limit { length: 1 << 20, unit: Unit::Chars };

fn wire(text: &Text) -> &str {
    text.formatted.as_ref().unwrap_or(&text.plain)
}

fn one(markdown: &str, markup: Markup) -> String {
    let messages = render(markdown, markup, ROOMY);
    assert_eq!(messages.len(), 1, "{messages:?}");
    wire(&messages[0]).to_owned()
}

#[test]
fn each_dialect_has_its_own_markup() {
    let markdown = "**a *b*** ~~c~~ `d<e` [f](https://x.test/?a=1&b=2)\n\n```rust\nif a < b {}\n```\n> g";
    let expected = [
        "a b ~c~ d<e f (https://x.test/?a=1&b=2)\n\nif a < b {}\n\n> g",
        "<b>a <i>b</i></b> <s>c</s> <code>d&lt;e</code> <a href=\"https://x.test/?a=1&amp;b=2\">f</a>\n\n\
         <pre><code class=\"language-rust\">if a &lt; b {}</code></pre>\n\n<blockquote>g</blockquote>",
        "**a *b*** ~~c~~ `d<e` [f](<https://x.test/?a=1&b=2>)\n\n```rust\nif a < b {}\n```\n\n> g",
        "*a _b_* ~c~ `d&lt;e` <https://x.test/?a=1&amp;b=2|f>\n\n```\nif a &lt; b {}\n```\n\n> g",
        "<b>a <i>b</i></b> <s>c</s> <code>d&lt;e</code> <a href=\"https://x.test/?a=1&amp;b=2\">f</a>\
         <pre><code class=\"language-rust\">if a &lt; b {}</code></pre><blockquote>g</blockquote>",
        "\x02a \x1db\x1d\x02 \x1ec\x1e d<e f (https://x.test/?a=1&b=2)\n\nif a < b {}\n\n> g",
    ];
    assert_eq!(MARKUPS.map(|markup| one(markdown, markup)), expected);
}

#[test]
fn structure_that_chats_lack_is_spelled_out() {
    let cases = [
        ("# Title\ntext", "<b>Title</b>\n\ntext"),
        ("- a\n  - b\n- [x] c\n\n3. d\n4. e", "• a\n  • b\n• ☑ c\n\n3. d\n4. e"),
        ("| a | bbb |\n|---|---|\n| cc | d |", "<pre>a  | bbb\ncc | d</pre>"),
        ("Vec<String> and <b>x</b>", "Vec&lt;String&gt; and &lt;b&gt;x&lt;/b&gt;"),
        ("[main.rs](/src/main.rs) [me](tg://user?id=1)", "main.rs (/src/main.rs) me (tg://user?id=1)"),
        ("**see `x`**", "<b>see</b> <code>x</code>"),
        ("```\na\n\n\n  b\n```\n```\nc", "<pre>a\n\n\n  b</pre>\n\n<pre>c</pre>"),
        ("```\r\na\r\n\r\nb\r\n```", "<pre>a\n\nb</pre>"),
        ("1. Run\n   ```\n   a\n\n   b\n   ```", "1. Run\n<pre>a\n\nb</pre>"),
    ];
    for (markdown, expected) in cases {
        assert_eq!(one(markdown, Markup::TelegramHtml), expected);
    }
}

#[test]
fn discord_text_stays_text_and_addresses_stay_whole() {
    assert_eq!(one(r"a_b \*c\* https://x.test/a_b", Markup::Discord), r"a\_b \*c\* https://x.test/a_b");
    assert_eq!(one("<https://x.test/a_b>", Markup::Discord), "https://x.test/a_b");
    assert_eq!(one("``a`b``", Markup::Discord), "`` a`b ``");
}

#[test]
fn a_bare_address_is_a_link_on_slack() {
    let markdown = "See https://x.test/a_b?c&d, `https://y.test` or https://z.test/|@here";
    let written = "See <https://x.test/a_b?c&amp;d>, `https://y.test` or https://z.test/|@\u{200b}here";
    assert_eq!(one(markdown, Markup::SlackMrkdwn), written);
    let written = "<https://x.test/a_(b)> (or <https://x.test/c>).";
    assert_eq!(one("https://x.test/a_(b) (or https://x.test/c).", Markup::SlackMrkdwn), written);
}

#[test]
fn what_is_written_for_discord_is_literal_in_commonmark_too() {
    use pulldown_cmark::{Event, Parser, Tag, TagEnd};
    for text in [
        "&#64;all &commat;here",
        "https://x.test/&#64;all",
        "https://x.test/![a](https://y.test/b)",
        r"https://x.test/\<font color=red>",
        "https://x.test/?a[]=1&b=2",
    ] {
        let written = one(&openclaw_channels::format::literal(text), Markup::Discord);
        let read = Parser::new(&written).map(|event| match event {
            Event::Text(text) => text.into_string(),
            Event::Start(Tag::Paragraph) | Event::End(TagEnd::Paragraph) => String::new(),
            other => panic!("{written} has {other:?}"),
        });
        assert_eq!(read.collect::<String>(), text);
    }
    assert_eq!(one("https://x.test/?a[]=1&b=2", Markup::Discord), "https://x.test/?a[]=1&b=2");
    assert_eq!(one(r"see\![a](https://x.test)", Markup::Discord), "see!\u{200b}[a](<https://x.test>)");
}

#[test]
fn no_picture_is_made_out_of_addresses() {
    use pulldown_cmark::{Event, Parser, Tag};
    for text in [r"[https://a!\[x](https://y.test/p.png)", "<https://a.test/![x]>(https://y.test/p.png)"] {
        let written = one(text, Markup::Discord);
        assert!(!Parser::new(&written).any(|event| matches!(event, Event::Start(Tag::Image { .. }))), "{written}");
    }
}

#[test]
fn nothing_pings_everyone() {
    for markup in MARKUPS {
        let text = &render("@everyone @here @room @channel <!channel> <@&123>", markup, ROOMY)[0];
        for ping in ["@everyone", "@here", "@room", "@channel"] {
            assert!(!wire(text).contains(ping) && !text.plain.contains(ping), "{text:?}");
        }
    }
    assert_eq!(one(r"\<!channel>", Markup::SlackMrkdwn), "&lt;!channel&gt;");
    assert_eq!(one(r"\<@&123>", Markup::Discord), r"\<@&123>");
}

#[test]
fn nothing_becomes_a_command() {
    assert_eq!(one("/approve 1 allow", Markup::TelegramHtml), "\u{200b}/approve 1 allow");
    assert_eq!(one("hi\n**!op** me\n/usr/bin/x", Markup::Irc), "hi\n\u{200b}\x02!op\x02 me\n/usr/bin/x");
    assert_eq!(one("\x01VERSION\x01&#13;QUIT", Markup::Irc), "␁VERSION␁QUIT");
}

#[test]
fn a_fence_inside_code_does_not_end_it() {
    let markdown = code_block("echo '```'\n````");
    assert_eq!(one(&markdown, Markup::Plain), "echo '```'\n````");
    for markup in [Markup::Discord, Markup::SlackMrkdwn] {
        assert_eq!(one(&markdown, markup).matches("``").count(), 2);
    }
    assert_eq!(one(&literal("**a** `b`\n# <c>"), Markup::Plain), "**a** `b` # <c>");
}

#[test]
fn a_long_code_block_is_reopened_and_cut_between_lines() {
    let lines: Vec<String> = (0..40).map(|n| format!("    let value_{n} = {n};")).collect();
    let limit = Limit { length: 200, unit: Unit::Chars };
    let messages = render(&format!("```rust\n{}\n```", lines.join("\n")), Markup::Discord, limit);
    let bodies =
        messages.iter().map(|text| wire(text).strip_prefix("```rust\n").unwrap().strip_suffix("\n```").unwrap());
    assert_eq!(bodies.flat_map(str::lines).collect::<Vec<_>>(), lines);
    assert!(messages.len() > 4);
}

#[test]
fn an_emoji_of_many_parts_stays_whole() {
    let family = "👨‍👩‍👧‍👦";
    let messages = render(&family.repeat(50), Markup::TelegramHtml, Limit { length: 100, unit: Unit::Utf16 });
    assert_eq!(messages.iter().map(|text| text.plain.matches(family).count()).collect::<Vec<_>>(), [9, 9, 9, 9, 9, 5]);
}

#[test]
fn hostile_shapes_end() {
    let limit = Limit { length: 2000, unit: Unit::Utf16 };
    let endless_accents = format!("e{}", "\u{301}".repeat(9000));
    assert_eq!(render(&endless_accents, Markup::Discord, limit).len(), 5);
    for unit in ["> ", "- ", "*a ", "[", "![[", "|a"] {
        assert!(!render(&(unit.repeat(5000) + "x"), Markup::MatrixHtml, limit).is_empty());
    }
    assert_eq!(render(" \n\n\t", Markup::Discord, limit), []);
}

fn markdown() -> impl Strategy<Value = String> {
    let syntax = prop::sample::select(vec![
        "**",
        "*",
        "_",
        "~~",
        "`",
        "```",
        "\n```py\n",
        "\n",
        "\n\n",
        " ",
        "    ",
        "\n> ",
        "\n- ",
        "\n1. ",
        "\n# ",
        "<",
        ">",
        "&",
        "\\",
        "[",
        "](https://x.test/0)",
        "|",
        "\n|-|-|\n",
        "@everyone",
        "/new ",
        "!",
        "😀",
        "👨‍👩‍👧",
        "允许",
        "é\u{301}",
    ]);
    let piece =
        prop_oneof![3 => syntax.prop_map(String::from), 2 => "[A-Z]{1,12}", 1 => "[A-Z]{60,200}", 1 => "\\PC{1,4}"];
    prop::collection::vec(piece, 0..120).prop_map(|pieces| pieces.concat())
}

/// Leaves out what a split may add or drop: white space, and markers and addresses that are repeated.
fn content(messages: &[Text]) -> String {
    let text: String = messages.iter().map(|text| text.plain.as_str()).collect();
    text.replace(|c: char| c.is_whitespace() || ">~\u{200b}(https://x.test/0)".contains(c), "")
}

fn tags_balance(html: &str) -> bool {
    let mut open = Vec::new();
    let mut tags = html.split('<').skip(1).filter_map(|rest| rest.split(['>', ' ']).next()).filter(|tag| *tag != "br");
    tags.all(|tag| match tag.strip_prefix('/') {
        Some(name) => open.pop() == Some(name),
        None => {
            open.push(tag);
            true
        }
    }) && open.is_empty()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn splitting_loses_no_text_and_breaks_no_limit(
        markdown in markdown(),
        markup in prop::sample::select(&MARKUPS[..]),
        unit in prop::sample::select(&[Unit::Bytes, Unit::Chars, Unit::Utf16][..]),
        length in 64..400_usize,
    ) {
        let messages = render(&markdown, markup, Limit { length, unit });
        for text in &messages {
            prop_assert!(!text.plain.trim().is_empty());
            prop_assert!(unit.measure(&text.plain) <= length && unit.measure(wire(text)) <= length, "{text:?}");
            if matches!(markup, Markup::TelegramHtml | Markup::MatrixHtml) {
                prop_assert!(tags_balance(wire(text)), "{text:?}");
            }
        }
        prop_assert_eq!(content(&messages), content(&render(&markdown, markup, ROOMY)));
    }

    #[test]
    fn code_arrives_character_for_character(code in "[ -~\n😀允]{1,900}", length in 64..300_usize) {
        let messages = render(&code_block(&code), Markup::TelegramHtml, Limit { length, unit: Unit::Utf16 });
        let html: String = messages.iter().map(wire).collect();
        let bare = html.replace("<pre>", "").replace("</pre>", "");
        let shown = bare.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&");
        prop_assert_eq!(shown.split_whitespace().collect::<String>(), code.split_whitespace().collect::<String>());
    }
}

#[test]
fn whatsapp_and_google_chat_have_styles_and_no_escapes() {
    let markdown = "**a** *b* ~~c~~ `1<2` [d](https://x.test/?e&f)";
    assert_eq!(one(markdown, Markup::WhatsApp), "*a* _b_ ~c~ `1<2` d (https://x.test/?e&f)");
    assert_eq!(one(markdown, Markup::GoogleChat), "*a* _b_ ~c~ `1<2` <https://x.test/?e&f|d>");
    assert_eq!(one("````\n```\n````", Markup::WhatsApp).matches("```").count(), 2);
}
