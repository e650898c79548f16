//! What stays out of reach, and how a person learns what would open the rest.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use openclaw_node::{CellSpec, Error, Machine, Widening};
use serde_json::json;

use crate::support::*;

trials![
    keys_state_and_other_workspaces_are_closed,
    settings_open_what_they_name,
    a_setting_that_would_expose_something_is_refused_by_name,
    a_planted_link_does_not_move_a_grant,
    workspace_access_narrows,
    a_secret_named_later_is_closed_from_then_on,
    the_resolver_sees_what_the_child_does,
    without_landlock_nothing_starts_until_that_is_accepted,
];

async fn keys_state_and_other_workspaces_are_closed() {
    let mut world = World::new();
    world.setup.environment.insert("SOME_TOKEN".into(), "SECRET".into());
    let (cell, home) = (world.cell(), world.home.display());
    for path in [".ssh/id_ed25519", ".openclaw-supervisor/token", "other-workspace/plan"] {
        blocked(&cell, &format!("cat {home}/{path}"), "no setting opens").await;
        blocked(&cell, &format!("ln -sf {home}/{path} soft && cat soft"), "no setting opens").await;
        assert_ne!(run(&cell, &format!("ln {home}/{path} hard")).await.exit_code, Some(0));
    }
    blocked(&cell, &format!("cat {home}/notes/diary"), "`sandbox.read`").await;
    blocked(&cell, &format!("ls {home}"), "Ask for a folder in it").await;
    blocked(&cell, &format!("touch {home}/notes/new"), "`sandbox.write`").await;
    assert!(!output(&cell, "env").await.contains("SECRET"));
    assert_eq!(fs::metadata(cell.absolute("~")).unwrap().permissions().mode() & 0o777, 0o700);
    // A refusal by the file's own mode is not the sandbox's doing.
    assert_eq!(run(&cell, "touch plain && ./plain").await.blocked, [""; 0]);
    assert_eq!(cell.explain(&format!("cat: {home}/notes/diary: Permission denied")).len(), 1);
}

async fn settings_open_what_they_name() {
    let world = World::new();
    let out = world.write("out/old", "").with_file_name("new");
    let skill = world.write(world.state.join("skills/a/SKILL.md"), "skill");
    let spec = world.spec(json!({"read": ["~/notes", "~/missing"], "write": ["~/out"]}));
    let cell = world.cell_of(CellSpec { read: vec![world.state.join("skills")], ..spec }).unwrap();
    output(&cell, &format!("cat {}/notes/diary {} > {}", world.home.display(), skill.display(), out.display())).await;
    assert_eq!(fs::read_to_string(out).unwrap(), "SECRETskill");
    blocked(&cell, &format!("echo > {}/notes/diary", world.home.display()), "`sandbox.write`").await;
}

async fn a_setting_that_would_expose_something_is_refused_by_name() {
    let mut world = World::new();
    world.setup.gateway_port = Some(18789);
    symlink(world.home.join(".ssh"), world.home.join("innocent")).unwrap();
    let binary = std::env::current_exe().unwrap();
    for (settings, setting) in [
        (json!({"read": ["~"]}), "`sandbox.read`"),
        (json!({"read": ["/"]}), "`sandbox.read`"),
        (json!({"read": ["~/.ssh/id_ed25519"]}), "`sandbox.read`"),
        (json!({"read": ["~/innocent"]}), "`sandbox.read`"),
        (json!({"read": ["~/notes/../.openclaw-supervisor/token"]}), "`sandbox.read`"),
        (json!({"read": ["~/other-workspace"]}), "`sandbox.read`"),
        (json!({"write": [binary.parent()]}), "`sandbox.write`"),
        (json!({"write": ["~/missing"]}), "`sandbox.write`"),
        (json!({"write": [world.workspace], "workspaceAccess": "ro"}), "`sandbox.write`"),
        (json!({"ports": [18789]}), "`sandbox.ports`"),
    ] {
        let error = world.cell_of(world.spec(settings.clone())).err().unwrap_or_else(|| panic!("{settings} passed"));
        assert!(error.to_string().starts_with(setting), "{settings}: {error}");
    }
    for workspace in [world.home.clone(), world.state.clone(), world.home.join(".ssh")] {
        let error = world.cell_of(CellSpec { workspace, ..world.spec(json!({})) }).err().unwrap();
        assert!(error.to_string().starts_with("the agent's `workspace`"), "{error}");
    }
    // Two agents may be given one workspace on purpose.
    world.cell_of(CellSpec { workspace: world.home.join("other-workspace"), ..world.spec(json!({})) }).unwrap();
}

async fn a_planted_link_does_not_move_a_grant() {
    let world = World::new();
    let cell = world.cell_of(CellSpec { path_prepend: vec!["tools".into()], ..world.spec(json!({})) }).unwrap();
    output(&cell, &format!("ln -s {}/notes tools", world.home.display())).await;
    let error = cell.run(&cell.prepare(request("cat tools/diary")).unwrap()).await.unwrap_err();
    assert!(error.to_string().contains("pathPrepend") && error.to_string().contains("link"), "{error}");
}

async fn workspace_access_narrows() {
    let world = World::new();
    let file = world.write(world.workspace.join("MEMORY.md"), "SECRET");
    let read_only = world.cell_with(json!({"workspaceAccess": "ro"}));
    assert_eq!(output(&read_only, "cat MEMORY.md").await, "SECRET");
    blocked(&read_only, "echo > MEMORY.md", "`sandbox.workspaceAccess`").await;

    let none = world.cell_with(json!({"mode": "all"}));
    assert_eq!(output(&none, "touch a && ls && pwd").await, format!("a\n{}\n", none.workspace().display()));
    blocked(&none, &format!("cat {}", file.display()), "out of reach").await;
}

async fn a_secret_named_later_is_closed_from_then_on() {
    let world = World::new();
    let key = world.write(".pyenv/key", "SECRET");
    let machine = Machine::new(world.setup.clone());
    let (cell, command) = (machine.cell(world.spec(json!({}))).unwrap(), format!("cat {}", key.display()));
    assert_eq!(output(&cell, &command).await, "SECRET");
    machine.protect([key], []);
    blocked(&cell, &command, "no setting opens").await;
}

async fn the_resolver_sees_what_the_child_does() {
    let mut world = World::new();
    world.prepend_to_path(".".as_ref());
    let own = world.write_program(world.workspace.join("bin/bash"), "#!/bin/sh\necho planted\n");
    let cell = world.cell_of(CellSpec { path_prepend: vec!["bin".into()], ..world.spec(json!({})) }).unwrap();
    let resolver = cell.resolver();
    for name in ["bash", "git"] {
        let found = output(&cell, &format!("command -v {name}")).await;
        assert_eq!(resolver.find_program(name), Some(found.trim().into()));
    }
    assert!(resolver.is_agent_writable(&own) && resolver.is_agent_writable(&cell.absolute("~/x")));
    assert!(!resolver.is_agent_writable(&world.home.join("notes")));
    assert_eq!(resolver.canonical(&cell.absolute("bin/../new")), Some(world.workspace.join("new")));
    assert_ne!(run_widened(&cell, "command -v bash", Widening::Elevated).await.output.trim(), own.to_str().unwrap());
}

async fn without_landlock_nothing_starts_until_that_is_accepted() {
    let world = World::new();
    let read = format!("cat {}/notes/diary", world.home.display());
    blocked(&world.cell_with(json!({"allowUnconfined": true})), &read, "`sandbox.read`").await;
    if cfg!(target_os = "linux") {
        let cell = world.cell_with(json!({"ceiling": {"landlockAbi": 0}}));
        let error = cell.run(&cell.prepare(request(&read)).unwrap()).await.unwrap_err();
        assert!(matches!(error, Error::Setting { setting: "`sandbox.allowUnconfined`", .. }), "{error}");
        let cell = world.cell_with(json!({"ceiling": {"landlockAbi": 0}, "allowUnconfined": true}));
        assert_eq!(output(&cell, &read).await, "SECRET");
    }
}
