//! The layout of plain files.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use openclaw_protocol::handshake::{Connect, Credentials};
use openclaw_protocol::identity::DeviceKey;
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, connect_request, merge, on_backends};
use serde_json::{Value, json};

use crate::fixture::{March, agent, person};
use crate::{as_device, contents, context, detail, import, names};

on_backends!(a_conversation_continues_with_its_context: embedded Embedded, claude Claude);
async fn a_conversation_continues_with_its_context(backend: Backend) {
    let Some(mut march) = March::on(backend, json!({})).await else { return };
    let call = json!({"type": "toolCall", "id": "call_1", "name": "exec", "arguments": {"command": "cat gate"}});
    let mut retry = person("and the gate code?");
    retry["parentId"] = "e2".into();
    let events = [
        person("the heron is called Stilts"),
        json!({"type": "model_change", "provider": "mock", "modelId": "m1"}),
        agent("Noted, Stilts."),
        person("an abandoned branch"),
        retry,
        json!({"type": "message", "message": {"role": "assistant", "stopReason": "toolUse",
            "content": [{"type": "thinking", "thinking": "look it up", "thinkingSignature": "x"}, {"type": "novel"}, call]}}),
        json!({"type": "message", "message": {"role": "toolResult", "toolCallId": "call_1", "toolName": "exec",
            "content": [{"type": "text", "text": format!("code-4711 {}", Scene::MODEL_KEY)}]}}),
        json!({"type": "message", "message": {"role": "assistant", "content": [], "stopReason": "error"}}),
        agent("It is in the file."),
    ];
    march.session("agent:main:main", "one", json!({}), &events);
    // Far older than `pruneAfter`.
    march.session(
        "agent:main:notes",
        "two",
        json!({"label": "Notes", "updatedAt": 1}),
        &[person("buy oats"), agent("Yes.")],
    );
    march.write("agents/main/sessions/old.jsonl.reset.2026-03-01", "{}\n");
    march.write("workspace/SOUL.md", "\u{feff}Speak like\r\na lighthouse keeper.\r\n");
    march.write("skills/tides/SKILL.md", "---\nname: tides\ndescription: Reads the tide table\n---\nRead it.");
    let (scene, before) = (&march.scene, contents(&march.folder));

    let report = import(scene).await;
    assert_eq!(detail(&report, "imported", "agent:main:main"), "6 messages");
    assert!(scene.state.join("archive/openclaw/main/old.jsonl.reset.2026-03-01").is_file());
    let (_supervisor, mut operator) = scene.run().await;
    assert_eq!(operator.history("main", "user").await, ["the heron is called Stilts", "and the gate code?"]);
    assert_lacks(operator.call("chat.history", json!({"sessionKey": "main"})).await, Scene::MODEL_KEY);
    let sent = context(scene, &mut operator, "main").await;
    for part in ["called Stilts", "cat gate", "code-4711", "Speak like\\na lighthouse keeper.", "Reads the tide table"]
    {
        assert_has(&sent, part);
    }
    assert_lacks(&sent, "abandoned");
    assert_lacks(&sent, "buy oats");
    assert_has(context(scene, &mut operator, "notes").await, "buy oats");
    assert_has(operator.call("sessions.list", json!({})).await, "Notes");
    assert!(contents(&march.folder) == before, "the source was changed");
}

#[tokio::test]
async fn a_compacted_conversation_continues_from_its_summary() {
    let mut march = March::new(json!({})).await;
    let compaction = json!({"type": "compaction", "summary": "They planned a trip.", "firstKeptEntryId": "e2"});
    let events =
        [person("long ago"), agent("a"), person("still in view"), agent("b"), compaction, person("since"), agent("c")];
    march.session("agent:main:main", "one", json!({}), &events);
    import(&march.scene).await;
    let (_supervisor, mut operator) = march.scene.run().await;
    assert_eq!(operator.history("main", "user").await, ["long ago", "still in view", "since"]);
    let sent = context(&march.scene, &mut operator, "main").await;
    assert_lacks(&sent, "long ago");
    assert!(["They planned a trip.", "still in view", "\"since"].map(|part| sent.find(part).unwrap()).is_sorted());
}

#[tokio::test]
async fn workspaces_are_copied_whole_and_lead_back_to_nothing() {
    let agents = json!({"defaults": {"workspace": "~/.openclaw/workspace"}, "list": [
        {"id": "main"}, {"id": "nested"}, {"id": "beside"}, {"id": "named", "workspace": "${HOME}/.openclaw/desks/one/"},
        {"id": "project", "workspace": "~/src/app"}]});
    let march = March::new(json!({"agents": agents})).await;
    let scene = &march.scene;
    for (file, owner) in
        [("workspace", "main"), ("workspace/nested", "nested"), ("workspace-beside", "beside"), ("desks/one", "named")]
    {
        march.write(&format!("{file}/whose"), owner);
    }
    scene.write("home/src/app/whose", "project");
    let (script, secret) =
        (scene.write_script("home/.openclaw/workspace/bin/go", "echo went"), scene.write("private", "x"));
    fs::create_dir_all(march.folder.join("workspace/.git/refs")).unwrap();
    symlink(&script, march.folder.join("workspace/inner")).unwrap();
    symlink(&secret, march.folder.join("workspace/outer")).unwrap();
    nix::unistd::mkfifo(&march.folder.join("workspace/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

    let report = import(scene).await;
    assert_has(detail(&report, "leftOut", "workspace/pipe"), "pipe");
    assert_has(detail(&report, "attention", "project"), "used where it is");
    assert_eq!(fs::read_link(scene.workspace.join("inner")).unwrap(), scene.workspace.join("bin/go"));
    assert_eq!(fs::read_link(scene.workspace.join("outer")).unwrap(), secret);
    assert!(scene.workspace.join(".git/refs").is_dir() && !scene.workspace.join("nested").exists());
    assert_eq!(fs::metadata(&scene.state).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(scene.cli(&["sandbox", "run", "--", "./inner"]).await.ok(), "went\n");
    let before = contents(&march.folder);
    for agent in ["main", "nested", "beside", "named", "project"] {
        assert_eq!(
            scene.cli(&["sandbox", "run", "--agent", agent, "--", "sh", "-c", "cat whose; touch new"]).await.ok(),
            agent
        );
    }
    assert!(contents(&march.folder) == before, "an agent works in the source");
}

#[tokio::test]
async fn jobs_keep_their_ids_and_run() {
    let march = March::new(json!({})).await;
    let scene = &march.scene;
    march.write("workspace/todo.md", "");
    march.jobs(&[
        json!({"id": 7, "payload": {"message": "Read `~/.openclaw/workspace/todo.md`."}, "delivery": {"mode": "none"}}),
        json!({"id": "off", "name": "off\nfor now", "enabled": false, "schedule": {"kind": "every", "everyMs": 60_000}}),
        json!({"id": "chat", "delivery": {"mode": "announce", "channel": "whatsapp", "to": 15_550_100}}),
        json!({"id": "guests", "scheduledToolPolicy": {"version": 1, "mode": "account"}}),
        json!({"id": "past", "schedule": {"kind": "at", "atMs": 1_773_000_000_000_i64}}),
        json!({"id": "stream", "schedule": {"kind": "stream"}}),
        json!({"id": "odd", "schedule": "daily"}),
    ]);
    let report = import(scene).await;
    assert_eq!(names(&report, "imported", "job"), ["7", "off for now", "chat", "guests"]);
    assert_eq!(names(&report, "leftOut", "job"), ["past", "stream", "odd"]);
    assert_has(detail(&report, "leftOut", "past"), "can never fire");
    assert_has(detail(&report, "attention", "chat"), "may not arrive");

    let (_supervisor, mut operator) = scene.run().await;
    for (id, enabled) in [("7", true), ("off", false), ("guests", false)] {
        let job = operator.call("cron.get", json!({"id": id})).await;
        assert_eq!((&job["enabled"], job["nextRunAtMs"].is_i64()), (&json!(enabled), enabled), "{job}");
    }
    operator.call("cron.run", json!({"id": "7"})).await;
    scene.model.hears(&format!("Read `{}/todo.md`.", scene.workspace.display())).await;
}

#[tokio::test]
async fn exec_approvals_hold() {
    let march = March::new(json!({})).await;
    let scene = &march.scene;
    scene.write_script("home/.openclaw/workspace/bin/go", "");
    let allowlist = json!([{"pattern": "~/.openclaw/workspace/bin/*", "lastUsedAt": null}, "/**/touch"]);
    march.write(
        "exec-approvals.json",
        json!({"version": 1, "socket": {"path": "x", "token": "dummy-socket-token"},
            "defaults": {"security": "allowlist", "ask": "off", "autoAllowSkills": true},
            "agents": {"default": {"allowlist": allowlist}}}),
    );
    let report = import(scene).await;
    assert_eq!(names(&report, "leftOut", "approval"), ["defaults.autoAllowSkills"]);
    assert!(!names(&report, "stricter", "setting").contains(&"tools.exec.mode"));
    for (command, verdict) in [("touch x", "allow"), ("./bin/go", "allow"), ("mkdir x", "deny")] {
        assert_eq!(
            scene.cli(&["policy", "check", "--json", "--", command]).await.json()["verdict"],
            verdict,
            "{command}"
        );
    }
    assert_lacks(fs::read_to_string(scene.state.join("exec-approvals.json")).unwrap(), "dummy-socket-token");
}

pub fn paired(key: &DeviceKey, connect: &Connect, token: Value) -> Value {
    let mut grant = json!({"role": connect.role, "scopes": connect.scopes, "createdAtMs": 1});
    merge(&mut grant, token);
    let challenge = serde_json::from_value(json!({"nonce": "n", "ts": 1})).unwrap();
    json!({"deviceId": key.id(), "publicKey": key.prove(connect, &challenge).public_key, "clientId": connect.client.id,
        "displayName": connect.client.display_name, "platform": connect.client.platform,
        "deviceFamily": connect.client.device_family, "tokens": {&connect.role: grant}})
}

#[tokio::test]
async fn devices_connect_with_the_tokens_that_they_have() {
    let march = March::new(json!({})).await;
    let [laptop, lost, phone] = [1, 2, 3].map(|seed| DeviceKey::from_seed(&[seed; 32]));
    let (reader, commands) = (connect_request(&["operator.read"]), vec!["device.info".into(), "location.get".into()]);
    let node = Connect::node("Hall phone", Vec::new(), commands, Credentials::default());
    let devices = json!({
        laptop.id(): paired(&laptop, &reader, json!({"token": "dummy-laptop"})),
        lost.id(): paired(&lost, &reader, json!({"token": "dummy-lost", "revokedAtMs": 5})),
        phone.id(): paired(&phone, &node, json!({"token": "dummy-phone"})),
    });
    march.write("devices/paired.json", devices);
    march.write("nodes/paired.json", json!({phone.id(): {"commands": ["device.info"]}}));
    let report = import(&march.scene).await;
    assert_eq!((names(&report, "imported", "device").len(), names(&report, "leftOut", "device").len()), (2, 1));
    assert_lacks(&report, "dummy-");

    let (supervisor, mut operator) = march.scene.run().await;
    let mut device = as_device(&supervisor.url, reader.clone(), &laptop, "dummy-laptop").await.unwrap();
    device.call("sessions.list", json!({})).await;
    assert!(as_device(&supervisor.url, connect_request(&["operator.admin"]), &laptop, "dummy-laptop").await.is_err());
    assert!(as_device(&supervisor.url, reader, &lost, "dummy-lost").await.is_err());
    let _phone = as_device(&supervisor.url, node, &phone, "dummy-phone").await.unwrap();
    let described = operator.call("node.describe", json!({"nodeId": "Hall-phone"})).await;
    assert_eq!(described["unapprovedCommands"], json!(["location.get"]));
}

#[tokio::test]
async fn saved_keys_come_over_and_sign_ins_do_not() {
    let march = March::new(json!({"models": {"providers": {"mock": {"apiKey": null}}}})).await;
    let profiles = json!({
        "mock:default": {"type": "api_key", "provider": "mock", "key": "dummy-saved-key"},
        "other:me": {"type": "oauth", "provider": "other", "access": "dummy-access", "refresh": "dummy-refresh"},
    });
    march.write("agents/main/agent/auth-profiles.json", json!({"version": 1, "profiles": profiles}));
    let report = import(&march.scene).await;
    assert_has(detail(&report, "leftOut", "other:me"), "sign in again");
    assert_lacks(&report, "dummy-");
    let listed = march.scene.cli(&["models", "auth", "list", "--json"]).await.ok();
    assert_has(&listed, "mock:default");
    assert_lacks(&listed, "other:me");
    assert_eq!(fs::metadata(march.scene.state.join("auth-profiles.json")).unwrap().permissions().mode() & 0o077, 0);
}
