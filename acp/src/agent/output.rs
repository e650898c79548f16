//! The lines that wait for the editor. The SDK would keep any number of them, so they wait here, where they are counted.

use std::io;
use std::sync::Arc;

use futures_util::{Sink, sink};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

/// Room for the longest replay, which is queued all at once.
const MAX_UNREAD_MIB: usize = 128;

/// A sink that never waits and fails once too much is unread, and the work of writing. That ends after the sink has.
pub(super) fn queue(
    output: impl AsyncWrite,
) -> (impl Sink<String, Error = io::Error> + Send + 'static, impl Future<Output = io::Result<()>>) {
    let (lines, mut waiting) = mpsc::unbounded_channel::<(String, OwnedSemaphorePermit)>();
    let room = Arc::new(Semaphore::new(MAX_UNREAD_MIB << 20));
    let push = move |line: String| {
        let bytes = u32::try_from(line.len()).unwrap_or(u32::MAX);
        let taken = room.clone().try_acquire_many_owned(bytes).map_err(|_| {
            io::Error::other(format!(
                "the editor has left {MAX_UNREAD_MIB} MiB unread; its sessions can be loaded again"
            ))
        })?;
        lines.send((line + "\n", taken)).map_err(|_| io::ErrorKind::BrokenPipe.into())
    };
    let write = async move {
        let mut output = std::pin::pin!(output);
        while let Some((line, _taken)) = waiting.recv().await {
            output.write_all(line.as_bytes()).await?;
            output.flush().await?;
        }
        Ok(())
    };
    (sink::unfold((), move |(), line| std::future::ready(push(line))), write)
}
