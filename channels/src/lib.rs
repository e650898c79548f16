//! Chat platforms behind one contract: receive, format, send, show an approval card.
//!
//! It knows nothing of agents, storage, or who may talk and approve.

pub mod config;
mod contract;
#[cfg(feature = "adapters")]
mod dingtalk;
#[cfg(feature = "adapters")]
mod discord;
#[cfg(feature = "adapters")]
mod email;
#[cfg(feature = "adapters")]
mod feishu;
pub mod format;
#[cfg(feature = "adapters")]
mod googlechat;
#[cfg(feature = "adapters")]
mod imessage;
#[cfg(feature = "adapters")]
mod irc;
#[cfg(feature = "adapters")]
mod line;
#[cfg(feature = "adapters")]
pub mod mail;
#[cfg(feature = "adapters")]
mod mattermost;
#[cfg(feature = "adapters")]
mod msteams;
pub mod people;
pub mod plugin;
#[cfg(feature = "adapters")]
mod program;
#[cfg(feature = "adapters")]
mod qqbot;
#[cfg(feature = "adapters")]
mod signal;
#[cfg(feature = "adapters")]
mod slack;
#[cfg(feature = "adapters")]
mod telegram;
#[cfg(feature = "adapters")]
mod tls;
#[cfg(feature = "adapters")]
mod web;
#[cfg(feature = "adapters")]
mod webhook;
#[cfg(feature = "adapters")]
mod wecom;
#[cfg(feature = "adapters")]
mod whatsapp_cloud;
#[cfg(feature = "adapters")]
mod zalo;

pub use async_trait::async_trait;
pub use contract::*;

/// The platforms that are built in. This is all that registers one: the rest is in its [`Adapter`].
#[cfg(feature = "adapters")]
pub const ADAPTERS: &[Adapter] = &[
    // One line a platform.
    dingtalk::ADAPTER,
    discord::ADAPTER,
    email::ADAPTER,
    feishu::ADAPTER,
    googlechat::ADAPTER,
    imessage::bluebubbles::ADAPTER,
    imessage::imsg::ADAPTER,
    irc::ADAPTER,
    line::ADAPTER,
    mattermost::ADAPTER,
    msteams::ADAPTER,
    qqbot::ADAPTER,
    signal::ADAPTER,
    slack::ADAPTER,
    telegram::ADAPTER,
    wecom::ADAPTER,
    whatsapp_cloud::ADAPTER,
    zalo::ADAPTER,
];
