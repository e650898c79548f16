//! The terminal chat, ours and OpenClaw's, driven through real tmux.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod approvals;
mod dictation;
mod input;
mod openclaw;
mod pane;
mod rendering;
mod switching;
mod terminal;
mod turns;
