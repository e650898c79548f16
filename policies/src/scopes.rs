//! Who a gateway client is, and which methods that lets it call.

use std::fmt;
use std::str::FromStr;

use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Operator,
    Node,
}

/// Parsing an unknown name fails. A newer client may ask for such a scope: leave it out of what is granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Scope {
    #[serde(rename = "operator.read")]
    Read,
    #[serde(rename = "operator.write")]
    Write,
    #[serde(rename = "operator.admin")]
    Admin,
    #[serde(rename = "operator.approvals")]
    Approvals,
    #[serde(rename = "operator.pairing")]
    Pairing,
    #[serde(rename = "operator.questions")]
    Questions,
    #[serde(rename = "operator.talk")]
    Talk,
    #[serde(rename = "operator.talk.secrets")]
    TalkSecrets,
}

impl Scope {
    /// Whether holding `self` is enough for `needed`: admin implies all, and write implies read and talk.
    pub fn implies(self, needed: Scope) -> bool {
        self == needed || self == Self::Admin || self == Self::Write && matches!(needed, Self::Read | Self::Talk)
    }
}

/// Whether a client may call a method that needs `needed`. Scopes count only for operators.
pub fn satisfies(role: Role, held: &[Scope], needed: Scope) -> bool {
    role == Role::Operator && held.iter().any(|scope| scope.implies(needed))
}

macro_rules! by_wire_name {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(f)
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(name: &str) -> Result<Self, Error> {
                Self::deserialize(name.into_deserializer())
            }
        }
    )*};
}

by_wire_name!(Role, Scope);
