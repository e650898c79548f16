//! The shared keys of `channels`, read for stand-in adapters that take one token.

use std::{path::Path, sync::Arc};

use openclaw_channels::{config::*, *};
use serde::Deserialize;
use serde_json::{Value, json};

struct Silent;

#[async_trait]
impl Channel for Silent {
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    async fn listen(&self, _: Option<String>, _: Arc<dyn Inbox>) -> Error {
        Error::permanent("not connected")
    }

    async fn perform(&self, _: Action) -> Result<Done, Error> {
        Ok(Done::Ok)
    }
}

fn load(channels: Value) -> Result<Loaded, Remark> {
    #[derive(Deserialize)]
    struct Keys {
        token: Option<String>,
    }
    let adapter = |name| Adapter {
        name,
        build: |setup| match setup.parse::<Keys>()?.token {
            Some(_) => Ok(Arc::new(Silent)),
            None => Err(ConfigError::new("token", "expected a token")),
        },
        sender_id: |id| if id.starts_with('@') { Err("expected a number".into()) } else { Ok(id.into()) },
        schema: openclaw_schema::of::<Keys>,
        target: |_| openclaw_channels::ChatKind::Group,
        credentials: Adapter::USUAL_CREDENTIALS,
    };
    config::load(&channels, &["telegram", "discord", "slack"].map(adapter), Path::new("/state"))
}

fn settings(channel: &str, mut keys: Value) -> Settings {
    keys["token"] = "t".into();
    load(json!({ channel: keys })).expect("a valid config").accounts.remove(0).settings
}

fn rule(groups: &Groups, guild: Option<&str>, id: &str, thread: Option<&str>) -> Option<GroupRule> {
    let chat = Chat { kind: ChatKind::Channel, id: id.into(), thread: thread.map(String::from) };
    groups.rule(&chat, guild.map(String::from).as_ref())
}

#[test]
fn accounts_inherit_and_override() {
    let loaded = load(json!({ "telegram": {
        "token": "top", "allowFrom": [1, "tg:2", "telegram:user:3"], "defaultAccount": "work",
        "accounts": { "work": { "token": "w", "allowFrom": [4] }, "old": { "token": "o", "enabled": false } },
    }}));
    let summary = |account: &Account| {
        let token = account.setup.config["token"].clone();
        json!([
            account.setup.account,
            account.is_default,
            token,
            account.settings.allow_from.0,
            account.setup.state_dir
        ])
    };
    assert_eq!(
        loaded.unwrap().accounts.iter().map(summary).collect::<Value>(),
        json!([
            ["default", false, "top", ["1", "2", "3"], "/state/telegram/default"],
            ["work", true, "w", ["4"], "/state/telegram/work"],
        ])
    );
}

#[test]
fn both_generations_of_keys_mean_the_same() {
    let old = json!({ "dm": { "policy": "allowlist", "allowFrom": ["U1"] }, "streaming": "off",
                      "channels": { "C1": { "allow": false } } });
    let new = json!({ "dmPolicy": "allowlist", "allowFrom": ["U1"], "streaming": { "mode": "off" },
                      "channels": { "C1": { "enabled": false } } });
    let read = settings("slack", old);
    assert_eq!(read, settings("slack", new));
    assert_eq!((read.dm_policy, read.preview_text), (DmPolicy::Allowlist, false));
    assert_eq!(rule(&read.groups, None, "C1", None).unwrap().enabled, Some(false));
}

#[test]
fn a_wrong_value_comes_with_its_path() {
    let cases = [
        (json!({ "token": "t", "dmPolicy": "anyone" }), "channels.telegram.dmPolicy: unknown variant `anyone`"),
        (json!({ "token": "t", "allowFrom": [1, 2.5] }), "channels.telegram.allowFrom.1: expected an id"),
        (json!({ "token": 5, "accounts": { "a": {} } }), "channels.telegram.token: invalid type"),
        (json!({ "accounts": { "a": {} } }), "channels.telegram.accounts.a.token: expected a token"),
        (json!({ "accounts": { "../a": {} } }), "channels.telegram.accounts.../a: expected a name"),
        (json!({ "token": "t", "defaultAccount": "b" }), "channels.telegram.defaultAccount: expected one of: default"),
        (json!({ "groups": { "-1": { "requireMention": 1 } } }), "channels.telegram.groups.-1.requireMention: invalid"),
        (json!({ "textChunkLimit": 0 }), "channels.telegram.textChunkLimit: expected 64 or more"),
    ];
    for (keys, expected) in cases {
        let error = load(json!({ "telegram": keys })).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn what_is_not_understood_is_named_and_never_widens_access() {
    let loaded = load(json!({
        "telegram": { "token": "t", "colour": 1, "allowFrom": ["@alice", 7],
                      "groups": { "-1": { "mood": 2, "toolsBySender": { "*": { "deny": ["exec"] } } } },
                      "direct": { "*": { "tools": { "deny": ["exec"] } } }, "actions": { "reactions": false } },
        "signal": { "account": "+1" },
    }))
    .unwrap();
    let unknown: Vec<_> = loaded.unknown.iter().map(|path| path.join(".")).collect();
    assert_eq!(unknown, ["channels.telegram.colour", "channels.telegram.groups.-1.mood"]);
    let warned: Vec<_> = loaded.warnings.iter().map(|remark| remark.path[1..].join(".")).collect();
    assert_eq!(
        warned,
        ["telegram.allowFrom.0", "telegram.groups.-1.toolsBySender", "telegram.direct", "telegram.actions", "signal"]
    );
    let settings = &loaded.accounts[0].settings;
    assert_eq!(settings.allow_from.0, ["7"]);
    assert_eq!((settings.dm_policy, settings.message_tool), (DmPolicy::Disabled, false));
    assert_eq!(rule(&settings.groups, None, "-1", None).unwrap().enabled, Some(false));
}

#[test]
fn the_narrowest_group_rule_wins() {
    let mention = |rule: Option<GroupRule>| rule.map(|rule| rule.require_mention);
    let topics = json!({ "groups": { "*": { "requireMention": false }, "-1": { "topics": { "9": { "requireMention": true } } } } });
    let telegram = settings("telegram", topics).groups;
    assert_eq!(mention(rule(&telegram, None, "-1", None)), Some(Some(false)));
    assert_eq!(mention(rule(&telegram, None, "-1", Some("9"))), Some(Some(true)));

    let guilds =
        json!({ "guilds": { "1": { "roles": [5], "channels": { "10": { "requireMention": false } } }, "2": {} } });
    let discord = settings("discord", guilds).groups;
    assert_eq!(rule(&discord, Some("1"), "10", Some("77")).unwrap().roles, Some(vec!["5".into()]));
    assert_eq!(mention(rule(&discord, Some("1"), "10", None)), Some(Some(false)));
    assert_eq!(mention(rule(&discord, Some("1"), "11", None)), None);
    assert_eq!(mention(rule(&discord, Some("2"), "11", None)), Some(None));
    assert_eq!(mention(rule(&discord, Some("3"), "10", None)), None);
}

#[test]
fn a_plugin_gets_the_keys_that_are_not_shared() {
    let loaded = load(json!({ "matrix": { "plugin": { "command": "bot" }, "homeserver": "https://m.test", "dm": { "policy": "disabled" } } })).unwrap();
    let account = &loaded.accounts[0];
    assert_eq!(account.plugin.as_ref().unwrap().command.as_deref(), Some("bot"));
    assert_eq!(account.setup.config, json!({ "homeserver": "https://m.test" }));
}

#[test]
fn whatsapp_lists_take_numbers_and_linked_ids_and_keep_them_apart() {
    let people = json!([
        "+1 (555) 010-0001",
        15550100002_u64,
        "whatsapp:15550100003:7@s.whatsapp.net",
        "15550100004@lid",
        "1203630@g.us",
        "Alice",
        "+1 555@lid",
        "*"
    ]);
    let section = json!({ "plugin": {}, "allowFrom": people, "groupPolicy": "open", "groups": { "1203630@g.us": {} } });
    let loaded = load(json!({ "whatsapp": section })).unwrap();
    let settings = &loaded.accounts[0].settings;
    assert_eq!(settings.allow_from.0, ["+15550100001", "+15550100002", "+15550100003", "15550100004@lid", "*"]);
    assert_eq!(loaded.warnings.len(), 3, "{:?}", loaded.warnings);
    assert!(rule(&settings.groups, None, "1203630@g.us", None).is_some() && !settings.groups.opens_unlisted());
}

#[test]
fn a_slack_channel_takes_from_the_wildcard_what_it_does_not_set() {
    let channels = json!({ "*": { "users": ["U1"], "enabled": false }, "C1": { "requireMention": false },
                           "C2": { "users": ["U2"], "enabled": true } });
    let groups = settings("slack", json!({ "channels": channels })).groups;
    let access = |id| rule(&groups, None, id, Some("1.5")).map(|rule| (rule.users.unwrap().0, rule.enabled));
    assert_eq!(access("C1"), Some((vec!["U1".into()], Some(false))));
    assert_eq!(access("C2"), Some((vec!["U2".into()], Some(true))));
}

#[test]
fn the_general_topic_is_topic_1_and_topics_take_defaults_from_the_wildcard() {
    for (topics, thread, enabled) in [
        (json!({ "1": { "enabled": false } }), None, Some(false)),
        (json!({ "1": { "enabled": false } }), Some("9"), None),
        (json!({ "*": { "enabled": false } }), None, Some(false)),
        (json!({ "*": { "enabled": false }, "9": { "requireMention": false } }), Some("9"), Some(false)),
        (json!({ "*": { "enabled": false }, "9": { "enabled": true } }), Some("9"), Some(true)),
    ] {
        let groups = settings("telegram", json!({ "groups": { "-1": { "topics": topics } } })).groups;
        assert_eq!(rule(&groups, None, "-1", thread).unwrap().enabled, enabled, "{topics} {thread:?}");
    }
}

#[test]
fn a_restriction_keyed_by_a_name_turns_off_the_wildcard_and_open() {
    for (named, open) in [
        (json!({ "enabled": false }), false),
        (json!({ "users": ["U1"] }), false),
        (json!({ "tools": { "deny": ["exec"] } }), false),
        (json!({ "allow": true, "requireMention": false }), true),
    ] {
        let slack =
            settings("slack", json!({ "channels": { "#ops": named, "*": { "users": ["U2"] }, "C1": {} } })).groups;
        assert_eq!((rule(&slack, None, "C2", None).is_some(), slack.opens_unlisted()), (open, open), "{named}");
        assert_eq!(rule(&slack, None, "C1", None).unwrap().users.unwrap().0, ["U2"]);
        let matrix = settings("matrix", json!({ "plugin": {}, "groups": { "#ops:m.test": named } })).groups;
        assert_eq!(matrix.opens_unlisted(), open);
        for guilds in [json!({ "friends": named, "*": {} }), json!({ "1": { "channels": { "ops": named, "*": {} } } })]
        {
            let discord = settings("discord", json!({ "guilds": guilds })).groups;
            assert_eq!(rule(&discord, Some("1"), "10", None).is_some(), open, "{guilds}");
        }
    }
}

#[test]
fn a_thread_with_no_known_parent_does_not_slip_past_a_channels_rule() {
    for (own, admitted) in [(json!({ "enabled": false }), false), (json!({}), true)] {
        let groups = settings("discord", json!({ "guilds": { "1": { "channels": { "10": own, "*": {} } } } })).groups;
        assert_eq!(rule(&groups, Some("1"), "77", Some("77")).is_some(), admitted);
        assert!(rule(&groups, Some("1"), "10", Some("10")).is_some());
    }
}

#[test]
fn allowlist_only_overrules_every_accounts_policies() {
    let loaded = load(json!({ "matrix": { "plugin": {}, "allowlistOnly": true, "accounts": {
        "a": { "groupPolicy": "open", "dm": { "policy": "open", "allowFrom": ["*", "@a:m.test"] } },
        "b": { "groupPolicy": "disabled", "dm": { "policy": "disabled" } },
        "c": {},
    }}}));
    let policies = |Account { settings: s, .. }| (s.dm_policy, s.group_policy, s.allow_from.0.join(" "));
    assert_eq!(
        Vec::from_iter(loaded.unwrap().accounts.into_iter().map(policies)),
        [
            (DmPolicy::Allowlist, GroupPolicy::Allowlist, "@a:m.test".into()),
            (DmPolicy::Disabled, GroupPolicy::Disabled, String::new()),
            (DmPolicy::Allowlist, GroupPolicy::Allowlist, String::new()),
        ]
    );
}

#[test]
fn a_telegram_account_cannot_open_what_the_top_restricts() {
    for (top, own, expected) in [
        (json!([1]), json!({ "allowFrom": ["*"] }), "1"),
        (json!([1]), json!({ "allowFrom": ["*", 2] }), "2"),
        (json!(["@alice"]), json!({ "allowFrom": ["*"] }), ""),
        (json!([]), json!({ "allowFrom": ["*"] }), "*"),
        (json!([1, "*"]), json!({}), "1 *"),
    ] {
        let read = settings("telegram", json!({ "allowFrom": top, "accounts": { "a": own } }));
        assert_eq!(read.allow_from.0.join(" "), expected, "{top} {own}");
    }
}

#[test]
fn a_group_dm_is_off_until_it_is_enabled() {
    for (dm, enabled) in [
        (json!({}), Some(false)),
        (json!({ "groupChannels": ["G1"] }), Some(false)),
        (json!({ "groupEnabled": true }), None),
        (json!({ "groupEnabled": true, "groupChannels": ["G1"] }), None),
        (json!({ "groupEnabled": true, "groupChannels": ["G2"] }), Some(false)),
    ] {
        let groups = settings("slack", json!({ "dm": dm, "channels": { "*": {} } })).groups;
        let chat = Chat { kind: ChatKind::Group, id: "G1".into(), thread: None };
        assert_eq!(groups.rule(&chat, None).unwrap().enabled, enabled, "{dm}");
    }
}

#[test]
fn an_unsupported_way_to_connect_turns_off_only_its_account() {
    let socks = "socks5://user:secret@proxy.test";
    let channels = json!({
        "discord": { "token": "t", "proxy": socks },
        "slack": { "mode": "http", "botToken": "xoxb-1" },
        "telegram": { "accounts": { "a": { "botToken": "1:a", "proxy": socks }, "b": { "botToken": "1:b" } } },
    });
    let loaded = config::load(&channels, ADAPTERS, Path::new("/state")).unwrap();
    let warned: Vec<_> = loaded.warnings.iter().map(|remark| remark.path[1..].join(".")).collect();
    assert_eq!(warned, ["discord.proxy", "slack.mode", "telegram.accounts.a.proxy"]);
    assert!(loaded.warnings.iter().all(|remark| !remark.message.contains("secret")));
    let starts = loaded.accounts.iter().map(|account| build(account, ADAPTERS).unwrap().is_ok());
    assert_eq!(Vec::from_iter(starts), [false, false, false, true]);
    let typo = json!({ "discord": { "token": "t", "proxy": "proxy.test" } });
    assert_eq!(config::load(&typo, ADAPTERS, Path::new("/state")).unwrap_err().path, ["channels", "discord", "proxy"]);
}
