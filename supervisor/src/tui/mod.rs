//! `tui`: a chat in the terminal. It is a client of the gateway like any other, and none of it runs in the daemon.
//!
//! `input` turns keys into changes of `state`, `link` carries requests and events, and `draw` shows the result.

mod draw;
mod input;
mod link;
mod state;
mod terminal;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
pub use input::history::History;
use nix::sys::signal::Signal;
use openclaw_protocol::client::Client;
pub use state::Options;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};

use self::input::Wish;
use self::link::News;
use self::state::Chat;
use self::terminal::Screen;

/// How often the spinner turns. An idle screen is not redrawn.
const FRAME: Duration = Duration::from_millis(120);
/// How long what has piled up may hold a frame back.
const MAX_LAG: Duration = Duration::from_millis(50);
/// How long leaving waits for a message that is on its way.
const LAST_CALL: Duration = Duration::from_secs(5);

pub async fn run(client: Client, options: Options, history: History) -> Result<ExitCode> {
    let (requests, mut news) = link::start(client);
    let mut chat = Chat::new(requests, options, history);
    let code = converse(&mut chat, &mut news).await.context("cannot use the terminal")?;

    let last_call = async {
        while chat.unanswered > 0 && chat.outage.is_none() {
            let Some(news) = news.recv().await else { return };
            chat.hear(news);
        }
    };
    let _ = timeout(LAST_CALL, last_call).await;
    if let Some(farewell) = chat.farewell() {
        let _ = std::io::Write::write_all(&mut std::io::stderr(), farewell.as_bytes());
    }
    Ok(code)
}

async fn converse(chat: &mut Chat, news: &mut mpsc::Receiver<News>) -> std::io::Result<ExitCode> {
    let listen = |it: Signal| signal(SignalKind::from_raw(it as i32));
    let mut endings = Vec::new();
    for it in [Signal::SIGHUP, Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM] {
        let mut stream = listen(it)?;
        endings.push(Box::pin(async move { stream.recv().await.map(|()| 128 + it as u8) }));
    }
    let mut ending = futures_util::future::select_all(endings);
    let mut continued = listen(Signal::SIGCONT)?;
    let has_colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let mut screen = Screen::take()?;
    let mut keys = terminal::events()?;

    let mut drawn_at = Instant::now();
    loop {
        if keys.is_empty() && news.is_empty() || drawn_at.elapsed() > MAX_LAG {
            screen.draw(chat.wants_mouse, |frame| draw::draw(frame, chat, has_colour))?;
            drawn_at = Instant::now();
        }
        tokio::select! {
            biased;
            (code, ..) = &mut ending => return Ok(code.map_or(ExitCode::FAILURE, ExitCode::from)),
            _ = continued.recv() => screen.resume()?,
            key = keys.recv() => match chat.feel(key.ok_or(std::io::ErrorKind::UnexpectedEof)?) {
                Some(Wish::Leave) => return Ok(ExitCode::SUCCESS),
                Some(Wish::Suspend) => screen.suspend()?,
                None => {}
            },
            news = news.recv() => chat.hear(news.ok_or(std::io::ErrorKind::BrokenPipe)?),
            () = sleep(FRAME), if chat.is_animated() => chat.check_activity(),
        }
    }
}
