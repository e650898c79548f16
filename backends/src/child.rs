//! A launched child as lines in and lines out, with the end of its stderr kept to explain a crash.

use std::pin::pin;
use std::time::Duration;

use futures_util::StreamExt;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::bytes::Bytes;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::failure::{excerpt, without_colours};
use crate::json::{check_value_count, parse_json};
use crate::{ChildSpec, Exit, Failure, FailureKind, LaunchError, Launcher, Process};

pub(crate) const LINE_LIMIT: usize = 32 << 20;
/// Lines in a row that are no frames.
const NOISE_LIMIT: usize = 10_000;
const STDERR_KEPT: usize = 2000;
/// Answers to every open request fit, so a queue that fills means a child that does not read.
const UNSENT_LIMIT: usize = 1024;
/// How long output may trail the child's exit, or its exit trail the end of its output.
const LINGER: Duration = Duration::from_secs(2);
/// How long an interrupted child may take to wind its turn up, before it is ended instead.
pub(crate) const INTERRUPT_DEADLINE: Duration = Duration::from_secs(10);
pub(crate) const START_DEADLINE: Duration = Duration::from_secs(60);
const STOP_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(crate) struct Ending {
    pub exit: Exit,
    pub stderr: String,
}

pub(crate) struct Child {
    program: String,
    input: Option<mpsc::Sender<Vec<u8>>>,
    output: mpsc::Receiver<Result<Bytes, AnyDelimiterCodecError>>,
    ending: watch::Receiver<Option<Ending>>,
    stop: CancellationToken,
    bytes_read: usize,
    noise: usize,
    _tasks: [AbortOnDropHandle<()>; 3],
}

impl Child {
    /// `install` tells the person how to get a program that is missing.
    pub async fn launch(launcher: &dyn Launcher, spec: ChildSpec, install: &str) -> Result<Self, Failure> {
        let program = spec.program.clone();
        let io = launcher.launch(spec).await.map_err(|error| match error {
            LaunchError::NotFound => {
                Failure::new(FailureKind::MissingProgram, format!("The program `{program}` was not found. {install}"))
            }
            LaunchError::Other(why) => Failure::new(FailureKind::Other, format!("`{program}` could not start: {why}")),
        })?;
        let (input, unsent) = mpsc::channel(UNSENT_LIMIT);
        let (lines, output) = mpsc::channel(4);
        let (ended, ending) = watch::channel(None);
        let stop = CancellationToken::new();
        let tasks = [
            tokio::spawn(write_input(io.stdin, unsent)),
            tokio::spawn(read_lines(io.stdout, lines)),
            tokio::spawn(watch_process(io.process, io.stderr, stop.clone(), ended)),
        ];
        let _tasks = tasks.map(AbortOnDropHandle::new);
        Ok(Self { program, input: Some(input), output, ending, stop, bytes_read: 0, noise: 0, _tasks })
    }

    pub fn program(&self) -> &str {
        &self.program
    }

    pub fn bytes_read(&self) -> usize {
        self.bytes_read
    }

    /// Never waits, so that reading goes on. A child that cannot take it is found out by reading.
    pub fn write(&self, bytes: Vec<u8>) {
        if let Some(Err(mpsc::error::TrySendError::Full(_))) = self.input.as_ref().map(|input| input.try_send(bytes)) {
            self.stop.cancel();
        }
    }

    pub fn send(&self, frame: &Value) {
        self.write(format!("{frame}\n").into_bytes());
    }

    pub fn close_input(&mut self) {
        self.input = None;
    }

    /// The next line, or `None` at the end of the output. Cancel-safe.
    pub async fn line(&mut self) -> Result<Option<Bytes>, Failure> {
        // A descendant can hold the stream open after the child has gone.
        let gone = async {
            self.ending.wait_for(Option::is_some).await.ok();
            sleep(LINGER).await;
        };
        let line = tokio::select! {
            biased;
            line = self.output.recv() => line,
            () = gone => None,
        };
        match line {
            Some(Ok(line)) => {
                self.bytes_read = self.bytes_read.saturating_add(line.len());
                Ok(Some(line))
            }
            Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                Err(self.reject("printed a line over the limit of 32 MiB"))
            }
            Some(Err(AnyDelimiterCodecError::Io(_))) | None => Ok(None),
        }
    }

    /// The next JSON object from a child that is meant to keep running. Cancel-safe.
    pub async fn frame(&mut self) -> Result<Value, Failure> {
        while let Some(line) = self.line().await? {
            // Wrapper scripts and version managers print notices of their own.
            if !line.starts_with(b"{") {
                self.noise += 1;
                if self.noise > NOISE_LIMIT {
                    let sample = excerpt(&without_colours(&String::from_utf8_lossy(&line)), 80);
                    return Err(self.reject(&format!("kept printing lines that are not JSON, such as {sample:?}")));
                }
                continue;
            }
            self.noise = 0;
            check_value_count(&line).map_err(|excess| self.reject(&format!("printed a line with {excess}")))?;
            // A frame that is skipped could be the end of the turn, or a request that is never answered.
            return parse_json(&line).map_err(|error| self.reject(&format!("printed broken JSON ({error})")));
        }
        timeout(LINGER, self.ending()).await.ok();
        Err(self.crashed("stopped unexpectedly").await)
    }

    /// Waits for the child to end by itself.
    pub async fn ending(&mut self) -> Ending {
        let ending = self.ending.wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        ending.unwrap_or(Ending { exit: Exit::Unknown, stderr: String::new() })
    }

    pub fn is_alive(&self) -> bool {
        !self.stop.is_cancelled() && self.ending.borrow().is_none()
    }

    pub async fn stop(&mut self) -> Ending {
        self.stop.cancel();
        self.ending().await
    }

    /// Ends the child and says that it `did` something, with the last that it wrote to stderr.
    pub async fn crashed(&mut self, did: &str) -> Failure {
        let Ending { exit, stderr } = self.stop().await;
        let how = match exit {
            Exit::Code(code) => format!(" (exit code {code})"),
            Exit::Signal(signal) => format!(" (signal {signal})"),
            Exit::Unknown => String::new(),
        };
        let said = if stderr.is_empty() { String::new() } else { format!(" Its last error output:\n{stderr}") };
        Failure::new(FailureKind::Crashed, format!("`{}` {did}{how}.{said}", self.program))
    }

    /// Ends a child that `did` something after which it cannot be trusted.
    pub fn reject(&self, did: &str) -> Failure {
        self.stop.cancel();
        Failure::new(FailureKind::Protocol, format!("`{}` was ended because it {did}.", self.program))
    }
}

async fn write_input(mut stdin: impl AsyncWrite + Unpin, mut unsent: mpsc::Receiver<Vec<u8>>) {
    while let Some(bytes) = unsent.recv().await {
        if stdin.write_all(&bytes).await.is_err() || stdin.flush().await.is_err() {
            return;
        }
    }
    stdin.shutdown().await.ok();
}

async fn read_lines(stdout: impl AsyncRead + Unpin, lines: mpsc::Sender<Result<Bytes, AnyDelimiterCodecError>>) {
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), LINE_LIMIT);
    let mut output = FramedRead::new(stdout, codec);
    while let Some(line) = output.next().await
        && lines.send(line).await.is_ok()
    {}
}

async fn watch_process(
    mut process: Box<dyn Process>,
    mut stderr: impl AsyncRead + Unpin,
    stop: CancellationToken,
    ended: watch::Sender<Option<Ending>>,
) {
    let mut tail = Vec::new();
    let exit = {
        let mut exit = pin!(async move {
            let exit = stop.run_until_cancelled(process.wait()).await;
            if exit.is_none() {
                timeout(STOP_DEADLINE, process.stop()).await.ok();
            }
            exit.unwrap_or(Exit::Unknown)
        });
        let mut collect = pin!(async {
            let mut chunk = [0; 2048];
            while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
                tail.extend_from_slice(&chunk[..length]);
                tail.drain(..tail.len().saturating_sub(STDERR_KEPT));
            }
        });
        tokio::select! {
            exit = &mut exit => {
                timeout(LINGER, collect).await.ok();
                exit
            }
            () = &mut collect => exit.await,
        }
    };
    ended.send_replace(Some(Ending { exit, stderr: without_colours(&String::from_utf8_lossy(&tail)) }));
}
