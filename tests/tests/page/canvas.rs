//! What an agent shows, and what comes back.

use openclaw_tests::{Backend, Scene, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::browser::{Browser, button};

fn call(arguments: Value) -> String {
    format!("CALL: canvas {arguments}")
}

/// Waits for a click to reach the model as untrusted data, and returns it.
async fn clicked(scene: &Scene, browser: &mut Browser, name: &str) -> Value {
    let sent = format!(".from-person:has-text('I used the canvas') pre:has-text('\"name\":\"{name}\"')");
    browser.see(&sent).await;
    scene.model.hears(&format!(r#"\"name\":\"{name}\""#)).await;
    browser.settle().await;
    let context = browser.evaluate("[...document.querySelectorAll('.from-person pre')].at(-1).textContent").await;
    serde_json::from_str::<Value>(context.as_str().unwrap()).unwrap()["canvasAction"]["context"].take()
}

#[tokio::test]
async fn claude_shows_a_form_and_gets_its_fields() {
    let Some(scene) = Scene::with_backend(Backend::Claude, json!({})).await else { return };
    let supervisor = scene.start().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    let bound = |path: &str| json!({"path": path});
    let days = json!([{"label": "Mon", "value": 4}, {"label": "Tue", "value": 9}, {"label": "Wed", "value": 6}]);
    let components = json!([
        {"id": "root", "component": "Column", "children": ["chart", "tag", "where", "notify", "changes", "go"]},
        {"id": "chart", "component": "Chart", "title": "Deploys this week", "data": bound("/days")},
        {"id": "tag", "component": "TextField", "label": "Version", "value": bound("/tag")},
        {"id": "where", "component": "ChoicePicker", "label": "Target", "value": bound("/where"),
            "options": [{"label": "Staging", "value": "staging"}, {"label": "Production", "value": "production"}]},
        {"id": "notify", "component": "CheckBox", "label": "Tell the team", "value": bound("/notify")},
        {"id": "changes", "component": "List", "children": {"componentId": "change", "path": "/changes"}},
        {"id": "change", "component": "Text", "variant": "caption", "text": bound("title")},
        {"id": "label", "component": "Text", "text": "Deploy"},
        {"id": "go", "component": "Button", "child": "label", "variant": "primary", "action": {"event": {"name": "deploy",
            "context": {"tag": bound("/tag"), "where": bound("/where"), "notify": bound("/notify")}}}},
    ]);
    let data = json!({"days": days, "tag": "1.0", "notify": false, "changes": [{"title": "Faster start"}]});
    let messages = json!([
        {"version": "v0.9", "createSurface": {"surfaceId": "s", "catalogId": "basic"}},
        {"version": "v0.9", "updateComponents": {"surfaceId": "s", "components": components}},
        {"version": "v0.9", "updateDataModel": {"surfaceId": "s", "value": data}},
    ]);
    browser.say(&call(json!({"action": "a2ui_push", "title": "Release", "messages": messages}))).await;
    browser.see("canvas text=Faster start").await;
    browser.settle().await;

    supervisor.kill().await;
    let _supervisor = scene.start().await;
    browser.step(json!(["reload"])).await;
    browser.fill("canvas role=textbox[name='Version']", "1.4.0").await;
    assert_eq!(browser.count("canvas .chart .bar").await, 3);
    browser.click("canvas text=Production").await;
    browser.click("canvas text=Tell the team").await;
    browser.click(&format!("canvas {}", button("Deploy"))).await;
    let context = clicked(&scene, &mut browser, "deploy").await;
    assert_eq!(context, json!({"tag": "1.4.0", "where": ["production"], "notify": true}));
    browser.picture("desktop-canvas").await;

    browser.step(json!(["use", "phone", "phone"])).await;
    browser.sign_in(&scene).await;
    browser.see("canvas text=Deploys this week").await;
    browser.picture("phone-canvas").await;
    browser.click(&button("Close the canvas")).await;
    browser.miss("iframe").await;
    browser.finish().await;
}

#[tokio::test]
async fn the_older_a2ui_is_drawn_and_a_mistake_goes_back_to_the_model() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask(&call(json!({"action": "hide"}))).await, "NO TOOL: canvas");
    let Some(mut browser) = Browser::on(&scene).await else { return };

    let wrong =
        json!([{"updateComponents": {"surfaceId": "s", "components": [{"id": "root", "component": "Marquee"}]}}]);
    assert_has(operator.ask(&call(json!({"action": "a2ui_push", "messages": wrong}))).await, "is one of: Text");
    let wrong = json!([{"dataModelUpdate": {"surfaceId": "s", "contents": {"who": "world"}}}]);
    assert_has(operator.ask(&call(json!({"action": "a2ui_push", "messages": wrong}))).await, "a list of entries");

    let action = json!({"name": "greet", "context": [{"key": "who", "value": {"path": "/who"}}]});
    let components = json!([
        {"id": "top", "component": {"Column": {"children": {"explicitList": ["odd", "who", "go", "top"]}}}},
        {"id": "odd", "component": {"Tabs": {"tabItems": {}}}},
        {"id": "odder", "component": {"Button": {"action": {"context": {"a": 1}}}}},
        {"id": "who", "component": {"TextField": {"label": {"literalString": "Who"}, "text": {"path": "/who"}}}},
        {"id": "label", "component": {"Text": {"text": {"literalString": "Greet"}}}},
        {"id": "go", "component": {"Button": {"child": "label", "action": action}}},
    ]);
    let lines = [
        json!({"surfaceUpdate": {"surfaceId": "s", "components": components}}),
        json!({"dataModelUpdate": {"surfaceId": "s", "contents": [null]}}),
        json!({"dataModelUpdate": {"surfaceId": "s", "contents": [{"key": "who", "valueString": "world"}]}}),
        json!({"beginRendering": {"surfaceId": "s", "root": "top"}}),
    ];
    operator.ask(&call(json!({"action": "a2ui_push", "jsonl": lines.map(|line| line.to_string()).join("\n")}))).await;
    browser.click(&format!("canvas {}", button("Greet"))).await;
    assert_eq!(clicked(&scene, &mut browser, "greet").await, json!({"who": "world"}));

    let stale = json!({"sessionKey": "main", "canvasId": "older", "name": "greet"});
    assert_has(operator.try_call("canvas.action", stale).await.unwrap_err(), "no longer shown");
    browser.finish().await;
}

#[tokio::test]
async fn html_runs_in_a_frame_that_reaches_nothing_and_cannot_click_for_the_owner() {
    let scene = Scene::new(json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    let html = format!(
        "<form name=order><input name=dish aria-label=Dish><button>Order</button></form><p id=report></p><script>\
        sendAction('forged');\
        const tries = [() => parent.document.title, () => indexedDB.open('openclaw-supervisor'), () => localStorage.length,\
            () => fetch('{}/requests', {{ mode: 'no-cors' }}), () => fetch('/health', {{ mode: 'no-cors' }})];\
        Promise.allSettled(tries.map(async (it) => it())).then((all) => report.append(all.map((it) => it.status).join()));\
        </script>",
        scene.model.url
    );
    operator.ask(&call(json!({"action": "present", "html": html}))).await;
    assert_eq!(browser.see("canvas #report:not(:empty)").await, ["rejected"; 5].join(","));

    browser.fill("canvas role=textbox[name='Dish']", "! touch forged").await;
    browser.click(&format!("canvas {}", button("Order"))).await;
    assert_eq!(clicked(&scene, &mut browser, "order").await, json!({"dish": "! touch forged"}));
    assert_eq!(browser.count(".from-person:has-text('I used the canvas')").await, 1);
    assert_lacks(operator.call("audit.decisions", json!({})).await, "touch forged");
}
