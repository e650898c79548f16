//! How people are named where a platform has no ids or mentions of its own.

/// In E.164, from any usual way to write it with its country code.
pub fn phone_number(text: &str) -> Option<String> {
    let text = text.trim();
    let digits: String = text.strip_prefix('+').unwrap_or(text).chars().filter(|it| !" -().".contains(*it)).collect();
    let is_number = (5..=15).contains(&digits.len()) && digits.bytes().all(|it| it.is_ascii_digit());
    (is_number && !digits.starts_with('0')).then(|| format!("+{digits}"))
}

/// A WhatsApp user as `+NUMBER`, or as `DIGITS@lid` where only their linked id is known. The two never meet, since
/// a linked id can have the digits of somebody's number.
pub fn whatsapp_user(text: &str) -> Option<String> {
    let Some((user, server)) = text.trim().split_once('@') else { return phone_number(text) };
    let is_digits = |part: &str| (1..=20).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_digit());
    let (user, device) = user.split_once(':').unwrap_or((user, "0"));
    match server {
        _ if !is_digits(user) || !is_digits(device) => None,
        "s.whatsapp.net" | "c.us" => phone_number(user),
        "lid" => Some(format!("{user}@lid")),
        _ => None,
    }
}

/// In lower case. It holds nothing that could end a header or a command.
pub fn mail_address(text: &str) -> Option<String> {
    let (name, domain) = text.trim().split_once('@')?;
    let holds = |part: &str, marks: &str| {
        (1..=254).contains(&part.len()) && part.chars().all(|it| it.is_ascii_alphanumeric() || marks.contains(it))
    };
    (holds(name, ".#$&'*+/=?^_`{|}~-") && holds(domain, ".-")).then(|| text.trim().to_ascii_lowercase())
}

/// Whether `text` starts with one of `names` or has one after an `@`, and the text without such a start.
pub fn addressed<'a>(text: &'a str, names: &[String]) -> (bool, &'a str) {
    let after_name = |text: &'a str| {
        names.iter().filter(|name| !name.is_empty()).find_map(|name| {
            let (start, rest) = text.split_at_checked(name.len())?;
            let goes_on = rest.trim_start_matches(['.', '-', '_']).starts_with(|it: char| it.is_ascii_alphanumeric());
            (start.to_lowercase() == name.to_lowercase() && !goes_on).then_some(rest)
        })
    };
    if let Some(rest) = after_name(text.strip_prefix('@').unwrap_or(text)) {
        return (true, rest.trim_start_matches([':', ',']).trim_start());
    }
    let opens_word = |at: usize| !text[..at].ends_with(|it: char| it.is_ascii_alphanumeric());
    (text.match_indices('@').any(|(at, _)| opens_word(at) && after_name(&text[at + 1..]).is_some()), text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_counts_only_as_a_whole_word() {
        for (text, expected) in [
            ("@Claw /new", (true, "/new")),
            ("claw: hi", (true, "hi")),
            ("ask @claw.", (true, "ask @claw.")),
            ("@claw.two hi", (false, "@claw.two hi")),
            ("clawing", (false, "clawing")),
            ("me@claw", (false, "me@claw")),
            ("界界", (false, "界界")),
        ] {
            assert_eq!(addressed(text, &["claw".into()]), expected);
        }
    }
}
