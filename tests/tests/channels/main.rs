//! Chat channels. One suite runs the supervisor against every platform, and each has a module for what is its own.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

/// Runs `async fn NAME(platform: Box<dyn Platform>)` once for each platform: for all, for those `with` a tag, or for
/// those that are listed, fakes before the `;` and real servers after it, each with its attributes.
///
/// | Tag | The platform |
/// |---|---|
/// | `backlog` | keeps and dates what is said while the bot is away |
/// | `faults` | can be made to fail, refuse, swallow and rate-limit a send |
/// | `edits`, `media` | has those features |
/// | `overhears` | shows the bot what is said in a group without a mention |
/// | `webhook` | posts its events, and is believed |
macro_rules! on_every_platform {
    ($name:ident) => {
        on_every_platform!($name, with any);
    };
    ($name:ident, with $tag:ident) => {
        #[allow(unused_imports, reason = "a tag may fit no platform")]
        mod $name {
            use openclaw_tests::platforms::{self, Platform};
            // One line registers a platform with the whole suite.
            row!($name $tag, fake telegram: telegram::Telegram [backlog faults edits media overhears]);
            row!($name $tag, fake discord: discord::Discord [backlog faults edits media overhears]);
            row!($name $tag, fake slack: slack::Slack [backlog faults edits media overhears]);
            row!($name $tag, slow whatsapp: whatsapp::WhatsApp [backlog faults media overhears]);
            row!($name $tag, slow whatsapp_cloud: whatsapp_cloud::WhatsAppCloud [backlog faults media overhears webhook]);
            row!($name $tag, slow msteams: msteams::Teams [faults edits media overhears webhook]);
            row!($name $tag, slow googlechat: googlechat::GoogleChat [faults edits media webhook]);
            row!($name $tag, slow line: line::Line [backlog faults media overhears webhook]);
            row!($name $tag, slow zalo: zalo::Zalo [faults media webhook]);
            row!($name $tag, slow feishu: feishu::Feishu [faults edits media overhears]);
            row!($name $tag, slow wecom: wecom::WeCom [faults media]);
            row!($name $tag, slow dingtalk: dingtalk::DingTalk [faults media]);
            row!($name $tag, slow qqbot: qqbot::Qq [backlog faults media]);
            row!($name $tag, slow signal: signal::Signal [faults media overhears]);
            row!($name $tag, slow imessage: imessage::Imsg [backlog media overhears]);
            row!($name $tag, slow bluebubbles: imessage::BlueBubbles [backlog faults media overhears]);
            row!($name $tag, real email: email::Email [backlog media overhears]);
            row!($name $tag, slow mattermost: mattermost::Mattermost [backlog faults edits media overhears]);
            row!($name $tag, slow_real matrix: matrix::EncryptedMatrix [backlog faults edits media overhears]);
            row!($name $tag, real irc: irc::Irc [overhears]);
        }
    };
    ($name:ident, $($fake:ident: $($fake_type:ident)::+),*; $($(#[$mark:meta])* $real:ident: $($real_type:ident)::+),*) => {
        mod $name {
            use openclaw_tests::platforms::{self, Platform};
            $(#[tokio::test]
            async fn $fake() {
                super::$name(Box::new(platforms::$($fake_type)::+::start().await)).await;
            })*
            $(#[tokio::test]
            $(#[$mark])*
            async fn $real() {
                super::$name(Box::new(crate::bare::start!(platforms::$($real_type)::+))).await;
            })*
        }
    };
}

/// `slow` is a fake whose share of this suite is in the slow tier, apart from the checks of its webhook.
/// `slow_real` is a real server in that tier.
macro_rules! row {
    ($name:ident webhook, slow $($rest:tt)*) => {
        row!($name webhook, fake $($rest)*);
    };
    ($name:ident $tag:ident, slow $test:ident: $($type:ident)::+ [$($tags:ident)*]) => {
        if_tagged!($tag [$($tags)*] #[tokio::test] #[ignore = "slow tier"] async fn $test() {
            super::$name(Box::new(platforms::$($type)::+::start().await)).await;
        });
    };
    ($name:ident $tag:ident, fake $test:ident: $($type:ident)::+ [$($tags:ident)*]) => {
        if_tagged!($tag [$($tags)*] #[tokio::test] async fn $test() {
            super::$name(Box::new(platforms::$($type)::+::start().await)).await;
        });
    };
    ($name:ident $tag:ident, slow_real $($rest:tt)*) => {
        row!($name $tag, real #[ignore = "slow tier"] $($rest)*);
    };
    ($name:ident $tag:ident, real $(#[$mark:meta])* $test:ident: $($type:ident)::+ [$($tags:ident)*]) => {
        if_tagged!($tag [$($tags)*] #[tokio::test] $(#[$mark])* async fn $test() {
            super::$name(Box::new(crate::bare::start!(platforms::$($type)::+))).await;
        });
    };
}

#[rustfmt::skip]
macro_rules! if_tagged {
    (any $tags:tt $test:item) => { $test };
    (backlog [backlog $($rest:ident)*] $test:item) => { $test };
    (faults [faults $($rest:ident)*] $test:item) => { $test };
    (edits [edits $($rest:ident)*] $test:item) => { $test };
    (media [media $($rest:ident)*] $test:item) => { $test };
    (overhears [overhears $($rest:ident)*] $test:item) => { $test };
    (webhook [webhook $($rest:ident)*] $test:item) => { $test };
    ($tag:ident [$other:ident $($rest:ident)*] $test:item) => { if_tagged!($tag [$($rest)*] $test); };
    ($tag:ident [] $test:item) => {};
}

mod access;
mod approvals;
mod bare;
mod cards;
mod clients;
mod delivery;
mod dingtalk;
mod discord;
mod email;
mod feishu;
mod googlechat;
mod imessage;
mod irc;
mod line;
mod matrix;
mod mattermost;
mod msteams;
mod plugins;
mod qqbot;
mod receiver;
mod replies;
mod sessions;
mod signal;
mod slack;
mod staying_up;
mod telegram;
mod unconfigured;
mod webhooks;
mod wecom;
mod whatsapp;
mod whatsapp_cloud;
mod whatsapp_dial;
mod zalo;

use openclaw_tests::stage;
