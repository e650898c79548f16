//! Finds the line of a setting in JSON5 text.
//!
//! The parser keeps no positions but gives one to every error, so this reads up to the setting and fails there.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The line, from 1, of the deepest part of `path` that `text` holds, and how many keys deep that is.
pub fn line_of(text: &str, path: &[String]) -> Option<(usize, usize)> {
    (0..=path.len()).rev().find_map(|depth| {
        let error = Seek(&path[..depth]).deserialize(&mut json5::Deserializer::from_str(text)).err()?;
        error.to_string().contains(FOUND).then_some((error.position()?.line + 1, depth))
    })
}

const FOUND: &str = "the sought value";

struct Seek<'a>(&'a [String]);

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

/// A plain value fails with `expecting` in its message, since there is no method that takes one.
impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_empty() { FOUND } else { "an object or a list" })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| A::Error::custom(FOUND))?;
        while let Some(key) = members.next_key::<String>()? {
            if key == *wanted {
                members.next_value_seed(Seek(rest))?;
            } else {
                members.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.0.split_first().ok_or_else(|| A::Error::custom(FOUND))?;
        for index in 0.. {
            let item = if wanted.parse() == Ok(index) {
                items.next_element_seed(Seek(rest))?
            } else {
                items.next_element::<IgnoredAny>()?.map(drop)
            };
            if item.is_none() {
                break;
            }
        }
        Ok(())
    }
}
