//! A binary frame: one byte for its kind, the stream's id in eight, big-endian, and the payload.

use bytes::Bytes;

use super::Violation;

pub type Id = u64;

const MAX_REASON_BYTES: usize = 4096;

#[derive(Clone, Copy)]
pub enum Frame<'a> {
    /// JSON: the stream's name and header.
    Open(&'a [u8]),
    Data(&'a [u8]),
    /// This many more bytes have been read.
    Credit(u32),
    /// The sender writes no more, and still reads.
    End,
    /// The sender neither writes nor reads any more.
    Close,
    /// Like `Close`, because of this failure.
    Reset(&'a [u8]),
}

impl<'a> Frame<'a> {
    pub fn encode(self, id: Id) -> Bytes {
        let credit;
        let (kind, payload): (u8, &[u8]) = match self {
            Self::Open(greeting) => (1, greeting),
            Self::Data(data) => (2, data),
            Self::Credit(bytes) => {
                credit = bytes.to_be_bytes();
                (3, &credit)
            }
            Self::End => (4, &[]),
            Self::Close => (5, &[]),
            Self::Reset(reason) => (6, bounded(reason)),
        };
        [&[kind][..], &id.to_be_bytes(), payload].concat().into()
    }

    pub fn decode(bytes: &'a [u8]) -> Result<(Id, Self), Violation> {
        let (&[kind, id @ ..], payload) = bytes.split_first_chunk::<9>().ok_or(Violation("too short"))?;
        let frame = match kind {
            1 => Self::Open(payload),
            2 => Self::Data(payload),
            3 => Self::Credit(u32::from_be_bytes(payload.try_into().map_err(|_| Violation("malformed credit"))?)),
            4 => Self::End,
            5 => Self::Close,
            6 => Self::Reset(bounded(payload)),
            _ => return Err(Violation("unknown kind")),
        };
        Ok((Id::from_be_bytes(id), frame))
    }
}

/// What a waiting frame is charged, so that tiny writes cannot make very many of them.
pub fn cost(frame: &Bytes) -> usize {
    frame.len().max(256)
}

fn bounded(reason: &[u8]) -> &[u8] {
    &reason[..reason.len().min(MAX_REASON_BYTES)]
}
