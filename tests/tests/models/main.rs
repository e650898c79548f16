//! Providers, failover and long conversations, through the built binary.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod auth;
mod choosing;
mod context;
mod failover;
mod llama;
mod steps;
mod strict;
mod wire;
