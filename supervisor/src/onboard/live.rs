//! The supervisor that the proof runs on: the one that is running, or one that lasts as long as onboarding does.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use openclaw_node::doctor::Finding;
use openclaw_policies::display::escape_bounded;
use openclaw_sandbox::{Child, Confinement, Launch};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, copy, sink};
use tokio::time::{Instant, sleep, timeout};

use super::owner::Owner;
use super::say;
use crate::cli::connection;
use crate::home::Home;
use crate::{doctor, random};

const START_DEADLINE: Duration = Duration::from_secs(60);
const CONNECT_DEADLINE: Duration = Duration::from_secs(90);
/// An account that is being replaced still shows how its old settings did.
const STALE_FOR: Duration = Duration::from_secs(2);
/// A local model may have to be loaded first.
const TURN_DEADLINE: Duration = Duration::from_secs(300);
const MAX_LOG_BYTES: u64 = 64 << 10;
const MAX_REPLY_CHARS: usize = 1000;
const QUESTION: &str = "This is a test of your set-up. Greet me in one short sentence, and use no tools.";

pub struct Live {
    home: Home,
    port: Option<u16>,
    /// Under a keeper, so that it ends with us however we end.
    own: Option<Child>,
}

impl Live {
    /// Returns once it has the saved settings.
    pub async fn reach(home: &Home, port: Option<u16>, is_running: bool) -> Result<Self> {
        let own = if is_running { None } else { Some(start(home, port).await?) };
        let live = Self { home: home.clone(), port, own };
        if is_running {
            live.reload().await?;
        }
        Ok(live)
    }

    /// Over a new connection each time, since a person may take any time between two calls.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        Ok(connection::connect(&self.home, self.port).await?.call(method, params).await?)
    }

    pub async fn reload(&self) -> Result<()> {
        self.call("secrets.reload", Value::Null).await.map(drop)
    }

    /// How the channel does once it has stopped connecting.
    pub async fn connected(&self, channel: &str) -> Result<Finding> {
        say(format!("Connecting to {channel}..."));
        let since = Instant::now();
        loop {
            sleep(Duration::from_millis(250)).await;
            let status = self.call("channels.status", Value::Null).await?;
            let accounts = status["accounts"].as_array().into_iter().flatten().filter(|it| it["channel"] == channel);
            let best = accounts.max_by_key(|it| (it["state"] == "healthy", it["state"] == "connecting"));
            let is_settled = |it: &&Value| match it["state"].as_str() {
                Some("healthy") => true,
                Some("unhealthy") => since.elapsed() > STALE_FOR,
                _ => false,
            };
            if let Some(account) = best.filter(is_settled) {
                return Ok(doctor::channels::health(account));
            }
            let cause = escape_bounded(best.and_then(|it| it["lastError"].as_str()).unwrap_or("no answer"), 500);
            ensure!(since.elapsed() < CONNECT_DEADLINE, "{channel} did not connect in {CONNECT_DEADLINE:?}: {cause}");
        }
    }

    /// In a session of its own, which is put away afterwards. Returns the reply.
    pub async fn turn(&self, model: &str) -> Result<String> {
        let run_id = random::uuid();
        let session = format!("onboarding-{run_id}");
        self.call("chat.send", json!({"sessionKey": session, "message": QUESTION, "idempotencyKey": run_id})).await?;
        let until = Instant::now() + TURN_DEADLINE;
        let outcome = loop {
            let outcome = self.call("agent.wait", json!({"runId": run_id, "timeoutMs": 20_000})).await?;
            if outcome["status"] != "timeout" {
                break outcome;
            }
            if Instant::now() > until {
                self.call("chat.abort", json!({"sessionKey": session})).await?;
                bail!("{model} did not answer within {TURN_DEADLINE:?}; `openclaw-supervisor doctor` may say why");
            }
            say("Still waiting for the answer...");
        };
        // One that stays is only one more line in `sessions`.
        let _ = self.call("sessions.delete", json!({"key": session})).await;
        let result = &outcome["result"];
        let reply = escape_bounded(result["payloads"][0]["text"].as_str().unwrap_or_default().trim(), MAX_REPLY_CHARS);
        ensure!(outcome["status"] == "ok", "{reply}");
        let text = |key: &str| result["meta"]["agentMeta"][key].as_str();
        let used = text("provider").zip(text("model")).map(|(provider, model)| format!("{provider}/{model}"));
        if let Some(used) = used.filter(|used| used != model) {
            say(format!("The answer came from {used}."));
        }
        Ok(reply)
    }

    pub async fn write_to(&self, owner: &Owner, text: &str) -> Result<()> {
        let message = json!({"channel": owner.channel, "to": format!("user:{}", owner.id), "message": text});
        ensure!(self.call("send", message).await?["status"] == "sent", "it is still queued");
        Ok(())
    }

    pub async fn leave(self) {
        if let Some(own) = self.own {
            own.stop().await;
        }
    }
}

async fn start(home: &Home, port: Option<u16>) -> Result<Child> {
    say("Starting the supervisor for a test...");
    let mut launch = Launch::new(std::env::current_exe()?, "/", Confinement::Unconfined);
    launch.args =
        ["run".to_owned()].into_iter().chain(port.map(|port| format!("--port={port}"))).map(Into::into).collect();
    launch.env = std::env::vars_os().collect();
    launch.env.push(("OPENCLAW_SUPERVISOR_HOME".into(), home.state.clone().into()));
    launch.env.extend(home.config_is_named.then(|| ("OPENCLAW_CONFIG_PATH".into(), home.config.clone().into())));
    let mut child = openclaw_sandbox::spawn(launch).await.context("cannot start the supervisor")?;
    let (stdout, mut stderr) = child.stdout.take().zip(child.stderr.take()).context("it has no output")?;
    let log = tokio::spawn(async move {
        let mut start = Vec::new();
        let _ = (&mut stderr).take(MAX_LOG_BYTES).read_to_end(&mut start).await;
        let _ = copy(&mut stderr, &mut sink()).await;
        String::from_utf8_lossy(&start).into_owned()
    });
    // It greets once it listens, and says nothing else there.
    let mut stdout = BufReader::new(stdout);
    let greeted =
        timeout(START_DEADLINE, stdout.fill_buf()).await.is_ok_and(|read| read.is_ok_and(|it| !it.is_empty()));
    if !greeted {
        child.stop().await;
        let log = timeout(STALE_FOR, log).await.ok().and_then(Result::ok).unwrap_or_default();
        bail!("the settings are saved, but the supervisor did not start: {}", log.trim().trim_start_matches("error: "));
    }
    tokio::spawn(async move { copy(&mut stdout, &mut sink()).await });
    Ok(child)
}
