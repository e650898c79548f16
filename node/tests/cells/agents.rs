//! Launching agents, and their route to a model.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::{env, fs};

use openclaw_node::{AgentLaunch, Cell, Error, Fresh, FreshFile, ModelAccess, ModelApi, Upstream};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::support::*;

trials![
    an_agent_talks_over_sockets_and_ends_with_its_handle,
    a_missing_program_is_its_own_error,
    an_npm_package_and_its_interpreter_are_opened_and_no_more,
    a_program_in_the_workspace_opens_nothing,
    an_argument_opens_nothing_and_the_setting_is_named,
    fresh_files_replace_what_was_planted,
    the_provider_gets_the_real_key_and_the_child_never_does,
    a_provider_behind_tls_gets_the_key_only_if_it_is_trusted,
    claude_answers_through_the_model_route,
    codex_answers_through_the_model_route,
];

const REAL_KEY: &str = "dummy-real-key";

fn named(program: &str) -> AgentLaunch {
    AgentLaunch { program: program.into(), ..AgentLaunch::default() }
}

fn access(cell: &Cell, api: ModelApi, base_url: &str) -> ModelAccess {
    cell.model_access(Upstream::new(api, base_url, Some(REAL_KEY), []).unwrap()).unwrap()
}

async fn an_agent_talks_over_sockets_and_ends_with_its_handle() {
    let world = World::new();
    let cell = world.cell();
    let mut agent = cell.launch(script("read line; test -S /dev/fd/1 && echo $line $PWD; sleep 1000")).await.unwrap();
    agent.stdin.write_all(b"hello\n").await.unwrap();
    assert_eq!(first_line(&mut agent.stdout).await, format!("hello {}", world.workspace.display()));
    drop(agent.process);
    // The lane is free for the next only once that tree has gone.
    assert_eq!(transcript(&cell, script("echo next")).await, "next\n");
}

async fn a_missing_program_is_its_own_error() {
    let world = World::new();
    for name in ["no-such-agent", "/no/such/agent", "~/notes/diary", ""] {
        assert!(
            matches!(world.cell().launch(named(name)).await, Err(Error::ProgramNotFound(missing)) if missing == name)
        );
    }
}

async fn an_npm_package_and_its_interpreter_are_opened_and_no_more() {
    let mut world = World::new();
    let main = "#!/usr/bin/env -S runtime --flag\nconsole.log(require('dependency'));\
                try { require('neighbour') } catch { console.log('closed') }";
    world.write_program("tools/node_modules/@scope/agent/bin/main.js", main);
    world.write(
        "tools/node_modules/@scope/agent/package.json",
        r#"{"dependencies": {"dependency": "1", "../..": "1"}}"#,
    );
    world.write("tools/package.json", "{}");
    for name in ["dependency", "neighbour"] {
        world.write(format!("tools/node_modules/{name}/package.json"), "{}");
        world.write(format!("tools/node_modules/{name}/index.js"), &format!("module.exports = '{name}'"));
    }
    world.write_program("bin/runtime", "#!/bin/sh\nshift; exec node \"$@\"\n");
    symlink("../tools/node_modules/@scope/agent/bin/main.js", world.home.join("bin/agent")).unwrap();
    world.prepend_to_path(&world.home.join("bin"));
    assert_eq!(transcript(&world.cell(), named("agent")).await, "dependency\nclosed\n");
}

async fn a_program_in_the_workspace_opens_nothing() {
    let world = World::new();
    let private = world.write_program("notes/script", "#!/bin/sh\necho SECRET\n");
    world.write_program(world.workspace.join("interpreted"), &format!("#!{}\n", private.display()));
    world.write_program(world.workspace.join("honest"), "#!/bin/sh\necho fine\n");
    symlink(private, world.workspace.join("linked")).unwrap();
    let cell = world.cell();
    assert_eq!(transcript(&cell, named("./honest")).await, "fine\n");
    for name in ["./interpreted", "./linked"] {
        let error = cell.launch(named(name)).await.err().unwrap().to_string();
        assert!(error.contains("must be allowed to read it"), "{error}");
    }
}

/// A prompt is an argument too, so whoever chats could otherwise choose a file.
async fn an_argument_opens_nothing_and_the_setting_is_named() {
    let world = World::new();
    world.write_program("tools/runner", "#!/bin/sh\nexec bash \"$1\"\n");
    let main = world.write("agent/main.sh", "echo ran\n");
    let (launch, cell) =
        (AgentLaunch { args: vec![main.display().to_string()], ..named("~/tools/runner") }, world.cell());
    let complaint = transcript(&cell, launch.clone()).await;
    assert!(cell.explain(&complaint).concat().contains("`sandbox.read`"), "{complaint}");
    assert_eq!(transcript(&world.cell_with(json!({"read": ["~/agent"]})), launch).await, "ran\n");
}

async fn fresh_files_replace_what_was_planted() {
    let world = World::new();
    let (cell, state, notes) = (world.cell(), world.spec(json!({})).state, world.home.join("notes"));
    let (shown, target) = (state.display(), notes.display());
    let plant = format!("cd {shown}; ln -s {target} folder; ln -s {target} rules; ln -s {target}/diary config");
    output(&cell, &format!("{plant}; mkdir kept locked; touch kept/history locked/rule; ln -s {target} locked/link"))
        .await;
    let fresh = |path: PathBuf, content| FreshFile { path, content };
    let fresh_files = vec![
        fresh(state.join("folder/diary"), Fresh::File(b"one ".into())),
        fresh("config".into(), Fresh::File(b"two ".into())),
        fresh("rules".into(), Fresh::Absent),
        fresh("locked".into(), Fresh::Absent),
        fresh("kept".into(), Fresh::Folder),
        fresh("link".into(), Fresh::Link(state.join("config"))),
    ];
    let look = script(&format!("cd {shown}; cat folder/diary link; echo * kept/*"));
    assert_eq!(
        transcript(&cell, AgentLaunch { fresh_files, ..look }).await,
        "one two config folder kept link kept/history\n"
    );

    fs::create_dir_all(state.join("deep/".repeat(150))).unwrap();
    for path in [notes.join("diary"), "../temp/x".into(), "deep".into()] {
        let launch = AgentLaunch { fresh_files: vec![fresh(path, Fresh::Absent)], ..script("true") };
        assert!(cell.launch(launch).await.is_err());
    }
    assert_eq!(fs::read_to_string(notes.join("diary")).unwrap(), "SECRET");
}

async fn the_provider_gets_the_real_key_and_the_child_never_does() {
    let answer = format!("request.headers.authorization == 'Bearer {REAL_KEY}' ? request.url : 'wrong key'");
    let provider = Server::of(&format!("http.createServer((request, reply) => reply.end({answer}))")).await;
    let world = World::new();
    // The last of these sends even the model's own address to the proxy.
    for settings in [json!({}), json!({"ceiling": {"namespaces": false}}), json!({"hosts": ["127.0.0.1:1"]})] {
        let cell = world.cell_with(settings);
        let model = access(&cell, ModelApi::OpenAi, &format!("http://127.0.0.1:{}/prefix/v1", provider.port));
        let call = format!("curl -sS -d '{{}}' -H 'Authorization: Bearer {}' {}/responses", model.key, model.base_url);
        for _ in 0..2 {
            let launch = AgentLaunch { model: Some(model.clone()), ..script(&format!("{call}; echo; env")) };
            let printed = transcript(&cell, launch).await;
            assert!(printed.starts_with("/prefix/v1/responses\n") && !printed.contains(REAL_KEY), "{printed}");
        }
        // A command that has learnt the stand-in has no use for it, even while the agent lives.
        let _agent = cell.launch(AgentLaunch { model: Some(model), ..script("sleep 1000") }).await.unwrap();
        assert!(!run(&cell, &call).await.output.contains("/prefix"));
    }
}

async fn a_provider_behind_tls_gets_the_key_only_if_it_is_trusted() {
    let world = World::new();
    let call = async |port: &str| {
        let cell = world.cell();
        let model = access(&cell, ModelApi::Anthropic, &format!("https://localhost:{port}"));
        let call = format!("curl -sS -d '{{}}' -H 'x-api-key: {}' {}/v1/messages", model.key, model.base_url);
        transcript(&cell, AgentLaunch { model: Some(model), ..script(&call) }).await
    };
    if let Ok(port) = env::var("TRUSTED_PROVIDER_PORT") {
        return assert_eq!(call(&port).await, "true");
    }
    let handler = format!("(request, reply) => reply.end(String(request.headers['x-api-key'] == '{REAL_KEY}'))");
    let provider = Server::with_tls(&world.home, &handler).await;
    let refusal = call(&provider.port.to_string()).await;
    assert!(refusal.contains("invalid peer certificate"), "{refusal}");

    // Trust is read from our own environment, so the other half needs a process of its own. A Mac asks its keychain.
    if cfg!(target_os = "linux") {
        let mut again = tokio::process::Command::new(env::current_exe().unwrap());
        again.arg("a_provider_behind_tls").env("SSL_CERT_FILE", world.home.join("ca.pem"));
        let report = again.env("TRUSTED_PROVIDER_PORT", provider.port.to_string()).output().await.unwrap();
        assert!(String::from_utf8_lossy(&report.stdout).contains("ok. 1 passed"), "{report:?}");
    }
}

/// A world with the pinned CLIs on the user's `PATH`, and a model for them.
async fn with_clis() -> (World, Server) {
    let mut world = World::new();
    let peers = PathBuf::from(env::var_os("TEST_PEERS").expect("run through tests/isolate"));
    world.prepend_to_path(&peers.join("node_modules/.bin"));
    (world, Server::start(&[concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/servers/mock-model.mjs")]).await)
}

async fn claude_answers_through_the_model_route() {
    let (world, provider) = with_clis().await;
    for settings in [json!({}), json!({"hosts": ["127.0.0.1:1"]})] {
        let cell = world.cell_with(settings);
        let model = access(&cell, ModelApi::Anthropic, &format!("http://127.0.0.1:{}", provider.port));
        let env = variables(&[
            ("ANTHROPIC_BASE_URL", &model.base_url),
            ("ANTHROPIC_API_KEY", &model.key),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
        ]);
        let args = ["-p", "RUN: echo $((6*7))", "--permission-mode", "default", "--allowedTools", "Bash"];
        let launch = AgentLaunch { args: args.map(String::from).into(), env, model: Some(model), ..named("claude") };
        let printed = transcript(&cell, launch).await;
        assert!(printed.contains("42"), "{printed}");
        assert_eq!(cell.explain(""), [""; 0]);
    }
}

async fn codex_answers_through_the_model_route() {
    let (world, provider) = with_clis().await;
    for settings in [json!({}), json!({"hosts": ["127.0.0.1:1"]})] {
        let (cell, state) = (world.cell_with(settings), world.spec(json!({})).state);
        let model = access(&cell, ModelApi::OpenAi, &format!("http://127.0.0.1:{}/v1", provider.port));
        let config = format!(
            "model_provider = 'p'\n[features]\nplugins = false\napps = false\nunbounded_connection_retries = false\n\
             [analytics]\nenabled = false\n[model_providers.p]\nname = 'p'\nbase_url = '{}'\nenv_key = 'KEY'\n",
            model.base_url
        );
        let args = ["exec", "--json", "--skip-git-repo-check", "-s", "danger-full-access", "RUN: echo $((6*7))"];
        let launch = AgentLaunch {
            args: args.map(String::from).into(),
            env: variables(&[("CODEX_HOME", state.to_str().unwrap()), ("KEY", &model.key)]),
            fresh_files: vec![FreshFile { path: "config.toml".into(), content: Fresh::File(config.into()) }],
            model: Some(model),
            ..named("codex")
        };
        let printed = transcript(&cell, launch).await;
        assert!(printed.contains(r#"42\n"#) && printed.contains("turn.completed"), "{printed}");
    }
}
