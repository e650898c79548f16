//! Edits to the config that can be tried on a copy, and then saved in one step.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value, json};
use tempfile::TempPath;

use crate::config::{KeyPath, Secrets, Settings, edit, parse_json5};
use crate::home::{Home, create_private_dir, read_optional, replace_file};
use crate::redact;

/// The config refers to it. Unlike `.env`, it cannot be overruled by a stale variable.
const SECRETS_FILE: &str = "onboard-secrets.json";
const SECRETS_PROVIDER: &str = "onboard";

#[derive(Clone)]
pub struct Changes {
    home: Home,
    edits: Vec<(String, Edit)>,
}

#[derive(Clone)]
enum Edit {
    Set(Value),
    Secret(String),
    Append(Value),
    Remove,
}

/// A copy of the config beside it, so that its includes and relative paths mean the same.
struct Draft {
    home: Home,
    files: Vec<TempPath>,
}

impl Changes {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), edits: Vec::new() }
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn set(&mut self, path: &str, value: Value) {
        self.edits.push((path.to_owned(), Edit::Set(value)));
    }

    pub fn set_secret(&mut self, path: &str, secret: &str) {
        redact::remember(secret);
        self.edits.push((path.to_owned(), Edit::Secret(secret.to_owned())));
    }

    pub fn append(&mut self, path: &str, item: Value) {
        self.edits.push((path.to_owned(), Edit::Append(item)));
    }

    pub fn remove(&mut self, path: &str) {
        self.edits.push((path.to_owned(), Edit::Remove));
    }

    /// The settings as they would be.
    pub async fn preview(&self) -> Result<Settings> {
        if self.edits.is_empty() {
            // A config that is named and not there yet is ours to make.
            return Settings::load(&Home { config_is_named: false, ..self.home.clone() }, Secrets::All).await;
        }
        self.home.create()?;
        let secrets = scratch_file(&self.home.state)?;
        fs::write(&secrets, json!(self.secrets()?.1).to_string())?;
        let draft = self.draft(&secrets)?;
        let mut settings =
            Settings::load(&draft.home, Secrets::All).await.map_err(|error| self.blame(&draft, &error))?;
        settings.home = self.home.clone();
        settings.warnings.iter_mut().for_each(|warning| *warning = self.renamed(&draft, warning));
        Ok(settings)
    }

    /// Returns the settings that it changed. A file that would say the same is not written.
    pub fn save(&mut self) -> Result<Vec<String>> {
        if self.edits.is_empty() {
            return Ok(Vec::new());
        }
        self.home.create()?;
        // A relative path still holds when the state folder is restored elsewhere.
        let is_beside = self.home.config_dir() == self.home.state;
        let draft = self.draft(&if is_beside { SECRETS_FILE.into() } else { self.home.state.join(SECRETS_FILE) })?;
        let (file, edited) = (self.real_file(), fs::read_to_string(&draft.home.config)?);
        let meaning = |text: &str| parse_json5(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        let (mut old, mut new) = (meaning(&read_optional(&file)?.unwrap_or_default()), meaning(&edited));
        let (old_secrets, new_secrets) = self.secrets()?;
        // First, so that the config never refers to a secret that is not there.
        if old_secrets != new_secrets {
            replace_file(&self.home.state.join(SECRETS_FILE), format!("{:#}\n", json!(new_secrets)).as_bytes())?;
        }
        if old != new {
            let permissions = fs::metadata(&file).map(|before| before.permissions());
            replace_file(&file, edited.as_bytes())?;
            permissions.map_or(Ok(()), |permissions| fs::set_permissions(&file, permissions))?;
        }
        let differs = |path: &String| {
            let place = KeyPath::dotted(path);
            place.find(&mut old) != place.find(&mut new) || old_secrets.get(path) != new_secrets.get(path)
        };
        let paths: indexmap::IndexSet<_> = self.edits.drain(..).map(|(path, _)| path).collect();
        Ok(paths.into_iter().filter(differs).collect())
    }

    /// A config that is a link stays one.
    fn real_file(&self) -> PathBuf {
        self.home.config.canonicalize().unwrap_or_else(|_| self.home.config.clone())
    }

    /// By the setting that each is for: as they are stored, and with ours.
    fn secrets(&self) -> Result<(Map<String, Value>, Map<String, Value>)> {
        let file = self.home.state.join(SECRETS_FILE);
        let text = read_optional(&file)?.unwrap_or_else(|| "{}".to_owned());
        // The parser's own message could quote a secret.
        let stored: Map<_, _> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| anyhow!("{}:{}: not a JSON object; mend or delete it", file.display(), error.line()))?;
        let mut all = stored.clone();
        for (path, edit) in &self.edits {
            if let Edit::Secret(secret) = edit {
                all.insert(path.clone(), json!(secret));
            }
        }
        Ok((stored, all))
    }

    fn draft(&self, secrets_file: &Path) -> Result<Draft> {
        create_private_dir(self.home.config_dir())?;
        let real = self.real_file();
        let copy = scratch_file(real.parent().unwrap_or(&self.home.state))?;
        fs::write(&copy, read_optional(&real)?.unwrap_or_else(|| "{\n}\n".to_owned()))?;
        let link = scratch_file(self.home.config_dir())?;
        fs::remove_file(&link).and_then(|()| std::os::unix::fs::symlink(&copy, &link))?;
        let home = Home { config: link.to_path_buf(), ..self.home.clone() };
        let draft = Draft { home, files: vec![copy, link] };

        let has_secret = self.edits.iter().any(|(_, edit)| matches!(edit, Edit::Secret(_)));
        let provider = Edit::Set(json!({"source": "file", "path": secrets_file.to_string_lossy()}));
        let provider = has_secret.then(|| (format!("secrets.providers.{SECRETS_PROVIDER}"), provider));
        for (path, edit) in self.edits.iter().chain(&provider) {
            apply(&draft.home, path, edit).map_err(|error| self.blame(&draft, &error))?;
        }
        Ok(draft)
    }

    fn blame(&self, draft: &Draft, error: &anyhow::Error) -> anyhow::Error {
        anyhow!(self.renamed(draft, &format!("{error:#}")))
    }

    fn renamed(&self, draft: &Draft, text: &str) -> String {
        let real = self.home.config.to_string_lossy();
        draft.files.iter().fold(text.to_owned(), |text, file| text.replace(&*file.to_string_lossy(), &real))
    }
}

fn apply(home: &Home, path: &str, change: &Edit) -> Result<()> {
    let (section, key) = path.rsplit_once('.').with_context(|| format!("{path} is no setting"))?;
    edit::object(home, &KeyPath::dotted(section), |object| {
        match change {
            Edit::Set(value) => edit::set(object, key, value),
            Edit::Secret(_) => edit::set(
                object,
                key,
                &json!({"source": "file", "provider": SECRETS_PROVIDER, "id": format!("/{path}")}),
            ),
            Edit::Append(item) => {
                let list = object.array_value_or_create(key).with_context(|| format!("{path} is not a list"))?;
                list.append(edit::input(item));
            }
            Edit::Remove => object.get(key).into_iter().for_each(|member| member.remove()),
        }
        Ok(())
    })
}

fn scratch_file(folder: &Path) -> Result<TempPath> {
    let file = tempfile::Builder::new().prefix(".onboard").tempfile_in(folder);
    Ok(file.with_context(|| format!("cannot write in {}", folder.display()))?.into_temp_path())
}
