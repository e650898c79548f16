use std::fs;
use std::os::unix::fs::symlink;

use openclaw_tests::{Ran, Scene, TOKEN, assert_has, peers};
use serde_json::json;

use crate::{named, report, skill};

#[tokio::test]
async fn every_skill_that_openclaw_bundles_loads_or_says_what_it_lacks() {
    let Some(theirs) = peers::installed("openclaw", peers::folder().join("node_modules/openclaw/skills")) else {
        return;
    };
    let package = theirs.parent().unwrap();
    let plugins = fs::read_dir(package.join("dist/extensions")).unwrap().map(|it| it.unwrap().path().join("skills"));
    let roots: Vec<_> =
        plugins.filter(|root| root.is_dir()).chain([package.join("custodian-skills"), theirs.clone()]).collect();
    let scene = Scene::new(json!({"skills": {"load": {"extraDirs": roots}}})).await;
    let report = scene.cli(&["skills", "check", "--json"]).await.json();
    assert_eq!(report["faults"], json!([]));

    let folders = roots.iter().flat_map(|root| fs::read_dir(root).unwrap()).map(|entry| entry.unwrap().path());
    let files: Vec<_> = folders.filter_map(|folder| folder.join("SKILL.md").canonicalize().ok()).collect();
    assert_eq!(files.len(), 60);
    for file in files {
        let skill = report["skills"].as_array().unwrap().iter().find(|it| it["filePath"] == json!(file)).unwrap();
        assert_eq!(skill["eligible"] == true, skill["reasons"] == json!([]), "{skill}");
        // No gate is lost in reading.
        let text = fs::read_to_string(file).unwrap();
        let frontmatter = text.split("\n---").next().unwrap();
        for gate in ["bins", "anyBins", "env", "config", "os"] {
            let before_hints = frontmatter.split("\"install\"").next().unwrap();
            let is_written = before_hints.contains(&format!("\"{gate}\":"));
            assert_eq!(is_written, skill["requirements"][gate] != json!([]), "{gate} of {skill}");
        }
    }
    assert_eq!(named(&report, "skill-creator")["eligible"], true);
    assert_has(&named(&report, "trello")["reasons"], "TRELLO_API_KEY, TRELLO_TOKEN in skills.entries.trello.env");
    assert_has(&named(&report, "coding-agent")["reasons"], "the setting skills.entries.coding-agent.enabled");
    assert_eq!(named(&report, "apple-notes")["missing"]["os"] == json!(["darwin"]), cfg!(target_os = "linux"));
}

#[tokio::test]
async fn the_command_line_of_openclaw_shows_our_report() {
    let Some(script) = peers::program("openclaw") else { return };
    let Some(node) = peers::installed("Node.js 24", peers::folder().join("bin/node24")) else { return };
    let scene = Scene::new(json!({})).await;
    skill(&scene, scene.workspace.join("skills/tides"), "x", "metadata: {openclaw: {requires: {bins: ['moon']}}}", "");
    let supervisor = scene.start().await;
    scene.write("client/.openclaw/openclaw.json", json!({"update": {"checkOnStart": false}}).to_string());
    let mut command = tokio::process::Command::new(node);
    command.arg(script).args(["skills", "info", "tides"]).current_dir(&scene.root).kill_on_drop(true).env_clear();
    command.env("HOME", scene.root.join("client")).env("PATH", "/usr/bin:/bin");
    command.env("OPENCLAW_GATEWAY_URL", &supervisor.url).env("OPENCLAW_GATEWAY_TOKEN", TOKEN);
    assert_has(Ran::of(&mut command).await.ok(), "moon");
}

#[tokio::test]
async fn the_nearest_of_one_name_wins() {
    let scene = Scene::new(json!({"skills": {"load": {"extraDirs": ["~/extra"]}}})).await;
    let roots = [
        (scene.workspace.join("skills/grouped/deeper"), "openclaw-workspace"),
        (scene.workspace.join(".agents/skills"), "agents-skills-project"),
        (scene.home.join(".agents/skills"), "agents-skills-personal"),
        (scene.state.join("skills"), "openclaw-managed"),
    ];
    for root in roots.iter().map(|(root, _)| root).chain([&scene.home.join("extra")]) {
        skill(&scene, root.join("folder"), "one", "name: scheduling", "");
    }
    for (root, source) in roots {
        assert_eq!(named(&report(&scene).await, "scheduling")["source"], source);
        fs::remove_dir_all(root).unwrap();
    }
    assert_eq!(named(&report(&scene).await, "scheduling")["source"], "openclaw-bundled");
}

#[tokio::test]
async fn frontmatter_is_read_as_people_write_it_and_gates_hold() {
    let mut scene = Scene::new(json!({"skills": {"allowBundled": ["nodes"], "entries": {
        "off": {"enabled": false},
        "other-key": {"apiKey": "dummy-skill-key"},
        "sly": {"apiKey": "dummy-skill-key"},
        "unset": {"env": {"A": "${NO_SUCH_VARIABLE}"}},
    }}}))
    .await;
    scene.env.push(("IN_OUR_ENVIRONMENT".into(), "1".into()));
    let folder = |name: &str| scene.workspace.join("skills").join(name);
    let gate = |gates: &str| format!("metadata:\n  {{ openclaw: {{ {gates}, }},\n}}");
    let cases = [
        ("plain", String::new(), ""),
        ("has", gate("requires: {bins: ['sh'], anyBins: ['no-such', 'sh'], config: ['gateway.port']}"), ""),
        ("lacks", gate("requires: {bins: ['sh', 'no-such']}"), "it needs the program no-such"),
        ("any", gate("requires: {anyBins: ['no-such', 'nor-this']}"), "one of the programs no-such, nor-this"),
        ("always", gate("always: true, requires: {bins: ['no-such']}"), ""),
        ("windows", gate("always: true, os: ['win32']"), "only on win32"),
        ("keyed", gate("skillKey: 'other-key', primaryEnv: 'X_KEY', requires: {env: ['X_KEY']}"), ""),
        ("sly", gate("primaryEnv: 'BASH_ENV', requires: {env: ['BASH_ENV']}"), "it needs BASH_ENV"),
        ("nosy", gate("requires: {env: ['IN_OUR_ENVIRONMENT']}"), "in skills.entries.nosy.env"),
        ("yaml", "metadata:\n  clawdbot:\n    requires:\n      config:\n      - a.b".into(), "the setting a.b"),
        ("off", String::new(), "skills.entries.off.enabled is false"),
        ("unset", String::new(), "NO_SUCH_VARIABLE is not set"),
    ];
    for (name, more, _) in &cases {
        skill(&scene, folder(name), "Use when: it fits", more, "");
    }
    scene.write(
        folder("saved/SKILL.md"),
        "\u{feff}---\r\nname: 2048\r\ndescription: >\r\n  Two\r\n  lines\r\n---\r\nBody",
    );
    scene.write(folder("bare/SKILL.md"), "# No frontmatter");
    skill(&scene, folder("torn"), "x", "metadata: { openclaw: { requires: [ }", "");
    skill(&scene, folder("nameless"), "x", "name: ../..", "");
    scene.write(scene.state.join("skills/latin/SKILL.md"), b"---\ndescription: Plain\n---\nCaf\xe9");
    skill(&scene, "outside/one", "x", "", "");
    skill(&scene, "outside/two", "x", "", "");
    symlink(scene.root.join("outside/one"), folder("one")).unwrap();
    fs::create_dir_all(scene.state.join("skills")).unwrap();
    symlink(scene.root.join("outside/two"), scene.state.join("skills/two")).unwrap();

    let found = report(&scene).await;
    for (name, _, reason) in cases {
        let skill = named(&found, name);
        assert_eq!(
            (&skill["eligible"], &skill["description"]),
            (&json!(reason.is_empty()), &json!("Use when: it fits")),
            "{skill}"
        );
        assert_has(&skill["reasons"], reason);
    }
    assert_eq!(named(&found, "2048")["description"], "Two lines");
    assert_eq!(named(&found, "latin")["description"], "Plain");
    assert_eq!(named(&found, "two")["eligible"], true);
    assert_eq!(named(&found, "scheduling")["blockedByAllowlist"], true);
    let checked = scene.cli(&["skills", "check"]).await;
    assert_eq!(checked.code, Some(1));
    for fault in [
        "bare is left out: SKILL.md must begin",
        "torn is left out: its metadata",
        "nameless is left out: the name",
        "one is left out: it is a link",
    ] {
        assert_has(&checked.stdout, fault);
    }
    assert_eq!(scene.cli(&["skills", "check", "plain"]).await.code, Some(0));
    assert_eq!(scene.cli(&["skills", "check", "lacks"]).await.code, Some(1));

    scene.configure(json!({
        "skills": {"load": {"allowSymlinkTargets": [scene.root.join("outside")]}},
        "agents": {"defaults": {"skills": ["one"]}},
    }));
    let ready = scene.cli(&["skills", "list", "--eligible", "--json"]).await.json();
    assert_eq!((ready["skills"].as_array().unwrap().len(), &ready["skills"][0]["name"]), (1, &json!("one")));
}
