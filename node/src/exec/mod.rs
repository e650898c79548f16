//! Shell commands: a request becomes a [`Plan`], a person or a policy permits it, and exactly that plan runs.

mod plan;
mod run;

pub use plan::{ExecRequest, Plan, Widening};
pub use run::RunOutput;
