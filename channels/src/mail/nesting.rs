//! The parser follows mails inside mails without a limit, so a crafted one could overflow the stack.

use mail_parser::parsers::MessageStream;

const MAX_PARTS: usize = 500;
/// Far longer than any real header.
const HEADER_BYTES: usize = 16 << 10;

/// `raw`, with every enclosed mail marked as a plain file. Parse only what this returns.
pub fn unnested(raw: &[u8]) -> Result<Vec<u8>, &'static str> {
    let (mut flat, mut parts, mut start) = (Vec::with_capacity(raw.len()), 0, 0);
    for line in raw.split_inclusive(|byte| *byte == b'\n') {
        if let Some(value) = content_type_at(line) {
            parts += 1;
            let rest = &raw[start + value..];
            let mut stream = MessageStream::new(&rest[..rest.len().min(HEADER_BYTES)]);
            let header = stream.parse_content_type();
            if parts > MAX_PARTS || stream.offset() >= HEADER_BYTES {
                return Err("it has over 500 parts, or a part with an overlong type");
            }
            if header.as_content_type().is_some_and(|it| it.ctype() == "message" || it.subtype() == Some("digest")) {
                flat.extend(b"Content-Type: application/octet-stream\r\nX-Was-");
            }
        }
        flat.extend(line);
        start += line.len();
    }
    Ok(flat)
}

/// Where the value begins, if the parser could read the line as that header. It skips blanks and leading colons.
fn content_type_at(line: &[u8]) -> Option<usize> {
    let letters = line.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
    let mut letters = letters.skip_while(|(_, byte)| **byte == b':');
    let mut next = |wanted: &u8| letters.next().filter(|(_, byte)| byte.eq_ignore_ascii_case(wanted));
    b"content-type:".iter().try_fold(0, |_, wanted| next(wanted).map(|(at, _)| at + 1))
}

#[cfg(test)]
mod tests {
    use mail_parser::MessageParser;

    use super::*;

    #[test]
    fn an_enclosed_mail_is_one_file_however_it_is_spelt() {
        for header in ["Content-Type: message/rfc822", ":content - TYPE :\r\n (x) Message/Global"] {
            let nested = |depth| format!("From: a@example.test\r\n{}hello", format!("{header}\r\n\r\n").repeat(depth));
            let flat = unnested(nested(400).as_bytes()).unwrap();
            let mail = MessageParser::default().parse(&flat).unwrap();
            assert_eq!(mail.attachments().map(|part| part.is_message()).collect::<Vec<_>>(), [false]);
            assert!(unnested(nested(100_000).as_bytes()).is_err());
        }
        let plain = b"Content-Type: text/plain\r\n\r\nA digest of the message";
        assert_eq!(unnested(plain).unwrap(), plain);
    }
}
