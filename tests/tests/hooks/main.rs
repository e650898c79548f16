//! Hooks, webhooks and mail.

#![allow(clippy::unwrap_used, reason = "a failed step of a test is a failed test")]

mod events;
mod mail;
mod webhooks;

use openclaw_tests::Scene;

/// How many messages the inbox has had whose run id starts so.
fn admitted(scene: &Scene, prefix: &str) -> u32 {
    let database = rusqlite::Connection::open(scene.state.join("state.db")).unwrap();
    database.query_row("SELECT count(*) FROM inbox WHERE instr(run_id, ?) = 1", [prefix], |row| row.get(0)).unwrap()
}

/// The untrusted block and the rest of the latest prompt that holds `text`.
async fn prompt_with(scene: &Scene, text: &str) -> (String, String) {
    scene.model.hears(text).await;
    let requests = scene.model.requests().await;
    let prompts = requests.iter().map(|request| request["messages"].as_array().unwrap().last().unwrap().to_string());
    let prompt = prompts.rev().find(|prompt| prompt.contains(text)).unwrap();
    let (untrusted, rest) = prompt.split_once("<<<END_UNTRUSTED>>>").unwrap();
    (untrusted.to_owned(), rest.to_owned())
}
