//! Bringing an OpenClaw folder over.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod chats;
mod config;
mod damage;
mod fixture;
mod march;
mod openclaw;
mod repeats;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use openclaw_protocol::client::{Client, ClientError, Endpoint};
use openclaw_protocol::handshake::{Connect, Credentials};
use openclaw_protocol::identity::DeviceKey;
pub use openclaw_tests::Backend;
use openclaw_tests::{Operator, Scene};
use serde_json::Value;

async fn import(scene: &Scene) -> Value {
    scene.cli(&["import", "--json"]).await.json()
}

/// The names in one list of a report.
fn names<'a>(report: &'a Value, list: &str, kind: &str) -> Vec<&'a str> {
    let items = report[list].as_array().unwrap().iter().filter(|item| item["kind"] == kind);
    items.map(|item| item["name"].as_str().unwrap()).collect()
}

#[track_caller]
fn detail<'a>(report: &'a Value, list: &str, name: &str) -> &'a str {
    let item = report[list].as_array().unwrap().iter().find(|item| item["name"].as_str().unwrap().ends_with(name));
    item.unwrap_or_else(|| panic!("no {name} in {list}: {report:#}"))["detail"].as_str().unwrap()
}

/// Everything under a folder, with its content and the time of its last change.
fn contents(folder: &Path) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
    let mut found = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let facts = entry.metadata().unwrap();
        found.extend(if facts.is_dir() { contents(&entry.path()) } else { BTreeMap::new() });
        let bytes = if facts.is_file() { fs::read(entry.path()).unwrap() } else { Vec::new() };
        found.insert(entry.path(), (bytes, facts.modified().unwrap()));
    }
    found
}

/// Takes a turn, and returns all that the model was sent for it.
async fn context(scene: &Scene, operator: &mut Operator, session: &str) -> String {
    let text = format!("where were we in {session}?");
    assert_eq!(operator.ask_in(session, &text).await, format!("ECHO: {text}"));
    sent_with(scene, &text).await
}

async fn sent_with(scene: &Scene, text: &str) -> String {
    let requests = scene.model.requests().await;
    let is_turn = |request: &&Value| request["tools"][0].is_object() && request.to_string().contains(text);
    requests.iter().rfind(is_turn).unwrap().to_string()
}

/// With its key and its own token, and without the gateway's.
async fn as_device(url: &str, mut connect: Connect, key: &DeviceKey, token: &str) -> Result<Operator, ClientError> {
    connect.auth = Credentials { device_token: Some(token.into()), ..Credentials::default() };
    Client::connect(Endpoint { url: url.into(), connect, device: Some(key.clone()) }).await.map(Operator)
}
