//! Talking to an agent.

use openclaw_tests::{Backend, Scene, assert_has, eventually};
use serde_json::json;

use crate::browser::{Browser, button, text};

/// One red pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

#[tokio::test]
async fn claude_answers_edits_is_approved_and_is_stopped() {
    let config = json!({"agents": {"defaults": {"startAhead": false}}});
    let Some(scene) = Scene::with_backend(Backend::Claude, config).await else { return };
    let (_supervisor, mut operator) = scene.run().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    browser.say("hello there").await;
    browser.see(&text("ECHO: hello there")).await;
    browser.settle().await;

    let file = scene.write(scene.workspace.join("notes.txt"), "one\ntwo\n");
    let edit = json!({"file_path": file, "old_string": "one\ntwo", "new_string": "one\nthree"});
    browser.say(&format!("CALL: Read {}\nCALL: Edit {edit}", json!({"file_path": file}))).await;
    assert_eq!(browser.see(".tool.done .diff del").await.trim(), "-two");
    assert_eq!(browser.see(".tool.done .diff ins").await.trim(), "+three");
    browser.settle().await;

    browser.say("RUN: touch approved && sleep 1000").await;
    assert_eq!(browser.see(".approval .command").await, "touch approved && sleep 1000");
    assert_eq!(browser.evaluate("document.title").await, "(1) Supervisor");
    assert_eq!(scene.read("approved"), None);
    browser.picture("desktop-chat").await;

    browser.step(json!(["use", "phone", "phone"])).await;
    browser.sign_in(&scene).await;
    browser.see(".approval").await;
    browser.picture("phone-chat").await;
    browser.click(&button("Allow once")).await;
    eventually("the command to run", async || scene.read("approved")).await;

    browser.step(json!(["use", "desktop"])).await;
    browser.miss(".approval").await;
    browser.visit("Running").await;
    browser.see(".row:has-text('working'):has-text('sleep 1000')").await;
    assert_has(browser.see(".tree .tree .row:has-text('claude'):has-text('confined')").await, " MiB");
    browser.picture("desktop-running").await;
    browser.visit("Chat").await;
    browser.click(&format!(".composer >> {}", button("Stop"))).await;
    browser.see(".note:text('Stopped.')").await;
    let is_empty = async || (operator.call("processes.list", json!({})).await["processes"] == json!([])).then_some(());
    eventually("the agent to end", is_empty).await;

    browser.step(json!(["reload"])).await;
    browser.see(".diff ins").await;
    assert_eq!(browser.count(".from-person").await, 3);
    browser.finish().await;
}

#[tokio::test]
async fn markdown_is_drawn_and_markup_stays_text() {
    let scene = Scene::new(json!({"tools": {"exec": {"security": "full", "ask": "off"}}})).await;
    let _supervisor = scene.start().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    let reply = "Here it is.\n\n## The plan\n\n1. **Read** `a<b>` in snake_case_name\n   - *nested* [docs](https://docs.example/a_(b))\n2. Last\n\n\
        | File | Lines |\n|---|--:|\n| a\\|b | 7 |\n\n> quoted\n\n```html\n<script>alert(1)</script>\n```\n\n\
        <img src=x onerror=alert(1)> [bad](javascript:alert(1)) ![leak](https://leak.example/p.png)\n";
    scene.write(scene.workspace.join("reply.md"), reply);
    browser.say("RUN: cat reply.md").await;
    for (selector, shown) in [
        ("h3", "The plan"),
        ("ol > li strong", "Read"),
        ("ol > li code", "a<b>"),
        ("ol > li > ul em", "nested"),
        ("a[href='https://docs.example/a_(b)']", "docs"),
        ("ol > li:nth-child(2)", "Last"),
        ("tbody td", "a|b"),
        ("blockquote", "quoted"),
        ("pre code", "<script>alert(1)</script>"),
        ("p:has-text('onerror')", "<img src=x onerror=alert(1)> bad leak"),
    ] {
        assert_eq!(browser.see(&format!(".prose {selector}")).await, shown);
    }
    browser.settle().await;
    assert_eq!(browser.count(".messages :is(img, script, a[href^=javascript])").await, 0);
    assert_eq!(browser.count(".prose em").await, 1);
    browser.picture("desktop-markdown").await;
    browser.finish().await;
}

#[tokio::test]
async fn attachments_commands_sessions_and_a_draft_through_a_restart() {
    use base64::Engine;
    let scene = Scene::new(json!({})).await;
    let supervisor = scene.start().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };

    // By keyboard alone: the message box has the focus.
    for key in ["h", "i", "Enter"] {
        browser.step(json!(["press", key])).await;
    }
    browser.see(&text("ECHO: hi")).await;
    browser.settle().await;
    browser.say("/help").await;
    browser.see(".note:has-text('/stop')").await;
    browser.say("! echo '# not a heading'").await;
    browser.see(".messages pre:has-text('# not a heading')").await;

    browser.click(&button("New session")).await;
    browser.see(&text("Give the agent a task")).await;
    let picture = scene.write("dot.png", base64::engine::general_purpose::STANDARD.decode(PNG).unwrap());
    browser.step(json!(["attach", picture, scene.write("notes.txt", "\u{feff}the harbour code")])).await;
    browser.say("look").await;
    browser.see(&text("ECHO: look")).await;
    assert_has(scene.model.last_request().await, PNG);
    assert_has(scene.model.last_request().await, "the harbour code");
    browser.see(".from-person img").await;
    browser.settle().await;

    supervisor.kill().await;
    browser.see(".banner:has-text('cannot be reached')").await;
    browser.fill("role=textbox[name='Message']", "still here").await;
    browser.click(&button("Send")).await;
    browser.see(".toast").await;
    let _supervisor = scene.start().await;
    browser.miss(".banner").await;
    browser.click(&button("Send")).await;
    browser.see(&text("ECHO: still here")).await;
    browser.settle().await;
    assert_eq!(browser.count(".from-person").await, 2);

    browser.click(".sessions >> role=link[name=/^main (?!·)/]").await;
    browser.see(&text("ECHO: hi")).await;
    browser.finish().await;
}

/// A second of silence.
fn wav() -> Vec<u8> {
    let numbers = |values: &[u32]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
    let format = numbers(&[16, 0x1_0001, 8000, 16_000, 0x10_0002]);
    [&b"RIFF"[..], &numbers(&[16_036]), b"WAVEfmt ", &format, b"data", &numbers(&[16_000]), &[0; 16_000]].concat()
}

#[tokio::test]
async fn a_replys_files_are_shown_played_and_saved_after_a_reload_too() {
    use base64::Engine;
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    let markup = "<script>alert(1)</script>";
    scene.write(scene.workspace.join("dot"), base64::engine::general_purpose::STANDARD.decode(PNG).unwrap());
    scene.write(scene.workspace.join("quiet.wav"), wav());
    scene.write(scene.workspace.join("report.html"), markup);
    scene.write(scene.workspace.join("reply"), "Three files.\nMEDIA:dot\nMEDIA:quiet.wav\nMEDIA:report.html");
    browser.say("RUN: cat reply").await;

    for _ in 0..2 {
        let probe = "[document.querySelector('.enclosure img')?.naturalWidth, document.querySelector('.enclosure audio')?.duration]";
        eventually("both to be decoded", async || (browser.evaluate(probe).await == json!([1, 1])).then_some(())).await;
        browser.say("hello").await;
        browser.settle().await;
        assert_eq!(browser.count(".enclosure").await, 3);
        browser.step(json!(["reload"])).await;
    }
    let saved = scene.root.join("saved");
    assert_eq!(browser.step(json!(["download", button("Save report.html"), saved])).await, "report.html");
    assert_eq!(std::fs::read_to_string(saved).unwrap(), markup);
    browser.picture("desktop-files").await;
    browser.finish().await;
}

#[tokio::test]
async fn a_pdf_and_a_recording_reach_the_agent_as_files() {
    let scene = Scene::new(json!({})).await;
    let _supervisor = scene.start().await;
    let Some(mut browser) = Browser::on(&scene).await else { return };
    let (pdf, recording) = (scene.write("paper.pdf", "%PDF-1.4\n%%EOF\n"), scene.write("quiet.wav", wav()));
    browser.step(json!(["attach", pdf, recording])).await;
    browser.say("look").await;
    browser.see(&text("ECHO: look")).await;
    let asked = scene.model.last_request().await;
    ["paper.pdf", "application/pdf", "quiet.wav", "audio/wav"].iter().for_each(|part| assert_has(&asked, part));
    browser.finish().await;
}
