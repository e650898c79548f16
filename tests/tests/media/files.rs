//! Files are typed by content, saved under our names, and expire.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::json;

use crate::samples::PNG;
use crate::show;

fn saved(scene: &Scene) -> Vec<String> {
    let entries = std::fs::read_dir(scene.workspace.join(".attachments")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name != ".gitignore");
    names.sort();
    names.iter().map(|name| name.split_once('-').map_or(name.as_str(), |it| it.1).to_owned()).collect()
}

#[tokio::test]
async fn a_client_may_attach_any_file_and_its_name_decides_nothing() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    show(&mut operator, "../run.sh", PNG).await;
    assert_has(scene.model.last_request().await, "data:image/png;base64,");
    show(&mut operator, "photo.png", b"only words").await;
    assert_lacks(scene.model.last_request().await, "image/png");
    assert_eq!(saved(&scene), [".._run.sh.png", "photo.png"]);

    let file = |content: String| json!({"fileName": "big", "content": content});
    for (attachments, problem) in [
        (vec![file("no base64".into())], "big is not base64"),
        (vec![file(String::new())], "big is empty"),
        (vec![file(STANDARD.encode(PNG)); 11], "10 files"),
    ] {
        assert_has(
            operator.try_call("chat.send", json!({"message": "", "attachments": attachments})).await.unwrap_err(),
            problem,
        );
    }
    let message = json!({"message": "", "idempotencyKey": "a", "attachments": [file(STANDARD.encode(PNG))]});
    for _ in 0..2 {
        operator.call("chat.send", message.clone()).await;
    }
    assert_eq!(saved(&scene).len(), 3, "a refused message and a repeated one save nothing");
}

#[tokio::test]
async fn files_expire() {
    let scene = Scene::new(json!({"attachments": {"ttlHours": 2}})).await;
    scene.write(scene.workspace.join("chart.png"), PNG);
    scene.write(scene.workspace.join("reply"), "Here.\nMEDIA:chart.png");
    let (supervisor, mut operator) = scene.run().await;
    show(&mut operator, "old.png", PNG).await;
    let run = operator.send("main", "RUN: cat reply").await;
    let file =
        operator.event("chat", |event| event["runId"] == run && event["state"] == "final").await["media"][0].take();
    let copy = operator.call("media.get", json!({"id": file["id"]})).await;
    assert_eq!((&copy["mimeType"], &copy["base64"]), (&json!("image/png"), &json!(STANDARD.encode(PNG))));
    show(&mut operator, "new.png", PNG).await;
    supervisor.terminate().await;

    let age = "UPDATE media SET created_at = created_at - 3 * 3600000;
        UPDATE saved_media SET created_at = created_at - iif(path LIKE '%old.png', 3, 1) * 3600000";
    rusqlite::Connection::open(scene.state.join("state.db")).unwrap().execute_batch(age).unwrap();
    scene.write(scene.workspace.join(".attachments/mine"), "put here by hand");
    let (_supervisor, mut operator) = scene.run().await;
    let refusal =
        eventually("the copy to expire", async || operator.try_call("media.get", file.clone()).await.err()).await;
    assert_has(refusal, "attachments.ttlHours");
    assert_eq!(saved(&scene), ["new.png", "mine"]);
    assert!(scene.workspace.join("chart.png").exists());
}
