//! Every backend through the public interface: the real claude and codex against the mock model,
//! shell scripts as plain CLIs, and the embedded loop against the mock and scripted servers.
#![allow(clippy::unwrap_used)]

mod claude;
mod codex;
mod embedded;
mod every_cli;
mod faulty_child;
mod formats;
mod launcher;
mod login;
mod plain;
mod rig;
