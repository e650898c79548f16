//! The names of people, chats, nodes and tools.

use std::collections::HashSet;

use openclaw_channels::ADAPTERS;
use openclaw_channels::config::Id;
use serde_json::Map;

use super::first_line;
use crate::chats::target::{self, Address, Target};
use crate::chats::{AccountId, networks};
use crate::inbox::Route;
use crate::mcp;
use crate::nodes::name::{OWN_MACHINE, check_name, plain};
use crate::thinking::{Thinking, version};

fn channels() -> impl Iterator<Item = &'static str> {
    ADAPTERS.iter().map(|adapter| adapter.name).chain(["matrix", "whatsapp"])
}

pub fn sender_id(entry: &str) {
    for channel in channels() {
        let Ok(id) = target::sender_id(channel, entry) else { continue };
        assert!(!id.is_empty() && (id != "*" || entry.contains('*')), "{channel}: {id:?}");
        assert_eq!(target::sender_id(channel, &format!("{channel}:user:{id}")).as_ref(), Ok(&id), "{channel}");
        assert!(channel != "whatsapp" || id == "*" || id.ends_with("@lid") == entry.contains("@lid"));
    }
    let (host, id) = networks::split("irc", entry);
    assert_eq!(host.map_or(id.to_owned(), |host| format!("{host}/{id}")), entry);
    assert_eq!(networks::split("irc", &format!("irc.test/{entry}")), (Some("irc.test"), entry));
    for own in [format!("account:{entry}"), format!("nick!{entry}")] {
        assert_eq!(networks::split("irc", &own).0, None, "a sender named their own network");
    }
}

pub fn delivery_target(to: &str) {
    for channel in channels() {
        let account = AccountId { channel: channel.into(), account: "default".into() };
        let resolve =
            |to| Target { channel: channel.into(), to: Id(to), account_id: None, thread_id: None }.on(&account);
        match resolve(to.to_owned()) {
            Ok(Address::Chat(Route(chat))) => {
                assert!(!chat.id.is_empty() && to.to_ascii_lowercase().contains(&chat.id.to_ascii_lowercase()));
                assert!(chat.thread.is_none_or(|thread| !thread.is_empty() && to.contains(&thread)));
            }
            Ok(Address::Person(_, id)) => assert!(!id.is_empty() && id != "*", "{channel}: {id:?} is nobody"),
            Err(_) => {}
        }
        assert!(!matches!(resolve(format!("user:{to}")), Ok(Address::Chat(_))), "a person's message went to a room");
    }
}

pub fn node_name(asked: &str) {
    let name = plain(asked);
    assert!(name.len() <= 63 && !name.starts_with('-'));
    assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.=".contains(&byte)));
    assert_eq!(check_name(&name).is_ok(), !name.is_empty() && !name.eq_ignore_ascii_case(OWN_MACHINE));
}

/// The first line is the server's name, and each other one a tool's.
pub fn tool_names(input: &str) {
    let (server, tools) = first_line(input);
    let tools = tools.lines().map(|name| rmcp::model::Tool::new(name.to_owned(), "", Map::new()));
    let ((prefix, names), mut seen) = (mcp::names(server, tools.collect()), HashSet::new());
    for (name, own_name) in names {
        assert!(format!("mcp__openclaw__{name}").len() <= 64 && name.starts_with(|it: char| it.is_ascii_alphabetic()));
        assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)));
        assert_eq!(name.split("__").next(), Some(&*prefix), "it passes for another server's tool");
        assert!(seen.insert(name.to_lowercase()) && input.contains(&own_name));
    }
}

pub fn model_name(name: &str) {
    let (major, minor) = version(name);
    assert!([major, minor].iter().all(|number| *number == 0 || name.contains(&number.to_string())));
    assert_eq!(version(&format!("{name}-2024-08-06")), (major, minor), "a date was read as the version");
    if let Ok(level) = name.parse::<Thinking>() {
        assert_eq!(level.name().parse(), Ok(level));
    }
}
