//! The SDK's connection, without I/O of its own.
//!
//! The SDK reads as fast as it can into queues that have no bound. Here it is handed one frame at a time and run until
//! it has nothing left to do, so an agent that floods waits for its reader.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use agent_client_protocol::v1::schema::CancelNotification;
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{Agent, Client, Error, Lines, UntypedMessage, on_receive_notification, on_receive_request};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, sink, stream};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::{Ask, Call, Fault, Reply, Update, asks, updates};

/// In the order of the wire.
pub enum Event {
    /// A line to write to the agent, without its line end.
    Send(String),
    Update {
        session: String,
        update: Update,
    },
    Ask(Ask, Reply),
    /// The answer to a [`Connection::call`].
    Answer(Result<Value, Fault>),
    /// Nothing more will come.
    Broken(String),
}

pub struct Connection {
    driver: Option<BoxFuture<'static, Result<(), Error>>>,
    woken: Arc<Flag>,
    peer: Option<ConnectionTo<Agent>>,
    frames: mpsc::UnboundedSender<String>,
    happened: mpsc::UnboundedSender<Event>,
    events: mpsc::UnboundedReceiver<Event>,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Connection {
    pub fn open() -> Self {
        let (frames, mut unread) = mpsc::unbounded_channel::<String>();
        let (happened, events) = mpsc::unbounded_channel();
        let (connected, mut peer) = oneshot::channel();
        let incoming = stream::poll_fn(move |context| unread.poll_recv(context).map(|line| line.map(Ok)));
        let outgoing = sink::unfold(happened.clone(), |events, line: String| async move {
            events.send(Event::Send(line)).ok();
            Ok::<_, io::Error>(events)
        });
        let (asked, told) = (happened.clone(), happened.clone());
        let driver = Client
            .v1()
            .on_receive_request(
                async move |request: UntypedMessage, responder: Responder, _: ConnectionTo<Agent>| match asks::read(
                    request,
                ) {
                    Ok(ask) => {
                        let reply = Reply::new(&ask, responder);
                        asked.send(Event::Ask(ask, reply)).ok();
                        Ok(())
                    }
                    Err(error) => responder.respond_with_error(error),
                },
                on_receive_request!(),
            )
            .on_receive_notification(
                async move |notification: UntypedMessage, _: ConnectionTo<Agent>| {
                    if let Some((session, update)) = updates::read(notification) {
                        told.send(Event::Update { session, update }).ok();
                    }
                    Ok(())
                },
                on_receive_notification!(),
            )
            .connect_with(Lines::new(outgoing, incoming), async move |peer: ConnectionTo<Agent>| {
                connected.send(peer).ok();
                pending::<Result<(), Error>>().await
            });
        let driver = Some(tokio::task::unconstrained(driver).boxed());
        let woken = Arc::new(Flag(AtomicBool::new(true)));
        let mut connection = Self { driver, woken, peer: None, frames, happened, events };
        connection.run();
        connection.peer = peer.try_recv().ok();
        connection
    }

    /// Takes a frame from the agent. Empty [`next_event`](Self::next_event) before the next one.
    pub fn receive(&mut self, frame: &Value) {
        // Some agents log to stdout in JSON.
        if frame["jsonrpc"] == "2.0" {
            self.frames.send(frame.to_string()).ok();
        }
    }

    /// Answers are not told apart, so make one call at a time.
    pub fn call(&mut self, call: Call<'_>) {
        let events = self.happened.clone();
        let answered = move |answer: Result<Value, Error>| async move {
            events.send(Event::Answer(answer.map_err(Fault::from))).ok();
            Ok(())
        };
        let peer = self.peer.as_ref().ok_or_else(Error::internal_error);
        if let Err(error) = peer.and_then(|peer| peer.prepare_request(call.message()?).on_receiving_result(answered)) {
            self.happened.send(Event::Broken(error.to_string())).ok();
        }
    }

    pub fn cancel(&mut self, session: &str) {
        if let Some(peer) = &self.peer {
            peer.send_notification(CancelNotification::new(session.to_owned())).ok();
        }
    }

    /// Look again after each frame, call and [`Reply`].
    pub fn next_event(&mut self) -> Option<Event> {
        self.run();
        self.events.try_recv().ok()
    }

    fn run(&mut self) {
        let waker = Waker::from(self.woken.clone());
        while let Some(driver) = &mut self.driver
            && self.woken.0.swap(false, Ordering::Relaxed)
        {
            if let Poll::Ready(end) = driver.poll_unpin(&mut Context::from_waker(&waker)) {
                self.driver = None;
                self.happened.send(Event::Broken(end.err().map(|error| error.to_string()).unwrap_or_default())).ok();
            }
        }
    }
}
