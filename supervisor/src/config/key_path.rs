//! Where a setting stands in the config, such as `agents.list.0.model`.

use std::fmt;

use serde_json::Value;

/// Keys, with list positions as their decimal text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct KeyPath(pub Vec<String>);

impl KeyPath {
    /// For paths written in the code, whose keys hold no dots.
    pub fn dotted(path: &str) -> Self {
        Self(path.split('.').map(str::to_owned).collect())
    }

    #[must_use]
    pub fn child(&self, key: impl ToString) -> Self {
        Self(self.0.iter().cloned().chain([key.to_string()]).collect())
    }

    pub fn starts_with(&self, prefix: &Self) -> bool {
        self.0.starts_with(&prefix.0)
    }

    pub fn find<'a>(&self, root: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(root, |value, key| match value {
            Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
            value => value.get_mut(key),
        })
    }

    /// Takes a key out of its object. An item of a list stays, as the others would move.
    pub fn remove(&self, root: &mut Value) {
        if let Some((key, parent)) = self.0.split_last()
            && let Some(Value::Object(members)) = Self(parent.to_vec()).find(root)
        {
            members.shift_remove(key);
        }
    }

    pub(super) fn and_failed(&self, path: &serde_path_to_error::Path) -> Self {
        use serde_path_to_error::Segment;
        path.iter().fold(self.clone(), |path, segment| match segment {
            Segment::Seq { index } => path.child(index),
            Segment::Map { key } | Segment::Enum { variant: key } => path.child(key),
            Segment::Unknown => path,
        })
    }

    pub(super) fn and_ignored(&self, path: &serde_ignored::Path) -> Self {
        use serde_ignored::Path;
        match path {
            Path::Root => self.clone(),
            Path::Seq { parent, index } => self.and_ignored(parent).child(index),
            Path::Map { parent, key } => self.and_ignored(parent).child(key),
            Path::Some { parent } | Path::NewtypeStruct { parent } | Path::NewtypeVariant { parent } => {
                self.and_ignored(parent)
            }
        }
    }
}

/// As people write one: `a.b`, `a[0]`, and for a key with a dot `a["b.c"]` or `a.b\.c`.
impl std::str::FromStr for KeyPath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected keys joined by dots, such as gateway.port, bindings[0] or models[\"a.b\"]";
        const MAX_KEYS: usize = 32;
        let (mut keys, mut rest) = (Vec::new(), text.trim());
        loop {
            let mut key = String::new();
            if let Some(inside) = rest.strip_prefix('[') {
                let quote = inside.get(..1).filter(|first| ["\"", "'"].contains(first)).unwrap_or_default();
                let (name, after) = inside[quote.len()..].split_once(&format!("{quote}]")).ok_or(EXPECTED)?;
                (key, rest) = (name.to_owned(), after);
            } else {
                let mut letters = rest.chars();
                while let Some(letter) = letters.next().filter(|letter| !".[".contains(*letter)) {
                    key.push(if letter == '\\' { letters.next().ok_or(EXPECTED)? } else { letter });
                    rest = letters.as_str();
                }
            }
            if key.is_empty() || keys.len() == MAX_KEYS {
                return Err(EXPECTED);
            }
            keys.push(key);
            match rest.chars().next() {
                None => return Ok(Self(keys)),
                Some('.') => rest = &rest[1..],
                Some('[') => {}
                Some(_) => return Err(EXPECTED),
            }
        }
    }
}

impl fmt::Display for KeyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}
