//! One mail: whether its sender counts, and what a model is shown of it.

use mail_parser::{Address, Message, MessageParser, MimeHeaders};
use openclaw_policies::display::escape_bounded;
use serde_json::{Value, json};

use super::Account;

const MAX_BODY_BYTES: u32 = 20_000;
const MAX_HEADER_CHARS: usize = 500;
const MAX_LISTED: usize = 20;

/// The error says why the mail starts nothing, and quotes no content.
pub fn read(account: &Account, raw: &[u8]) -> Result<Value, String> {
    let mail = MessageParser::default().parse(raw).ok_or("it cannot be read as a mail")?;
    let from = match &addresses(mail.from())[..] {
        [from] if mail.header_values("From").count() == 1 => from.to_ascii_lowercase(),
        _ => return Err("it does not have exactly one sender".into()),
    };
    let domain = from.rsplit_once('@').map_or("", |(_, domain)| domain);
    let names_it = |entry: &String| [from.clone(), format!("@{domain}")].contains(&entry.trim().to_ascii_lowercase());
    if !account.takes_anyone() && !account.allowed_senders.iter().any(names_it) {
        return Err(format!("{from:?} is not in allowedSenders"));
    }
    if account.witnesses().is_some_and(|witnesses| !passed_dmarc(&mail, &witnesses, domain)) {
        return Err(format!("no server in senderAuth.trustedAuthservIds vouches for {from:?}"));
    }

    let brief = |text: &str| escape_bounded(text, MAX_HEADER_CHARS);
    let files = mail.attachments().filter_map(|part| part.attachment_name()).take(MAX_LISTED);
    let mut shown = json!({"from": from, "fromName": mail.from().and_then(|it| it.first()?.name()).map(brief),
        "to": addresses(mail.to()), "subject": mail.subject().map(brief), "date": mail.date().map(|date| date.to_rfc3339()),
        "attachments": files.map(brief).collect::<Vec<_>>()});
    if let Some(body) = mail.body_text(0).filter(|_| account.include_body != Some(false)) {
        let kept = body.floor_char_boundary(account.max_bytes.map_or(MAX_BODY_BYTES, u32::from) as usize);
        shown["body"] = json!(body[..kept].replace("\r\n", "\n").trim());
        if kept < body.len() {
            shown["bodyIsCut"] = json!(true);
        }
    }
    Ok(shown)
}

fn addresses(header: Option<&Address>) -> Vec<String> {
    let all = header.into_iter().flat_map(Address::iter).filter_map(|it| it.address());
    all.take(MAX_LISTED).map(|address| escape_bounded(address, MAX_HEADER_CHARS)).collect()
}

/// Only the topmost `Authentication-Results` is the receiving server's own: a sender can write any of the others.
fn passed_dmarc(mail: &Message, witnesses: &[&str], domain: &str) -> bool {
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
