//! Indexes and searches Markdown and transcripts. Knows nothing of agents or chat.

#[derive(Clone, Debug, Default, PartialEq, serde::Deserialize)]
pub struct SearchSettings {}
