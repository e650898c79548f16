use std::fs;

use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::json;

use crate::server::{KEY, Server};
use crate::{filler, note, paths, search};

async fn scene_with(server: &Server) -> Scene {
    let remote = json!({"baseUrl": format!("{}/openai/v1/", server.url), "apiKey": KEY});
    let scene = Scene::new(json!({"memory": {"search": {"provider": "openai-compatible", "remote": remote}}})).await;
    note(&scene, "memory/garage.md", "The automobile is parked on level three.");
    note(&scene, "memory/health.md", "My physician moved to Elm Street.");
    scene
}

#[tokio::test]
async fn each_api_finds_by_meaning() {
    let server = Server::start().await;
    let at = |path: &str| format!("{}/{path}", server.url);
    let remote = |name: &str, path| json!({"provider": name, "outputDimensionality": 258, "remote": {"baseUrl": at(path), "apiKey": KEY}});
    let by_reference = json!({"baseUrl": at("mistral/v1"), "apiKey": {"source": "env", "id": "EMBEDDING_KEY"}});
    let mut scene = Scene::new(json!({
        "models": {"providers": {
            "openai": {"baseUrl": at("openai/v1")},
            "gpu-box": {"baseUrl": at("ollama/v1"), "api": "ollama"},
        }},
        "agents": {"entries": {
            "main": {},
            "openai": {"memory": {"search": {"provider": "openai"}}},
            "mistral": {"memory": {"search": {"provider": "mistral", "outputDimensionality": 258, "remote": by_reference}}},
            "voyage": {"memorySearch": remote("voyage", "voyage/v1")},
            "gemini": {"memory": {"search": remote("gemini", "gemini/v1beta")}},
            "ollama": {"memory": {"search": {"provider": "gpu-box"}}},
            "elsewhere": {"memory": {"search": {"provider": "openai", "remote": {"baseUrl": at("voyage/v1")}}}},
            "keyless-gemini": {"memory": {"search": {"provider": "gemini"}}},
            "keyless": {"memory": {"search": {"provider": "voyage"}}},
        }},
    }))
    .await;
    scene.env.extend(["OPENAI_API_KEY", "EMBEDDING_KEY"].map(|name| (name.to_owned(), KEY.to_owned())));
    let (_supervisor, mut operator) = scene.run().await;

    note(&scene, "MEMORY.md", "The automobile is parked on level three.");
    assert_eq!(search(&mut operator, "automobile").await["searchMode"], "fts-only");
    assert_eq!(server.take(), [""; 0], "a key in the environment switches nothing on");

    for (agent, purposes) in [
        ("openai", [None, None]),
        ("mistral", [None, None]),
        ("voyage", [Some("document"), Some("query")]),
        ("gemini", [Some("RETRIEVAL_DOCUMENT"), Some("RETRIEVAL_QUERY")]),
        ("ollama", [None, None]),
    ] {
        scene.write(
            scene.state.join(format!("workspace-{agent}/memory/garage.md")),
            "The automobile is on level three.",
        );
        scene.write(scene.state.join(format!("workspace-{agent}/memory/health.md")), "My physician has moved.");
        let status = operator.call("memory.index", json!({"agentId": agent})).await;
        assert_eq!((&status["embedded"], &status["warning"]), (&json!(2), &json!(null)), "{status}");
        let found = operator.call("memory.search", json!({"agentId": agent, "query": "car"})).await;
        let (hits, seen) = (found["results"].as_array().unwrap(), std::mem::take(&mut server.log().texts));
        assert_eq!(
            (hits.len(), &hits[0]["path"], &found["searchMode"]),
            (1, &json!("memory/garage.md"), &json!("hybrid"))
        );
        assert_eq!([seen[0].1.as_deref(), seen[2].1.as_deref()], purposes, "{agent}");
        // No word is shared, so this is 0.7 of a cosine of about 0.82.
        assert!((0.52..0.63).contains(&hits[0]["score"].as_f64().unwrap()), "{found}");
    }

    let mut warning =
        async |agent| operator.call("memory.search", json!({"agentId": agent, "query": "car"})).await["warning"].take();
    assert_has(warning("elsewhere").await, "401");
    assert_has(warning("keyless").await, "set VOYAGE_API_KEY");
    assert_has(warning("keyless-gemini").await, "set GEMINI_API_KEY");
}

#[tokio::test]
async fn a_key_for_one_provider_does_not_go_to_another() {
    let server = Server::start().await;
    let scene = Scene::new(json!({
        "models": {"providers": {"other": {"baseUrl": format!("{}/mistral/v1", server.url)}}},
        "memory": {"search": {"remote": {"apiKey": KEY}, "inputType": "passage"}},
        "agents": {"entries": {"main": {"memory": {"search": {"provider": "other"}}}}},
    }))
    .await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(&search(&mut operator, "car").await["warning"], "401");
}

#[tokio::test]
async fn chunks_that_are_too_long_for_the_server_are_embedded_by_their_start() {
    let server = Server::start().await;
    let scene = scene_with(&server).await;
    note(&scene, "MEMORY.md", filler(1, 200).join("\n"));
    server.log().max_bytes = Some(1000);
    let (_supervisor, mut operator) = scene.run().await;
    let status = scene.cli(&["memory", "index", "--json"]).await.json();
    assert!(status["chunks"].as_u64() > Some(8) && status["embedded"] == status["chunks"], "{status}");
    assert_eq!(paths(&mut operator, "doctor").await, ["memory/health.md"]);
}

#[tokio::test]
async fn searches_go_on_while_the_embedder_stalls() {
    let server = Server::start().await;
    let scene = scene_with(&server).await;
    server.log().is_stalled = true;
    let (_supervisor, mut operator) = scene.run().await;
    for _ in 0..20 {
        let found = search(&mut operator, "automobile").await;
        assert_eq!(found["results"][0]["path"], "memory/garage.md");
        assert_has(&found["warning"], "yet to give its first vectors");
    }
    server.log().is_stalled = false;
    eventually("the vectors", async || (paths(&mut operator, "doctor").await == ["memory/health.md"]).then_some(()))
        .await;
    assert_eq!(server.log().requests, 2, "one for the notes, and one for the last question");
}

#[tokio::test]
async fn only_changed_chunks_are_embedded() {
    let server = Server::start().await;
    let (scene, mut lines) = (scene_with(&server).await, filler(1, 800));
    note(&scene, "MEMORY.md", lines.join("\n"));
    let (supervisor, mut operator) = scene.run().await;
    let chunks = operator.call("memory.index", json!({})).await["chunks"].as_u64().unwrap();
    assert!(chunks > 30 && server.take().len() as u64 == chunks, "{chunks}");

    // Nobody asks: the watcher does it.
    lines.insert(100, "The spare key is under the heron.".to_owned());
    scene.write("draft", lines.join("\n"));
    fs::rename(scene.root.join("draft"), scene.workspace.join("MEMORY.md")).unwrap();
    eventually("the edit to be embedded", async || (!server.log().texts.is_empty()).then_some(())).await;
    operator.call("memory.index", json!({})).await;
    let embedded = server.take();
    assert!(embedded.len() <= 2 && embedded.iter().any(|text| text.contains("heron")), "{embedded:#?}");
    let moved = search(&mut operator, &lines[700]).await["results"][0].take();
    let at = moved["snippet"].as_str().unwrap().lines().position(|line| line == lines[700]).unwrap();
    assert_eq!(moved["startLine"], 701 - at);
    search(&mut operator, &lines[700]).await;
    assert_eq!(server.take(), [lines[700].clone()], "a question is embedded once");

    supervisor.kill().await;
    fs::rename(scene.workspace.join("MEMORY.md"), scene.workspace.join("memory/moved.md")).unwrap();
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(scene.cli(&["memory", "index", "--force"]).await.ok(), "text-embedding-3-small");
    assert_eq!(server.take(), [""; 0]);
    assert_eq!(paths(&mut operator, "heron").await, ["memory/moved.md"]);
}

#[tokio::test]
async fn a_failing_embedder_leaves_keywords_and_says_so() {
    let server = Server::start().await;
    let scene = scene_with(&server).await;
    let (_supervisor, mut operator) = scene.run().await;
    server.log().faults = vec![401; 100];
    let found = search(&mut operator, "where is the automobile?").await;
    assert_eq!((&found["results"][0]["path"], &found["searchMode"]), (&json!("memory/garage.md"), &json!("fts-only")));
    assert_has(&found["warning"], "Only keywords were searched: 127.0.0.1 answered 401");
    assert_has(scene.cli(&["memory", "index"]).await.failure(), "401");

    // Passing faults are retried, and one text that is refused holds up no other.
    note(&scene, "memory/a.md", "UNEMBEDDABLE zebra");
    server.log().faults = vec![503, 429];
    let status = scene.cli(&["memory", "index", "--json"]).await.json();
    assert_eq!((&status["chunks"], &status["embedded"]), (&json!(3), &json!(2)));
    assert_eq!(paths(&mut operator, "doctor").await, ["memory/health.md"]);
    assert_eq!(paths(&mut operator, "zebra").await, ["memory/a.md"]);

    // The server now runs another model under the same name.
    server.log().extra_dimensions = 10;
    assert_has(&search(&mut operator, "vehicle").await["warning"], "3 of 3 chunks have no vector");
    operator.call("memory.index", json!({})).await;
    assert_eq!(paths(&mut operator, "vehicle").await, ["memory/garage.md"]);

    // A failure that is over does not fail the next check.
    server.log().faults = vec![503];
    assert_has(&search(&mut operator, "car").await["warning"], "503");
    fs::remove_file(scene.workspace.join("memory/a.md")).unwrap();
    scene.cli(&["memory", "index"]).await.ok();
    assert_lacks(scene.log(), KEY);
}
