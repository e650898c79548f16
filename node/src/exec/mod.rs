//! Shell commands: a request becomes a [`Plan`], a person or a policy permits it, and exactly that plan runs.

mod job;
mod plan;
mod run;

pub use job::{Job, RunState};
pub use plan::{ExecRequest, Plan, Widening};
pub use run::RunOutput;
