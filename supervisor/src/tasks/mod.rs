//! Work that runs in the background for someone: subagents, jobs and flows.
//!
//! A task changes state only in a commit of the inbox, so a crash can neither part the two nor repeat a result.

mod command;
pub mod flow;
mod lifecycle;
mod report;
mod rights;
mod sessions;
mod settings;
mod spawn;
mod task;
mod tools;
mod worktree;

pub use command::COMMANDS;
pub use lifecycle::{admitted, began, cancel, end, record_cli, save, settled, stopped};
pub use rights::{agents_above, ancestors, is_subagent, job_of, max_depth, narrow};
pub use settings::SubagentSettings;
pub use task::{Kind, Notify, Owner, State, Task};

pub const TOOLS: &[&dyn crate::tools::Toolset] = &[&tools::Subagents, &sessions::Sessions];
