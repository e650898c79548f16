//! A backend's side of the event channel, and the requests that wait on it for an answer.

use std::future::poll_fn;
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::{Message, Permission, Prompt, ToolCall, ToolOutput, TurnEvent};

/// An answer that is still to come. Dropping it withdraws the request.
pub(crate) type Answer<T> = BoxFuture<'static, T>;

/// A caller that has stopped listening is not an error: its requests get their refusals.
pub(crate) struct Events(pub mpsc::Sender<TurnEvent>);

impl Events {
    pub async fn send(&self, event: TurnEvent) {
        self.0.send(event).await.ok();
    }

    /// A full channel is already a sign of life.
    pub fn activity(&self) {
        self.0.try_send(TurnEvent::Activity).ok();
    }

    pub async fn message(&self, message: Message) {
        self.send(TurnEvent::Message(message)).await;
    }

    pub async fn permission(&self, call: ToolCall) -> Answer<Permission> {
        let unanswered = Permission::Deny("Nobody approved this call.".to_owned());
        self.ask(|reply| TurnEvent::Permission { call, reply }, unanswered).await
    }

    pub async fn tool(&self, id: &str, name: &str, arguments: Value) -> Answer<ToolOutput> {
        let event = |reply| TurnEvent::Tool { id: id.to_owned(), name: name.to_owned(), arguments, reply };
        self.ask(event, ToolOutput::error("The tool gave no result.")).await
    }

    /// Waits for the answer, so that no turn can end between a prompt's handover and its use. `None`
    /// if the turn is interrupted first.
    pub async fn steer(&self, interrupt: &CancellationToken) -> Option<Vec<Prompt>> {
        let asked = async { self.ask(|reply| TurnEvent::Steer { reply }, Vec::new()).await.await };
        interrupt.run_until_cancelled(asked).await
    }

    async fn ask<T: Send + 'static>(
        &self,
        event: impl FnOnce(oneshot::Sender<T>) -> TurnEvent,
        unanswered: T,
    ) -> Answer<T> {
        let (reply, answer) = oneshot::channel();
        self.send(event(reply)).await;
        answer.map(|answer| answer.unwrap_or(unanswered)).boxed()
    }
}

/// A child's requests that the caller has yet to answer, by the child's own id. Each resolves to
/// what the child is to be told.
pub(crate) struct OpenRequests<R>(Vec<(Value, Answer<R>)>);

impl<R> OpenRequests<R> {
    const LIMIT: usize = 256;

    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= Self::LIMIT
    }

    pub fn add<T: 'static>(&mut self, id: &Value, answer: Answer<T>, frame: impl FnOnce(T) -> R + Send + 'static) {
        self.0.push((id.clone(), answer.map(frame).boxed()));
    }

    pub fn withdraw(&mut self, id: &Value) {
        self.0.retain(|(open, _)| open != id);
    }

    /// The next request to be answered, and its answer. Cancel-safe.
    pub async fn next(&mut self) -> (Value, R) {
        poll_fn(|context| {
            for index in 0..self.0.len() {
                if let Poll::Ready(frame) = self.0[index].1.poll_unpin(context) {
                    return Poll::Ready((self.0.remove(index).0, frame));
                }
            }
            Poll::Pending
        })
        .await
    }
}
