use serde_json::{Value, json};

use super::*;

fn key(config: Value, account: &str, from_owner: bool, message: Value) -> String {
    let config = serde_json::from_value(config).unwrap();
    let message: Message = serde_json::from_value(message).unwrap();
    let source = Source {
        channel: "discord",
        account,
        is_default_account: account == "default",
        message: &message,
        person: &message.sender.id,
        from_owner,
    };
    route(&config, "main", &source).unwrap().to_string()
}

fn direct() -> Value {
    json!({"id": "1", "chat": {"kind": "direct", "id": "dm7"}, "sender": {"id": "U7"}, "text": ""})
}

fn in_thread() -> Value {
    json!({"id": "1", "chat": {"kind": "channel", "id": "10", "thread": "11"}, "sender": {"id": "7", "roles": ["5"]},
        "text": "", "guild": "20", "team": "30"})
}

#[test]
fn direct_messages_follow_the_scope() {
    for (scope, from_owner, expected) in [
        (Value::Null, true, "agent:main:main"),
        (Value::Null, false, "agent:main:discord:direct:u7"),
        (json!("main"), false, "agent:main:main"),
        (json!("per-peer"), true, "agent:main:direct:u7"),
        (json!("per-channel-peer"), true, "agent:main:discord:direct:u7"),
        (json!("per-account-channel-peer"), false, "agent:main:discord:work:direct:u7"),
    ] {
        assert_eq!(key(json!({"session": {"dmScope": scope}}), "work", from_owner, direct()), expected);
    }
}

#[test]
fn a_binding_can_set_its_own_scope() {
    let binding = json!({"agentId": "main", "match": {"channel": "discord"}, "session": {"dmScope": "per-peer"}});
    let config = json!({"session": {"dmScope": "main"}, "bindings": [binding]});
    assert_eq!(key(config, "default", true, direct()), "agent:main:direct:u7");
}

#[test]
fn linked_identities_share_a_session() {
    let config =
        |identity| json!({"session": {"dmScope": "per-peer", "identityLinks": {"Me": ["telegram:1", identity]}}});
    assert_eq!(key(config("Discord:u7"), "default", false, direct()), "agent:main:direct:me");
    assert_eq!(key(config("slack:u7"), "default", false, direct()), "agent:main:direct:u7");
}

#[test]
fn each_tier_beats_those_below_it_whatever_the_order_in_the_file() {
    let tiers = [
        json!({"peer": {"kind": "channel", "id": 11}}),
        json!({"peer": {"kind": "group", "id": "10"}}),
        json!({"peer": {"kind": "channel", "id": "*"}}),
        json!({"guildId": 20, "roles": ["4", 5]}),
        json!({"guildId": "20"}),
        json!({"teamId": "30"}),
        json!({"accountId": "default"}),
        json!({"accountId": "*"}),
    ];
    let bindings: Vec<_> = (0..)
        .zip(tiers)
        .map(|(rank, mut pattern)| {
            pattern["channel"] = "discord".into();
            json!({"agentId": format!("tier{rank}"), "match": pattern})
        })
        .collect();
    for best in 0..=bindings.len() {
        let worst_first: Vec<_> = bindings[best..].iter().rev().collect();
        let agent = if worst_first.is_empty() { "main".to_owned() } else { format!("tier{best}") };
        let routed = key(json!({"bindings": worst_first}), "default", true, in_thread());
        assert_eq!(routed, format!("agent:{agent}:discord:channel:10:thread:11"));
    }
}

#[test]
fn a_binding_must_match_in_every_field() {
    for (account, pattern) in [
        ("default", json!({"channel": "slack"})),
        ("work", json!({"channel": "discord"})),
        ("default", json!({"channel": "discord", "guildId": "20", "roles": ["4"]})),
        ("default", json!({"channel": "discord", "guildId": "21", "peer": {"kind": "channel", "id": "10"}})),
        ("default", json!({"channel": "discord", "peer": {"kind": "direct", "id": "*"}})),
    ] {
        let routed = key(json!({"bindings": [{"agentId": "bound", "match": pattern}]}), account, true, in_thread());
        assert!(routed.starts_with("agent:main:"), "{pattern}");
    }
}
