//! The layers of the tool policy.

use openclaw_policies::Decision::{Allow, Ask, Deny};
use openclaw_policies::tools::{Caller, Sender, ToolPolicy};
use serde_json::{Value, from_value, json};

const TOOLS: [&str; 7] = ["read", "apply_patch", "exec", "web_fetch", "message", "cron", "sessions_spawn"];

fn owner() -> Caller<'static> {
    let sender = Sender { channel: "telegram", id: "1", username: Some("Ann"), ..Sender::default() };
    Caller { owner: true, model: "local/m1", sender: Some(sender), max_depth: 2, ..Caller::default() }
}

fn policy(global: &Value, agent: &Value, caller: &Caller<'_>) -> ToolPolicy {
    ToolPolicy::new(&from_value(global.clone()).unwrap(), Some(&from_value(agent.clone()).unwrap()), caller)
}

fn allowed(global: &Value, agent: &Value, caller: &Caller<'_>) -> String {
    let policy = policy(global, agent, caller);
    TOOLS.into_iter().filter(|tool| policy.check(tool).decision == Allow).collect::<Vec<_>>().join(" ")
}

#[test]
fn every_layer_narrows_and_none_widens() {
    let by_sender = json!({ "*": { "deny": ["*"] }, "username:@ann": { "allow": ["exec"] }, "channel:discord:1": {} });
    for (global, agent, expected) in [
        (json!({}), json!({}), TOOLS.join(" ").as_str()),
        (json!({ "profile": "coding" }), json!({}), "read apply_patch exec web_fetch cron sessions_spawn"),
        (json!({ "profile": "minimal", "alsoAllow": ["group:web"] }), json!({ "allow": ["*"] }), "web_fetch"),
        (json!({ "profile": "coding" }), json!({ "profile": "messaging" }), "message sessions_spawn"),
        (
            json!({ "allow": ["write", "Bash", "automations"] }),
            json!({ "alsoAllow": ["read"] }),
            "apply_patch exec cron",
        ),
        (json!({ "deny": ["group:openclaw"] }), json!({ "allow": ["read", "message"] }), "read"),
        (
            json!({ "byProvider": { "local": { "allow": ["group:fs"] }, "local/m1": { "deny": ["read"] } } }),
            json!({}),
            "apply_patch",
        ),
        (json!({ "allow": ["exec"], "byProvider": { "other": { "deny": ["*"] } } }), json!({}), "exec"),
        (json!({ "toolsBySender": by_sender }), json!({ "toolsBySender": { "id:1": {} } }), "exec"),
        (json!({ "allow": ["web_*", "read"], "web": { "fetch": { "enabled": false } } }), json!({}), "read"),
        (json!({ "sandbox": { "tools": { "allow": ["read"] } } }), json!({}), "read"),
    ] {
        assert_eq!(allowed(&global, &agent, &owner()), expected, "{global} {agent}");
    }
}

#[test]
fn who_is_calling_narrows_too() {
    let global = json!({ "subagents": { "tools": { "deny": ["group:fs"], "alsoAllow": ["message"] } } });
    let group = from_value(json!({ "allow": ["read"] })).unwrap();
    for (caller, expected) in [
        (Caller { owner: false, ..owner() }, "read apply_patch exec web_fetch message sessions_spawn"),
        (Caller { group: Some(&group), ..owner() }, "read"),
        (Caller { depth: 1, ..owner() }, "exec web_fetch sessions_spawn"),
        (Caller { depth: 2, ..owner() }, "exec web_fetch"),
    ] {
        assert_eq!(allowed(&global, &json!({}), &caller), expected, "{caller:?}");
    }
}

#[test]
fn an_unknown_tool_asks_unless_a_list_names_it() {
    for (global, expected) in [
        (json!({}), Ask),
        (json!({ "allow": ["*"] }), Ask),
        (json!({ "alsoAllow": ["mail__*"] }), Allow),
        (json!({ "profile": "minimal" }), Deny),
        (json!({ "deny": ["group:plugins"] }), Deny),
    ] {
        assert_eq!(policy(&global, &json!({}), &owner()).check("mail__send").decision, expected, "{global}");
    }
}

#[test]
fn elevated_asks_at_best() {
    let listing = |id: u32| json!({ "elevated": { "allowFrom": { "telegram": [id] } } });
    for (global, agent, expected) in [
        (json!({}), json!({}), [Ask, Deny]),
        (json!({ "elevated": { "enabled": false } }), json!({ "elevated": { "enabled": true } }), [Deny, Deny]),
        (listing(1), json!({}), [Ask, Ask]),
        (listing(2), json!({}), [Deny, Deny]),
        (listing(1), listing(2), [Deny, Deny]),
        (json!({}), listing(1), [Ask, Deny]),
    ] {
        let decide =
            |is_owner| policy(&global, &agent, &Caller { owner: is_owner, ..owner() }).check_elevated().decision;
        assert_eq!([true, false].map(decide), expected, "{global} {agent}");
    }
}
