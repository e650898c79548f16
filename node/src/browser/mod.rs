//! Real Chromium, confined, and driven over a pipe.

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct BrowserSettings {}
