//! The web page, in real Chromium.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod browser;
mod canvas;
mod chat;
mod signing_in;
mod talk;
mod views;
