//! How replies look, files in both directions, and the `message` tool.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use futures_util::stream;
use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Fault, Place, Platform, Say, SharedFile, Shown};
use openclaw_tests::{Backend, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::stage::{ALICE, BOB, Stage, mention, telegram};

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\xff\xfe";

fn tool(arguments: Value) -> String {
    format!("CALL: message {arguments}")
}

on_every_platform!(markdown_is_rendered_pings_nobody_and_falls_back_to_plain);
async fn markdown_is_rendered_pings_nobody_and_falls_back_to_plain(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({"replyToMode": "off"})).await;
    stage.scene.write(stage.scene.workspace.join("reply.md"), "**bold** 1 < 2 & `x<y` @everyone @room <!channel>");
    stage.say(Alice, ALICE, "RUN: cat reply.md").await;
    let reply = stage.sees(ALICE, "bold 1 < 2 & x<y @everyone @room <!channel>").await;
    let is_bold = ["<b>bold</b>", "*bold*", "\x02bold\x02"].iter().any(|bold| reply.source.contains(bold));
    assert_eq!(is_bold, stage.platform.has_markup(), "{reply:?}");

    stage.drained().await;
    if stage.platform.inject(Fault::RejectFormatting).await {
        stage.say(Alice, ALICE, "**plain** words").await;
        assert_eq!(stage.sees(ALICE, "words").await.source, "ECHO: plain words");
    }
}

on_every_platform!(a_long_reply_is_split_whole_and_in_order);
async fn a_long_reply_is_split_whole_and_in_order(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    let lines: Vec<_> = (0..90).map(|number| format!("{number} <{}>", "😀界&".repeat(20))).collect();
    stage
        .scene
        .write(stage.scene.workspace.join("long.md"), format!("code\n```text\n{}\n```\nthe end", lines.join("\n")));
    stage.say(Alice, ALICE, "RUN: cat long.md").await;
    stage.say(Alice, ALICE, "next").await;
    stage.sees(ALICE, "ECHO: next").await;

    let shown = stage.platform.shown(ALICE).await;
    let read: Vec<_> = shown.iter().flat_map(|message| message.text.lines()).filter(|line| !line.is_empty()).collect();
    let expected =
        ["RESULT: code"].into_iter().chain(lines.iter().map(String::as_str)).chain(["the end", "ECHO: next"]);
    assert_eq!(read, expected.collect::<Vec<_>>());
    if stage.platform.features().edits {
        let with_code: Vec<_> = shown.iter().filter(|message| message.text.contains('界')).collect();
        assert!(with_code.len() > 1);
        assert!(with_code.iter().all(|part| part.source.matches("```").count() == 2 || part.source.contains("<pre>")));
    }
}

on_every_platform!(a_preview_shows_progress_and_becomes_the_reply, with edits);
async fn a_preview_shows_progress_and_becomes_the_reply(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({"streaming": {"mode": "partial"}})).await;
    stage.scene.reconfigure(json!({"tools": {"exec": {"security": "full"}}})).await;
    stage.say(Alice, ALICE, "RUN: until cat go 2>/dev/null; do sleep 0.1; done").await;
    let preview = stage.sees(ALICE, "⚙ exec: until cat go").await;
    if stage.platform.features().typing {
        eventually("typing", async || stage.platform.saw_typing(ALICE).await.then_some(())).await;
    }
    let ready = stage.scene.write(stage.scene.workspace.join("ready"), "went");
    std::fs::rename(ready, stage.scene.workspace.join("go")).unwrap();
    assert_eq!(stage.sees(ALICE, "RESULT: went").await.id, preview.id);
    stage.drained().await;
    assert_eq!(stage.texts(ALICE).await, ["RESULT: went"]);
}

#[tokio::test]
async fn a_preview_that_no_reply_replaces_is_closed() {
    let mut stage = Stage::start(telegram().await, json!({"streaming": "partial"})).await;
    stage.scene.reconfigure(json!({"tools": {"exec": {"security": "full"}}})).await;
    let reads = async |stage: &Stage, id: &str, texts: &[&str]| {
        let is_closed = |message: &Shown| message.id == id && texts.contains(&message.text.as_str());
        stage.finds(ALICE, "the closing edit", |shown| shown.iter().any(is_closed).then_some(())).await;
    };
    stage.say(Alice, ALICE, "RUN: sleep 600").await;
    let preview = stage.sees(ALICE, "⚙ exec: sleep").await;
    stage.say(Alice, ALICE, "/stop").await;
    reads(&stage, &preview.id, &["⚙ Ended.", "⚙ See below."]).await;

    stage.say(Alice, ALICE, "RUN: sleep 601").await;
    let preview = stage.sees(ALICE, "⚙ exec: sleep").await;
    stage.supervisor().operator().await.call("chat.abort", json!({"sessionKey": "main"})).await;
    reads(&stage, &preview.id, &["⚙ Ended."]).await;

    stage.say(Alice, ALICE, "RUN: sleep 602").await;
    let preview = stage.sees(ALICE, "⚙ exec: sleep").await;
    stage.scene.reconfigure(json!({"tools": null})).await;
    let mut operator = stage.supervisor().operator().await;
    operator
        .send(
            "other",
            &tool(
                json!({"action": "send", "channel": "telegram", "target": stage.platform.group_id(), "message": "hi"}),
            ),
        )
        .await;
    stage.card(ALICE, "send a message to").await;
    reads(&stage, &preview.id, &["⚙ See below."]).await;
}

#[tokio::test]
async fn text_grows_in_one_message_while_the_model_writes() {
    let (words, written) = tokio::sync::mpsc::channel::<Value>(1);
    let written = Arc::new(tokio::sync::Mutex::new(written));
    let events = stream::unfold(written, async |written| {
        let choice = written.lock().await.recv().await?;
        Some((Ok::<_, Infallible>(format!("data: {}\n\n", json!({"choices": [choice]}))), written))
    });
    let body = Arc::new(std::sync::Mutex::new(Some(Body::from_stream(events))));
    let answer = async move || ([("content-type", "text/event-stream")], body.lock().unwrap().take().unwrap());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
    let mut stage = Stage::start(telegram().await, json!({"streaming": "partial"})).await;
    stage.scene.reconfigure(json!({"models": {"providers": {"mock": {"baseUrl": url}}}})).await;

    stage.say(Alice, ALICE, "write").await;
    let write = async |text: &str| words.send(json!({"delta": {"content": text}})).await.unwrap();
    write("First:\n```sh\nif a < b").await;
    let preview = stage.sees(ALICE, "if a < b").await;
    assert!(preview.source.ends_with("</pre>"), "an open fence is closed: {preview:?}");
    write("; then").await;
    assert_eq!(stage.sees(ALICE, "if a < b; then").await.id, preview.id);
    words.send(json!({"delta": {"content": "\n```\nDone."}, "finish_reason": "stop"})).await.unwrap();
    drop(words);
    stage.sees(ALICE, "Done.").await;
    stage.drained().await;
    assert_eq!(stage.texts(ALICE).await, ["First:\n\nif a < b; then\n\nDone."]);
}

#[tokio::test]
async fn no_reply_is_swallowed_and_a_reply_can_quote() {
    let mut stage = Stage::start(telegram().await, json!({"replyToMode": "first"})).await;
    let quiet = stage.scene.write_script("quiet", "echo NO_REPLY");
    let backends = json!({"quiet": {"command": quiet, "output": "text"}});
    stage.scene.reconfigure(json!({"agents": {"defaults": {"cliBackends": backends, "model": "quiet/default"}}})).await;
    stage.say(Alice, ALICE, "anything new?").await;
    let asked = stage.say(Alice, ALICE, "! echo done").await;
    assert_eq!(stage.sees(ALICE, "done").await.reply_to, Some(asked));
    assert_eq!(stage.texts(ALICE).await, ["done"]);
    assert_has(json!(stage.supervisor().operator().await.history("main", "assistant").await), "NO_REPLY");
}

on_every_platform!(files_go_both_ways_within_limits, with media);
async fn files_go_both_ways_within_limits(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({"mediaMaxMb": 0.01})).await;
    let file =
        |name: &str, mime: &str, bytes: &[u8]| SharedFile { name: name.into(), mime: mime.into(), bytes: bytes.into() };
    stage.say(Alice, ALICE, Say { file: Some(file("shot.png", "image/png", PNG)), .."look".into() }).await;
    stage
        .say(Alice, ALICE, Say { file: Some(file("../CLAUDE.md", "text/plain", b"notes inside")), .."read".into() })
        .await;
    stage.say(Alice, ALICE, "RUN: grep -rh notes .attachments").await;
    stage.sees(ALICE, "RESULT: notes inside").await;
    assert_has(&stage.scene.model.requests().await[0], "data:image/png;base64,iVBORw0KGgo");
    assert_eq!(stage.scene.read("CLAUDE.md"), None);
    stage
        .say(
            Alice,
            ALICE,
            Say { file: Some(file("big.bin", "application/octet-stream", &[0; 20_000])), .."big".into() },
        )
        .await;
    assert_has(stage.sees(ALICE, "Could not take").await.text, "mediaMaxMb");

    let pdf: &[u8] = b"%PDF-1.4\n%\xff\xfe\0\n";
    stage.scene.write(stage.scene.workspace.join("out/report.pdf"), pdf);
    stage.say(Alice, ALICE, tool(json!({"action": "send", "path": "out/report.pdf"})).as_str()).await;
    let sent = stage.finds(ALICE, "the file", |shown| shown.iter().find_map(|message| message.file.clone())).await;
    assert_eq!((sent.name.as_str(), sent.bytes.as_slice()), ("report.pdf", pdf));
}

#[tokio::test]
async fn the_real_clis_are_offered_the_message_tool() {
    for backend in [Backend::Claude, Backend::Codex] {
        let Some(stage) = Stage::prepare(telegram().await, backend, json!({})).await else { continue };
        let stage = stage.started().await;
        stage.scene.write(stage.scene.workspace.join("shot.png"), PNG);
        stage.say(Alice, ALICE, tool(json!({"action": "send", "path": "shot.png"})).as_str()).await;
        stage.sees(ALICE, "Sent, with messageId").await;
        assert_eq!(stage.platform.shown(ALICE).await[0].file.as_ref().unwrap().bytes, PNG);
    }
}

#[tokio::test]
async fn only_a_file_that_the_agent_may_read_can_be_sent() {
    let mut stage = Stage::start(telegram().await, json!({"mediaMaxMb": 0.01})).await;
    stage.scene.reconfigure(json!({"tools": {"exec": {"security": "full"}}})).await;
    let (secret, workspace) = (stage.scene.write("home/.ssh/id_scratch", "scratch key"), &stage.scene.workspace);
    std::os::unix::fs::symlink(&secret, workspace.join("link")).unwrap();
    std::fs::hard_link(&secret, workspace.join("hard")).unwrap();
    stage.scene.write(workspace.join("big"), [0; 20_000]);
    let private = stage.scene.write(workspace.join("private"), "the owner's");
    let cases =
        [(Alice, json!(secret)), (Alice, json!("../openclaw.json")), (Alice, json!("link")), (Alice, json!("hard"))];
    for (user, path) in cases.into_iter().chain([(Alice, json!("big")), (Bob, json!(private))]) {
        let place = Place::Direct(user);
        let before = stage.texts(place).await.len();
        stage.say(user, place, tool(json!({"action": "send", "path": path})).as_str()).await;
        let reply = stage.finds(place, "the result", |shown| shown.get(before).cloned()).await;
        assert!(
            reply.file.is_none() && (reply.text.contains("cannot send") || reply.text.contains("mediaMaxMb")),
            "{reply:?}"
        );
    }
}

on_every_platform!(the_message_tool_sends_edits_reacts_and_reads, with overhears);
async fn the_message_tool_sends_edits_reacts_and_reads(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    let call = async |arguments, result: &str| {
        stage.say(Alice, Place::Group, mention(&tool(arguments))).await;
        stage.sees(Place::Group, result).await
    };
    stage.say(Bob, Place::Group, "said earlier").await;
    let receipt = call(json!({"action": "send", "message": "/new draft"}), "Sent, with messageId").await;
    let sent = stage.sees(Place::Group, "/new draft").await;
    assert!(!sent.source.starts_with('/'), "an agent's text is never a command: {sent:?}");

    if stage.platform.features().edits {
        assert_has(&receipt.text, &sent.id);
        call(json!({"action": "edit", "messageId": sent.id, "message": "final"}), "Edited").await;
        assert_eq!(stage.sees(Place::Group, "final").await.id, sent.id);
        call(
            json!({"action": "edit", "messageId": receipt.id, "message": "forged"}),
            "only a message that this tool sent",
        )
        .await;
        if stage.platform.features().reactions {
            call(json!({"action": "react", "messageId": sent.id, "emoji": "👍"}), "Reacted").await;
            assert_eq!(stage.sees(Place::Group, "final").await.reactions, ["👍"]);
        }
    }
    stage.say(Alice, Place::Group, mention(&tool(json!({"action": "read", "limit": 50})))).await;
    let result = async || {
        let last = stage.scene.model.last_request().await["messages"].as_array()?.last()?.clone();
        (last["role"] == "tool" && last.to_string().contains("UNTRUSTED")).then_some(last)
    };
    assert_has(eventually("the history", result).await, "said earlier");
}

#[tokio::test]
async fn the_message_tool_reaches_another_chat_only_for_an_owner_who_agrees() {
    let stage = Stage::start(telegram().await, json!({})).await;
    let to = |target: String, text: &str| {
        tool(json!({"action": "send", "channel": "telegram", "target": target, "message": text}))
    };
    stage.say(Bob, BOB, to(stage.platform.group_id(), "from a guest").as_str()).await;
    stage.sees(BOB, "RESULT: Denied").await;

    let mut operator = stage.supervisor().operator().await;
    assert_has(operator.ask(&to(stage.platform.sender_id(Alice), "for the owner")).await, "Sent");
    stage.sees(ALICE, "for the owner").await;
    let run = operator.send("main", &to(stage.platform.group_id(), "for the group")).await;
    let card = stage.card(ALICE, "send a message to").await;
    assert_has(&card.message.text, "for the group");
    stage.answer(Alice, ALICE, &card, "Allow once").await;
    operator.reply(&run).await;
    assert_eq!(stage.texts(Place::Group).await, ["for the group"]);
    assert_lacks(stage.scene.log(), openclaw_tests::platforms::telegram::TOKEN);
}
