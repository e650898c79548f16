//! The log of either program: a line for people on standard error, and a JSON record in a file that rotates.

mod file;
mod record;
mod settings;
mod tail;
pub mod view;

use std::borrow::Cow;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use file::LogFile;
use parking_lot::{Mutex, RwLock};
pub use record::{Milestone, Record};
use settings::ConsoleStyle;
pub use settings::{Level, LogSettings};
pub use tail::{Query, Tail, await_start, tail};
use tracing::subscriber::Interest;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// Outranks the config's level for standard error alone.
pub(crate) const CONSOLE_LEVEL_VARIABLE: &str = "OPENCLAW_CONSOLE_LOG_LEVEL";
/// These warn of every refusal that we send, and their errors quote URLs, which can hold keys.
const SILENCED: [&str; 2] = ["agent_client_protocol", "rmcp"];
const MAX_SERVICE_OUTPUT_BYTES: u64 = 1 << 20;

/// Takes the secrets out of a text.
pub type Mask = fn(&str) -> Cow<'_, str>;

static LOG: OnceLock<Log> = OnceLock::new();

struct Log {
    mask: Mask,
    settings: RwLock<LogSettings>,
    file: Mutex<Option<LogFile>>,
}

/// Where the program `supervisor` or `node` keeps its log.
pub fn path(state: &Path, program: &str) -> PathBuf {
    state.join("logs").join(program).with_extension("log")
}

/// Where launchd keeps what the program prints.
pub(crate) fn service_output(log: &Path) -> PathBuf {
    log.with_file_name("service.log")
}

/// From now on events go to standard error.
pub fn init(mask: Mask) {
    let settings = RwLock::new(LogSettings::default().under_environment());
    let log = LOG.get_or_init(|| Log { mask, settings, file: Mutex::default() });
    tracing_subscriber::registry().with(log).init();
}

/// From now on they go to `path` as well. Only the holder of the state folder's lock may call this.
pub fn keep_in(path: PathBuf) {
    let Some(log) = LOG.get() else { return };
    // launchd never trims it, and a start that keeps failing keeps adding to it.
    let output = std::fs::File::options().append(true).open(service_output(&path));
    if let Ok(output) = output
        && output.metadata().is_ok_and(|found| found.len() > MAX_SERVICE_OUTPUT_BYTES)
    {
        let _ = output.set_len(0);
    }
    *log.file.lock() = Some(LogFile::new(path));
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        // The panic may have come from under the lock.
        if !log.file.is_locked() {
            log.keep(&Record::new(Level::Error, "panic", &panic.to_string(), log.mask));
        }
        print(panic);
    }));
}

pub fn configure(settings: &LogSettings) {
    if let Some(log) = LOG.get() {
        *log.settings.write() = settings.under_environment();
    }
}

/// For the file alone and at every level, since the terminal is told in other words and `service start` waits for it.
pub fn mark(milestone: Milestone, message: &str) {
    let Some(log) = LOG.get() else { return };
    let level = if milestone == Milestone::Failed { Level::Error } else { Level::Info };
    log.keep(&Record { milestone: Some(milestone), ..Record::new(level, "daemon", message, log.mask) });
}

impl Log {
    fn keep(&self, record: &Record) {
        let limit = self.settings.read().max_file_bytes();
        if let Some(file) = &mut *self.file.lock() {
            file.append(&record.to_json(), limit);
        }
    }
}

/// Libraries only ever warn, as their debug lines hold whole frames.
fn is_of_interest(metadata: &Metadata) -> bool {
    let is_from = |name: &str| metadata.target().starts_with(name);
    let is_warning = Level::from(*metadata.level()) <= Level::Warn;
    metadata.is_event() && (is_from("openclaw") || is_warning && !SILENCED.into_iter().any(is_from))
}

impl<S: Subscriber> Layer<S> for &'static Log {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if is_of_interest(metadata) { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata, _: Context<S>) -> bool {
        let settings = *self.settings.read();
        is_of_interest(metadata) && Level::from(*metadata.level()) <= settings.level.max(settings.console_level)
    }

    fn on_event(&self, event: &Event, _: Context<S>) {
        let (record, settings) = (Record::of(event, self.mask), *self.settings.read());
        if record.level <= settings.level {
            self.keep(&record);
        }
        if record.level <= settings.console_level {
            let line = match settings.console_style {
                ConsoleStyle::Json => record.to_json(),
                ConsoleStyle::Pretty => record.to_text(&record.time) + "\n",
            };
            // A closed stream must not stop the daemon.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}
