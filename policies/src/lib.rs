//! Decides what may run, be touched and be reached: commands, files, hosts, tools, senders and scopes.
//!
//! It knows nothing of files, clocks or sockets. Paths are looked up through a [`Resolver`] that the caller gives,
//! and every answer is a [`Verdict`] that names its rule.

mod approvals;
mod arg;
mod command;
pub mod display;
pub mod files;
mod glob;
mod grant;
pub mod hosts;
mod obstacle;
mod plan;
mod programs;
mod resolver;
pub mod scopes;
pub mod senders;
mod settings;
mod shell;
pub mod tools;
mod verdict;

pub use approvals::ApprovalsFile;
pub use command::{CommandPolicy, CommandRule};
pub use glob::matches as matches_wildcard;
pub use grant::Grant;
pub use resolver::Resolver;
pub use settings::{Ask, ExecHost, ExecMode, ExecSettings, PatchSettings, SafeBinProfile, Security};
pub use tools::ToolsSettings;
pub use verdict::{Decision, Rule, Verdict};
