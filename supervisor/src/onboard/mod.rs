//! `onboard`: from nothing to an agent, a channel, an owner and one real turn.
//!
//! Flags and questions both end in a wish, and a wish in [`Changes`], which are tried before they are saved.

mod agent;
mod changes;
mod channel;
mod live;
mod ollama_host;
mod options;
mod owner;
mod survey;
mod terminal;

use anyhow::{Context, Result, anyhow, bail, ensure};
use changes::Changes;
use live::Live;
use openclaw_node::doctor::{Finding, Severity};
pub use options::Options;
use serde::Serialize;
use serde_json::json;
use terminal::{Terminal, say};

use crate::agents::{self, choice};
use crate::config::Settings;
use crate::home::Home;
use crate::{doctor, gateway};

#[derive(Serialize)]
pub struct Summary {
    config: String,
    /// The settings that were written.
    changed: Vec<String>,
    model: Option<String>,
    channel: Option<&'static str>,
    owner: Option<String>,
    /// Of the test turn.
    reply: Option<String>,
    pub next: Vec<Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub command: String,
    pub purpose: &'static str,
}

struct Onboarding<'a> {
    options: &'a Options,
    terminal: Option<Terminal>,
    /// Without a terminal they are saved together, so that a wrong flag leaves nothing half done.
    changes: Changes,
    changed: Vec<String>,
}

pub async fn run(home: &Home, port: Option<u16>, options: &Options, may_ask: bool) -> Result<Summary> {
    let terminal = Terminal::open().filter(|_| may_ask && !options.non_interactive);
    let (agent_wish, channel_wish) = (options.agent()?, options.channel(terminal.is_some())?);
    let mut onboarding = Onboarding { options, terminal, changes: Changes::new(home), changed: Vec::new() };
    let before = onboarding.changes.preview().await?;
    let remote = "this machine is set up to use a supervisor elsewhere; run onboard there, or remove gateway.mode and \
                  OPENCLAW_GATEWAY_URL";
    ensure!(!doctor::is_elsewhere(&before), remote);
    let has_openclaw = home.user.join(".openclaw").is_dir();
    if has_openclaw && !before.has_config_file {
        say("Found OpenClaw in ~/.openclaw. `openclaw-supervisor import` brings its settings and conversations over.");
        // An import leaves a config that is there alone, so it is best made first.
        let goes_on = terminal.map_or(Ok(true), |terminal| terminal.confirm("Set up afresh instead?", false))?;
        ensure!(goes_on, "nothing was set up; run `openclaw-supervisor import`, and then onboard again");
    }
    // A supervisor that runs keeps its port, whatever is saved now.
    let running_at = doctor::is_running(home).then(|| port.unwrap_or(before.config.gateway.port()));

    onboarding.place(port, running_at.is_some()).await?;
    onboarding.agent(agent_wish).await?;
    let channel = onboarding.channel(channel_wish).await?;
    let mut owner = onboarding.owner(channel).await?;
    onboarding.save()?;
    if onboarding.changed.is_empty() {
        say("No setting was changed.");
    }

    let settings = onboarding.changes.preview().await?;
    let choice = choice::for_agent(&settings, &agents::machine(&settings), settings.default_agent());
    let mut reply = None;
    if !options.skip_health {
        let live = Live::reach(home, running_at.or(port), running_at.is_some()).await?;
        let proved =
            onboarding.prove(&live, channel, &mut owner, choice.as_ref().map_err(|why| anyhow!("{why}"))).await;
        live.leave().await;
        reply = Some(proved.context("the settings are saved, but do not work yet")?);
    }
    doctor::approvers::accounts(&onboarding.changes.preview().await?).iter().for_each(tell);
    Ok(Summary {
        config: home.config.to_string_lossy().into_owned(),
        changed: onboarding.changed,
        model: choice.ok().map(|choice| choice.name()),
        channel,
        owner: owner.map(|owner| owner.to_string()),
        reply,
        next: next_steps(running_at.is_some(), has_openclaw),
    })
}

impl Onboarding<'_> {
    fn save(&mut self) -> Result<()> {
        let changed = self.changes.save()?;
        if !changed.is_empty() {
            say(format!("Saved {} in {}.", changed.join(", "), self.changes.home().config.display()));
        }
        self.changed.extend(changed);
        Ok(())
    }

    /// What a person has answered is saved at once, so that leaving later loses none of it.
    fn keep(&mut self, changes: Changes) -> Result<()> {
        self.changes = changes;
        if self.terminal.is_some() { self.save() } else { Ok(()) }
    }

    async fn place(&mut self, port: Option<u16>, is_running: bool) -> Result<()> {
        let mut changes = self.changes.clone();
        if let Some(folder) = &self.options.workspace {
            let settings = changes.preview().await?;
            let agent = settings.default_agent();
            let section =
                if agent.entry.workspace.is_some() { agent.path.to_string() } else { "agents.defaults".into() };
            let folder = if folder.starts_with("~") { folder.clone() } else { std::path::absolute(folder)? };
            changes.set(&format!("{section}.workspace"), json!(folder.to_str().context("--workspace is not UTF-8")?));
            check_workspace(&changes.preview().await?)?;
        }
        if let Some(port) = self.options.gateway_port {
            changes.set("gateway.port", json!(port));
            if is_running {
                say("The running supervisor keeps its port until it is restarted.");
            }
        }
        let must_be_free = !is_running && !self.options.skip_health;
        while must_be_free && let Err(error) = try_port(&changes, port).await {
            let terminal = self.terminal.filter(|_| port.is_none());
            let Some(terminal) = terminal else { bail!("{error:#}. onboard takes --gateway-port") };
            say(format!("{error:#}."));
            match terminal.text("Another port", None)?.parse::<std::num::NonZeroU16>() {
                Ok(port) => changes.set("gateway.port", json!(port)),
                Err(_) => say("A port is a number from 1 to 65535."),
            }
        }
        self.keep(changes)
    }

    async fn prove(
        &self,
        live: &Live,
        channel: Option<&'static str>,
        owner: &mut Option<owner::Owner>,
        choice: Result<&choice::Choice>,
    ) -> Result<String> {
        if let Some(channel) = channel {
            accept(Some(live.connected(channel).await?))?;
            if let Some(terminal) = self.terminal.filter(|_| owner.is_none()) {
                *owner = owner::pair(terminal, live, &self.changes, channel).await?;
            }
        }
        let choice = choice?;
        say(format!("Trying a turn with {choice}..."));
        let reply = live.turn(&choice.name()).await?;
        say(format!("The agent says: {reply}"));
        if let Some(owner) = owner {
            match live.write_to(owner, &format!("Set-up is done, and you are the owner. The agent says: {reply}")).await
            {
                Ok(()) => say(format!("Sent that to {owner}.")),
                Err(error) => say(format!("Could not write to {owner} ({error:#}). Send the bot a message first.")),
            }
        }
        Ok(reply)
    }
}

async fn try_port(changes: &Changes, port: Option<u16>) -> Result<()> {
    let mut settings = changes.preview().await?.config.gateway;
    settings.port = port.or(settings.port);
    gateway::bind(&settings).await.map(drop)
}

fn check_workspace(settings: &Settings) -> Result<()> {
    let site = doctor::site(settings, settings.default_agent());
    Ok(openclaw_node::doctor::Trial::offline(&agents::machine(settings), &site).map(drop)?)
}

/// An error stops onboarding, and anything else is said.
fn accept(finding: Option<Finding>) -> Result<()> {
    match finding {
        Some(finding) if finding.severity == Severity::Error => bail!("{}", in_words(&finding)),
        Some(finding) => tell(&finding),
        None => {}
    }
    Ok(())
}

fn tell(finding: &Finding) {
    say(in_words(finding));
}

fn in_words(finding: &Finding) -> String {
    let fix = finding.fix_hint.as_ref().map(|fix| format!("\n{fix}"));
    // It may hold a server's words, and is printed as an error too.
    openclaw_policies::display::escape(&format!("{}{}", finding.message, fix.unwrap_or_default()))
}

fn next_steps(is_running: bool, has_openclaw: bool) -> Vec<Step> {
    let steps = [
        (has_openclaw, "import --dry-run", "see what can come over from ~/.openclaw"),
        (!is_running, "service install", "start it, now and after every restart; `run` does so in this terminal"),
        (true, "dashboard", "sign a browser in to the web page"),
        (true, "tui", "chat in this terminal"),
        (true, "config get|set", "read or change a setting"),
        (true, "doctor", "check the installation"),
    ];
    let wanted = steps.into_iter().filter(|(applies, ..)| *applies);
    wanted.map(|(_, words, purpose)| Step { command: format!("openclaw-supervisor {words}"), purpose }).collect()
}
