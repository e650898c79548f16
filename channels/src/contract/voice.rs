//! Voice notes: how an upload says that it is one, and what platforms want to know of it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::File;

/// Opus counts its samples at this rate, whatever was recorded.
const SAMPLES_PER_MILLISECOND: u64 = 48;

/// What a platform's voice notes must be, where that is not Ogg Opus.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum VoiceFormat {
    M4a,
    Aac,
    Amr,
}

impl VoiceFormat {
    pub fn extension(self) -> &'static str {
        match self {
            Self::M4a => "m4a",
            Self::Aac => "aac",
            Self::Amr => "amr",
        }
    }

    /// The `mime` of a voice note, up to its length.
    fn mime_start(self) -> &'static str {
        match self {
            Self::M4a => "audio/mp4; milliseconds=",
            Self::Aac => "audio/aac; milliseconds=",
            Self::Amr => "audio/amr; milliseconds=",
        }
    }
}

impl File {
    /// The `mime` of an upload that is to show as a voice note. A platform that has none sends the file as it is.
    pub const VOICE_NOTE: &str = "audio/ogg; codecs=opus";

    /// How long it plays, if it is to show as a voice note.
    pub fn voice_note(&self) -> Option<Duration> {
        (self.mime == Self::VOICE_NOTE).then(|| Duration::from_millis(samples(&self.bytes) / SAMPLES_PER_MILLISECOND))
    }

    /// This voice note, once it has been converted to `bytes`.
    pub fn converted(&self, format: VoiceFormat, bytes: Vec<u8>) -> Self {
        let stem = self.name.rsplit_once('.').map_or(&*self.name, |(stem, _)| stem);
        let mime = format!("{}{}", format.mime_start(), self.voice_note().unwrap_or_default().as_millis());
        Self { name: format!("{stem}.{}", format.extension()), mime, bytes }
    }

    /// How long it plays, if it is a voice note that was converted to `format`.
    pub fn voice_note_in(&self, format: VoiceFormat) -> Option<Duration> {
        self.mime.strip_prefix(format.mime_start())?.parse().ok().map(Duration::from_millis)
    }
}

/// Each Ogg page says how many samples there are up to its end, or -1 if no packet ends on it (RFC 7845, section 4).
fn samples(mut ogg: &[u8]) -> u64 {
    let mut samples = 0;
    while let Some((header, rest)) = ogg.split_at_checked(27).filter(|(header, _)| header.starts_with(b"OggS"))
        && let Some((sizes, rest)) = rest.split_at_checked(header[26].into())
    {
        let position = header[6..].first_chunk().map(|bytes| i64::from_le_bytes(*bytes));
        samples = position.and_then(|position| position.try_into().ok()).unwrap_or(samples);
        ogg = rest.get(sizes.iter().copied().map(usize::from).sum()..).unwrap_or_default();
    }
    samples
}
