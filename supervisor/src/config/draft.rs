//! The config file as text that a remote admin reads and replaces, without ever seeing its secrets.

use anyhow::{Context, Result, anyhow};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use super::hiding::Hidden;
use super::{Schema, Secrets, Settings, edit};
use crate::home::Home;

/// What `config check` would say of a text.
#[derive(Default)]
pub struct Findings {
    pub issue: Option<String>,
    pub warnings: Vec<String>,
}

pub struct Saved<'a> {
    home: &'a Home,
    pub schema: Schema,
    pub text: Option<String>,
}

impl<'a> Saved<'a> {
    pub fn read(home: &'a Home) -> Result<Self> {
        Ok(Self { home, schema: Schema::derive(), text: edit::read(home)? })
    }

    fn hidden(&self) -> Result<Hidden<'_>> {
        Hidden::find(self.text.as_deref().unwrap_or("{}"), &self.schema).map_err(|problem| self.locate(&problem))
    }

    fn locate(&self, problem: &anyhow::Error) -> anyhow::Error {
        anyhow!("{}:{problem}", self.home.config.display())
    }

    /// `None` if there is no file, or it does not parse.
    pub fn shown(&self) -> Option<String> {
        self.text.as_ref().and_then(|_| Some(self.hidden().ok()?.text()))
    }

    /// Keyed, or a short secret could be guessed from it. It also covers how the placeholders are numbered.
    pub fn hash(&self) -> Result<String> {
        let key = self.home.secret(&self.home.state.join("config-key"))?;
        let mut hash = Hmac::<Sha256>::new_from_slice(key.as_bytes())?;
        hash.update(serde_json::json!([self.text, self.shown()]).to_string().as_bytes());
        Ok(hex::encode(hash.finalize().into_bytes()))
    }

    /// An edited copy of [`shown`](Self::shown), with the secrets back in it.
    pub fn restore(&self, edited: &str) -> Result<String> {
        let hidden = self.hidden().context("the saved file does not parse, so mend it on the supervisor's machine")?;
        hidden.restore(edited).map_err(|problem| self.locate(&problem))
    }

    /// Runs no secret command.
    pub async fn check(&self, text: &str) -> Findings {
        let hidden = Hidden::find(text, &self.schema).ok();
        let scrub = |message: &str| hidden.as_ref().map_or_else(|| message.to_owned(), |hidden| hidden.scrub(message));
        match Settings::load_text(self.home, Secrets::Trial, Some(text)).await {
            Ok(settings) => {
                Findings { issue: None, warnings: settings.warnings.iter().map(|line| scrub(line)).collect() }
            }
            Err(error) => Findings { issue: Some(scrub(&format!("{error:#}"))), warnings: Vec::new() },
        }
    }
}
