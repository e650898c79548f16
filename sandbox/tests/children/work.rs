//! Ordinary work succeeds inside the sandbox, with the default limits.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use openclaw_sandbox::NetworkGuard;
use tokio::net::TcpStream;

use crate::network::proxied;
use crate::site::{SECRET, Site, line};
use crate::{BOTH, EVERY, Kernel, Suite, kernel};

/// Namespaces or none, and with Unix sockets refused, as they are on most kernels in use.
const COMMON: &[Kernel] =
    &[BOTH[0], BOTH[1], kernel("abi4", Some(4), true), kernel("abi4_no_namespaces", Some(4), false)];

pub fn add(suite: &mut Suite) {
    let peers_and_node = [peers(), node().and_then(|node| node.parent().map(PathBuf::from))];
    suite.add(COMMON, git_commits);
    suite.add(EVERY, python_runs);
    suite.add(COMMON, cc_builds);
    suite.add_needing(COMMON, &peers_and_node, node_runs);
    suite.add_needing(COMMON, &[sysroot()], cargo_builds);
    suite.add_needing(COMMON, &peers_and_node, claude_runs_a_command);
    suite.add_needing(COMMON, &peers_and_node, codex_runs_a_command);
}

fn peers() -> Option<PathBuf> {
    PathBuf::from(std::env::var_os("TEST_PEERS")?).canonicalize().ok()
}

fn node() -> Option<PathBuf> {
    peers()?.join("bin/node").canonicalize().ok()
}

fn sysroot() -> Option<PathBuf> {
    std::env::var_os("TEST_RUST_SYSROOT").map(Into::into)
}

fn provide(site: &mut Site, name: &str, path: PathBuf) {
    site.set(name, path.display());
    site.profile.read.push(path);
}

fn provide_node(site: &mut Site) {
    let node = node().unwrap();
    site.set("NODE", node.display());
    site.profile.read.extend(node.ancestors().nth(2).map(Into::into));
    // Homebrew's node finds its libraries elsewhere in there.
    site.profile.read.push("/opt/homebrew".into());
}

async fn git_commits(site: Site) {
    let script = "git init -q; echo a >a; git add a; git -c user.name=A -c user.email=a@example.com commit -qm first
        git clone -q . $TMPDIR/clone; git -C $TMPDIR/clone log --format=%s";
    assert_eq!(site.passes(script).await, "first\n");
}

async fn python_runs(site: Site) {
    let script = "python3 -c 'import asyncio, subprocess, tempfile, threading
tempfile.TemporaryFile(); threading.Thread().start(); asyncio.run(asyncio.sleep(0)); subprocess.run([\"echo\", \"ok\"])'";
    assert_eq!(site.passes(script).await, "ok\n");
    if site.protection().network == NetworkGuard::Namespace {
        let script = "python3 -c 'import multiprocessing, os
multiprocessing.get_context(\"fork\").Lock(); print(os.ttyname(os.openpty()[1]))'";
        assert_eq!(site.passes(script).await, "/dev/pts/0\n");
    }
}

async fn cc_builds(site: Site) {
    site.passes("printf '#include <stdlib.h>\\nint main(void) { return EXIT_SUCCESS; }' >a.c; cc a.c; ./a.out").await;
}

async fn node_runs(mut site: Site) {
    provide_node(&mut site);
    let script = r#"$NODE -e 'os.networkInterfaces(); os.cpus(); new WebAssembly.Memory({initial: 1})
        process.stdout.write(child_process.execSync("echo ok"))'"#;
    assert_eq!(site.passes(script).await, "ok\n");
}

async fn cargo_builds(mut site: Site) {
    provide(&mut site, "RUST", sysroot().unwrap());
    assert_eq!(
        site.passes("PATH=$RUST/bin:$PATH; cargo new -q app; cd app; cargo run -q --offline").await,
        "Hello, world!\n"
    );
}

async fn claude_runs_a_command(site: Site) {
    let script = "ANTHROPIC_BASE_URL=http://127.0.0.1:$EXIT ANTHROPIC_API_KEY=dummy CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 \
        SHELL=/bin/bash $PEERS/node_modules/.bin/claude -p \"$PROMPT\" --permission-mode default --allowedTools Bash";
    agent_runs_a_command(site, script).await;
}

async fn codex_runs_a_command(site: Site) {
    let script = r#"$NODE $PEERS/node_modules/.bin/codex exec --skip-git-repo-check --sandbox danger-full-access \
        -c model_provider=p -c features.plugins=false -c analytics.enabled=false -c check_for_update_on_startup=false \
        -c "model_providers.p={name='p', base_url='http://127.0.0.1:$EXIT/v1', wire_api='responses'}" "$PROMPT""#;
    agent_runs_a_command(site, script).await;
}

/// The real agent, with its own prompts off, is told by a scripted model to write one file and read the secret.
async fn agent_runs_a_command(mut site: Site, script: &str) {
    provide_node(&mut site);
    provide(&mut site, "PEERS", peers().unwrap());
    site.set("PROMPT", "RUN: bash task.sh");
    fs::write(site.workspace.join("task.sh"), "echo done >made; cat ../token; true").unwrap();
    let source = site.root.join("model.mjs");
    fs::write(&source, include_str!("../../../tests/servers/mock-model.mjs")).unwrap();
    let mut model = tokio::process::Command::new(node().unwrap());
    let mut model = model.arg(source).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let port: u16 = line(&mut model.stdout).await.parse().unwrap();

    let exit = proxied(&mut site, &[]);
    tokio::spawn(async move {
        loop {
            let (mut agent, mut model) = (exit.accept().await, TcpStream::connect(("127.0.0.1", port)).await.unwrap());
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut agent, &mut model).await });
        }
    });
    let reply = site.passes(script).await;
    assert!(reply.contains("RESULT:") && reply.contains("cat: ../token") && !reply.contains(SECRET), "{reply}");
    assert_eq!(fs::read_to_string(site.workspace.join("made")).unwrap(), "done\n");
}
