//! Chat channels. One suite runs the supervisor against every platform, and each has a module for what is its own.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

/// Runs `async fn NAME(platform: Box<dyn Platform>)` once for each platform.
macro_rules! on_every_platform {
    ($name:ident) => {
        on_every_platform!($name, telegram: telegram::Telegram, discord: discord::Discord, slack: slack::Slack;
            matrix: matrix::EncryptedMatrix, irc: irc::Irc);
    };
    ($name:ident, $($fake:ident: $($fake_type:ident)::+),*; $($real:ident: $($real_type:ident)::+),*) => {
        mod $name {
            use openclaw_tests::platforms::{self, Platform};
            $(#[tokio::test]
            async fn $fake() {
                super::$name(Box::new(platforms::$($fake_type)::+::start().await)).await;
            })*
            $(#[tokio::test]
            async fn $real() {
                super::$name(Box::new(crate::bare::start!(platforms::$($real_type)::+))).await;
            })*
        }
    };
}

mod access;
mod approvals;
mod bare;
mod cards;
mod delivery;
mod discord;
mod irc;
mod matrix;
mod plugins;
mod replies;
mod sessions;
mod slack;
mod staying_up;
mod telegram;

use openclaw_tests::stage;
