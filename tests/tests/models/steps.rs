//! The embedded loop's handling of tool calls.

use openclaw_tests::{assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::strict::{Answer, Api, Provider, Step, calls, fails};

fn together(calls: &[(&str, Value)]) -> Step {
    let calls = calls.iter().map(|(name, arguments)| ((*name).to_owned(), arguments.clone())).collect();
    Step::Answer(Answer { calls, ..Answer::default() })
}

fn results(request: &Value) -> Vec<&str> {
    let results = request["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn calls_run_side_by_side_but_edits_keep_their_order_and_bad_ones_go_back() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Completions, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    provider.script([together(&[
        ("exec", json!({"command": "touch a; echo first", "workdir": null, "elevated": null})),
        ("exec", json!({"command": "touch b; echo second"})),
        ("exec", json!({"command": ["ls"], "timeoutSeconds": "soon"})),
        ("read", json!({})),
        ("write", json!({"path": "n", "content": "one"})),
        ("edit", json!({"path": "n", "edits": [{"oldText": "one", "newText": "two"}]})),
        ("read", json!({"path": "n"})),
    ])]);
    let run = operator.send("main", "go").await;
    let both = async || {
        operator.call("exec.approval.list", Value::Null).await.as_array().filter(|open| open.len() == 2).cloned()
    };
    let open = eventually("both commands to ask at once", both).await;
    assert_eq!(scene.read("n"), None);
    for approval in open.iter().rev() {
        operator.answer(approval, "allow-once").await;
    }
    operator.reply(&run).await;

    let request = provider.last().body;
    let [first, second, mistyped, incomplete, _, _, read] = results(&request)[..] else { panic!("{request}") };
    assert_eq!((first, second), ("first", "second"));
    assert_has(mistyped, "command: value is not of type \"string\"; timeoutSeconds: value is not of type \"integer\"");
    assert_has(incomplete, "\"path\" is a required property");
    assert_has(read, "two");
}

#[tokio::test]
async fn a_message_joins_the_next_step_once_though_that_fails_and_compact_waits_for_the_turn() {
    let provider = Provider::start().await;
    let scene = provider.scene(Api::Anthropic, json!({})).await;
    let (_supervisor, mut operator) = scene.run().await;
    provider.script([calls("exec", json!({"command": "touch a"})), fails(529, "Overloaded")]);
    let first = operator.send("main", "go").await;
    let approval = operator.approval().await;
    let steering = operator.send("main", "and mind the quokka").await;
    let compaction = operator.send("main", "/compact the stripes").await;
    operator.answer(&approval, "allow-once").await;
    assert_eq!([operator.reply(&first).await, operator.reply(&steering).await], ["fine", "fine"]);
    assert_has(operator.reply(&compaction).await, "Compacted");
    let seen = provider.take();
    for request in &seen[1..3] {
        assert_eq!(["quokka", "stripes"].map(|word| request.raw.matches(word).count()), [1, 0]);
    }
}

#[tokio::test]
async fn a_model_that_repeats_itself_or_never_ends_is_stopped() {
    let provider = Provider::start().await;
    let mut scene = provider.scene(Api::Completions, json!({})).await;
    scene.configure(json!({"agents": {"defaults": {"maxSteps": 20, "model": {"fallbacks": ["mock/m1"]}}}}));
    let (_supervisor, mut operator) = scene.run().await;
    let mut paths = ["a", "b"].into_iter().cycle();
    provider.improvise(move |_| calls("read", json!({"path": paths.next()})));
    assert_has(operator.ask_in_vain("go").await, "called read 8 times with the same arguments");
    let seen = provider.take();
    assert_eq!(seen.len(), 15);
    assert_lacks(&seen[4].raw, "Try something else");
    assert_has(&seen[5].raw, "Try something else");

    let mut number = 0;
    provider.improvise(move |_| {
        number += 1;
        calls("read", json!({"path": format!("file-{number}")}))
    });
    assert_has(operator.ask_in_vain("go on").await, "limit of 20 model calls");
    assert_eq!((provider.take().len(), scene.model.requests().await.len()), (20, 0));
}
