//! What an import or a restore finds.

use std::path::{Component, Path};

use openclaw_protocol::session_key::{DmScope, PeerKind, SessionKey};
use serde_json::json;
use tar::EntryType;

use super::first_line;
use crate::backup::manifest::{Manifest, belongs};
use crate::home::Home;
use crate::import::names::{Party, account, party, spelling};
use crate::import::paths::{is_path, locate, replace_paths};

fn only_descends(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

pub fn import_path(text: &str) {
    let (user, state) = ("/nowhere".into(), "/nowhere/copy".into());
    let theirs = Home { user, state, config: "/nowhere/copy/openclaw.json".into(), config_is_named: false };
    let same = replace_paths(text, |word| {
        assert!(is_path(word) && !word.contains([' ', '"', '\'', ';']));
        assert!(only_descends(locate(&theirs, word).strip_prefix("/").unwrap()));
        Some(word.into())
    });
    assert_eq!(same, text, "more than a path was changed");
}

/// The first line is an id, and the rest an address that may spell it otherwise.
pub fn import_name(input: &str) {
    let (id, address) = first_line(input);
    SessionKey::parse(id, "main").iter().for_each(|key| drop(party(key)));
    let scopes = [DmScope::PerPeer, DmScope::PerChannelPeer, DmScope::PerAccountChannelPeer];
    let keys = scopes.map(|scope| SessionKey::direct("main", scope, "line", "default", id));
    for key in keys.into_iter().chain([SessionKey::room("main", "line", PeerKind::Group, id)]).flatten() {
        assert_ne!(party(&key), Party::Nobody, "a stranger's session became the owner's: {key}");
    }
    assert!(spelling("line", id, &json!({"to": address})).eq_ignore_ascii_case(id));

    let found = account(&json!({"my-chat": {"accounts": {address: {}}}, "my": []}), id);
    let whole = format!("{}-{}", found.channel, found.account);
    assert!(found.channel == id || whole.eq_ignore_ascii_case(id), "{id:?} was read as {whole:?}");
}

/// A manifest, or the name of an entry.
pub fn backup(input: &str) {
    if let Ok(manifest) = Manifest::read(input.as_bytes()) {
        assert!(manifest.left_out.iter().all(|path| only_descends(path) && path != Path::new("")));
        assert!(manifest.outside.iter().all(|path| path.is_absolute() && path.file_name().is_some()));
    }
    let parts: Vec<_> = input.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    for kind in [EntryType::Regular, EntryType::Directory, EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
        match parts[..] {
            _ if !belongs(Path::new(input), kind) => {}
            ["state" | "outside"] => assert!(kind.is_dir()),
            ["state", "state.db"] => assert!(kind.is_file(), "the database is a {kind:?}"),
            ["state", "state.db-wal" | "state.db-shm" | "state.db-journal"] => panic!("it would change the database"),
            ["state" | "outside", ..] => assert!(!parts.contains(&"..") && !kind.is_hard_link() && !kind.is_fifo()),
            _ => panic!("it leads out"),
        }
    }
}
