//! Reading other programs' JSON, which gains and loses fields with every release.

use serde_json::Value;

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
