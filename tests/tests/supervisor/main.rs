//! The supervisor, driven from outside through its binary.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

#[macro_use]
extern crate openclaw_tests;

mod agents;
mod ahead;
mod config;
mod confinement;
mod crashes;
mod gate;
mod gateway;
mod lanes;
mod openclaw_cli;
mod retention;
mod sessions;
