//! Reading other programs' JSON, which gains and loses fields with every release.

use serde_json::Value;

const MAX_VALUES: usize = 1_000_000;

/// A field that is absent, or of another type, reads as empty.
pub(crate) trait Fields {
    fn text(&self, key: &str) -> &str;
    fn count(&self, key: &str) -> u64;
    fn list(&self, key: &str) -> &[Value];

    /// The first of `keys` that holds any text.
    fn first_text(&self, keys: &[impl AsRef<str>]) -> Option<&str> {
        keys.iter().map(|key| self.text(key.as_ref())).find(|text| !text.is_empty())
    }

    /// The `text` of each block in the list at `key`, or the bare string that stands in for that list.
    fn block_text(&self, key: &str) -> String {
        let texts: Vec<&str> = self.list(key).iter().filter_map(|block| block["text"].as_str()).collect();
        if texts.is_empty() { self.text(key).to_owned() } else { texts.join("\n") }
    }
}

impl Fields for Value {
    fn text(&self, key: &str) -> &str {
        self[key].as_str().unwrap_or_default()
    }

    fn count(&self, key: &str) -> u64 {
        self[key].as_u64().unwrap_or_default()
    }

    fn list(&self, key: &str) -> &[Value] {
        self[key].as_array().map_or(&[], Vec::as_slice)
    }
}

/// JavaScript programs that cut a string inside an emoji write half a surrogate pair, which serde
/// refuses. Each half becomes U+FFFD.
pub fn parse_json(line: &[u8]) -> serde_json::Result<Value> {
    serde_json::from_slice(line).or_else(|_| {
        let mut line = line.to_vec();
        let unit = |line: &[u8], at: usize| {
            let digits = line.get(at..at + 6)?.strip_prefix(b"\\u")?;
            u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
        };
        let mut at = 0;
        while at < line.len() {
            match unit(&line, at) {
                Some(0xD800..=0xDBFF) if matches!(unit(&line, at + 6), Some(0xDC00..=0xDFFF)) => at += 12,
                Some(0xD800..=0xDFFF) => line[at..at + 6].copy_from_slice(b"\\ufffd"),
                _ => at += if line[at] == b'\\' { 2 } else { 1 },
            }
        }
        serde_json::from_slice(&line)
    })
}

/// To call before parsing: two bytes of text become some hundred in memory, so a limit on length bounds little.
pub fn check_value_count(json: &[u8]) -> Result<(), &'static str> {
    let fits = json.len() <= MAX_VALUES || count_values(json) <= MAX_VALUES;
    if fits { Ok(()) } else { Err("more than the limit of 1,000,000 JSON values") }
}

/// Of those in a list or an object. An empty one counts as if it held one.
pub(crate) fn count_values(json: &[u8]) -> usize {
    let (mut values, mut in_text, mut at) = (0, false, 0);
    while at < json.len() {
        match json[at] {
            b'\\' => at += 1,
            b'"' => in_text = !in_text,
            b',' | b'[' | b'{' if !in_text => values += 1,
            _ => {}
        }
        at += 1;
    }
    values
}

/// The levels of nesting. A scalar has one.
pub fn json_depth(value: &Value) -> usize {
    let members = value.as_object().into_iter().flat_map(serde_json::Map::values);
    1 + value.as_array().into_iter().flatten().chain(members).map(json_depth).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_frame() {
        let parsed = parse_json(br#"["a\ud83d", "\ude00\ud83d\ude00", "\\ud83d"]"#).unwrap();
        assert_eq!(parsed, serde_json::json!(["a\u{fffd}", "\u{fffd}😀", "\\ud83d"]));
        assert!(parse_json(br#"{"cut": "\"#).is_err());
    }

    #[test]
    fn commas_in_text_are_no_values() {
        let commas = ",".repeat(MAX_VALUES);
        assert_eq!(check_value_count(format!(r#"["\"{commas}"]"#).as_bytes()), Ok(()));
        assert!(check_value_count(format!(r#"["\\"{commas}]"#).as_bytes()).is_err());
    }
}
