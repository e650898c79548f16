//! An object of the config whose keys are taken out one by one, so that what is left is known.

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;

use super::{
    Loaded, Remark,
    schema::{ANY, Notes},
};

pub struct Section {
    pub path: Vec<String>,
    pub keys: Map<String, Value>,
    /// Set while the schema is derived.
    pub(super) notes: Option<Notes>,
}

impl Section {
    pub fn new(path: Vec<String>, value: Value) -> Result<Self, Remark> {
        match value {
            Value::Object(keys) => Ok(Self { path, keys, notes: None }),
            Value::Null => Ok(Self { path, keys: Map::new(), notes: None }),
            _ => Err(Remark { path, message: "expected an object".into() }),
        }
    }

    pub fn take<T: DeserializeOwned>(&mut self, key: &str) -> Result<Option<T>, Remark> {
        self.notes.iter().for_each(|notes| notes.add(&self.path_of(key), openclaw_schema::of::<Option<T>>()));
        let Some(value) = self.keys.shift_remove(key) else { return Ok(None) };
        serde_path_to_error::deserialize(value).map_err(|error| {
            let mut remark = self.remark(key, error.inner().to_string());
            remark.path.extend(error.path().iter().filter_map(|segment| match segment {
                Segment::Seq { index } => Some(index.to_string()),
                Segment::Map { key } => Some(key.clone()),
                Segment::Enum { .. } | Segment::Unknown => None,
            }));
            remark
        })
    }

    /// Leaves `setting` as it was inherited if the key is absent.
    pub fn set<T: DeserializeOwned>(&mut self, key: &str, setting: &mut T) -> Result<(), Remark> {
        if let Some(value) = self.take(key)? {
            *setting = value;
        }
        Ok(())
    }

    /// Empty if the key is absent.
    pub fn child(&mut self, key: &str) -> Result<Self, Remark> {
        let child = Self::new(self.path_of(key), self.keys.shift_remove(key).unwrap_or_default())?;
        Ok(Self { notes: self.notes.clone(), ..child })
    }

    pub fn children(mut self) -> Result<Vec<(String, Self)>, Remark> {
        let any = self.notes.is_some().then(|| ANY.to_owned());
        let keys: Vec<String> = self.keys.keys().cloned().chain(any).collect();
        keys.into_iter().map(|key| self.child(&key).map(|child| (key, child))).collect()
    }

    pub fn finish(self, loaded: &mut Loaded) {
        loaded.unknown.extend(self.keys.keys().map(|key| self.path_of(key)));
    }

    /// About the section itself if `key` is empty.
    pub fn remark(&self, key: &str, message: impl Into<String>) -> Remark {
        Remark { path: if key.is_empty() { self.path.clone() } else { self.path_of(key) }, message: message.into() }
    }

    /// Names of channels and accounts become folders and parts of session keys.
    pub fn check_name(&self, name: &str) -> Result<(), Remark> {
        let plain = name.chars().all(|character| character.is_ascii_alphanumeric() || "-_".contains(character));
        if plain && (1..=64).contains(&name.len()) {
            return Ok(());
        }
        Err(self.remark("", "expected a name of up to 64 letters, digits, - and _"))
    }

    pub fn path_of(&self, key: &str) -> Vec<String> {
        self.path.iter().cloned().chain([key.to_owned()]).collect()
    }
}

/// An id that may be written as a string or as a whole number.
#[derive(Clone, Debug, PartialEq)]
pub struct Id(pub String);

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        match Value::deserialize(from)? {
            Value::String(id) => Ok(Self(id)),
            Value::Number(id) if !id.is_f64() => Ok(Self(id.to_string())),
            _ => Err(D::Error::custom("expected an id, as a string or a whole number")),
        }
    }
}
