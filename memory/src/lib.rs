//! Indexes and searches Markdown and transcripts. Knows nothing of agents or chat, and starts no process.
//!
//! The documents are the truth. A [`Memory`] keeps an index of them that can be deleted at any time.

mod chunks;
pub mod embed;
mod error;
mod index;
mod memory;
mod settings;
mod sources;
mod words;

pub use error::Error;
pub use index::{Counts, Hit};
pub use memory::{Found, Memory, Query, Setup, Status};
pub use settings::{Chunking, ExtraPath, Ranking, SearchSettings, Secret};
pub use sources::{Kind, Listed, ReadFile, Root, Transcripts};
