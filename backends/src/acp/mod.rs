//! Any agent that speaks the Agent Client Protocol: one warm process for one conversation.

mod actions;
mod calls;
mod files;
mod presets;
mod relay;
mod services;
mod terminal;
mod turn;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use openclaw_acp::client::{Abilities, Call, Connection, Event, Fault, Opened, Selector, Setup};
pub use presets::Preset;
use serde_json::Value;
use tokio::time::timeout;

use self::relay::Relay;
use crate::child::Child;
use crate::failure::{excerpt, model_failure, resume_lost};
use crate::{AgentSpec, ChildSpec, CliSettings, Failure, FailureKind, Launcher, SystemPromptWhen, ToolSpec};

/// Adapters start a second program behind their own, and `npx` may have to fetch both.
const START_DEADLINE: Duration = Duration::from_secs(120);
/// What agents call the mode in which they ask first.
const ASKING_MODES: [&str; 4] = ["default", "manual", "approve", "always-ask"];
/// Parts of the names of modes in which they do not.
const UNASKING_MODES: [&str; 6] = ["auto", "yolo", "bypass", "full", "accept", "danger"];

pub(crate) struct Acp {
    pub child: Child,
    connection: Connection,
    relay: Option<Relay>,
    launcher: Arc<dyn Launcher>,
    preset: Option<Preset>,
    cwd: PathBuf,
    tools: Vec<ToolSpec>,
    model: Option<String>,
    uses_login: bool,
    session: String,
    /// The mode that it must stay in.
    mode: Option<String>,
    sees_images: bool,
    /// The session could be resumed, and the caller has not been told so.
    is_unannounced: bool,
    /// The agent knows nothing of the conversation yet.
    is_new: bool,
    /// For an agent that can take it only as a part of a prompt.
    system_prompt: Option<(String, SystemPromptWhen)>,
}

impl Acp {
    pub async fn start(spec: &AgentSpec, settings: &CliSettings, launcher: Arc<dyn Launcher>) -> Result<Self, Failure> {
        let server = (!spec.tools.is_empty()).then(|| relay::program(&spec.state_dir));
        let (mut command, setup) = presets::build(spec, settings, server.as_deref())?;
        command.fresh_files.extend(server.map(relay::install));
        let child = launch(&*launcher, command, spec, settings).await?;
        let has_no_place = settings.preset.is_none() && settings.system_prompt_arg.is_none();
        let system_prompt = Some((spec.system_prompt.clone(), settings.system_prompt_when));
        let mut acp = Self {
            child,
            connection: Connection::open(),
            relay: None,
            launcher,
            preset: settings.preset,
            cwd: spec.cwd.clone(),
            tools: spec.tools.clone(),
            model: spec.model.clone(),
            uses_login: spec.endpoint.is_none(),
            session: String::new(),
            mode: None,
            sees_images: false,
            is_unannounced: false,
            is_new: true,
            system_prompt: system_prompt.filter(|(text, _)| has_no_place && !text.is_empty()),
        };
        match timeout(START_DEADLINE, acp.handshake(spec, settings, &setup)).await {
            Ok(Ok(())) => Ok(acp),
            Ok(Err(failure)) => {
                acp.child.stop().await;
                Err(failure)
            }
            Err(_) => {
                // Not a crash, which would be tried again.
                let late = acp.child.crashed("did not answer as an ACP agent within 120 s").await;
                Err(Failure::new(FailureKind::Protocol, late.message))
            }
        }
    }

    async fn handshake(&mut self, spec: &AgentSpec, settings: &CliSettings, setup: &Setup) -> Result<(), Failure> {
        if !spec.tools.is_empty() {
            self.relay = Some(Relay::start(self.launcher.clone(), &spec.state_dir, spec.tools.clone()).await?);
        }
        // gemini cannot tell a missing file from our other errors, and so could create none. It asks before each use.
        let offers_files = self.preset != Some(Preset::Gemini);
        let answer = self.call(Call::Initialize { offers_files }).await?.map_err(|fault| self.failure(&fault))?;
        let able = Abilities::read(answer).map_err(|did| self.child.reject(&did))?;
        let can_resume = able.resumes || able.loads;
        let earlier = spec.resume.as_deref().filter(|_| can_resume);
        let open = match earlier {
            Some(id) if able.resumes => Call::Resume(id, setup),
            Some(id) => Call::Load(id, setup),
            None => Call::New(setup),
        };
        let answer = self.call(open).await?.map_err(|fault| match earlier {
            Some(_) if !fault.needs_login => resume_lost(self.child.program()),
            _ => self.failure(&fault),
        })?;
        let opened = Opened::read(answer).map_err(|did| self.child.reject(&did))?;
        let session = earlier.map(str::to_owned).or(opened.session);
        self.session = session.ok_or_else(|| self.child.reject("opened a session without an id"))?;
        self.is_new = earlier.is_none();
        (self.is_unannounced, self.sees_images) = (self.is_new && can_resume, able.sees_images);

        let is_told = settings.preset.is_some() || settings.model_arg.is_some();
        let model = settings.resolve_model(spec.model.as_deref()).filter(|_| !is_told);
        if let Some((selector, model)) = opened.model.as_ref().zip(model) {
            self.select("model", selector, model).await?;
        }
        self.enter_asking_mode(settings, opened.mode.as_ref()).await
    }

    async fn enter_asking_mode(&mut self, settings: &CliSettings, modes: Option<&Selector>) -> Result<(), Failure> {
        let usual = || ASKING_MODES.into_iter().find(|id| modes.is_some_and(|it| it.offered.iter().any(|m| m == id)));
        let wanted = settings.mode.as_deref().or(settings.preset.map(Preset::mode)).or_else(usual);
        let skips_asking = |mode: &str| UNASKING_MODES.iter().any(|part| mode.to_lowercase().contains(part));
        match (modes, wanted) {
            (Some(modes), Some(wanted)) => self.select("mode", modes, wanted).await?,
            (None, Some(wanted)) => return Err(self.unfit(&format!("has no modes, so not {wanted:?} either"))),
            (Some(Selector { current, offered, .. }), None) if skips_asking(current) => {
                let (offered, fix) = (offered.join(", "), "Set this backend's mode to one that asks");
                return Err(self.unfit(&format!("starts in the mode {current:?}. {fix}: it has {offered}")));
            }
            (_, None) => {}
        }
        self.mode = wanted.map(str::to_owned);
        Ok(())
    }

    async fn select(&mut self, what: &str, selector: &Selector, value: &str) -> Result<(), Failure> {
        if selector.current == value {
            return Ok(());
        }
        if !selector.offered.iter().any(|offered| offered == value) {
            return Err(self.unfit(&format!("has no {what} {value:?}. It has {}", selector.offered.join(", "))));
        }
        let session = self.session.clone();
        let answer = self.call(Call::Select { session: &session, selector, value }).await?;
        answer.map(drop).map_err(|fault| self.unfit(&format!("refused the {what} {value:?}: {fault}")))
    }

    /// Outside a turn, where nothing that the agent says is kept and nothing that it asks is granted.
    async fn call(&mut self, call: Call<'_>) -> Result<Result<Value, Fault>, Failure> {
        self.connection.call(call);
        loop {
            while let Some(event) = self.next_event()? {
                if let Event::Answer(answer) = event {
                    return Ok(answer);
                }
            }
            let frame = self.child.frame().await?;
            self.connection.receive(&frame);
        }
    }

    fn next_event(&mut self) -> Result<Option<Event>, Failure> {
        loop {
            match self.connection.next_event() {
                Some(Event::Send(line)) => self.child.write((line + "\n").into_bytes()),
                Some(Event::Broken(why)) => {
                    return Err(self.child.reject(&format!("broke the protocol ({})", excerpt(&why, 300))));
                }
                event => return Ok(event),
            }
        }
    }

    fn unfit(&self, why: &str) -> Failure {
        Failure::new(FailureKind::Config, format!("`{}` {}.", self.child.program(), excerpt(why, 1000)))
    }

    /// The protocol has one code for a failed model call, so the rest goes by the agent's words.
    fn failure(&self, fault: &Fault) -> Failure {
        let (text, program) = (fault.to_string(), self.child.program());
        let is_status = |code: &u64| matches!(code, 400 | 401 | 403 | 413 | 429 | 500 | 502 | 503 | 529);
        let named =
            || text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|it| it.parse().ok()).find(is_status);
        let status = u64::try_from(fault.code).ok().filter(is_status).or_else(named);
        match if fault.needs_login { FailureKind::Auth } else { FailureKind::of_response(status, &text) } {
            FailureKind::Auth if self.uses_login => match self.preset.and_then(Preset::login) {
                Some(login) => login.missing(),
                None => {
                    let fix = "Give it a provider through agentRuntime, or a key in this backend's env";
                    let message = format!("`{program}` is not signed in ({}). {fix}.", excerpt(&text, 300));
                    Failure::new(FailureKind::NotSignedIn, message)
                }
            },
            FailureKind::Other => {
                Failure::new(FailureKind::Other, format!("`{program}` failed: {}", excerpt(&text, 600)))
            }
            kind => model_failure(kind, &text),
        }
    }
}

/// Refuses a workspace whose files would let the agent act past the caller, unless the settings trust it.
async fn launch(
    launcher: &dyn Launcher,
    command: ChildSpec,
    spec: &AgentSpec,
    settings: &CliSettings,
) -> Result<Child, Failure> {
    let (program, install) = (command.program.clone(), presets::install(settings.preset));
    let obeyed = settings.preset.map(Preset::workspace_settings).unwrap_or_default();
    if obeyed.is_empty() || settings.trust_workspace {
        return Child::launch(launcher, command, install).await;
    }
    let look = || files::find(launcher, &spec.cwd, obeyed);
    let file = match look().await {
        Ok(None) => return Child::launch(launcher, command, install).await,
        Ok(Some(file)) => file,
        // A machine may run companions only beside their agent. It is sent nothing until this is settled.
        Err(_) => {
            let child = Child::launch(launcher, command, install).await?;
            match look().await.map_err(|why| Failure::new(FailureKind::Other, why))? {
                Some(file) => file,
                None => return Ok(child),
            }
        }
    };
    let message = format!(
        "`{program}` would obey {}, which can make it start programs unasked. Remove that file, or set \
         trustWorkspace: true for this backend under agents.defaults.cliBackends.",
        spec.cwd.join(file).display()
    );
    Err(Failure::new(FailureKind::Config, message))
}
