//! WhatsApp, as a linked device, as a channel plugin.
//!
//! It knows nothing of agents, or of who may talk and approve. All calls into whatsapp-rust's client are in
//! [`client`], behind [`library::Library`].

// The library's futures nest deeper than the default allows.
#![recursion_limit = "256"]

pub mod client;
pub mod config;
pub mod dial;
pub mod ears;
mod identity;
mod incoming;
pub mod library;
mod listen;
mod logging;
mod login;
mod media;
mod outgoing;
mod recent;
mod refusal;
mod session;

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use openclaw_channels::{
    Action, Capabilities, Channel, ConfigError, Done, Error, Inbox, Markup, Screen, Setup, async_trait, plugin,
};

use crate::{config::Config, library::Library, session::Session};

const WARNING: &str = "This is not an official WhatsApp client. WhatsApp's terms forbid such clients, and it can \
     suspend or ban the account without notice. Use a number that you can afford to lose.";

/// Serves one account on stdin and stdout, and ends the process when they close.
pub async fn serve<L: Library>() {
    logging::start();
    plugin::serve(build::<L>).await;
    // A read of stdin cannot be cancelled, and would keep the runtime from ending.
    std::process::exit(0);
}

struct WhatsApp<L> {
    config: Config,
    state_dir: PathBuf,
    ping: Duration,
    /// Set once it listens.
    session: OnceLock<Arc<Session<L>>>,
}

fn build<L: Library>(setup: &mut Setup) -> Result<Arc<dyn Channel>, ConfigError> {
    let config: Config = setup.parse()?;
    config.check()?;
    let (state_dir, ping) = (setup.state_dir.clone(), setup.ping());
    Ok(Arc::new(WhatsApp::<L> { config, state_dir, ping, session: OnceLock::new() }))
}

#[async_trait]
impl<L: Library> Channel for WhatsApp<L> {
    fn capabilities(&self) -> Capabilities {
        // No reactions, since a card needs three and an account has one for each message. No edits, since each is
        // a message of its own to WhatsApp, and a preview would send them at a pace that no person does.
        Capabilities {
            media: true,
            typing: true,
            idempotent_sends: true,
            markup: Markup::WhatsApp,
            ..Capabilities::default()
        }
    }

    async fn listen(&self, _: Option<String>, inbox: Arc<dyn Inbox>) -> Error {
        let Err(error) = listen::run(self, &*inbox).await;
        error
    }

    async fn perform(&self, action: Action) -> Result<Done, Error> {
        let session = self.session.get().ok_or_else(|| Error::passing("not connected to WhatsApp"))?;
        match action {
            Action::Send(message) => session.send(message).await,
            Action::Typing { chat } => session.typing(&chat).await,
            Action::Upload { chat, file, key } => session.upload(&chat, file, &key).await,
            Action::Download { attachment, limit } => session.download(attachment, limit).await,
            Action::OpenDirect { user } => session.open_direct(&user).await,
            Action::Edit { .. } | Action::React { .. } | Action::History { .. } | Action::SetCommands { .. } => {
                Err(Error::permanent("the WhatsApp plugin has no such action"))
            }
        }
    }

    async fn login(&self, screen: &dyn Screen) -> Result<String, Error> {
        login::link::<L>(&self.config, &self.state_dir, screen).await
    }

    async fn logout(&self) -> Result<String, Error> {
        login::unlink::<L>(&self.config, &self.state_dir).await
    }
}
