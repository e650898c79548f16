//! The config as one JSON value: read from JSON5, with its includes merged, and able to name the line of any setting.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{KeyPath, locate};
use crate::home::Home;
use crate::redact;

pub const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_INCLUDE_DEPTH: usize = 10;
const MAX_FILES: usize = 256;
const MAX_NESTING: usize = 100;
const INCLUDE: &str = "$include";

pub struct Document {
    pub root: Value,
    /// Settings that no section read.
    pub ignored: Vec<KeyPath>,
    /// Channels whose plugin cannot be read, and why.
    pub broken: Vec<(KeyPath, String)>,
    /// In the order of reading.
    sources: Vec<Source>,
}

/// An error in one setting.
#[derive(Debug)]
pub struct Mistake {
    pub path: KeyPath,
    message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

struct Source {
    file: PathBuf,
    text: String,
    /// Where its content stands in the whole.
    mount: KeyPath,
    /// Of two files that set one key, the one with the greater rank won.
    rank: usize,
}

struct Reader {
    roots: Vec<PathBuf>,
    /// The files that are being read, outermost first.
    chain: Vec<PathBuf>,
    sources: Vec<Source>,
    finished: usize,
}

impl Document {
    /// `text` stands in for what the main file holds.
    pub fn read(home: &Home, text: Option<&str>) -> Result<Self> {
        let extra_roots = std::env::var_os("OPENCLAW_INCLUDE_ROOTS").unwrap_or_default();
        let linked_from = home.config.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
        let roots = std::env::split_paths(&extra_roots).chain([home.config_dir().to_owned()]).chain(linked_from);
        let roots = roots.filter_map(|root| root.canonicalize().ok()).collect();
        let mut reader = Reader { roots, chain: Vec::new(), sources: Vec::new(), finished: 0 };
        let root = if let Some(text) = text {
            reader.text(&home.config, text.to_owned(), &KeyPath::default())?
        } else if home.config_is_named || home.config.symlink_metadata().is_ok() {
            reader.file(&home.config, &KeyPath::default())?
        } else {
            Value::Object(Map::new())
        };
        ensure!(root.is_object(), "{}:1: expected an object, starting with {{", home.config.display());
        Ok(Self { root, ignored: Vec::new(), broken: Vec::new(), sources: reader.sources })
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.sources.iter().map(|source| source.file.as_path())
    }

    /// Reads the value at `path` as `T`, and notes the keys that `T` does not know. An absent value is an empty object.
    pub fn section<T: DeserializeOwned>(&mut self, path: &KeyPath) -> Result<T> {
        let value = path.find(&mut self.root).map_or_else(|| Value::Object(Map::new()), |value| value.clone());
        let mut note = |key: serde_ignored::Path| self.ignored.push(path.and_ignored(&key));
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note))
            .map_err(|error| self.error(&path.and_failed(error.path()), error.inner()))
    }

    pub fn error(&self, path: &KeyPath, problem: impl ToString) -> anyhow::Error {
        anyhow!(Mistake { path: path.clone(), message: self.remark(path, problem) })
    }

    /// `file:line: setting: remark`.
    pub fn remark(&self, path: &KeyPath, remark: impl ToString) -> String {
        located(&self.sources, path, &remark.to_string())
    }
}

fn located(sources: &[Source], path: &KeyPath, remark: &str) -> String {
    let places = sources.iter().filter(|source| path.starts_with(&source.mount)).filter_map(|source| {
        let (line, depth) = locate::line_of(&source.text, &path.0[source.mount.0.len()..])?;
        Some((source.mount.0.len() + depth, source.rank, &source.file, line))
    });
    let place = places.max().map(|(_, _, file, line)| format!("{}:{line}: ", file.display()));
    format!("{}{path}: {}", place.unwrap_or_default(), redact::text(remark))
}

impl Reader {
    fn file(&mut self, file: &Path, mount: &KeyPath) -> Result<Value> {
        let text = read_bounded(file).with_context(|| format!("cannot read the config file {}", file.display()))?;
        self.text(file, text, mount)
    }

    fn text(&mut self, file: &Path, text: String, mount: &KeyPath) -> Result<Value> {
        ensure!(!text.trim().is_empty(), "{}:1: the file is empty; for no settings, write {{}}", file.display());
        let mut value = parse_json5(&text).map_err(|problem| anyhow!("{}:{problem}", file.display()))?;
        let index = self.sources.len();
        self.sources.push(Source { file: file.to_owned(), text, mount: mount.clone(), rank: usize::MAX });
        self.chain.push(file.canonicalize().unwrap_or_else(|_| file.to_owned()));
        self.expand(&mut value, mount)?;
        self.chain.pop();
        self.finished += 1;
        self.sources[index].rank = self.finished;
        Ok(value)
    }

    fn expand(&mut self, value: &mut Value, path: &KeyPath) -> Result<()> {
        match value {
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| self.expand(item, &path.child(index)))
            }
            Value::Object(members) => {
                let include = members.shift_remove(INCLUDE);
                members.iter_mut().try_for_each(|(key, member)| self.expand(member, &path.child(key)))?;
                let Some(include) = include else { return Ok(()) };
                let siblings = std::mem::take(members);
                *value = Value::Null;
                for name in if let Value::Array(names) = include { names } else { vec![include] } {
                    let file = self.included_file(&name).map_err(|problem| {
                        anyhow!(located(&self.sources, &path.child(INCLUDE), &format!("{problem:#}")))
                    })?;
                    merge(value, self.file(&file, path)?);
                }
                if !siblings.is_empty() || value.is_null() {
                    merge(value, Value::Object(siblings));
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn included_file(&self, name: &Value) -> Result<PathBuf> {
        let name = name.as_str().context("expected a file name, or a list of them")?;
        let folder = self.chain.last().and_then(|file| file.parent()).context("no including file")?;
        let file = folder.join(name).canonicalize().with_context(|| format!("cannot read {name}"))?;
        ensure!(
            self.roots.iter().any(|root| file.starts_with(root)),
            "{name} is outside the config's folder; move it, or add its folder to OPENCLAW_INCLUDE_ROOTS"
        );
        ensure!(!self.chain.contains(&file), "{name} includes itself");
        ensure!(self.chain.len() <= MAX_INCLUDE_DEPTH, "includes may be nested at most {MAX_INCLUDE_DEPTH} deep");
        ensure!(self.sources.len() < MAX_FILES, "a config may include at most {MAX_FILES} files");
        Ok(file)
    }
}

pub(super) fn read_bounded(file: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("it is over the limit of 2 MiB");
    }
    String::from_utf8(bytes).map_err(|_| anyhow!("it is not UTF-8 text; save it as UTF-8"))
}

/// The error starts with its line.
pub fn parse_json5(text: &str) -> Result<Value, String> {
    let mut parser = json5::Deserializer::from_str(text);
    let parsed = serde::de::DeserializeSeed::deserialize(super::strict::Strict(MAX_NESTING), &mut parser);
    // Only the plain entry point notices text after the value, and it is safe once the nesting is known.
    parsed.and_then(|value| json5::from_str::<serde::de::IgnoredAny>(text).map(|_| value)).map_err(|error| {
        let line = error.position().map_or_else(|| text.lines().count().max(1), |position| position.line + 1);
        format!("{line}: not valid JSON5: {error}")
    })
}

/// Objects merge key by key and lists are joined, as in OpenClaw; anything else is replaced.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(over)) => base.extend(over),
        (base, over) => *base = over,
    }
}
