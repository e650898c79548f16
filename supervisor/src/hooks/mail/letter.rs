//! One mail: whether its sender counts, and what a model is shown of it.

use mail_parser::{Address, MessageParser, MimeHeaders};
use openclaw_channels::mail::{passed_dmarc, sole_sender, unnested};
use openclaw_policies::display::escape_bounded;
use serde_json::{Value, json};

use super::Account;

const MAX_BODY_BYTES: u32 = 20_000;
const MAX_HEADER_CHARS: usize = 500;
const MAX_LISTED: usize = 20;

/// The error says why the mail starts nothing, and quotes no content.
pub fn read(account: &Account, raw: &[u8]) -> Result<Value, String> {
    let flat = unnested(raw)?;
    let mail = MessageParser::default().parse(&flat).ok_or("it cannot be read as a mail")?;
    let from = sole_sender(&mail).ok_or("it does not have exactly one sender")?;
    let from = escape_bounded(&from, MAX_HEADER_CHARS);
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
