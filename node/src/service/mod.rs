//! What a supervisor may have this machine do, under its owner's ceiling.

pub use openclaw_policies::ExecSettings;
