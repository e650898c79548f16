//! Real Chromium, confined, and driven over a pipe.
//!
//! Each session has a browser of its own in a cell of its own, so the agent's other processes can neither read its
//! profile nor speak to it. `chromium` starts it and `pipe` carries the DevTools protocol; `events` keeps `tabs` up to
//! date and shows every request to `traffic`; `perform` does one [`Request`].

mod address;
mod capture;
mod chromium;
mod element;
mod events;
mod input;
mod keys;
mod message;
mod outline;
mod page;
mod perform;
mod pipe;
mod pool;
mod profiles;
mod proxy;
mod remote;
mod request;
mod service;
mod settings;
mod snapshot;
mod tabs;
mod traffic;

pub use address::without_password;
pub use chromium::Setup;
pub use pool::Browsers;
pub use proxy::PROXY;
pub use remote::{Order, STREAM, follow};
pub use request::{Action, File, Outcome, Request};
pub use service::Service;
pub use settings::{BrowserSettings, CallersRules};

/// The start of something that a page chose.
fn clip(text: &str, max_chars: usize) -> String {
    text.char_indices().nth(max_chars).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// A string in a DevTools message, or else an empty one.
fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}
