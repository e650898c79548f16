//! `plugins.entries.ID`, where OpenClaw keeps the settings of a search provider.

use openclaw_policies::tools::SearchProviderSettings;
use serde::Deserialize;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SearchPlugin {
    pub enabled: Option<bool>,
    pub config: SearchPluginConfig,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchPluginConfig {
    pub web_search: Option<SearchProviderSettings>,
}
