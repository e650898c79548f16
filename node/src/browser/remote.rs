//! One call to a browser on another machine, as lines of JSON over a stream. While it lasts, the browser's questions
//! about hosts travel back to the caller's gate.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::{mpsc, oneshot};
use tokio::time::sleep;
use tokio_util::codec::{Framed, LinesCodec};

use super::request::MAX_FILE_BYTES;
use super::{CallersRules, Outcome, Request};
use crate::HostGate;

pub const STREAM: &str = "browser.call";
const MAX_QUESTIONS: usize = 8;
const MAX_ANSWER_BYTES: usize = 64 * 1024;
/// Longer than a start and all the steps of a call together.
const SILENCE_DEADLINE: Duration = Duration::from_secs(10 * 60);

/// The header of the stream.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    /// Names the browser and its profile.
    pub session: String,
    /// For the audit log.
    pub session_key: String,
    pub request: Request,
    pub caller: CallersRules,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Said {
    Ask { id: u64, host: String, port: u16 },
    Done(Outcome),
}

#[derive(Serialize, Deserialize)]
struct Answer {
    id: u64,
    refusal: Option<String>,
}

/// The caller's side.
pub async fn follow(stream: impl AsyncRead + AsyncWrite + Unpin, gate: &dyn HostGate) -> Result<Outcome> {
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_FILE_BYTES * 3 / 2));
    let mut questions = FuturesUnordered::new();
    loop {
        tokio::select! {
            line = lines.next(), if questions.len() < MAX_QUESTIONS => {
                match serde_json::from_str(&line.context("it hung up")??)? {
                    Said::Done(outcome) => return Ok(outcome),
                    Said::Ask { id, host, port } => {
                        questions.push(async move { Answer { id, refusal: gate.allow(&host, port).await.err() } });
                    }
                }
            }
            Some(answer) = questions.next() => lines.send(serde_json::to_string(&answer)?).await?,
            () = sleep(SILENCE_DEADLINE), if questions.is_empty() => bail!("it fell silent"),
        }
    }
}

/// The browser's side. The call is dropped if the caller goes away.
pub(super) async fn serve<F: Future<Output = Outcome>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    call: impl FnOnce(Arc<dyn HostGate>) -> F,
) -> Result<()> {
    let mut lines = Framed::new(stream, LinesCodec::new_with_max_length(MAX_ANSWER_BYTES));
    let (asking, mut questions) = mpsc::channel(MAX_QUESTIONS);
    let (mut call, mut open, mut id) = (std::pin::pin!(call(Arc::new(Relay(asking)))), HashMap::new(), 0);
    loop {
        tokio::select! {
            outcome = &mut call => return Ok(lines.send(serde_json::to_string(&Said::Done(outcome))?).await?),
            Some((host, port, reply)) = questions.recv() => {
                id += 1;
                open.insert(id, reply);
                lines.send(serde_json::to_string(&Said::Ask { id, host, port })?).await?;
            }
            line = lines.next() => {
                let Answer { id, refusal } = serde_json::from_str(&line.context("the caller hung up")??)?;
                let _ = open.remove(&id).map(|reply| reply.send(refusal));
            }
        }
    }
}

struct Relay(mpsc::Sender<(String, u16, oneshot::Sender<Option<String>>)>);

#[async_trait]
impl HostGate for Relay {
    async fn allow(&self, host: &str, port: u16) -> Result<(), String> {
        let (reply, refusal) = oneshot::channel();
        let _ = self.0.send((host.to_owned(), port, reply)).await;
        refusal.await.unwrap_or_else(|_| Some("the supervisor did not answer".to_owned())).map_or(Ok(()), Err)
    }
}
