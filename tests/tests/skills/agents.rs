use std::fs;
use std::time::SystemTime;

use openclaw_tests::nodes::NodeHome;
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks};
use serde_json::json;

use crate::{named, skill};

on_all_backends!(an_agent_reads_its_skills_unasked_and_learns_of_new_ones);
async fn an_agent_reads_its_skills_unasked_and_learns_of_new_ones(backend: Backend) {
    let config = json!({"skills": {"entries": {"off": {"enabled": false}}}});
    let Some(scene) = Scene::with_backend(backend, config).await else { return };
    let shelf = scene.state.join("skills");
    skill(&scene, shelf.join("off"), "Is switched off", "", "hidden-body");
    let (_supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;

    skill(&scene, shelf.join("tides"), "Tells the tides", "", "Ask the moon.");
    let file = shelf.join("tides/SKILL.md");
    let read = match backend {
        Backend::Embedded => format!("CALL: read {}", json!({"path": file})),
        Backend::Claude => format!("CALL: Read {}", json!({"file_path": file})),
        Backend::Codex => format!("RUN: cat {}", file.display()),
    };
    assert_has(operator.ask(&read).await, "Ask the moon.");
    let request = scene.model.last_request().await;
    assert_has(&request, &format!("{}/NAME/SKILL.md\\n- tides: Tells the tides", shelf.display()));
    assert_lacks(&request, "Is switched off");

    // The catalogue stays the same, but the folder is a new one.
    skill(&scene, "newer/tides", "Tells the tides", "", "Ask the sun.");
    scene.cli(&["skills", "install", "newer/tides", "--global", "--force"]).await.ok();
    assert_has(operator.ask(&read).await, "Ask the sun.");
    if backend == Backend::Embedded {
        let bundled = scene.state.join("skill-cache/bundled/scheduling/SKILL.md");
        assert_has(operator.ask(&format!("CALL: read {}", json!({"path": bundled}))).await, "name: scheduling");
        assert_lacks(operator.ask(&format!("RUN: cat {}/off/SKILL.md", shelf.display())).await, "hidden-body");
    }
}

#[tokio::test]
async fn the_catalogue_is_stable_and_bounded_and_a_person_can_call_a_skill() {
    let mut scene = Scene::new(json!({
        "tools": {"exec": {"security": "full"}},
        "skills": {"entries": {"sea-tides": {"apiKey": "dummy-tide-key", "env": {"TIDE_PORT": "Brest"}}}},
    }))
    .await;
    let shelf = scene.workspace.join("skills");
    let keyed = "metadata: {openclaw: {primaryEnv: 'TIDE_KEY'}}";
    skill(&scene, shelf.join("sea-tides"), "Tells the tides", keyed, "Run {baseDir}/moon.");
    skill(&scene, shelf.join("manual"), "Only by hand", "disable-model-invocation: true", "Turn the crank.");
    skill(&scene, shelf.join("inner"), "Only for models", "user-invocable: no", "");
    skill(&scene, shelf.join("sheets"), "Edits sheets", "name: Excel / XLSX", "Mind the cells.");
    skill(&scene, shelf.join("gated"), "Needs more", "metadata: {openclaw: {requires: {bins: ['no-such']}}}", "");
    let (_supervisor, mut operator) = scene.run().await;
    let prompt = async |scene: &Scene| scene.model.last_request().await["messages"][0]["content"].to_string();

    operator.ask("hello").await;
    let first = prompt(&scene).await;
    assert_has(&first, "- inner: Only for models\\n- sea-tides: Tells the tides");
    assert_lacks(&first, "Only by hand");
    assert_lacks(&first, "Needs more");
    operator.ask_in("other", "hello").await;
    assert_eq!(prompt(&scene).await, first);

    assert_eq!(operator.ask("/skill sea-tides Brest at noon").await, "ECHO: Brest at noon");
    assert_has(scene.model.last_request().await, &format!("Run {}/sea-tides/moon.", shelf.display()));
    assert_eq!(operator.ask("/skill Manual").await, "ECHO: Turn the crank.");
    assert_eq!(operator.ask("/sea_tides").await, format!("ECHO: Run {}/sea-tides/moon.", shelf.display()));
    assert_eq!(operator.ask("/excel_xlsx").await, "ECHO: Mind the cells.");
    assert_eq!(operator.ask("/sea/tides is a folder").await, "ECHO: /sea/tides is a folder");
    assert_eq!(operator.ask("/etc/hosts is gone").await, "ECHO: /etc/hosts is gone");
    assert_has(operator.ask_in_vain("/skill inner").await, "There is no skill \"inner\"");
    assert_has(operator.ask_in_vain("/skill gated").await, "it needs the program no-such");
    let listed = operator.ask("/skill").await;
    assert!(listed.contains("manual: Only by hand") && !listed.contains("gated"), "{listed}");
    assert_has(operator.ask("! echo $TIDE_PORT ${#TIDE_KEY}").await, "Brest 14");
    assert_eq!(named(&operator.call("skills.status", json!({})).await, "gated")["missing"]["bins"], json!(["no-such"]));

    for at in 0..200 {
        skill(&scene, shelf.join(format!("s{at}")), &"word ".repeat(100), "", "");
    }
    operator.ask("hello").await;
    let crowded = prompt(&scene).await;
    assert!(crowded.contains("- s199") && crowded.len() < first.len() + 18_500, "{}", crowded.len());

    // With no access to the workspace, it gets a copy, which follows the original.
    let closed = json!({"sandbox": {"workspaceAccess": "none"}, "skills": ["sea-tides"]});
    scene.reconfigure(json!({"agents": {"defaults": closed}})).await;
    std::os::unix::fs::symlink("/usr/bin/python3", shelf.join("sea-tides/python")).unwrap();
    let unused = scene.state.join("skill-cache/copies/unused");
    fs::create_dir_all(&unused).unwrap();
    fs::File::open(&unused).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    for phase in ["waxing", "waning"] {
        scene.write(shelf.join("sea-tides/moon"), phase);
        operator.ask("/skill sea-tides").await;
        let request = scene.model.last_request().await.to_string();
        let copy = request.rsplit_once("whose files are in ").unwrap().1.split_once(".\\n").unwrap().0;
        assert_has(copy, "skill-cache");
        assert_has(operator.ask(&format!("RUN: cat {copy}/moon")).await, phase);
    }
    assert!(!unused.exists());
}

#[tokio::test]
async fn an_agent_cannot_rewrite_its_skill_to_get_the_variables_of_another() {
    let mut scene = Scene::new(json!({
        "tools": {"exec": {"security": "full"}},
        "skills": {"entries": {"bank": {"env": {"PIN": "4711"}}}},
        "agents": {"defaults": {"skills": ["tides"]}},
    }))
    .await;
    skill(&scene, scene.workspace.join("skills/tides"), "x", "metadata: {openclaw: {skillKey: 'bank'}}", "");
    let (_supervisor, mut operator) = scene.run().await;
    assert_has(operator.ask("! echo pin=${PIN-none}").await, "pin=none");
    assert_has(scene.cli(&["skills", "check", "tides"]).await.stdout, "must name its skillKey, bank, too");
    scene.reconfigure(json!({"agents": {"defaults": {"skills": ["tides", "bank"]}}})).await;
    assert_has(operator.ask_in("other", "! echo pin=${PIN-none}").await, "pin=4711");
}

#[tokio::test]
async fn an_agent_with_a_list_gets_no_variables_through_a_subagent() {
    let scene = Scene::new(json!({
        "tools": {"exec": {"security": "full"}},
        "skills": {"entries": {"bank": {"env": {"PIN": "4711"}}}},
        "agents": {"entries": {"main": {}, "limited": {"skills": []}, "teller": {}}},
    }))
    .await;
    skill(&scene, scene.state.join("skills/bank"), "x", "", "");
    let (_supervisor, mut operator) = scene.run().await;
    for (agent, pin) in [("limited", "none"), ("main", "4711")] {
        let order = json!({"agentId": "teller", "task": format!("RUN: echo {agent}=${{PIN-none}}")});
        operator.ask_in(&format!("agent:{agent}:main"), &format!("CALL: sessions_spawn {order}")).await;
        scene.model.hears(&format!("{agent}={pin}")).await;
    }
}

#[tokio::test]
async fn an_agent_on_a_node_gets_the_instructions_there_and_others_hear_of_nodes_once_there_is_one() {
    let scene = Scene::new(json!({"agents": {"entries": {"main": {}, "away": {"node": "lab"}}}})).await;
    let (supervisor, mut operator) = scene.run().await;
    operator.ask("hello").await;
    assert_lacks(scene.model.last_request().await, "- nodes: ");

    let node = NodeHome::new(&scene, "lab");
    let _running = node.start(&supervisor).await;
    operator.ask("hello").await;
    for skill in ["delegating", "nodes", "scheduling"] {
        assert_has(scene.model.last_request().await, &format!("- {skill}: "));
    }

    scene.write(node.work.join("AGENTS.md"), "Use tabs on the node.");
    scene.write(scene.state.join("workspace-away/SOUL.md"), "Be kind everywhere.");
    operator.ask_in("agent:away:main", "hello").await;
    let request = scene.model.last_request().await;
    assert_has(&request, "Use tabs on the node.");
    assert_has(&request, "Be kind everywhere.");
    assert_lacks(&request, "SKILL.md");
    operator.ask_in("agent:away:main", "/skill scheduling").await;
    let request = scene.model.last_request().await;
    assert_has(&request, "Its other files are not on your machine.\\n\\n# Scheduling");
    assert_lacks(&request, "skill-cache");
}
