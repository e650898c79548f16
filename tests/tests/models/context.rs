//! Long conversations in a small window.

use openclaw_tests::{Scene, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::strict::{Api, Provider, Seen, Step, calls, fails, says};

const WINDOW: usize = 8000;

/// A call of the loop's own, for a summary or for the memory files.
fn is_aside(seen: &Seen) -> bool {
    seen.raw.contains("You keep the records")
}

/// The model as a keeper of records. Its summaries name no identifier.
fn keeps_records(seen: &Seen) -> Option<Step> {
    let is_for_memory = seen.raw.contains("worth remembering");
    is_aside(seen).then(|| says(if is_for_memory { "- likes tea" } else { "They talked at length." }))
}

async fn small_window(provider: &Provider, api: Api) -> Scene {
    provider.stand().window = WINDOW;
    provider.improvise(|seen| keeps_records(seen).unwrap_or_else(|| says("fine")));
    provider.scene(api, json!({"contextWindow": WINDOW, "maxTokens": 1000})).await
}

fn memory_files(scene: &Scene) -> Vec<String> {
    let files = std::fs::read_dir(scene.workspace.join("memory")).into_iter().flatten();
    files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect()
}

fn count(scene: &Scene, sql: &str) -> usize {
    let store = rusqlite::Connection::open(scene.state.join("state.db")).unwrap();
    store.query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap() as usize
}

#[tokio::test]
async fn a_first_hello_is_under_8_kb() {
    let provider = Provider::start().await;
    let mut scene = Scene::new(json!({"models": null, "agents": null})).await;
    std::fs::remove_dir(&scene.workspace).unwrap();
    scene.env =
        vec![("ANTHROPIC_API_KEY".into(), "dummy-key".into()), ("ANTHROPIC_BASE_URL".into(), provider.url.clone())];
    // A machine that has a browser is offered one more tool.
    let browser = scene.write_script("bin/chromium", "");
    scene.env.push(("PATH".into(), format!("{}:/usr/bin:/bin", browser.parent().unwrap().display())));
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask("hello").await, "fine");
    let Seen { raw, body, .. } = provider.last();
    let size = |tool: &Value| format!("{} {}", tool["name"].as_str().unwrap(), tool.to_string().len());
    let tools: Vec<_> = body["tools"].as_array().unwrap().iter().map(size).collect();
    let report =
        format!("{} bytes: system prompt {}, {}", raw.len(), body["system"].to_string().len(), tools.join(", "));
    println!("{report}");
    assert!(raw.len() < 8000, "{report}");
    ["exec", "web_fetch", "browser"].iter().for_each(|tool| assert_has(&report, &format!(" {tool} ")));
}

#[tokio::test]
async fn five_hundred_turns_never_overflow_and_keep_their_prefix_between_compactions() {
    let provider = Provider::start().await;
    let scene = small_window(&provider, Api::Completions).await;
    scene.write(scene.workspace.join("big.txt"), "a line of a long file\n".repeat(1500));
    provider.improvise(|seen| {
        let last = seen.body["messages"].as_array().unwrap().last().unwrap()["content"].to_string();
        let step = if last.contains("please read") {
            calls("read", json!({"path": "big.txt"}))
        } else {
            says("I have noted that.")
        };
        keeps_records(seen).unwrap_or(step)
    });
    let (mut supervisor, mut operator) = scene.run().await;
    operator.ask("the ticket is OPS-4711, in /srv/app/main.rs").await;
    let (mut previous, mut compacted_at, mut compactions, mut summaries) = (String::new(), 0, 0, 0);
    for turn in 2..=500 {
        if turn == 250 {
            supervisor.kill().await;
            (supervisor, operator) = scene.run().await;
        }
        let text = if turn % 25 == 0 { "please read the file" } else { "here is one more remark about the weather" };
        assert_eq!(operator.ask(&format!("{turn}: {text}")).await, "I have noted that.");

        let latest = count(&scene, "SELECT ifnull(max(upto), 0) FROM checkpoints");
        let has_compacted = std::mem::replace(&mut compacted_at, latest) != latest;
        let (aside, requests): (Vec<_>, Vec<_>) = provider.take().into_iter().partition(is_aside);
        for request in requests {
            assert!(has_compacted || request.raw.starts_with(&previous), "{previous}\n{}", request.raw);
            previous = request.raw.strip_suffix("]}").unwrap().to_owned();
        }
        compactions += usize::from(has_compacted);
        summaries += usize::from(!aside.is_empty());
    }

    println!("{compactions} compactions, {summaries} of them with a summary");
    assert!(summaries > 0 && compactions <= 50, "{compactions}");
    assert_eq!(provider.stand().overflows, 0);
    ["OPS-4711", "/srv/app/main.rs", "They talked at length.", "500: please"]
        .iter()
        .for_each(|kept| assert_has(&previous, kept));
    assert_eq!(memory_files(&scene).len(), summaries, "one flush for each cycle");
    assert_eq!(count(&scene, "SELECT count(*) FROM transcript"), 2 * 500 + 2 * 20, "the transcript stays whole");
    assert!(count(&scene, "SELECT max(length(body)) FROM transcript") > 20_000);
    assert!(count(&scene, "SELECT count(*) FROM checkpoints") <= 2);
    drop(supervisor);
}

#[tokio::test]
async fn a_kill_after_a_compaction_neither_loses_nor_doubles_the_message() {
    let provider = Provider::start().await;
    let mut scene = small_window(&provider, Api::Completions).await;
    scene.configure(json!({"agents": {"defaults": {"compaction": {"memoryFlush": {"enabled": false}}}}}));
    let mut is_due = true;
    let mut has_summarized = false;
    provider.improvise(move |seen| {
        has_summarized |= is_aside(seen);
        let usual = || if has_summarized && std::mem::take(&mut is_due) { Step::Stall } else { says("fine") };
        keeps_records(seen).unwrap_or_else(usual)
    });
    let (supervisor, mut operator) = scene.run().await;
    let mut turn = 0;
    let run = loop {
        turn += 1;
        let run = operator.send("main", &format!("remark-{turn}. {}", "at some length ".repeat(60))).await;
        let asked = async || provider.take().into_iter().find(|seen| !is_aside(seen));
        if eventually("the model call", asked).await.raw.contains("They talked") {
            break run;
        }
        operator.reply(&run).await;
    };
    eventually("the checkpoint", async || (count(&scene, "SELECT count(*) FROM checkpoints") > 0).then_some(())).await;
    supervisor.kill().await;

    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.reply(&run).await, "fine");
    assert_eq!(provider.last().raw.matches(&format!("remark-{turn}. at")).count(), 1);
    assert_eq!(operator.history("main", "user").await.len(), turn);
}

#[tokio::test]
async fn one_long_turn_is_compacted_on_the_way_and_keeps_its_request() {
    let provider = Provider::start().await;
    let scene = small_window(&provider, Api::Anthropic).await;
    let mut step = 0;
    provider.improvise(move |seen| {
        keeps_records(seen).unwrap_or_else(|| {
            step += 1;
            // Some steps are larger than the whole window.
            let content = "some words ".repeat(if step % 10 == 0 { 4000 } else { 100 });
            if step > 30 {
                says("done")
            } else {
                calls("write", json!({"path": format!("{step}.txt"), "content": content}))
            }
        })
    });
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.ask("write thirty files, in the manner of Borges").await, "done");
    let seen = provider.take();
    assert!(seen.iter().any(is_aside));
    seen.iter().filter(|seen| !is_aside(seen)).for_each(|seen| assert_has(&seen.raw, "in the manner of Borges"));
    assert_eq!((provider.stand().overflows, scene.read("30.txt").unwrap().len()), (0, 44_000));

    let reply = operator.ask(&format!("start {} end", "of a very long paste ".repeat(5000))).await;
    assert_has(reply, "too long for the model's context window");
    assert_eq!(provider.stand().overflows, 0);
}

#[tokio::test]
async fn an_overflow_is_compacted_and_tried_once_more() {
    let provider = Provider::start().await;
    let mut scene = small_window(&provider, Api::Ollama).await;
    scene.configure(json!({"models": {"providers": {"ollama-test": {"models": null}}}}));
    let (_supervisor, mut operator) = scene.run().await;
    for _ in 0..WINDOW / 200 {
        assert_eq!(operator.ask(&"the config names no window ".repeat(40)).await, "fine");
        if provider.stand().overflows > 0 {
            break;
        }
    }
    assert_eq!(provider.stand().overflows, 1);
    provider.take();

    operator.ask(&"and some more ".repeat(300)).await;
    provider.take();
    provider.improvise(|seen| keeps_records(seen).unwrap_or_else(|| fails(400, "prompt is too long")));
    assert_has(operator.ask_in_vain("this one cannot fit").await, "/new");
    assert_eq!(provider.take().iter().filter(|seen| !is_aside(seen)).count(), 2);
}

#[tokio::test]
async fn compact_and_context_do_as_asked_and_a_failure_loses_nothing() {
    let provider = Provider::start().await;
    let scene = small_window(&provider, Api::Gemini).await;
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask("/compact").await, "too short");
    for animal in ["axolotl", "bison", "civet", "dingo"] {
        operator.ask(&format!("about the {animal}, {}", "at some length ".repeat(20))).await;
    }
    let context = operator.ask("/context").await;
    ["Window: 8000 tokens", "8 messages", "100 from the cache", "compacted: never"]
        .iter()
        .for_each(|it| assert_has(&context, it));

    provider.script([says("- likes tea"), fails(400, "no")]);
    operator.ask_in_vain("/compact").await;
    assert_has(operator.ask("/context").await, "8 messages");
    assert_eq!(memory_files(&scene), Vec::<String>::new());

    assert_has(operator.ask("/compact the stripes").await, "Compacted the conversation from about");
    assert_has(provider.last().raw, "keep in mind: the stripes");
    assert_eq!(memory_files(&scene), ["- likes tea\n"]);
    operator.ask("and now?").await;
    let request = provider.last().raw;
    ["They talked at length.", "dingo"].iter().for_each(|kept| assert_has(&request, kept));
    ["axolotl", "stripes"].iter().for_each(|gone| assert_lacks(&request, gone));
    assert_eq!(operator.history("main", "user").await.len(), 5);
    operator.ask("/new").await;
    operator.ask("hello").await;
    assert_lacks(provider.last().raw, "They talked");

    // Others write into a group's session, so nothing of it becomes a memory.
    let group = "agent:main:telegram:group:1";
    for text in ["one", "two", "three", "/compact"] {
        operator.ask_in(group, text).await;
    }
    assert!(provider.take().iter().any(is_aside));
    assert_eq!(memory_files(&scene).len(), 1);
}
