//! Our own skills against the tools that they describe.

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Scene, assert_has};
use serde_json::{Value, json};

/// Words in code spans that are not the tools' own.
const OTHER_WORDS: [&str; 5] = ["claude", "codex", "ssh", "sleep", "NO_REPLY"];

#[tokio::test]
async fn they_name_only_tools_arguments_and_actions_that_exist() {
    let scene = Scene::new(json!({"agents": {"entries": {"main": {}, "other": {}}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    let node = NodeHome::new(&scene, "buildbox");
    let _running = node.start(&supervisor).await;
    operator.ask("hello").await;
    let request = scene.model.last_request().await;
    let offered = |name: &&str| {
        let mut tools = request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
        tools.find(|tool| tool["name"] == *name).unwrap_or_else(|| panic!("there is no tool {name}"))
    };

    for (skill, tools) in [
        ("delegating", &["sessions_spawn", "subagents", "agents_list", "nodes"][..]),
        ("nodes", &["nodes", "exec", "sessions_spawn"]),
        ("scheduling", &["cron"]),
    ] {
        let text = std::fs::read_to_string(scene.state.join(format!("skill-cache/bundled/{skill}/SKILL.md"))).unwrap();
        let tools: Vec<_> = tools.iter().map(offered).collect();
        let prose = text.lines().filter(|line| !line.starts_with("```"));
        let spans = prose.flat_map(|line| line.split('`').skip(1).step_by(2)).filter_map(|span| span.split(':').next());
        let is_word = |span: &&str| span.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '_');
        for word in spans.filter(is_word).filter(|word| !OTHER_WORDS.contains(word)) {
            assert_has(json!(tools), &format!("\"{word}\""));
        }

        for example in text.lines().filter(|line| line.starts_with('{')) {
            let call: Value = serde_json::from_str(example).unwrap();
            let takes = |tool: &&Value| {
                let schema = &tool["parameters"];
                let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                call.as_object().unwrap().keys().all(|key| schema["properties"].get(key).is_some())
                    && required.all(|key| call.get(key).is_some())
            };
            assert!(tools.iter().any(takes), "{example}");
            if skill == "scheduling" {
                assert_has(operator.ask(&format!("CALL: cron {example}")).await, "nextRuns");
            }
        }
    }
}
