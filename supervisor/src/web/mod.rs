//! `web_fetch` and `web_search`.

mod plugin;

pub use plugin::SearchPlugin;

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[];
