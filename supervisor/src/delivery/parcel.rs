//! What an outbox row can hold.

use serde::{Deserialize, Serialize};

use crate::store::inbox::InboxId;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Parcel {
    /// With `turn`, it takes the place of that turn's preview.
    Text { markdown: String, reply_to: Option<String>, every_part_replies: bool, turn: Option<InboxId> },
    /// Its bytes are in a row of their own.
    File { name: String, mime: String },
    /// Written when it is sent, and not sent if it has been settled by then.
    Card { approval: String },
    /// Puts the outcome on this chat's copy of the card.
    Outcome { approval: String },
    /// The same for a further copy in this chat.
    StrayOutcome { approval: String, message: String },
    /// A card for the person whose id stands in the place of the chat's. It moves on once their chat is known.
    CardForPerson { approval: String },
    /// Text for a person who is named in the same way.
    TextForPerson { markdown: String },
    /// A file for such a person.
    FileForPerson { name: String, mime: String },
}

impl Parcel {
    pub fn text(markdown: String) -> Self {
        Self::Text { markdown, reply_to: None, every_part_replies: false, turn: None }
    }
}
