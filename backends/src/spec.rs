//! What an agent is started with.

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Endpoint, ModelSource, Runtime, Thinking, ToolSpec};

/// Paths are absolute, on the machine where the child runs.
#[derive(Clone, Debug, PartialEq)]
pub struct AgentSpec {
    pub runtime: Runtime,
    /// `None` is the CLI's own default.
    pub model: Option<String>,
    /// `None` is the model's own default.
    pub thinking: Option<Thinking>,
    /// The embedded loop's whole system prompt; a CLI adds it to its own.
    pub system_prompt: String,
    /// The caller's tools. Calls arrive as [`TurnEvent::Tool`]. To the model, claude names one
    /// `mcp__openclaw__NAME` and codex `openclaw__NAME`; codex keeps those that its conversation began with.
    pub tools: Vec<ToolSpec>,
    pub cwd: PathBuf,
    /// This session's own folder, kept across restarts. The child can write to it but not replace it.
    pub state_dir: PathBuf,
    /// This backend's login on this machine. Grant nothing in it but what [`ChildSpec::write`](crate::ChildSpec::write) names.
    pub login_dir: PathBuf,
    /// Whether `login_dir` holds a login.
    pub signed_in: bool,
    /// `None` uses the CLI's subscription login.
    pub endpoint: Option<Endpoint>,
    /// The last [`TurnEvent::Conversation`].
    pub resume: Option<String>,
    pub embedded: LoopOptions,
}

/// What only the embedded loop reads.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopOptions {
    /// Model calls in one turn, so that a model cannot spend without end.
    pub max_steps: u32,
    /// Tools whose order matters. Calls of any others that stand side by side in an answer run at the same time.
    pub serial_tools: &'static [&'static str],
    /// How much of the conversation's end a compaction leaves as it is, at most.
    pub keep_recent_tokens: usize,
    /// The start of a path. Before a compaction, durable facts are saved there with the tool `write`.
    pub memory_file: Option<String>,
    /// Sends one conversation's requests to the same cache.
    pub cache_key: String,
    /// A turn only compacts, and its prompt says what to keep.
    pub compact_only: bool,
    /// Takes the place of the endpoint's address.
    pub source: Option<Arc<dyn ModelSource>>,
}

impl Default for LoopOptions {
    fn default() -> Self {
        Self {
            max_steps: 500,
            serial_tools: &[],
            keep_recent_tokens: 20_000,
            memory_file: None,
            cache_key: String::new(),
            compact_only: false,
            source: None,
        }
    }
}
