//! Whether a mail is from whom it says.

use mail_parser::Message;

/// In lower case. With two, a server may have checked one and a reader would see the other.
pub fn sole_sender(mail: &Message) -> Option<String> {
    let mut senders = mail.from()?.iter().filter_map(|sender| sender.address());
    let sender = senders.next()?.to_ascii_lowercase();
    (senders.next().is_none() && mail.header_values("From").count() == 1).then_some(sender)
}

/// Only the topmost `Authentication-Results` is the receiving server's own: a sender can write any of the others.
pub fn passed_dmarc(mail: &Message, witnesses: &[&str], domain: &str) -> bool {
    let headers = mail.headers().iter();
    let topmost = { headers }.find(|header| header.name().eq_ignore_ascii_case("authentication-results"));
    let raw =
        topmost.and_then(|header| mail.raw_message().get(header.offset_start as usize..header.offset_end as usize));
    let results = plain(&String::from_utf8_lossy(raw.unwrap_or_default())).to_ascii_lowercase();
    let mut clauses = results.split(';').map(|clause| clause.split_whitespace().collect::<Vec<_>>());
    let is_trusted = |server: &&str| witnesses.iter().any(|witness| witness.eq_ignore_ascii_case(server));
    if !clauses.next().is_some_and(|words| words.first().is_some_and(is_trusted)) {
        return false;
    }
    let verdicts: Vec<_> =
        clauses.filter(|words| words.first().is_some_and(|word| word.starts_with("dmarc="))).collect();
    matches!(&verdicts[..], [words] if words[0] == "dmarc=pass" && words.contains(&format!("header.from={domain}").as_str()))
}

/// Without comments and quoted strings, in which a server repeats what the sender wrote.
fn plain(header: &str) -> String {
    let (mut kept, mut depth, mut is_quoted, mut letters) = (String::new(), 0_u32, false, header.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => _ = letters.next(),
            '"' if depth == 0 => is_quoted = !is_quoted,
            '(' if !is_quoted => depth += 1,
            ')' if !is_quoted => depth = depth.saturating_sub(1),
            _ if depth == 0 && !is_quoted => kept.push(letter),
            _ => {}
        }
    }
    kept
}
