//! The local embedder. `tests/peers/slow/install-embedder` provides the real one and its model.

use std::path::PathBuf;

use axum::extract::Path;
use axum::routing::get;
use openclaw_tests::{Scene, assert_has, peers, processes};
use serde_json::json;

use crate::{note, paths, search};

/// Serves `folder` as the hub serves the usual model, by a redirect.
async fn hub(folder: PathBuf) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let resolve =
        |Path(file): Path<String>| async move { axum::response::Redirect::temporary(&format!("/blobs/{file}")) };
    let router =
        axum::Router::new().route("/sentence-transformers/all-MiniLM-L6-v2/resolve/main/{file}", get(resolve)).route(
            "/blobs/{file}",
            get(|Path(file): Path<String>| async move { std::fs::read(folder.join(file)).unwrap() }),
        );
    tokio::spawn(async move { axum::serve(listener, router).await });
    url
}

#[tokio::test]
#[ignore = "slow tier"]
async fn the_real_model_finds_a_paraphrase_that_shares_no_word() {
    let helper = peers::supervisor().ancestors().nth(2).unwrap().join("embedder/debug/openclaw-embedder");
    let Some(helper) = peers::installed("openclaw-embedder", helper) else { return };
    let Some(model) = peers::installed("all-MiniLM-L6-v2", peers::folder().join("all-MiniLM-L6-v2")) else { return };
    let mut scene = Scene::new(json!({})).await;
    let cases = [
        ("My dog is allergic to chicken, so buy the salmon kibble.", "Which pet food causes problems?"),
        ("The flight to Lisbon departs at 7am on Tuesday.", "When does our plane leave for Portugal?"),
        ("Anna has a toothache and must see the dentist.", "Who suffers from dental pain?"),
    ];
    for (at, (text, _)) in cases.iter().enumerate() {
        note(&scene, &format!("memory/{at}.md"), text);
    }
    note(&scene, "MEMORY.md", "Staging deploys run every Friday.");
    scene.env.push(("HF_ENDPOINT".into(), hub(model.clone()).await));
    let (supervisor, mut operator) = scene.run().await;
    let helpers = || {
        let mut all = processes::descendants(supervisor.id);
        all.retain(|process| process.command.contains("openclaw-embedder"));
        all
    };
    for (_, question) in cases {
        assert_eq!(paths(&mut operator, question).await, [""; 0], "keywords alone find nothing");
    }

    for local in [json!({"command": helper}), json!({"modelPath": model})] {
        scene.reconfigure(json!({"memory": {"search": {"provider": "local", "local": local}}})).await;
        assert_eq!(scene.cli(&["memory", "index", "--json"]).await.json()["embedded"], 4);
        for (at, (_, question)) in cases.iter().enumerate() {
            assert_eq!(paths(&mut operator, question).await, [format!("memory/{at}.md")], "{question}");
        }
    }

    // It ends when there is no work, starts when there is, and does not outlive the supervisor.
    let working = helpers();
    assert!(!working.is_empty());
    processes::wait_until_gone(&working).await;
    assert_eq!(paths(&mut operator, "What time is our plane to Portugal?").await, ["memory/1.md"]);
    let working = helpers();
    assert!(!working.is_empty());
    supervisor.kill().await;
    processes::wait_until_gone(&working).await;
}

#[tokio::test]
async fn the_helper_is_confined_and_its_failure_is_told() {
    let mut scene = Scene::new(json!({"memory": {"search": {"provider": "local"}}})).await;
    for file in ["config.json", "tokenizer.json", "model.safetensors"] {
        scene.write(format!("hub/{file}"), format!("the-{file} "));
    }
    scene.env.push(("HF_ENDPOINT".into(), hub(scene.root.join("hub")).await));
    note(&scene, "MEMORY.md", "The heron nests in May.");
    let (_supervisor, mut operator) = scene.run().await;
    let found = search(&mut operator, "heron").await;
    assert_has(&found["warning"], "openclaw-embedder is not installed");
    assert_eq!(found["results"][0]["path"], "MEMORY.md");

    let body = format!("cat \"$1\"/* {}/MEMORY.md >&2; exit 3", scene.workspace.display());
    let helper = scene.write_script("bin/helper", &body);
    scene.reconfigure(json!({"memory": {"search": {"local": {"command": helper}}}})).await;
    let complaint = scene.cli(&["memory", "index"]).await.failure();
    assert_has(&complaint, "the-config.json the-model.safetensors the-tokenizer.json cat:");
    assert!(!complaint.contains("heron"), "{complaint}");
}
