//! The files of `channels` and its plugins.

pub mod format {
    pub const ZERO_WIDTH: char = '\u{200b}';
}

#[path = "../../../channels/src/email"]
pub mod email {
    pub mod dialogue;
    pub mod incoming;
    pub mod threads;
    pub mod words;

    const LIST: &str = "list:";

    mod outgoing {
        pub const OURS: &str = ".openclaw@";
        pub const UNTHREADED: &str = ".chat.openclaw@";
    }

    struct Email {
        address: String,
        witnesses: Vec<String>,
    }

    pub fn read(raw: &[u8]) -> Result<(crate::Event, Option<threads::Thread>), String> {
        Email { address: "claw@bot.test".into(), witnesses: vec!["mx.test".into()] }.read(raw, "1")
    }
}

#[path = "../../../channels/src/feishu"]
pub mod feishu {
    pub mod content;
    pub mod frame;
}

#[path = "../../../channels/src/irc"]
pub mod irc {
    pub mod config;
    pub mod identity;
    pub mod incoming;
    pub mod line;
    pub mod outgoing;
}

#[path = "../../../channels/src/signal"]
pub mod signal {
    pub mod envelopes;
    pub mod styles;
}

#[path = "../../../channels/src/slack"]
pub mod slack {
    pub mod posts;
    pub mod text;
}

#[path = "../../../channels/src/dingtalk"]
pub mod dingtalk {
    pub mod messages;
}

#[path = "../../../channels/src/discord"]
pub mod discord {
    pub mod events;
}

#[path = "../../../channels/src/googlechat"]
pub mod googlechat {
    pub mod account;
    pub mod events;
}

#[path = "../../../channels/src/line"]
pub mod line {
    pub mod events;
}

#[path = "../../../channels/src/msteams"]
pub mod msteams {
    pub mod activities;
    pub mod card;
}

#[path = "../../../channels/src/qqbot"]
pub mod qqbot {
    pub mod messages;
}

#[path = "../../../channels/src/telegram"]
pub mod telegram {
    pub mod rich;
    pub mod updates;
}

#[path = "../../../channels/src/wecom"]
pub mod wecom {
    pub mod messages;
    pub mod served;
}

#[path = "../../../channels/src/whatsapp_cloud"]
pub mod whatsapp_cloud {
    pub mod events;
}

#[path = "../../../channels/src/zalo"]
pub mod zalo {
    pub mod updates;
}

#[path = "../../../channels/plugins/matrix/src"]
pub mod matrix {
    pub mod addressing;
}

#[path = "../../../channels/plugins/whatsapp/src"]
pub mod whatsapp {
    pub mod logging;
}

#[path = "../../../channels/src/webhook"]
pub mod webhook {
    pub mod jwt;
    pub mod shelf;

    pub struct Endpoint {
        url: Option<url::Url>,
        folder: std::path::PathBuf,
    }
}
