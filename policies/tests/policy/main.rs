//! The policy through its public interface, on an imaginary machine. No command is run.

mod access;
mod commands;
mod grants;
mod machine;
mod settings;
mod tools;
