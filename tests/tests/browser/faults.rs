//! Browsers that hang, crash or sit idle, and settings that take them away.

use axum::Router;
use axum::response::Html;
use axum::routing::get;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use openclaw_tests::processes::{self, Process, wait_until_gone};
use openclaw_tests::{Scene, assert_has, eventually};
use serde_json::json;

use crate::driver::{Driver, chromium, script};
use crate::site::{Site, heard, play};

async fn site() -> Site {
    let pages = Router::new().route("/", get(Html("<title>Fine</title>")));
    let pages = pages.route("/stalled", get(Html(r#"<a href="/">On</a><input><img src="/never">"#)));
    Site::serve(pages.route("/never", get(std::future::pending::<()>))).await
}

fn signal(process: &Process, signal: Signal) {
    kill(Pid::from_raw(process.id.cast_signed()), signal).unwrap();
}

#[tokio::test]
async fn whatever_hangs_or_crashes_costs_one_call() {
    let site = site().await;
    let Some(scene) = Driver::scene(&site, json!({})).await else { return };
    let mut driver = Driver::start(scene).await;
    driver.go(site.url("/")).await;

    let stalled = json!({"action": "navigate", "url": site.url("/never"), "timeoutMs": 1000});
    assert_has(driver.refusal(stalled).await, "within 1000 ms");
    assert_eq!(driver.evaluate("document.title").await, "Fine");

    let endless = json!({"action": "evaluate", "fn": "() => { for (;;); }", "timeoutMs": 500});
    assert_has(driver.refusal(endless).await, "the page hung, so its tab t1 was closed");
    assert_eq!(driver.go(site.url("/")).await["targetId"], "t2");

    let renderers: Vec<_> = driver.processes().into_iter().filter(|it| it.command.contains("=renderer")).collect();
    renderers.iter().for_each(|renderer| _ = kill(Pid::from_raw(renderer.id.cast_signed()), Signal::SIGKILL));
    assert_has(driver.refusal(json!({"action": "snapshot"})).await, "error");
    assert_eq!(driver.go(site.url("/")).await["title"], "Fine");

    for fault in [Signal::SIGSTOP, Signal::SIGKILL] {
        let old = driver.processes();
        signal(&driver.browsers()[0], fault);
        assert_has(driver.refusal(json!({"action": "snapshot", "timeoutMs": 500})).await, "`navigate`");
        assert_eq!(driver.go(site.url("/")).await["title"], "Fine");
        wait_until_gone(&old).await;
    }
}

#[tokio::test]
async fn a_load_that_never_ends_is_waited_for_once() {
    let site = site().await;
    let Some(scene) = Driver::scene(&site, json!({})).await else { return };
    let mut driver = Driver::start(scene).await;
    driver.go(site.url("/")).await;
    let page = driver.call(json!({"action": "navigate", "url": site.url("/stalled"), "timeoutMs": 10_000})).await;
    assert_eq!(page["stillLoading"], true);

    // Waiting out either limit would outlast the test's patience.
    let typing = script(json!({"action": "type", "selector": "input", "text": "a", "timeoutMs": 120_000}));
    assert_eq!(play(&mut driver.operator, "main", &[&*typing; 2].join("\n")).await["stillLoading"], true);
    let next = driver.call(json!({"action": "click", "selector": "a"})).await;
    assert_eq!((&next["title"], &next["stillLoading"]), (&json!("Fine"), &json!(null)));
}

#[tokio::test]
async fn a_login_outlasts_a_restart_and_no_process_outlasts_the_supervisor() {
    let site = site().await;
    for ceiling in [json!({}), json!({"namespaces": false})] {
        let config = json!({"agents": {"defaults": {"sandbox": {"ceiling": ceiling}}}});
        let Some(scene) = Driver::scene(&site, config).await else { return };
        let profiles = scene.state.join("browser").display().to_string();
        // By their arguments, since the crash handlers leave their parent.
        let of_profile = || Vec::from_iter(processes::all().into_iter().filter(|it| it.command.contains(&profiles)));
        let mut driver = Driver::start(scene).await;
        driver.go(site.url("/")).await;
        driver.evaluate("document.cookie = 'login=ours; max-age=9999'").await;
        assert!(driver.supervisor.terminate().await.success());
        eventually("the browser to end", async || of_profile().is_empty().then_some(())).await;

        let mut driver = Driver::start(driver.scene).await;
        driver.go(site.url("/")).await;
        assert_eq!(driver.evaluate("document.cookie").await, "login=ours", "{ceiling}");
        let running = Vec::from_iter(driver.processes().into_iter().chain(of_profile()));
        // It cannot notice that its pipe has closed.
        signal(&driver.browsers()[0], Signal::SIGSTOP);
        driver.supervisor.kill().await;
        wait_until_gone(&running).await;
        assert!(running.len() > 2 && of_profile().is_empty());
    }
}

#[tokio::test]
async fn new_rules_stop_a_browser_in_the_middle_of_a_call() {
    let site = site().await;
    let Some(scene) = Driver::scene(&site, json!({})).await else { return };
    let mut driver = Driver::start(scene).await;
    let run = driver.operator.send("main", &script(json!({"action": "navigate", "url": site.url("/never")}))).await;
    eventually("the request", async || site.seen().pop()).await;
    let running = driver.processes();
    driver.scene.reconfigure(json!({"browser": {"hosts": []}})).await;
    let reply = driver.operator.reply(&run).await;
    assert_has(heard(&mut driver.operator, "main", &reply).await, "stopped during this call");
    wait_until_gone(&running).await;
}

#[tokio::test]
async fn a_profile_is_one_sessions_own_and_outlasts_its_browser() {
    let site = site().await;
    let config = json!({"browser": {"maxRunning": 1}, "tools": {"exec": {"security": "full", "ask": "off"}}});
    let Some(scene) = Driver::scene(&site, config).await else { return };
    let mut driver = Driver::start(scene).await;
    assert_eq!(driver.call(json!({"action": "tabs"})).await["running"], false);
    assert!(driver.processes().is_empty());
    driver.go(site.url("/")).await;
    driver.evaluate("document.cookie = 'login=ours; max-age=9999'").await;

    let profile = std::fs::read_dir(driver.scene.state.join("browser")).unwrap().next().unwrap().unwrap().path();
    let settings = profile.join("profile/Default/Preferences");
    assert!(settings.exists());
    assert_has(driver.operator.ask(&format!("RUN: cat {}", settings.display())).await, "(exit 1)");

    let first = driver.processes();
    driver.try_in("other", json!({"action": "navigate", "url": site.url("/")})).await;
    wait_until_gone(&first).await;
    assert_eq!(driver.try_in("other", json!({"action": "evaluate", "fn": "document.cookie"})).await["result"], "");

    let second = driver.processes();
    driver.scene.reconfigure(json!({"browser": {"idleSeconds": 5}})).await;
    wait_until_gone(&second).await;
    let steps =
        [json!({"action": "navigate", "url": site.url("/")}), json!({"action": "evaluate", "fn": "document.cookie"})];
    assert_has(play(&mut driver.operator, "main", &steps.map(script).join("\n")).await, "login=ours");
    wait_until_gone(&driver.processes()).await;

    driver.scene.reconfigure(json!({"browser": {"evaluateEnabled": false}})).await;
    assert_has(driver.refusal(json!({"action": "evaluate", "fn": "1"})).await, "browser.evaluateEnabled");
    let broken = driver.scene.write_script("broken", "echo cannot find libnss3 >&2; exit 127");
    driver.scene.reconfigure(json!({"browser": {"executablePath": broken}})).await;
    assert_has(driver.refusal(json!({"action": "navigate", "url": site.url("/")})).await, "cannot find libnss3");
    for settings in [json!({"executablePath": "/no/such/browser"}), json!({"executablePath": null, "enabled": false})] {
        driver.scene.reconfigure(json!({"browser": settings})).await;
        assert_has(driver.refusal(json!({"action": "tabs"})).await, "NO TOOL");
    }
}

#[tokio::test]
async fn it_can_be_turned_off_as_a_plugin() {
    for (config, is_on) in [
        (json!({"plugins": {"entries": {"browser": {"enabled": false}}}}), false),
        (json!({"plugins": {"deny": ["browser"]}, "browser": {"enabled": true}}), false),
        (json!({"plugins": {"allow": ["telegram"]}}), false),
        (json!({"plugins": {"allow": ["telegram"]}, "browser": {"enabled": true}}), true),
    ] {
        let Some(_) = chromium() else { return };
        let mut driver = Driver::start(Scene::new(config).await).await;
        let report = driver.try_in("main", json!({"action": "tabs"})).await;
        assert_has(report, if is_on { r#""running":false"# } else { "NO TOOL" });
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_ordinary_users_browser_has_its_own_sandbox_wherever_that_can_start() {
    let site = site().await;
    for (ceiling, has_own) in
        [(json!({}), true), (json!({"landlockAbi": 4}), true), (json!({"landlockAbi": 6, "namespaces": false}), false)]
    {
        let config = json!({"agents": {"defaults": {"sandbox": {"ceiling": ceiling}}}});
        let Some(mut scene) = Driver::scene(&site, config).await else { return };
        scene.become_ordinary_user().await;
        let mut driver = Driver::start(scene).await;
        assert_eq!(driver.go(site.url("/")).await["title"], "Fine", "{ceiling}");
        assert_eq!(driver.call(json!({"action": "status"})).await["ownSandbox"], has_own, "{ceiling}");
        assert_eq!(driver.browsers()[0].command.contains("--no-sandbox"), !has_own, "{ceiling}");
    }
}
