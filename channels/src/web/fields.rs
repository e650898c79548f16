//! Reads JSON of which any part may be absent, so that one odd field costs no message.

use serde_json::Value;

pub trait Fields {
    /// Empty unless it is a string.
    fn text(&self) -> &str;
    /// Empty unless it is a list.
    fn items(&self) -> &[Value];

    fn filled(&self) -> Option<String> {
        Some(self.text()).filter(|text| !text.is_empty()).map(String::from)
    }

    /// An RFC 3339 time, in milliseconds since the epoch.
    fn time(&self) -> Option<i64> {
        chrono::DateTime::parse_from_rfc3339(self.text()).ok().map(|time| time.timestamp_millis())
    }
}

impl Fields for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }
}
