//! Running a plan to its end, within its deadline and a bound on output.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use openclaw_sandbox::{Confinement, Launch, Stdio};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Plan, Widening};
use crate::cell::Start;
use crate::network::Refusals;
use crate::text::Ends;
use crate::{Cell, Error, TreeKind};

pub(super) const MAX_OUTPUT_BYTES: usize = 1024 * 1024;
/// Once the tree has ended, only a process outside it can be holding the output open.
const DRAIN_DEADLINE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunOutput {
    /// `None` if a signal ended it.
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub timed_out: bool,
    /// Stdout and stderr in the order written. Past 1 MiB, the middle is cut and marked.
    pub output: String,
    /// Stderr, for a plan that keeps it out of `output`.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub errors: String,
    /// What the sandbox stopped, each with the setting or argument that would allow it.
    pub blocked: Vec<String>,
}

/// A way to see a command's output as it comes, and to end it early.
pub(super) struct Watcher<'a> {
    pub output: &'a (dyn Fn(&[u8]) + Sync),
    pub stop: &'a CancellationToken,
}

impl Cell {
    /// Runs a plan, unless what it names has changed. When the shell exits, the deadline passes or this future is
    /// dropped, the whole tree ends.
    pub async fn run(&self, plan: &Plan) -> Result<RunOutput, Error> {
        self.run_watched(plan, &Watcher { output: &|_| {}, stop: &CancellationToken::new() }).await
    }

    pub(super) async fn run_watched(&self, plan: &Plan, watcher: &Watcher<'_>) -> Result<RunOutput, Error> {
        plan.verify(self)?;
        let refusals = Refusals::default();
        let args = plan.shell_args().map(OsString::from).into();
        if *plan.widening() == Widening::Elevated {
            let mut env = self.0.machine.0.user_environment();
            env.retain(|name, _| !name.starts_with("BASH") && name != "SHELLOPTS");
            let env =
                env.into_iter().chain(plan.env().clone()).map(|(name, value)| (name.into(), value.into())).collect();
            let launch = Launch { args, env, ..Launch::new(plan.shell(), plan.cwd(), Confinement::Unconfined) };
            return Ok(collect(self, openclaw_sandbox::spawn(launch).await?, plan, watcher).await);
        }

        let link = self.link_for_command(refusals.clone())?;
        let start = Start {
            program: plan.shell().to_owned(),
            args,
            env: plan.env(),
            cwd: plan.cwd(),
            grants: plan.grants(),
            link: link.as_ref(),
            stdio: Stdio::Pipes,
            lane_lock: None,
        };
        let mut result = collect(self, self.start(start).await?, plan, watcher).await;
        result.blocked.extend(refusals.take());
        result
            .blocked
            .extend(self.hints(if plan.has_stderr_apart() { &result.errors } else { &result.output }, plan.cwd()));
        Ok(result)
    }
}

async fn collect(cell: &Cell, mut child: openclaw_sandbox::Child, plan: &Plan, watcher: &Watcher<'_>) -> RunOutput {
    cell.enrol(&child, TreeKind::Command, plan.command(), *plan.widening() != Widening::None);
    let (stdout, stderr, ended) = (child.stdout.take(), child.stderr.take(), CancellationToken::new());
    let finish = async {
        let timed_out = timeout(plan.timeout(), watcher.stop.run_until_cancelled(child.wait())).await.is_err();
        let ending = child.stop().await;
        ended.cancel();
        (ending, timed_out)
    };
    let ((ending, timed_out), errors, output) =
        tokio::join!(finish, drain(stderr, &ended, watcher), drain(stdout, &ended, watcher));
    // Otherwise the shell joins the two as its first act, and stderr holds only a complaint from before that.
    let (output, errors) = if plan.has_stderr_apart() { (output, errors) } else { (errors + &output, String::new()) };
    let exceeded =
        ending.exceeded.map(|limit| format!("The command was ended for passing {limit}, set in `sandbox.limits`."));
    RunOutput {
        exit_code: ending.status.code(),
        signal: ending.status.signal(),
        timed_out,
        output,
        errors,
        blocked: exceeded.into_iter().collect(),
    }
}

async fn drain(stream: Option<pipe::Receiver>, ended: &CancellationToken, watcher: &Watcher<'_>) -> String {
    let (Some(mut stream), mut kept) = (stream, Ends::new(MAX_OUTPUT_BYTES)) else { return String::new() };
    let read = async {
        let mut buffer = Vec::with_capacity(64 * 1024);
        while let Ok(1..) = stream.read_buf(&mut buffer).await {
            kept.push(&buffer);
            (watcher.output)(&buffer);
            buffer.clear();
        }
    };
    tokio::select! {
        biased;
        () = read => {}
        () = async { ended.cancelled().await; sleep(DRAIN_DEADLINE).await } => {}
    }
    kept.into_text()
}
