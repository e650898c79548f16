//! `web_fetch` and `web_search`.

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[];
