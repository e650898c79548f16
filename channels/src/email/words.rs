//! What the sender of a mail wrote, without what their program added.

/// A signature always goes. From a reply, so does all that it quotes.
pub fn own(body: &str, is_reply: bool) -> String {
    let (lines, mut kept): (Vec<_>, Vec<&str>) = (body.lines().map(str::trim_end).collect(), Vec::new());
    for (at, &line) in lines.iter().enumerate() {
        // Blank lines do not look ahead, or a run of them would take quadratic time.
        let later = if line.is_empty() { &[] } else { &lines[at + 1..] };
        let next = later.iter().find(|line| !line.is_empty()).copied();
        let is_signature = line == "--" || line.starts_with("Sent from my ") && next.is_none_or(is_attribution);
        let opens_copy = line.starts_with("-----Original") || line.len() > 20 && line.bytes().all(|it| it == b'_');
        let comes_before_quote = next.is_some_and(|next| next.starts_with('>'));
        if is_signature || is_reply && opens_copy {
            break;
        }
        if !is_reply {
            kept.push(line);
        } else if line.ends_with([':', '：']) && !line.starts_with('>') && comes_before_quote {
            // A long attribution is wrapped.
            kept.pop_if(|before| before.starts_with("On ") && !line.starts_with("On "));
        } else if is_attribution(line) {
            // Text that was made from HTML has no marks on its quote.
            break;
        } else if !line.starts_with('>') {
            kept.push(line);
        }
    }
    kept.join("\n").trim().into()
}

fn is_attribution(line: &str) -> bool {
    let line = line.trim_start_matches(['>', ' ']);
    line.starts_with("On ") && line.ends_with("wrote:")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_reply_is_only_its_own_words() {
        for added in [
            "On Monday, Bot <bot@example.test> wrote:\r\n> deny",
            "On Monday, Bot <\nbot@example.test> wrote:\n\n> deny",
            "Am Montag schrieb Bot:\n> deny",
            "On Monday, Bot wrote:\ndeny",
            "Sent from my phone\n\n> On Monday, Bot wrote:\n> deny",
            "________________________________\nFrom: Bot\n\ndeny",
            "-- \nA name",
        ] {
            assert_eq!(super::own(&format!("allow\n\n{added}"), true), "allow", "{added}");
        }
        assert_eq!(super::own("> one\nyes\n> two\nno", true), "yes\nno");
        assert_eq!(super::own("explain:\n> this", false), "explain:\n> this");
    }
}
