//! Our side when an editor drives us: its requests as a queue, and a handle to talk back.

mod controls;
mod editor;
mod output;
mod prompt;
mod reply;
mod request;

use std::io;

pub use agent_client_protocol::v1::schema;
use agent_client_protocol::{Agent, Client, Error, Lines, on_receive_notification, on_receive_request, v1};
pub use controls::{Choice, Control, MODE};
pub use editor::{Decision, Editor};
use futures_util::{FutureExt, StreamExt, TryFutureExt};
pub use prompt::{Image, Prompt, Resource};
pub use reply::{Listed, Reply};
pub use request::{Opening, Request};
use schema::{CancelNotification, ClientRequest};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};

const MAX_LINE_BYTES: usize = 64 << 20;
/// Past this many, the editor's input is not read until one is taken.
const QUEUED: usize = 64;

pub enum Incoming {
    Request(Request, Reply),
    Cancel { session: String },
}

/// What the editor sends, in its order.
pub struct Requests {
    queue: mpsc::Receiver<Incoming>,
    connection: v1::ConnectionTo<Client>,
}

impl Requests {
    /// `None` once the editor has closed its end. Safe to cancel.
    pub async fn next(&mut self) -> Option<Incoming> {
        tokio::select! {
            biased;
            incoming = self.queue.recv() => incoming,
            () = self.connection.incoming_closed() => self.queue.try_recv().ok(),
        }
    }
}

/// Speaks protocol 1 for as long as `work` lasts. `initialize` is answered here.
pub async fn serve(
    input: impl AsyncRead + Send + 'static,
    output: impl AsyncWrite + Send + 'static,
    about: schema::Implementation,
    work: impl AsyncFnOnce(Editor, Requests),
) -> Result<(), Error> {
    let lines = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_LINE_BYTES);
    let incoming = FramedRead::new(input, lines).filter_map(async |line| match line {
        Ok(line) => Some(String::from_utf8_lossy(line.trim_ascii()).into_owned()).filter(|it| !it.is_empty()).map(Ok),
        Err(error) => Some(Err(io::Error::other(format!("{error} (a line may have 64 MiB)")))),
    });
    let (outgoing, writing) = output::queue(output);

    let (requests, queue) = mpsc::channel(QUEUED);
    let (cancels, room) = (requests.clone(), requests.clone());
    // The SDK reads ahead without limit, whatever its handlers wait for.
    let incoming = incoming.then(move |line| room.clone().reserve_owned().map(|_| line));
    let serving = Agent
        .v1()
        .on_receive_request(
            async move |request: ClientRequest, responder: v1::Responder, _connection| {
                let mut reply = Reply::new(responder);
                match request {
                    ClientRequest::InitializeRequest(_) => reply.initialized(about.clone()),
                    request => match Request::read(request) {
                        Ok(request) => drop(requests.send(Incoming::Request(request, reply)).await),
                        Err(error) => reply.send(Err::<(), _>(error)),
                    },
                }
                Ok(())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _connection| {
                let _ = cancels.send(Incoming::Cancel { session: cancel.session_id.to_string() }).await;
                Ok(())
            },
            on_receive_notification!(),
        )
        .connect_with(Lines::new(outgoing, incoming), async |connection| {
            work(Editor::new(connection.clone()), Requests { queue, connection }).await;
            Ok(())
        });
    tokio::try_join!(serving, writing.map_err(Error::into_internal_error)).map(drop)
}
