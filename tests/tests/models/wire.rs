//! The five wire formats, against a provider that refuses what the real ones refuse.

use openclaw_tests::{Scene, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::strict::{Answer, Api, Provider, Step, events, fails, says};

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

fn working() -> Answer {
    let write = |path: &str| ("write".to_owned(), json!({"path": path, "content": "é 漢字 😀"}));
    Answer { thought: "Hmm, two files…".into(), text: "Writing.".into(), calls: vec![write("a.txt"), write("b.txt")] }
}

/// Half an answer in the completions format.
fn ends_with(reason: &str) -> Step {
    let chunk = json!({"choices": [{"delta": {"content": "half"}, "finish_reason": reason}]});
    Step::Raw(format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}

#[tokio::test]
async fn each_format_streams_thinks_calls_tools_and_counts_a_byte_at_a_time() {
    let provider = Provider::start().await;
    provider.stand().trickles = true;
    let scene = provider.scene(Api::Anthropic, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    // For each: where the level goes, what it becomes, and what must come back with the calls.
    let expected = [
        ("/output_config/effort", json!("high"), "\"signature\":\"signed-"),
        ("/reasoning_effort", json!("high"), "\"reasoning_content\":\"Hmm, two files…\""),
        ("/reasoning/effort", json!("high"), "\"encrypted_content\":\"sealed\""),
        ("/generationConfig/thinkingConfig/thinkingLevel", json!("HIGH"), "\"thoughtSignature\":\"c2lnbmVk\""),
        ("/think", json!(true), "\"thinking\":\"Hmm, two files…\""),
    ];
    assert_has(operator.ask_in_vain("/think hard").await, "use off, minimal");
    assert_eq!(operator.ask("/think HIGH").await, "Thinking: high.");
    for (api, (pointer, level, signature)) in Api::ALL.into_iter().zip(expected) {
        operator.ask(&format!("/new {}", api.model())).await;
        provider.script([Step::Answer(working()), says("Fertig – 完了 😀")]);
        let (run, attachments) = (api.model(), json!([{"mimeType": "image/png", "content": PIXEL}]));
        operator.call("chat.send", json!({"message": "look", "idempotencyKey": run, "attachments": attachments})).await;
        assert_eq!(operator.reply(&run).await, "Fertig – 完了 😀");
        for name in ["a.txt", "b.txt"] {
            assert_eq!(scene.read(name).as_deref(), Some("é 漢字 😀"), "{api:?}");
            std::fs::remove_file(scene.workspace.join(name)).unwrap();
        }

        let [first, second] = &provider.take()[..] else { panic!("{api:?}: expected two calls") };
        assert_eq!(first.body.pointer(pointer), Some(&level), "{api:?}");
        assert_has(&first.raw, PIXEL);
        assert_has(&second.raw, signature);
        let ended = operator.call("agent.wait", json!({"runId": run})).await;
        let (sent, cached) = (first.tokens() + second.tokens(), if api == Api::Ollama { 0 } else { 200 });
        let usage = json!({"input": sent - cached, "output": 14, "cacheRead": cached, "cacheWrite": 0, "totalTokens": sent + 14});
        assert_eq!(ended["result"]["meta"]["agentMeta"]["usage"], usage, "{api:?}");

        // The next turn, which is read back from the store, begins with the very same bytes.
        operator.ask("and now?").await;
        let unmarked = |raw: &str| raw.replace(r#","cache_control":{"type":"ephemeral"}"#, "");
        let third = provider.last();
        assert!(unmarked(&third.raw).starts_with(unmarked(&second.raw).strip_suffix("]}").unwrap()), "{api:?}");
        assert_eq!(third.raw.matches("cache_control").count(), if api == Api::Anthropic { 2 } else { 0 });
    }
}

#[tokio::test]
async fn a_stream_that_is_cut_short_anywhere_runs_nothing() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Anthropic, json!({})).await;
    let agent = |api: Api| (format!("{api:?}"), json!({"model": {"primary": api.model(), "fallbacks": ["mock/m1"]}}));
    scene.configure(json!({"agents": {"defaults": {"workspace": null}, "entries": Api::ALL.into_iter().map(agent).collect::<Value>()}}));
    let (_supervisor, mut operator) = scene.run().await;
    for api in Api::ALL {
        let (events, before_the_end) = events(api, &working(), None);
        let mut start = 0;
        for event in &events[..=before_the_end] {
            for length in [start, start + event.len() / 2] {
                provider.script([Step::Cut(working(), length)]);
                let reply = operator.ask_in(&format!("agent:{api:?}:main").to_lowercase(), "go").await;
                assert_eq!(
                    reply,
                    format!("ECHO: go\n\nNote: {} failed, so mock/m1 answered.", api.model()),
                    "at {length}"
                );
                assert_eq!(operator.call("models.reset", Value::Null).await.as_object().unwrap().len(), 1);
            }
            start += event.len();
        }
        assert_eq!(provider.take().len(), 2 * (before_the_end + 1));
    }
    assert_eq!(scene.cli(&["audit", "--json"]).await.json(), json!([]));
}

#[tokio::test]
async fn one_conversation_passes_through_every_format_whatever_is_in_it() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Anthropic, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("remember the okapi").await;

    // What CLIs, other providers and crashes leave behind.
    let long_id = format!("functions.browser:{}", "0".repeat(60));
    let call = |id: &str, name, arguments| json!({"role": "assistant", "content": [{"type": "toolCall", "id": id, "name": name, "arguments": arguments}]});
    let result =
        |id: &str, content| json!({"role": "toolResult", "toolCallId": id, "toolName": "x", "content": content});
    let picture = json!([{"type": "text", "text": ""}, {"type": "image", "mimeType": "image/png", "data": PIXEL}]);
    let mut shot = result(&long_id, picture);
    shot["toolName"] = "browser".into();
    let store = rusqlite::Connection::open(scene.state.join("state.db")).unwrap();
    for message in [
        call(&long_id, "browser", json!({})),
        shot,
        result("orphan", json!("no call")),
        call("0", "no such tool!", json!("{\"broken")),
        json!({"role": "assistant", "content": [{"type": "thinking", "thinking": "unsigned"}, {"type": "text", "text": " "}]}),
        call("0", "read", json!({"path": "a"})),
    ] {
        let sql = "INSERT INTO transcript (session, epoch, turn, profile, at, body) SELECT id, epoch, 1, 'owner', 0, ? FROM sessions";
        store.execute(sql, [message.to_string()]).unwrap();
    }

    for api in Api::ALL.into_iter().chain(Api::ALL) {
        operator.ask(&format!("/model {}", api.model())).await;
        provider.script([Step::Answer(working())]);
        assert_eq!(operator.ask("go on").await, "fine", "{api:?}");
        let request = provider.last().raw;
        assert_has(&request, "remember the okapi");
        assert_has(&request, PIXEL);
    }
}

#[tokio::test]
async fn thoughts_that_a_new_system_prompt_has_made_stale_are_dropped_once() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Anthropic, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    provider.script([Step::Answer(working())]);
    operator.ask("one").await;
    assert_has(provider.last().raw, "signed-");

    scene.write(scene.workspace.join("SOUL.md"), "Be cheerful.");
    assert_eq!(operator.ask("two").await, "fine");
    assert_eq!(provider.take().len(), 2);
    operator.ask("three").await;
    let [only] = &provider.take()[..] else { panic!("the stale thoughts were sent again") };
    assert_lacks(&only.raw, "signed-");
}

#[tokio::test]
async fn thoughts_that_azure_refuses_for_their_shape_are_dropped() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Responses, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    provider.script([Step::Answer(working())]);
    operator.ask("one").await;
    assert_has(provider.last().raw, "sealed");

    provider.script([fails(400, "The provided data does not match the expected schema")]);
    assert_eq!(operator.ask("two").await, "fine");
    assert_lacks(provider.last().raw, "sealed");
}

#[tokio::test]
async fn an_image_that_the_provider_refuses_does_not_spoil_the_conversation() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Completions, json!({})).await;
    provider.improvise(
        |seen| if seen.raw.contains(PIXEL) { fails(400, "unknown variant `image_url`") } else { says("fine") },
    );
    let (_supervisor, mut operator) = scene.run().await;
    let attachments = json!([{"mimeType": "image/png", "content": PIXEL}]);
    operator.call("chat.send", json!({"message": "look", "idempotencyKey": "a", "attachments": attachments})).await;
    assert_has(operator.reply("a").await, "fine\n\nNote: The model went on without the images.");
    assert_eq!(operator.ask("and now?").await, "fine");
    assert_eq!(provider.take().len(), 3);
}

#[tokio::test]
async fn each_providers_own_errors_are_told_apart() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Completions, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let error = |status, error: Value| Step::Http(status, json!({"error": error}), None);
    let delay = json!([{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3600s"}]);
    let quota = "You exceeded your current quota, please check your plan and billing details.";
    let throttled = format!("{quota} For details, see: https://help.test/error-code#token-limit");
    let cases = [
        (error(429, json!({"message": quota, "code": "insufficient_quota"})), "out of credit"),
        (error(429, json!({"message": quota, "status": "RESOURCE_EXHAUSTED", "details": delay})), "pause of 1h"),
        (fails(400, "Your credit balance is too low to access the Anthropic API."), "out of credit"),
        (
            error(400, json!({"message": "API key not valid.", "details": [{"reason": "API_KEY_INVALID"}]})),
            "refused the key",
        ),
        (fails(400, "Prompt too long"), "/new"),
        (fails(400, "Total tokens of image and text exceed max message tokens."), "/new"),
        (fails(410, "The model has reached its end of life."), "does not know this model"),
        (fails(400, "Personal Access Tokens are not supported for this endpoint"), "Copilot-Integration-Id"),
        (
            Step::Http(429, json!({"error": {"message": throttled, "code": "insufficient_quota"}}), Some(3600)),
            "rate or usage",
        ),
        (error(404, json!("model 'qwen9' not found")), "does not know this model"),
        (fails(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."), "/new"),
        (error(400, json!("Incorrect API key provided: ab***cd.")), "refused the key"),
        (fails(400, "You have reached your specified API usage limits."), "out of credit"),
        (fails(403, "Your team has either used all available credits or reached its limit."), "out of credit"),
        (fails(429, "Your prepayment credits are depleted."), "out of credit"),
        (error(413, json!({"message": "Over 8000 tokens per minute", "code": "rate_limit_exceeded"})), "call failed"),
        (fails(400, "Invalid 'tools': array too long. Expected an array with maximum length 128."), "toolFilter"),
        (error(403, json!({"message": "Flagged", "metadata": {"flagged_input": "my credit balance"}})), "call failed"),
        (error(400, json!({"message": "too many", "code": "model_max_prompt_tokens_exceeded"})), "/new"),
        (error(400, json!("gemma3 does not support tools")), "supportsTools: false"),
        (error(200, json!("Unexpected endpoint or method.")), "ends in /v1. (Unexpected endpoint"),
        (Step::Raw("<!doctype html>".into()), "is no openai-completions stream"),
        (ends_with("content_filter"), "ended the answer with: content_filter"),
        (fails(400, "temperature is out of range"), "call failed. (HTTP 400: temperature"),
    ];
    for (step, words) in cases {
        provider.script([step]);
        operator.ask("/new").await;
        assert_has(operator.ask_in_vain("go").await, words);
        assert_eq!(provider.take().len(), 1, "{words}");
        operator.call("models.reset", Value::Null).await;
    }
}

#[tokio::test]
async fn an_answer_that_a_fault_ends_or_holds_back_is_asked_for_again() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Completions, json!({})).await;
    scene.configure(json!({"models": {"providers": {"openai-completions-test": {"timeoutSeconds": 3}}}}));
    let (_supervisor, mut operator) = scene.run().await;
    let malformed =
        Step::Raw(format!("data: {}\n\n", json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]})));
    let unparsed = json!({"error": {"code": "tool_use_failed", "failed_generation": "my credit balance"}});
    let broken_off = [json!({"message": {"thinking": "Hmm"}}), json!({"error": "error parsing tool call"})];
    for (api, fault) in [
        (Api::Completions, Step::Http(400, unparsed, None)),
        (Api::Ollama, Step::Raw(broken_off.map(|line| format!("{line}\n")).concat())),
        (Api::Completions, ends_with("insufficient_system_resource")),
        (Api::Completions, Step::Stall),
        (Api::Gemini, malformed),
    ] {
        operator.ask(&format!("/new {}", api.model())).await;
        provider.script([fault]);
        assert_eq!(operator.ask("go").await, "fine");
    }
}

#[tokio::test]
async fn a_thinking_level_that_the_model_refuses_is_left_out() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Ollama, json!({})).await;
    scene.configure(json!({"agents": {"defaults": {"thinkingDefault": "low"}}}));
    provider.improvise(|seen| match seen.body["think"].as_bool() {
        Some(true) => Step::Http(400, json!({"error": "\"qwen3\" does not support thinking"}), None),
        _ => says("fine"),
    });
    let (_supervisor, mut operator) = scene.run().await;
    let note = "Note: The model went on without the thinking level. (HTTP 400: \"qwen3\" does not support thinking)";
    assert_eq!(operator.ask("hello").await, format!("fine\n\n{note}"));
    assert_eq!(provider.take().len(), 2);
}

#[tokio::test]
async fn an_account_that_gets_no_summaries_keeps_its_thinking_level() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Responses, json!({})).await;
    provider.improvise(|seen| match seen.body["reasoning"].get("summary") {
        Some(_) => fails(400, "Your organization must be verified to generate reasoning summaries."),
        None => says("fine"),
    });
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("/think high").await;
    assert_eq!(operator.ask("hello").await, "fine");
    assert_eq!(provider.last().body["reasoning"], json!({"effort": "high"}));
}

#[tokio::test]
async fn a_remark_and_the_answer_stay_apart_and_go_back_with_their_phases() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Responses, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let item = |(phase, text)| {
        let item = json!({"type": "message", "phase": phase});
        [
            json!({"type": "response.output_item.added", "item": item}),
            json!({"type": "response.output_text.delta", "delta": text}),
            json!({"type": "response.output_item.done", "item": item}),
        ]
    };
    for (remark, reply, phases) in [
        ("Let me see.", "Let me see.\nYes.", json!(["commentary", "final_answer"])),
        ("Yes.", "Yes.", json!(["final_answer"])),
    ] {
        let items = [("commentary", remark), ("final_answer", "Yes.")].into_iter().flat_map(item);
        let stream = items.chain([json!({"type": "response.completed"})]).map(|event| format!("data: {event}\n\n"));
        operator.ask("/new").await;
        provider.script([Step::Raw(stream.collect())]);
        assert_eq!(operator.ask("is it?").await, reply);
        operator.ask("sure?").await;
        let sent = provider.last().body["input"].take();
        assert_eq!(Value::from_iter(sent.as_array().unwrap().iter().filter_map(|it| it.get("phase").cloned())), phases);
    }
}

#[tokio::test]
async fn gemini_is_spared_a_gif_and_keeps_the_other_pictures() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Gemini, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let attachments =
        json!([{"content": PIXEL}, {"content": "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"}]);
    operator.call("chat.send", json!({"message": "look", "idempotencyKey": "a", "attachments": attachments})).await;
    assert_eq!(operator.reply("a").await, "fine");
    assert_has(provider.last().raw, PIXEL);
}

#[tokio::test]
async fn a_failed_turn_does_not_spoil_the_conversation_where_roles_must_alternate() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Completions, json!({})).await;
    provider.improvise(|seen| {
        let messages = seen.body["messages"].as_array().unwrap();
        let repeats = messages.windows(2).any(|pair| pair[0]["role"] == pair[1]["role"]);
        if repeats { fails(500, "Conversation roles must alternate user/assistant/...") } else { says("fine") }
    });
    let (_supervisor, mut operator) = scene.run().await;
    provider.script([fails(400, "no")]);
    operator.ask_in_vain("one").await;
    assert_eq!([operator.ask("two").await, operator.ask("three").await], ["fine", "fine"]);
    assert_eq!(provider.take().len(), 4);
}

#[tokio::test]
async fn each_maker_gets_the_completions_format_in_its_own_way() {
    let provider = Provider::start().await;
    let expected = [
        ("mistral/medium", "/reasoning_effort", json!("high")),
        ("deepseek/pro", "/thinking/type", json!("enabled")),
        ("qwen/plus", "/enable_thinking", json!(true)),
        ("openrouter/anthropic/claude-sonnet-5", "/messages/0/content/0/cache_control/type", json!("ephemeral")),
        ("openrouter/auto", "/reasoning/effort", json!("medium")),
    ];
    let entry = |id| (id, json!({"baseUrl": format!("{}/{id}", provider.url), "apiKey": "dummy-key"}));
    let providers: Value = ["mistral", "deepseek", "qwen", "openrouter"].into_iter().map(entry).collect();
    let scene = Scene::new(json!({"models": {"providers": providers}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("another model answers this").await;
    operator.ask("/think medium").await;
    for (model, pointer, value) in expected {
        operator.ask(&format!("/model {model}")).await;
        // The failure leaves results with a prompt right behind them.
        provider.script([Step::Answer(working()), fails(400, "no")]);
        operator.ask_in_vain("write them").await;
        assert_eq!(operator.ask("go on").await, "fine");
        assert_eq!(provider.last().body.pointer(pointer), Some(&value), "{model}");
    }
}

#[tokio::test]
async fn a_model_that_always_thinks_is_never_told_to_stop() {
    let provider = Provider::start().await;
    let entry = |id| (id, json!({"baseUrl": format!("{}/{id}", provider.url), "apiKey": "dummy-key"}));
    let providers: Value = ["moonshot", "zai", "deepseek"].into_iter().map(entry).collect();
    let scene = Scene::new(json!({"models": {"providers": providers}})).await;
    let (_supervisor, mut operator) = scene.run().await;
    for (model, level, expected) in [
        ("moonshot/kimi-k3", "medium", json!([null, "high"])),
        ("moonshot/kimi-k2.7-code", "off", json!([null, null])),
        ("zai/glm-5.3", "off", json!([null, "low"])),
        ("zai/glm-4.7", "off", json!(["disabled", null])),
        ("deepseek/deepseek-v4-pro", "max", json!(["enabled", "max"])),
    ] {
        operator.ask(&format!("/new {model}")).await;
        operator.ask(&format!("/think {level}")).await;
        assert_eq!(operator.ask("hello").await, "fine");
        let body = provider.last().body;
        assert_eq!(json!([body["thinking"]["type"], body["reasoning_effort"]]), expected, "{model}");
    }
}

#[tokio::test]
async fn mistrals_and_copilots_thoughts_go_back_as_they_came() {
    let (provider, github) = (Provider::start().await, Provider::start().await);
    github.improvise(|_| fails(404, "Not Found"));
    let url = |id| format!("{}/{id}", provider.url);
    let providers = json!({
        "mistral": {"baseUrl": url("mistral"), "apiKey": "dummy-key"}, "github-copilot": {"baseUrl": url("github-copilot")},
    });
    let scene = Scene::new(json!({"models": {"providers": providers}})).await;
    crate::auth::add(&scene, "dummy-github", &["github-copilot", "--token-url", &github.url]).await.ok();
    let (_supervisor, mut operator) = scene.run().await;
    let text = |text| json!({"type": "text", "text": text});
    for (model, said) in [
        ("mistral/medium", json!({"content": [{"type": "thinking", "thinking": [text("Hmm")]}, text("Yes.")]})),
        (
            "github-copilot/gemini-3.5-flash",
            json!({"content": "Yes.", "reasoning_text": "Hmm", "reasoning_opaque": "c2ln"}),
        ),
    ] {
        operator.ask(&format!("/new {model}")).await;
        let chunk = json!({"choices": [{"delta": said, "finish_reason": "stop"}]});
        provider.script([Step::Raw(format!("data: {chunk}\n\n"))]);
        assert_eq!(operator.ask("is it?").await, "Yes.");
        operator.ask("sure?").await;
        let mut sent = provider.last().body["messages"][2].take();
        assert_eq!(sent.as_object_mut().unwrap().remove("role"), Some(json!("assistant")));
        assert_eq!(sent, said);
    }
}

#[tokio::test]
async fn azures_rate_limit_is_read_from_behind_the_end_of_its_stream() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Responses, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    let events = [
        json!({"type": "response.failed", "response": {"error": null}}),
        json!({"type": "error", "error": {"code": "rate_limit_exceeded", "message": "Too many requests"}}),
    ];
    provider.script([Step::Throttled(events.map(|event| format!("data: {event}\n\n")).concat(), 3600)]);
    let told = operator.ask_in_vain("go").await;
    assert_has(&told, "rate or usage limit");
    assert_has(&told, "pause of 1h");
}

#[tokio::test]
async fn minimax_gets_a_switch_or_an_effort_by_its_version() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Anthropic, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("/think off").await;
    for (model, expected) in [("MiniMax-M3", json!(["disabled", null])), ("MiniMax-M4", json!(["adaptive", "low"]))] {
        operator.ask(&format!("/model anthropic-messages-test/{model}")).await;
        assert_eq!(operator.ask("hello").await, "fine");
        let body = provider.last().body;
        assert_eq!(json!([body["thinking"]["type"], body["output_config"]["effort"]]), expected, "{model}");
    }
}

#[tokio::test]
async fn mistral_is_never_sent_more_than_eight_images() {
    let provider = Provider::start().await;
    let mistral = json!({"baseUrl": format!("{}/mistral", provider.url), "apiKey": "dummy-key"});
    let config =
        json!({"models": {"providers": {"mistral": mistral}}, "agents": {"defaults": {"model": "mistral/medium"}}});
    let scene = Scene::new(config).await;
    let (_supervisor, mut operator) = scene.run().await;
    for run in ["a", "b", "c"] {
        let attachments = vec![json!({"content": PIXEL}); 4];
        operator.call("chat.send", json!({"message": "look", "idempotencyKey": run, "attachments": attachments})).await;
        assert_has(operator.reply(run).await, "fine");
        assert!(provider.last().raw.matches(PIXEL).count() >= 4, "the newest were dropped");
    }
}
