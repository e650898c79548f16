//! A deserializer that leads a type down one path, notes what it asks for at the end, and stops it there.
//!
//! Each object on the way holds one key, so no other field needs a valid value.

use std::cell::RefCell;

use serde::de::value::StrDeserializer;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Error, Value};

#[derive(Clone, Copy)]
pub enum Step {
    Key(&'static str),
    Item,
}

#[derive(Clone, Copy, Default)]
pub enum Kind {
    /// The type decides by what it is given.
    #[default]
    Any,
    Boolean,
    Unsigned(u64),
    Signed,
    Number,
    Text,
    List,
    Map,
    Struct(&'static [&'static str]),
    Enum(&'static [&'static str]),
}

#[derive(Default)]
pub struct Finding {
    pub kind: Kind,
    pub is_optional: bool,
    pub type_name: &'static str,
    /// Why the sample was not taken.
    pub refusal: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Probe<'a> {
    pub steps: &'a [Step],
    /// What to offer at the end of the path.
    pub sample: Option<&'a Value>,
    pub finding: &'a RefCell<Finding>,
}

impl Probe<'_> {
    /// Always ends in an error, which unwinds the types above.
    pub fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Error {
        let refusal = seed.deserialize(self).err();
        if self.steps.is_empty() {
            let mut finding = self.finding.borrow_mut();
            finding.type_name = std::any::type_name::<S::Value>();
            finding.refusal = refusal.map(|refusal| refusal.to_string());
        }
        stop()
    }

    fn answer<'de, V: Visitor<'de>>(self, kind: Kind, visitor: V) -> Result<V::Value, Error> {
        match self.steps.split_first() {
            Some((Step::Key(key), steps)) => visitor.visit_map(Only(key, Self { steps, ..self })),
            Some((Step::Item, steps)) => visitor.visit_seq(Only("", Self { steps, ..self })),
            None => {
                self.finding.borrow_mut().kind = kind;
                self.sample.cloned().ok_or_else(stop)?.deserialize_any(visitor)
            }
        }
    }
}

fn stop() -> Error {
    Error::custom("the probe ends here")
}

macro_rules! answer_with {
    ($($kind:expr => $($method:ident)+,)+) => {$($(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.answer($kind, visitor)
        }
    )+)+};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    answer_with! {
        Kind::Any => deserialize_any,
        Kind::Boolean => deserialize_bool,
        Kind::Unsigned(u8::MAX.into()) => deserialize_u8,
        Kind::Unsigned(u16::MAX.into()) => deserialize_u16,
        Kind::Unsigned(u32::MAX.into()) => deserialize_u32,
        Kind::Unsigned(u64::MAX) => deserialize_u64,
        Kind::Signed => deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64,
        Kind::Number => deserialize_f32 deserialize_f64,
        Kind::Text => deserialize_char deserialize_str deserialize_string,
        Kind::List => deserialize_seq,
        Kind::Map => deserialize_map,
    }

    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any);

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.finding.borrow_mut().is_optional |= self.steps.is_empty();
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.answer(Kind::Struct(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.finding.borrow_mut().kind = Kind::Enum(variants);
        self.sample.cloned().ok_or_else(stop)?.deserialize_enum(name, variants, visitor)
    }
}

/// An object with one key, or a list with one item.
struct Only<'a>(&'static str, Probe<'a>);

impl<'de> MapAccess<'de> for Only<'_> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Error> {
        seed.deserialize(StrDeserializer::new(self.0)).map(Some)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        Err(self.1.read(seed))
    }
}

impl<'de> SeqAccess<'de> for Only<'_> {
    type Error = Error;

    fn next_element_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<Option<V::Value>, Error> {
        Err(self.1.read(seed))
    }
}
