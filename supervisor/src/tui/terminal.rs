//! Takes over the terminal, and gives it back on every way out: an end, an error, a signal or a panic.

use std::io::{self, BufWriter, Stdout, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use crossterm::event::{self, Event};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use nix::sys::signal::{Signal, killpg};
use ratatui::backend::CrosstermBackend;
use ratatui::{Frame, Terminal};
use tokio::sync::mpsc;

/// The alternate screen, no wrapping, bracketed paste, and keys that tell Shift+Enter from Enter where the terminal can.
const TAKE: &str = "\x1b[?1049h\x1b[2J\x1b[?7l\x1b[?2004h\x1b[>1u";
const GIVE_BACK: &str = "\x1b[<u\x1b[?2004l\x1b[?7h\x1b[0m\x1b[?1049l\x1b[?25h";
/// Buttons and the wheel. crossterm's own switch would also report every movement.
const MOUSE_ON: &str = "\x1b[?1000h\x1b[?1006h";
const MOUSE_OFF: &str = "\x1b[?1006l\x1b[?1000l";
const WAITING_KEYS: usize = 1024;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_mouse: bool,
}

impl Screen {
    pub fn take() -> io::Result<Self> {
        // Ahead of the message, which would vanish with the alternate screen.
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report(panic);
        }));
        let mut screen = Self { terminal: fresh()?, has_mouse: false };
        screen.resume()?;
        Ok(screen)
    }

    pub fn draw(&mut self, wants_mouse: bool, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        if std::mem::replace(&mut self.has_mouse, wants_mouse) != wants_mouse {
            write(if wants_mouse { MOUSE_ON } else { MOUSE_OFF })?;
        }
        self.terminal.draw(draw).map(drop)
    }

    /// Ctrl+Z. Returns once the shell has brought the job back.
    pub fn suspend(&mut self) -> io::Result<()> {
        give_back();
        killpg(nix::unistd::getpgrp(), Signal::SIGTSTP)?;
        self.resume()
    }

    /// Also after a stop from outside, during which the shell has had the terminal.
    pub fn resume(&mut self) -> io::Result<()> {
        give_back();
        (self.terminal, self.has_mouse) = (fresh()?, false);
        enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::SeqCst);
        write(TAKE)
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// It takes the screen to be empty, so its first frame is drawn whole.
fn fresh() -> io::Result<Terminal<CrosstermBackend<BufWriter<Stdout>>>> {
    Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())))
}

fn give_back() {
    if IS_TAKEN.swap(false, Ordering::SeqCst) {
        let _ = write(&[MOUSE_OFF, GIVE_BACK].concat());
        let _ = disable_raw_mode();
    }
}

fn write(codes: &str) -> io::Result<()> {
    let mut out = io::stdout();
    out.write_all(codes.as_bytes())?;
    out.flush()
}

/// Closes when the terminal can no longer be read.
pub fn events() -> io::Result<mpsc::Receiver<Event>> {
    let (sender, events) = mpsc::channel(WAITING_KEYS);
    let read = move || while event::read().is_ok_and(|event| sender.blocking_send(event).is_ok()) {};
    std::thread::Builder::new().name("keyboard".into()).spawn(read)?;
    Ok(events)
}
