//! Starting and stopping one browser.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use openclaw_sandbox::{Child, Stdio};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use url::Url;

use super::events::{Listener, auto_attach};
use super::pipe::{BROWSER, Pipe};
use super::settings::usual_installations;
use super::tabs::Tabs;
use super::traffic::{Traffic, UNWANTED};
use super::{BrowserSettings, CallersRules, profiles};
use crate::cell::Start;
use crate::network::Link;
use crate::profile::Grant;
use crate::text::Ends;
use crate::{Cell, CellNetwork, CellSpec, Machine, SandboxSettings};

const START_DEADLINE: Duration = Duration::from_secs(90);
const CLOSE_DEADLINE: Duration = Duration::from_secs(10);
/// Chromium wants the pipe on descriptors 3 and 4.
const REDIRECT: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >&2"#;
const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    // Loopback goes through the proxy too, and nothing is looked up or sent beside it.
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-quic",
    // Calls home would be refused, so they need not be tried.
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-field-trial-config",
    "--disable-sync",
    "--disable-breakpad",
    "--disable-extensions",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    // An upgrade to HTTPS would ask about a port that nobody named, and a cached page would come back unannounced.
    "--disable-features=HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,BackForwardCache,Prerender2,MediaRouter,\
     OptimizationHints,Translate,AutofillServerCommunication,NetworkTimeServiceQuerying,PaintHolding",
    // The sandbox has no GPU, keychain or shared memory to offer.
    "--disable-gpu",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-dev-shm-usage",
    "--disk-cache-size=33554432",
    // No tab is ever looked at, and all must go on working.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-hang-monitor",
    "--disable-popup-blocking",
    "--hide-scrollbars",
    "--mute-audio",
];

/// What a browser is started with. When it changes, the next call starts a new one.
#[derive(Clone, PartialEq)]
pub struct Setup {
    pub settings: BrowserSettings,
    /// Its hosts and limits hold for the browser. Its paths and ports do not.
    pub sandbox: SandboxSettings,
    pub caller: CallersRules,
}

pub(super) struct Chromium {
    pub pipe: Pipe,
    pub tabs: watch::Sender<Tabs>,
    pub traffic: Arc<Traffic>,
    pub setup: Setup,
    pub has_own_sandbox: bool,
    cell: Cell,
    tree: Child,
    _link: Link,
}

impl Chromium {
    pub async fn start(machine: &Machine, folder: &Path, setup: Setup) -> Result<Self> {
        let program = setup.settings.program(machine).map_err(anyhow::Error::msg)?;
        // NixOS links to it from /run, which the sandbox hides.
        let program = program.canonicalize().unwrap_or(program);
        // Chromium's own sandbox refuses root, and Seatbelt does not nest.
        let mut own_sandbox = cfg!(target_os = "linux") && !nix::unistd::geteuid().is_root();
        loop {
            let mut chromium = Self::spawn(machine, folder, &program, &setup, own_sandbox).await?;
            let complaints = tokio::spawn(last_words(chromium.tree.stderr.take()));
            let Err(error) = timeout(START_DEADLINE, chromium.greet()).await.unwrap_or_else(|late| Err(late.into()))
            else {
                return Ok(chromium);
            };
            chromium.tree.stop().await;
            let complaints = timeout(CLOSE_DEADLINE, complaints).await??;
            let is_sandbox = |line: &&str| ["sandbox", "namespace"].iter().any(|word| line.contains(word));
            match complaints.lines().find(is_sandbox).filter(|_| own_sandbox) {
                Some(line) => tracing::warn!("the browser runs in our sandbox alone, as its own cannot start: {line}"),
                None => bail!("{} did not start: {error}\n{complaints}", program.display()),
            }
            own_sandbox = false;
        }
    }

    async fn spawn(machine: &Machine, folder: &Path, program: &Path, setup: &Setup, own_sandbox: bool) -> Result<Self> {
        let policies = vec![setup.settings.ssrf_policy.clone(), setup.caller.ssrf_policy.clone()];
        let traffic = Arc::new(Traffic::new(sandbox(setup).host_rules(), policies));
        let (machine, spec) = (machine.clone(), cell_spec(machine, folder, setup, traffic.clone()));
        let (profile, downloads, lock) = (spec.state.clone(), spec.workspace.clone(), folder.join(profiles::LOCK));
        let cell = spawn_blocking(move || machine.cell(spec)).await??;
        openclaw_sandbox::wait_for_lane(&lock, CLOSE_DEADLINE).await?;
        let (kept, scratch) = (profile.clone(), [downloads.clone(), cell.0.spec.temp.clone()]);
        spawn_blocking(move || profiles::reset(&kept, &scratch)).await?.context("cannot reset the profile")?;

        let link = cell.link_for_agent(&[], None, crate::network::Password::Asked)?;
        let proxy = link.variables().find(|(name, _)| name == "HTTPS_PROXY").context("the cell has no proxy")?.1;
        let proxy = Url::parse(&proxy.to_string_lossy())?;
        let mut args: Vec<OsString> = vec!["-c".into(), REDIRECT.into(), program.into()];
        args.extend(FLAGS.iter().chain((!own_sandbox).then_some(&"--no-sandbox")).map(Into::into));
        args.push(format!("--proxy-server={}", proxy.origin().ascii_serialization()).into());
        args.push([OsString::from("--user-data-dir="), profile.into()].into_iter().collect());
        let start = Start {
            program: "/bin/sh".into(),
            args,
            env: &BTreeMap::new(),
            cwd: cell.workspace(),
            grants: vec![Grant::asked(installation(program), false, "`browser.executablePath`")],
            link: Some(&link),
            stdio: Stdio::Sockets,
            lane_lock: Some(lock),
        };
        let mut tree = cell.start_browser(start).await?;
        cell.enrol(&tree, crate::TreeKind::Browser, "Chromium", false);

        let tabs = watch::Sender::default();
        let proxy_login =
            json!({"response": "ProvideCredentials", "username": proxy.username(), "password": proxy.password()});
        let listener = Listener { tabs: tabs.clone(), traffic: traffic.clone(), downloads, proxy_login };
        let (input, output) = tree.stdin.take().zip(tree.stdout.take()).context("the browser has no streams")?;
        let pipe = Pipe::open(input, output, move |pipe, event| listener.hear(pipe, event));
        Ok(Self { pipe, tabs, traffic, setup: setup.clone(), has_own_sandbox: own_sandbox, cell, tree, _link: link })
    }

    async fn greet(&self) -> Result<()> {
        let downloads = json!({"behavior": "allowAndName", "downloadPath": self.downloads(), "eventsEnabled": true});
        self.pipe.call(BROWSER, "Fetch.enable", json!({"handleAuthRequests": true})).await?;
        self.pipe.call(BROWSER, "Browser.setDownloadBehavior", downloads).await?;
        self.pipe.call(BROWSER, "Target.setAutoAttach", auto_attach()).await.map(drop)
    }

    pub fn downloads(&self) -> &Path {
        self.cell.workspace()
    }

    /// Since the last time.
    pub fn take_blocked(&self) -> Vec<String> {
        let by_address = self.cell.0.refusals.take().into_iter().filter(|refusal| !refusal.contains(UNWANTED));
        self.traffic.take_blocked().into_iter().chain(by_address).collect()
    }

    /// Waits until `find` finds something.
    pub async fn until<T>(&self, mut find: impl FnMut(&Tabs) -> Option<T>) -> T {
        let mut tabs = self.tabs.subscribe();
        loop {
            if let Some(found) = find(&tabs.borrow_and_update()) {
                return found;
            }
            let _ = tabs.changed().await;
        }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Tabs) -> Result<T>) -> Result<T> {
        let mut result = None;
        self.tabs.send_modify(|tabs| result = Some(change(tabs)));
        result.context("the change was not made")?
    }

    /// Lets it write its cookies first, if it still listens.
    pub async fn stop(self) {
        if !self.pipe.is_closed() {
            self.pipe.post(BROWSER, "Browser.close", json!({}));
            let _ = timeout(CLOSE_DEADLINE, self.tree.wait()).await;
        }
        self.tree.stop().await;
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.pipe.close();
    }
}

fn sandbox(Setup { settings, sandbox, .. }: &Setup) -> SandboxSettings {
    SandboxSettings {
        hosts: [&sandbox.hosts[..], &settings.hosts[..], &settings.ssrf_policy.allowed_hostnames[..]].concat(),
        limits: sandbox.limits,
        allow_unconfined: sandbox.allow_unconfined,
        network_fallback: sandbox.network_fallback,
        ceiling: sandbox.ceiling,
        ..SandboxSettings::default()
    }
}

fn cell_spec(machine: &Machine, folder: &Path, setup: &Setup, traffic: Arc<Traffic>) -> CellSpec {
    CellSpec {
        name: "the browser".into(),
        workspace: folder.join("downloads"),
        home: folder.join("home"),
        state: folder.join("profile"),
        temp: folder.join("tmp"),
        lane_lock: Some(folder.join(profiles::LOCK)),
        settings: sandbox(setup),
        main_session: false,
        read: usual_installations(machine).chain(["/var/cache/fontconfig".into()]).collect(),
        other_workspaces: Vec::new(),
        path_prepend: Vec::new(),
        network: CellNetwork::Gated(traffic),
    }
}

/// The program with its libraries and resources: a Mac's bundle, or the folder that holds them, or the file alone.
fn installation(program: &Path) -> PathBuf {
    let bundle = program.ancestors().find(|folder| folder.extension().is_some_and(|ending| ending == "app"));
    let beside = program.parent().filter(|folder| folder.join("icudtl.dat").exists());
    bundle.or(beside).unwrap_or(program).to_owned()
}

/// Reads to the end, since a browser that cannot write its complaints stops.
async fn last_words(stderr: Option<Receiver>) -> String {
    let (Some(mut stderr), mut kept, mut buffer) = (stderr, Ends::new(4000), [0; 4096]) else { return String::new() };
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        kept.push(&buffer[..count]);
    }
    kept.into_text()
}
