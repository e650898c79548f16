//! A command that an agent has us run, as a companion in its sandbox.

use std::path::Path;

use openclaw_acp::client::{Ending, Reply, TerminalSpec};
use tokio::io::AsyncReadExt;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::codex::shell;
use crate::{ChildIo, ChildSpec, Exit, ToolOutput};

const OUTPUT_LIMIT: usize = 1 << 20;
const RECORDED_BYTES: usize = 100_000;
/// Agents set these for a terminal. There is none, so they are left out and need not be judged.
const DISPLAY_VARIABLES: [&str; 7] = ["PAGER", "GIT_PAGER", "TERM", "NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES"];

/// Dropping it ends the command.
pub(super) struct Terminal {
    screen: watch::Receiver<Screen>,
    kill: Option<DropGuard>,
}

#[derive(Default)]
struct Screen {
    output: Vec<u8>,
    is_truncated: bool,
    ending: Option<Ending>,
}

/// The one bash script that is both judged and run. A command without arguments is a script already.
pub(super) fn script(spec: &TerminalSpec) -> Result<String, String> {
    let quote = |word: &str| shlex::try_quote(word).map(String::from).map_err(|error| error.to_string());
    let mut script = String::new();
    for (name, value) in spec.env.iter().filter(|(name, _)| !DISPLAY_VARIABLES.contains(&name.as_str())) {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!("{name:?} is not the name of a variable."));
        }
        script += &format!("export {name}={}; ", quote(value)?);
    }
    script += &match spec.args.as_slice() {
        [] => spec.command.clone(),
        [flag, inner] if spec.command == "bash" && flag == "-c" => inner.clone(),
        args => {
            let words = [&spec.command].into_iter().chain(args).map(|word| quote(word));
            shell::script(&words.collect::<Result<Vec<_>, _>>()?.join(" "))
        }
    };
    Ok(script)
}

/// The script stays a part of the command line, where a node's audit log records it.
pub(super) fn child(script: &str, cwd: &Path) -> ChildSpec {
    let folder = cwd.to_string_lossy().replace('\'', r"'\''");
    let script = format!("exec </dev/null 2>&1; cd '{folder}' || exit; {script}");
    let args = ["--noprofile", "--norc", "-c", &script].map(str::to_owned).into();
    ChildSpec { program: "bash".to_owned(), args, companion: true, ..ChildSpec::default() }
}

impl Terminal {
    /// The future follows the command to its end, and yields what to record.
    pub fn watch(child: ChildIo, limit: Option<u64>) -> (Self, impl Future<Output = ToolOutput> + Send + use<>) {
        let limit = limit.map_or(OUTPUT_LIMIT, |limit| limit.min(OUTPUT_LIMIT as u64) as usize);
        let ((shown, screen), kill) = (watch::channel(Screen::default()), CancellationToken::new());
        let terminal = Self { screen, kill: Some(kill.clone().drop_guard()) };
        let follow = async move {
            let ChildIo { mut stdout, mut process, .. } = child;
            let run = async {
                let mut chunk = vec![0; 64 << 10];
                while let Ok(length @ 1..) = stdout.read(&mut chunk).await {
                    shown.send_modify(|screen| screen.append(&chunk[..length], limit));
                }
                process.wait().await
            };
            let exit = kill.run_until_cancelled(run).await;
            process.stop().await;
            let ending = match exit {
                Some(Exit::Code(code)) => Ending { code: code.try_into().ok(), signal: None },
                Some(Exit::Signal(signal)) => Ending { code: None, signal: Some(signal.to_string()) },
                Some(Exit::Unknown) => Ending::default(),
                None => Ending { code: None, signal: Some("SIGTERM".to_owned()) },
            };
            shown.send_modify(|screen| screen.ending = Some(ending));
            let text = shown.borrow().last(RECORDED_BYTES);
            if exit == Some(Exit::Code(0)) { ToolOutput::ok(text) } else { ToolOutput::error(text) }
        };
        (terminal, follow)
    }

    pub fn show(&self, reply: Reply) {
        let screen = self.screen.borrow();
        reply.output(screen.last(OUTPUT_LIMIT), screen.is_truncated, screen.ending.clone());
    }

    pub fn ending(&self) -> impl Future<Output = Ending> + Send + use<> {
        let mut screen = self.screen.clone();
        async move {
            let ended = screen.wait_for(|screen| screen.ending.is_some()).await;
            ended.ok().and_then(|screen| screen.ending.clone()).unwrap_or_default()
        }
    }

    pub fn kill(&mut self) {
        self.kill = None;
    }
}

impl Screen {
    fn append(&mut self, bytes: &[u8], limit: usize) {
        self.output.extend_from_slice(bytes);
        let excess = self.output.len().saturating_sub(limit);
        self.output.drain(..excess);
        self.is_truncated |= excess > 0;
    }

    /// Begins with a whole character.
    fn last(&self, bytes: usize) -> String {
        let tail = &self.output[self.output.len().saturating_sub(bytes)..];
        let cut = tail.iter().take(3).take_while(|byte| **byte & 0xC0 == 0x80).count();
        String::from_utf8_lossy(&tail[cut..]).into_owned()
    }
}
