//! The policy through its public interface, on an imaginary machine. No command is run.

mod commands;
mod machine;
