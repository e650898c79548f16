//! The table in `programs.toml`, whose head explains each field.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer};

static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(include_str!("programs.toml")).expect("programs.toml is valid"));

/// Specs by name. A key in the file may hold several names.
#[derive(Default)]
pub(super) struct Table(pub HashMap<String, Arc<Spec>>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Spec {
    pub(super) inert: bool,
    pub(super) runs: Runs,
    pub(super) may_wrap: bool,
    pub(super) strict: bool,
    pub(super) ordered: bool,
    pub(super) dashless: bool,
    pub(super) skip: usize,
    pub(super) options: Options,
    pub(super) allows: BTreeMap<String, String>,
    pub(super) refuses: BTreeMap<String, String>,
    pub(super) commands: Table,
    pub(super) shipped: Shipped,
    pub(super) max_operands: Option<usize>,
    pub(super) operands: Option<String>,
    pub(super) info: String,
    pub(super) filter: Option<usize>,
    pub(super) grant: Option<usize>,
    pub(super) same: Vec<String>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Runs {
    #[default]
    Nothing,
    Command,
    Env,
    Xargs,
    Tool,
    Bash,
    Sh,
    File,
    Anything,
    Find,
    Sed,
    Awk,
    GitConfig,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Shipped {
    #[default]
    Never,
    AnyOptions,
    KnownOptions,
    Listing,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Effect {
    Plain,
    Starts,
    Writes,
    Reads,
    Lists,
    Code,
    Module,
    Folder,
    Clears,
    Marker,
    Batches,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    Value,
    /// Only in the same word, as in `-i.bak` or `--color=never`.
    Attached,
}

#[derive(Default)]
pub(super) struct Options(pub BTreeMap<String, (Effect, Takes)>);

impl Options {
    pub fn any(&self, effect: Effect) -> bool {
        self.0.values().any(|(has, _)| *has == effect)
    }
}

/// The spec for a program's file name, whatever its case or version: `Python3.12` is `python`.
pub(super) fn spec(name: &str) -> Option<&'static Spec> {
    let name = name.to_lowercase();
    let unversioned = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
    TABLE.0.get(&name).or_else(|| TABLE.0.get(unversioned)).map(Arc::as_ref)
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut table = HashMap::new();
        for (names, spec) in BTreeMap::<String, Arc<Spec>>::deserialize(deserializer)? {
            for name in names.split_whitespace() {
                if table.insert(name.to_owned(), spec.clone()).is_some() {
                    return Err(serde::de::Error::custom(format!("{name} is listed twice")));
                }
            }
        }
        Ok(Self(table))
    }
}

impl<'de> Deserialize<'de> for Options {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut options = BTreeMap::new();
        for (effect, list) in BTreeMap::<Effect, String>::deserialize(deserializer)? {
            for option in list.split_whitespace() {
                let (name, takes) = match (option.strip_suffix('='), option.strip_suffix('?')) {
                    (Some(name), _) => (name, Takes::Value),
                    (_, Some(name)) => (name, Takes::Attached),
                    _ => (option, Takes::Nothing),
                };
                if options.insert(name.to_owned(), (effect, takes)).is_some() {
                    return Err(serde::de::Error::custom(format!("{name} is listed twice")));
                }
            }
        }
        Ok(Self(options))
    }
}
