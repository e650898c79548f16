//! `image_generate` and `video_generate`.

use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::stage::{ALICE, BOB, telegram};
use openclaw_tests::{Operator, Scene, assert_has, eventually};
use serde_json::{Value, json};

use crate::providers::Providers;
use crate::samples::{MP4, PNG};
use crate::{sent, stage};

const FILM: &str = r#"CALL: video_generate {"prompt": "a heron", "durationSeconds": 4, "aspectRatio": "9:16"}"#;

fn makers(providers: &Providers, models: Value) -> Value {
    providers.config(json!({"agents": {"defaults": {"mediaModels": models}}}))
}

/// Waits until the newest task is in that state.
async fn task(operator: &mut Operator, status: &str) -> Value {
    let look = async || {
        Some(operator.call("tasks.list", json!({})).await["tasks"][0].take()).filter(|it| it["status"] == status)
    };
    eventually(status, look).await
}

#[tokio::test]
async fn an_image_is_made_edited_and_sent() {
    let providers = Providers::start().await;
    let models = json!({"image": {"primary": "openai/gpt-image-2", "fallbacks": ["fal/fal-ai/picture"]}});
    let stage = stage(telegram().await, makers(&providers, models)).await;
    stage.say(Alice, ALICE, r#"CALL: image_generate {"prompt": "a heron", "count": 2, "aspectRatio": "16:9"}"#).await;
    let photos = stage.finds(ALICE, "two photos", |shown| {
        Some(shown.iter().filter_map(|it| it.file.clone()).collect::<Vec<_>>()).filter(|files| files.len() == 2)
    });
    let photo = photos.await.remove(0);
    assert_eq!(photo.bytes, PNG);
    let order = json!({"model": "gpt-image-2", "prompt": "a heron", "size": "1536x1024", "n": 2});
    assert_eq!(providers.called("POST openai/v1/images/generations").await.fields, order);

    providers.change(|world| world.failing = ["openai"].into());
    let edit = json!({"prompt": "at dusk", "image": format!(".attachments/{}", photo.name), "filename": "dusk"});
    stage.say(Alice, ALICE, format!("CALL: image_generate {edit}").as_str()).await;
    let name = stage.finds(ALICE, "the edit", |shown| {
        Some(shown.last()?.file.clone()?.name).filter(|it| it.ends_with("-dusk.png"))
    });
    assert_eq!(sent(&stage, ALICE, &name.await).await.1, PNG);
    assert_eq!(providers.called("POST openai/v1/images/edits").await.file, PNG);
    assert_has(&providers.called("POST fal").await.fields["image_url"], "data:image/png;base64,");

    stage.say(Bob, BOB, r#"CALL: image_generate {"prompt": "a heron"}"#).await;
    stage.sees(BOB, "NO TOOL").await;
    assert_eq!(stage.count(ALICE, "ECHO").await, 0, "a result that the call returned causes no turn");
}

#[tokio::test]
async fn a_bad_order_costs_nothing_and_a_bad_answer_is_not_followed() {
    let (providers, other) = (Providers::start().await, Providers::start().await);
    let scene = Scene::new(makers(&providers, json!({"image": "fal/fal-ai/picture"}))).await;
    let (_supervisor, mut operator) = scene.run().await;
    scene.write(scene.workspace.join("notes.png"), "only words");
    for (order, problem) in [
        (json!({"prompt": " "}), "`prompt` has"),
        (json!({"prompt": "a", "count": 9}), "`count` is 1 to 4"),
        (json!({"prompt": "a", "model": "openai/gpt-image-2"}), "fal/fal-ai/picture"),
        (json!({"prompt": "a", "image": scene.write("home/private.png", PNG)}), "working folder"),
        (json!({"prompt": "a", "image": "notes.png"}), "not a picture"),
    ] {
        assert_has(operator.ask(&format!("CALL: image_generate {order}")).await, problem);
    }
    assert_has(operator.ask(FILM).await, "NO TOOL");
    assert_eq!(providers.calls("").len(), 0);

    for (url, problem) in [(&other.url, "cannot fetch the file"), (&providers.url, "is no image")] {
        providers.change(|world| world.file_url = Some(format!("{url}/files/film")));
        assert_has(operator.ask(r#"CALL: image_generate {"prompt": "a"}"#).await, problem);
    }
    assert_eq!(other.calls("").len(), 0);
}

#[tokio::test]
async fn a_video_is_a_task_that_survives_a_crash_and_is_paid_for_once() {
    for (model, provider) in [("openai/sora-2", "openai"), ("fal/fal-ai/film", "fal")] {
        let providers = Providers::start().await;
        providers.change(|world| world.is_busy = true);
        let scene = Scene::new(makers(&providers, json!({"video": model}))).await;
        let (supervisor, mut operator) = scene.run().await;
        assert_has(operator.ask(FILM).await, "will come as a message");
        assert_eq!(task(&mut operator, "running").await["kind"], "media");
        providers.called(&format!("GET {provider}")).await;
        supervisor.kill().await;

        providers.change(|world| (world.is_busy, world.failing) = (false, [provider].into()));
        let asked = providers.calls("GET").len();
        let (_supervisor, mut operator) = scene.run().await;
        eventually("a question that fails", async || (providers.calls("GET").len() > asked).then_some(())).await;
        providers.change(|world| world.failing.clear());
        let done = task(&mut operator, "succeeded").await;
        let line = done["terminalSummary"].as_str().unwrap();
        scene.model.hears(line).await;
        assert_eq!(std::fs::read(scene.workspace.join(line.strip_prefix("MEDIA:").unwrap())).unwrap(), MP4);
        let orders: Vec<_> = providers.calls("POST").into_iter().map(|call| call.fields).collect();
        let order = match provider {
            "fal" => json!({"prompt": "a heron", "aspect_ratio": "9:16", "duration": 4}),
            _ => json!({"model": "sora-2", "prompt": "a heron", "size": "720x1280", "seconds": "4"}),
        };
        assert_eq!(orders, [order]);
    }
}

#[tokio::test]
async fn a_job_can_be_cancelled_time_out_or_be_lost() {
    let providers = Providers::start().await;
    providers.change(|world| world.is_busy = true);
    let mut scene = Scene::new(makers(&providers, json!({"video": {"primary": "fal/fal-ai/film"}}))).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask(FILM).await;
    providers.called("GET fal").await;
    let running = task(&mut operator, "running").await;
    operator.call("tasks.cancel", json!({"taskId": running["id"]})).await;
    providers.called("PUT fal/requests/film/cancel").await;
    task(&mut operator, "cancelled").await;

    let limit = |millis: Value| json!({"agents": {"defaults": {"mediaModels": {"video": {"timeoutMs": millis}}}}});
    scene.reconfigure(limit(json!(1000))).await;
    operator.ask_in("second", FILM).await;
    assert_has(&task(&mut operator, "timed_out").await["terminalSummary"], "timeoutMs");

    scene.reconfigure(limit(Value::Null)).await;
    providers.change(|world| world.silent = ["fal"].into());
    let orders = providers.calls("POST").len() + 1;
    operator.ask_in("third", FILM).await;
    eventually("the order", async || (providers.calls("POST").len() == orders).then_some(())).await;
    supervisor.kill().await;
    let (_supervisor, mut operator) = scene.run().await;
    task(&mut operator, "lost").await;
    scene.model.hears("nothing was sent again").await;
    assert_eq!(providers.calls("POST").len(), orders);
}
