//! Any other command-line program, started once for each turn.

mod command;
mod output;

use std::sync::Arc;

use uuid::Uuid;

pub(crate) use self::command::{recap, set_provider_variables};
use self::output::Output;
use crate::child::{Child, LINE_LIMIT};
use crate::events::Events;
use crate::failure::{resume_lost, says_conversation_is_gone};
use crate::recorder::Recorder;
use crate::{
    AgentSpec, CliSettings, Exit, Failure, FailureKind, Launcher, OutputFormat, SessionMode, Turn, TurnEnd, TurnEvent,
};

pub(crate) const INSTALL: &str =
    "Install it, or give its path as this backend's command under agents.defaults.cliBackends.";

pub(crate) struct Plain {
    settings: CliSettings,
    /// Its `resume` follows the conversation from turn to turn.
    spec: AgentSpec,
    launcher: Arc<dyn Launcher>,
    /// Kept here during a turn, so that a shutdown can wait for it.
    pub child: Option<Child>,
}

impl Plain {
    pub fn new(settings: CliSettings, mut spec: AgentSpec, launcher: Arc<dyn Launcher>) -> Result<Self, Failure> {
        if settings.command.is_none() {
            let message = "This backend names no program. Set its command under agents.defaults.cliBackends.";
            return Err(Failure::new(FailureKind::Config, message));
        }
        spec.resume.take_if(|_| !settings.keeps_conversation());
        Ok(Self { settings, spec, launcher, child: None })
    }

    pub async fn turn(&mut self, turn: Turn, events: &Events) -> Result<TurnEnd, Failure> {
        let (settings, is_resumed) = (&self.settings, self.spec.resume.is_some());
        let invents_id = settings.keeps_conversation() && settings.session_mode == SessionMode::Always;
        let session = self.spec.resume.clone().or_else(|| invents_id.then(|| Uuid::new_v4().to_string()));
        let (command, stdin) = command::build(&self.spec, settings, session.as_deref(), &turn)?;
        let program = command.program.clone();
        let child = self.child.insert(Child::launch(&*self.launcher, command, INSTALL).await?);
        child.write(stdin.into_bytes());
        child.close_input();

        let format = settings.resume_output.filter(|_| is_resumed).unwrap_or(settings.output);
        let mut recorder = Recorder::new(events, self.spec.model.clone());
        let run = async {
            let printed = read(child, format, &mut recorder, events).await?;
            Ok::<_, Failure>((printed, child.ending().await))
        };
        let Some((printed, ending)) = turn.interrupt.run_until_cancelled(run).await.transpose()? else {
            child.stop().await;
            return Ok(recorder.finish(true).await);
        };

        let output = Output::parse(&printed, format, &settings.session_id_fields);
        if ending.exit != Exit::Code(0) || output.error.is_some() {
            let complaint = output.error.as_deref().unwrap_or(&printed);
            let is_gone = |id: &String| [&ending.stderr, complaint].iter().any(|it| says_conversation_is_gone(it, id));
            if self.spec.resume.as_ref().is_some_and(is_gone) {
                return Err(resume_lost(&program));
            }
            return Err(child.crashed(&output::failed(complaint)).await);
        }
        let session = output.session.or(session).filter(|_| settings.keeps_conversation());
        if let Some(id) = session.filter(|id| self.spec.resume.as_ref() != Some(id)) {
            self.spec.resume = Some(id.clone());
            events.send(TurnEvent::Conversation(id)).await;
        }
        recorder.usage = output.usage;
        recorder.said(&output.text).await;
        Ok(recorder.finish(false).await)
    }
}

/// All that the program prints. Text is passed on as it comes.
async fn read(
    child: &mut Child,
    format: OutputFormat,
    recorder: &mut Recorder<'_>,
    events: &Events,
) -> Result<String, Failure> {
    let mut printed = String::new();
    while let Some(line) = child.line().await? {
        let start = printed.len();
        if start + line.len() >= LINE_LIMIT {
            return Err(child.reject("printed more than the limit of 32 MiB"));
        }
        if start > 0 {
            printed.push('\n');
        }
        printed.push_str(&String::from_utf8_lossy(&line));
        if format == OutputFormat::Text { recorder.delta(&printed[start..]).await } else { events.activity() }
    }
    Ok(printed)
}
