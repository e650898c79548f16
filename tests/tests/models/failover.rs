//! Keys, waits, the circuit breaker and fallbacks.

use std::time::Duration;

use openclaw_tests::platforms::Place::Direct;
use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::stage::{Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, eventually, peers};
use serde_json::{Value, json};

use crate::strict::{Api, Provider, Step, calls, fails, says};

fn with_fallback(scene: &mut Scene, fallback: &str) {
    let exec = json!({"security": "full", "ask": "off"});
    scene.configure(json!({"agents": {"defaults": {"model": {"fallbacks": [fallback]}}}, "tools": {"exec": exec}}));
}

#[tokio::test]
async fn keys_rotate_and_those_that_fail_are_set_aside() {
    let provider = Provider::start().await;
    let mut scene = Scene::new(json!({"agents": {"defaults": {"model": "openai/gpt-5.5"}}})).await;
    scene.env = vec![
        ("OPENAI_BASE_URL".into(), format!("{}/v1", provider.url)),
        ("OPENAI_API_KEY".into(), "dummy-revoked".into()),
        ("OPENAI_API_KEYS".into(), "dummy-revoked, dummy-busy".into()),
        ("OPENAI_API_KEY_2".into(), "dummy-good".into()),
    ];
    provider.improvise(|seen| match seen.header("authorization") {
        "Bearer dummy-revoked" => fails(401, "Incorrect API key provided: dummy-revoked"),
        "Bearer dummy-busy" => Step::Http(429, json!({}), Some(3600)),
        _ => says("fine"),
    });
    let (_supervisor, mut operator) = scene.run().await;
    let keys = || provider.take().iter().map(|seen| seen.header("authorization")[13..].to_owned()).collect::<Vec<_>>();

    let reply = operator.ask("one").await;
    assert!(reply.starts_with("fine\n\nNote: The key OPENAI_API_KEY is set aside"), "{reply}");
    assert_eq!(keys(), ["revoked", "busy", "good"]);
    assert_eq!(operator.ask("two").await, "fine");
    assert_eq!(keys(), ["good"]);

    let status = scene.cli(&["models", "status", "--json"]).await.json();
    let states: Vec<_> = status["resting"].as_array().unwrap().iter().map(|rest| &rest["state"]).collect();
    assert_eq!(states, ["disabled", "cooling down"]);
    assert_lacks(format!("{reply}{status}{}", scene.log()), "dummy-revoked");
    assert_has(scene.cli(&["models", "reset"]).await.ok(), ": 2.");
    operator.ask("three").await;
    assert_eq!(keys(), ["revoked", "busy", "good"]);
}

#[tokio::test]
async fn a_lone_provider_is_waited_for_and_a_dead_one_is_spared() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Anthropic, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    provider.script([Step::Http(429, json!({}), Some(2))]);
    assert_eq!(operator.ask("one").await, "fine");
    let [refused, answered] = &provider.take()[..] else { panic!("expected two calls") };
    assert!(answered.at - refused.at >= Duration::from_secs(2), "Retry-After was not waited out");

    provider.improvise(|_| fails(529, "Overloaded"));
    assert_has(operator.ask_in_vain("two").await, "overloaded");
    assert_eq!(provider.take().len(), 4);
    assert_eq!(operator.call("models.status", Value::Null).await["resting"][0]["state"], "circuit open");
    operator.ask_in_vain("three").await;
    assert_eq!(provider.take().len(), 1, "with nothing else to try, a turn makes one call");

    scene.reconfigure(json!({"agents": {"defaults": {"model": {"fallbacks": ["mock/m1"]}}}})).await;
    assert_eq!(operator.ask("four").await, "ECHO: four");
    assert_eq!(provider.take().len(), 0);

    provider.improvise(|_| says("back"));
    operator.ask(&format!("/model {}", Api::Anthropic.model())).await;
    assert_eq!(operator.ask("five").await, "back");
    assert_eq!(operator.call("models.status", Value::Null).await["resting"], json!([]));
    provider.script([fails(400, "no")]);
    assert_has(operator.ask_in_vain("a model that was picked has no fallbacks").await, "HTTP 400");

    operator.ask("/model default").await;
    provider.script([fails(400, "no")]);
    let told = operator.ask_in_vain("FAIL: 402").await;
    assert_has(&told, &format!("No model could answer.\n- {}: The model call failed.", Api::Anthropic.model()));
    assert_has(&told, "\n- mock/m1: The account with the model provider is out of credit");
}

#[tokio::test]
async fn turns_that_fail_together_count_as_one_failure() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Completions, json!({})).await;
    scene.configure(json!({"agents": {"defaults": {"model": {"fallbacks": ["mock/m1"]}}}}));
    // Each turn asks for an approval, so all are under way when the credit runs out.
    provider.improvise(|seen| match seen.raw.contains("tool_call_id") {
        true => fails(402, "Insufficient Balance"),
        false => calls("exec", json!({"command": "touch a"})),
    });
    let (_supervisor, mut operator) = scene.run().await;
    let mut runs = Vec::new();
    for number in 0..4 {
        runs.push(operator.send(&format!("agent:main:chat-{number}"), "go").await);
    }
    let all = async || {
        operator.call("exec.approval.list", Value::Null).await.as_array().filter(|open| open.len() == 4).cloned()
    };
    for approval in eventually("every turn to ask", all).await {
        operator.answer(&approval, "deny").await;
    }
    let mut replies = String::new();
    for run in runs {
        replies += &operator.reply(&run).await;
    }
    assert_eq!(replies.matches("is set aside").count(), 1, "{replies}");
    let resting = operator.call("models.status", Value::Null).await["resting"].take();
    assert_eq!((&resting[0]["state"], &resting[0]["failures"]), (&json!("disabled"), &json!(1)));
}

#[tokio::test]
async fn a_turn_that_has_run_a_command_goes_on_and_is_not_repeated() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Gemini, json!({})).await;
    with_fallback(&mut scene, "mock/m1");
    let (_supervisor, mut operator) = scene.run().await;
    let command = "echo ran >> log; echo out$((6*7))";
    provider.script([calls("exec", json!({"command": command})), fails(503, "down")]);
    // Given this prompt alone, the scripted fallback would run the command too.
    assert_has(operator.ask(&format!("RUN: {command}")).await, "RESULT: out42");
    assert_eq!(scene.read("log").as_deref(), Some("ran\n"));
    assert_eq!(operator.history("main", "user").await.len(), 1);
}

#[tokio::test]
async fn a_plain_cli_that_has_had_the_prompt_gets_no_fallback() {
    let mut scene = Scene::new(json!({})).await;
    let program = scene.write_script("bin/agent", "echo ran >> log; echo 'HTTP 429' >&2; exit 1");
    let backends = json!({"failing": {"command": program}, "absent": {"command": scene.root.join("bin/absent")}});
    let chain = json!({"primary": "failing/default", "fallbacks": ["mock/m1"]});
    scene.configure(json!({"agents": {"defaults": {"cliBackends": backends, "model": chain}}}));
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask_in_vain("go").await, "HTTP 429");
    assert_eq!((scene.read("log").as_deref(), scene.model.requests().await.len()), (Some("ran\n"), 0));

    scene.reconfigure(json!({"agents": {"defaults": {"model": {"primary": "absent/default"}}}})).await;
    assert_has(operator.ask("one that never started has done nothing").await, "so mock/m1 answered");
}

#[tokio::test]
async fn the_conversation_is_carried_to_a_cli_and_back() {
    let Some(claude) = peers::program("claude") else { return };
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Responses, json!({})).await;
    let (cli, embedded) = ("mock/claude-sonnet-5", Api::Responses.model());
    with_fallback(&mut scene, cli);
    scene.configure(json!({
        "models": {"providers": {"mock": {"api": "anthropic-messages"}}},
        "agents": {"defaults": {
            "models": {cli: {"agentRuntime": {"id": "claude-cli"}}},
            "cliBackends": {"claude-cli": {"command": claude, "env": {"CLAUDE_CODE_MAX_RETRIES": "0"}}},
        }},
    }));
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("remember the numbat").await;
    provider.script([calls("exec", json!({"command": "echo ran >> log; echo out$((6*7))"})), fails(400, "no")]);
    assert_has(operator.ask("RUN: echo ran >> log").await, &format!("so {cli} answered"));
    assert_eq!(scene.read("log").as_deref(), Some("ran\n"));
    let request = scene.model.last_request().await;
    ["numbat", "out42"].iter().for_each(|word| assert_has(&request, word));

    // The CLI is told only what it has missed.
    operator.ask("and the bilby").await;
    scene.reconfigure(json!({"agents": {"defaults": {"model": {"primary": cli, "fallbacks": [embedded]}}}})).await;
    operator.ask("/think low").await;
    assert_eq!(operator.ask("all there?").await, "ECHO: all there?");
    let request = scene.model.last_request().await;
    let count = |word: &str| request["messages"].to_string().matches(word).count();
    assert_eq!((count("numbat"), count("bilby"), &request["output_config"]["effort"]), (1, 1, &json!("low")));

    assert!(operator.ask("FAIL: 429").await.starts_with("fine\n"));
    assert_has(provider.last().raw, "ECHO: all there?");
}

#[tokio::test]
async fn the_owner_hears_once_of_a_key_that_failed_for_someone_else() {
    let provider = Provider::start().await;
    provider.improvise(|_| fails(402, "Insufficient Balance"));
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(json!({
        "models": {"providers": {"paid": {"baseUrl": provider.url, "apiKey": "dummy-spent-key"}}},
        "agents": {"defaults": {"model": {"primary": "paid/m", "fallbacks": ["mock/m1"]}}},
    }));
    let stage = stage.started().await;
    for text in ["one", "two"] {
        assert_eq!(stage.chat(Bob, Direct(Bob), text).await.text, format!("ECHO: {text}"));
    }
    assert_has(stage.sees(Direct(Alice), "models.providers.paid.apiKey is set aside").await.text, "out of credit");
    stage.drained().await;
    assert_eq!((stage.count(Direct(Alice), "set aside").await, provider.take().len()), (1, 1));
}
