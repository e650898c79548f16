//! The policy through its public interface, on an imaginary machine. No command is run.

#![allow(clippy::unwrap_used, reason = "clippy does not know the helpers for test code")]

mod access;
mod commands;
mod grants;
mod machine;
mod settings;
mod tools;
