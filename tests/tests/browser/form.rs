//! From a chat message to a submitted form and a picture of the result, here and on a node.

use axum::response::Html;
use axum::routing::{get, post};
use axum::{Form, Router};
use openclaw_tests::platforms::User;
use openclaw_tests::stage::{ALICE, BOB, Stage, telegram};
use openclaw_tests::{Backend, Operator, assert_has, eventually, on_all_backends};
use serde_json::{Value, json};

use crate::driver::{chromium, reference, saved, script};
use crate::site::{Site, heard};

const FORM: &str = r#"<meta charset="utf-8"><title>Order</title><form method="post" action="/order">
<label>Name <input name="name" value="to be replaced"></label>
<label>Size <select name="size"><option value="s">Small<option value="l">Large</select></label>
<label><input type="checkbox" name="gift"> Gift</label><button>Send</button></form>"#;

pub async fn shop() -> Site {
    let order =
        async |Form(fields): Form<Vec<(String, String)>>| Html(format!("<title>{}</title>Thanks", json!(fields)));
    Site::serve(Router::new().route("/", get(Html(FORM))).route("/order", post(order))).await
}

/// Says `text` in the chat, and returns what its last tool said.
async fn turn(stage: &Stage, reader: &mut Operator, text: &str) -> Value {
    let replies = async |reader: &mut Operator| {
        reader.history("main", "assistant").await.into_iter().filter(|reply| !reply.is_empty()).collect::<Vec<_>>()
    };
    let before = replies(reader).await.len();
    stage.say(User::Alice, ALICE, text).await;
    let reply = eventually("the reply", async || replies(reader).await.get(before).cloned()).await;
    heard(reader, "main", &reply).await
}

/// Returns the screenshot that reached the chat.
pub async fn order_and_show(stage: &Stage, site: &Site) -> Vec<u8> {
    let mut reader = Operator::connect(&stage.supervisor().url, &["operator.read"]).await;
    let page = turn(stage, &mut reader, &script(json!({"action": "navigate", "url": site.url("/")}))).await;
    let steps = [
        json!({"action": "type", "ref": reference(&page, "textbox \"Name\""), "text": "Zoë & Co"}),
        json!({"action": "select", "ref": reference(&page, "combobox \"Size\""), "values": ["Large"]}),
        json!({"action": "act", "request": {"kind": "click", "ref": reference(&page, "checkbox \"Gift\"")}}),
        json!({"action": "click", "ref": reference(&page, "button \"Send\"")}),
        json!({"action": "screenshot"}),
    ];
    let shot = turn(stage, &mut reader, &steps.map(script).join("\n")).await;
    assert_eq!(shot["title"], r#"[["name","Zoë & Co"],["size","l"],["gift","on"]]"#, "{shot:#}");
    assert_has(stage.scene.model.last_request().await, "iVBORw0KGgo");

    let send = json!({"action": "send", "path": saved(&shot)});
    turn(stage, &mut reader, &format!("CALL: message {send}")).await;
    let file = stage.finds(ALICE, "the screenshot", |shown| shown.iter().find_map(|it| it.file.clone())).await;
    assert_eq!((&file.bytes[1..4], &file.bytes[16..24]), (&b"PNG"[..], &[0, 0, 5, 0, 0, 0, 3, 32][..]));
    file.bytes
}

on_all_backends!(an_agent_submits_a_form_and_a_screenshot_reaches_the_chat);
async fn an_agent_submits_a_form_and_a_screenshot_reaches_the_chat(backend: Backend) {
    let (site, Some(_)) = (shop().await, chromium()) else { return };
    let Some(mut stage) = Stage::prepare(telegram().await, backend, json!({})).await else { return };
    stage.scene.configure(json!({"agents": {"defaults": {"sandbox": {"hosts": [site.host]}}}}));
    let stage = stage.started().await;
    order_and_show(&stage, &site).await;

    if backend == Backend::Embedded {
        stage.say(User::Bob, BOB, script(json!({"action": "tabs"})).as_str()).await;
        stage.sees(BOB, "NO TOOL: browser").await;
    }
}
