//! The files of `supervisor`.

#[path = "../../../supervisor/src/clock.rs"]
pub mod clock;
#[path = "../../../supervisor/src/home.rs"]
pub mod home;
#[path = "../../../supervisor/src/random.rs"]
pub mod random;
#[path = "../../../supervisor/src/redact.rs"]
pub mod redact;
#[path = "../../../supervisor/src/untrusted.rs"]
pub mod untrusted;
#[path = "../../../supervisor/src/zone.rs"]
pub mod zone;

#[path = "../../../supervisor/src/config"]
pub mod config {
    pub mod document;
    pub mod edit;
    pub mod hiding;
    pub mod key_path;
    pub mod locate;
    pub mod schema;
    pub mod strict;
    pub mod typed;
    pub mod variables;

    pub use document::parse_json5;
    pub use key_path::KeyPath;
    pub use schema::Schema;

    #[derive(Default)]
    pub struct Gateway {
        pub control_ui: ControlUi,
    }

    #[derive(Default)]
    pub struct ControlUi {
        pub allowed_origins: Vec<String>,
    }

    impl Gateway {
        pub fn trusts_proxy(&self, address: std::net::IpAddr) -> bool {
            address.is_loopback()
        }
    }
}

#[path = "../../../supervisor/src/approvals"]
pub mod approvals {
    pub mod answer;
}

#[path = "../../../supervisor/src/commands"]
pub mod commands {
    pub mod syntax;
}

#[path = "../../../supervisor/src/delivery"]
pub mod delivery {
    pub mod silence;
}

#[path = "../../../supervisor/src/editors/bridge"]
pub mod bridge {
    pub mod plan;
    pub mod tool_calls;
}

#[path = "../../../supervisor/src/gateway"]
pub mod gateway {
    pub mod peer;
}

#[path = "../../../supervisor/src/lanes"]
pub mod lanes {
    pub mod queue;
}

#[path = "../../../supervisor/src/tools"]
pub mod tools {
    pub mod schema;
}

pub mod inbox {
    #[derive(Clone, Debug, PartialEq)]
    pub struct Route(pub crate::Chat);

    pub struct Envelope {
        pub text: String,
        pub context: serde_json::Map<String, serde_json::Value>,
        pub images: Vec<openclaw_backends::Image>,
    }
}

#[path = "../../../supervisor/src/hooks"]
pub mod hooks {
    pub mod globs;
    pub mod template;

    pub mod mail {
        pub mod letter;

        pub struct Account {
            pub allowed_senders: Vec<String>,
            pub include_body: Option<bool>,
            pub max_bytes: Option<std::num::NonZeroU32>,
        }

        impl Account {
            fn takes_anyone(&self) -> bool {
                false
            }

            fn witnesses(&self) -> Option<Vec<&str>> {
                Some(vec!["mx.test"])
            }
        }
    }
}

#[path = "../../../supervisor/src/import"]
pub mod import {
    pub mod names;
    pub mod paths;
    pub mod transcript;

    mod source {
        use serde_json::Value;

        pub fn id(value: &Value) -> Option<String> {
            value.as_str().map(str::to_owned)
        }

        pub fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
            object.as_object().into_iter().flatten()
        }
    }
}

#[path = "../../../supervisor/src/media"]
pub mod media {
    pub mod content;
    pub mod markers;
    #[path = "understand/pdf_text.rs"]
    pub mod pdf_text;
    pub mod placeholders;
    #[path = "speech/words.rs"]
    pub mod spoken;
}

#[path = "../../../supervisor/src/schedule"]
pub mod schedule {
    pub mod checklist;
    pub mod expression;
    pub mod timing;

    use expression::Expression;
}

#[path = "../../../supervisor/src/skills"]
pub mod skills {
    pub mod address;
    pub mod bundle;
    pub mod manifest;
}

#[path = "../../../supervisor/src/tui"]
pub mod tui {
    #[path = "input/editor.rs"]
    pub mod editor;

    pub mod draw {
        pub mod highlight;
        pub mod markdown;
        pub mod text;
    }
}

#[path = "../../../supervisor/src/web"]
pub mod web {
    pub mod body;
    #[path = "../../../channels/src/web/fields.rs"]
    mod fields;
    pub mod html;
    #[path = "../../../channels/src/web/settings.rs"]
    mod settings;
    #[path = "../../../channels/src/web/words.rs"]
    mod words;

    use body::start_of;
    pub use fields::Fields;
    pub use settings::Address;
    pub use words::{defuse, forwarded, spelled_out};

    pub mod search {
        pub mod providers;

        #[derive(Clone, Copy, serde::Serialize)]
        enum Freshness {
            Day,
            Week,
            Month,
            Year,
        }
    }
}

#[path = "../../../supervisor/src/backup"]
pub mod backup {
    pub mod manifest;
}

#[path = "../../../supervisor/src/chats"]
pub mod chats {
    pub mod networks;
    pub mod target;

    #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
    pub struct AccountId {
        pub channel: String,
        pub account: String,
    }

    impl AccountId {
        fn route(&self, chat: crate::Chat) -> crate::inbox::Route {
            crate::inbox::Route(chat)
        }
    }

    struct ChatSettings {
        accounts: std::collections::BTreeMap<AccountId, openclaw_channels::config::Account>,
    }
}

#[path = "../../../supervisor/src/mcp"]
pub mod mcp {
    mod catalog;
    mod secrets;

    struct Spec {
        name: String,
        entry: settings::Entry,
    }

    mod settings {
        type Secrets = std::collections::BTreeMap<String, openclaw_backends::Secret>;

        #[derive(Default)]
        pub struct Entry {
            pub env: Secrets,
            pub headers: Secrets,
            pub args: Vec<String>,
        }

        impl Entry {
            pub fn offers(&self, _: &str) -> bool {
                true
            }
        }
    }

    pub fn named_values(args: &[String]) -> Vec<(&str, &str)> {
        secrets::named_values(args).collect()
    }

    /// The server's prefix, and for each tool the name that a model sees and its own.
    pub fn names(server: &str, tools: Vec<rmcp::model::Tool>) -> (String, Vec<(String, String)>) {
        let listed = catalog::read(&Spec { name: server.into(), entry: Default::default() }, tools);
        (catalog::prefix(server), listed.into_iter().map(|tool| (tool.spec.name, tool.own_name)).collect())
    }
}

#[path = "../../../supervisor/src/nodes"]
pub mod nodes {
    pub mod name;
}

#[path = "../../../supervisor/src/onboard"]
pub mod onboard {
    pub mod ollama_host;
}

#[path = "../../../supervisor/src/places"]
pub mod places {
    pub mod output;
}
