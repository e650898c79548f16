//! The long connection's one Protocol Buffers message, `pbbp2.Frame`.

use std::time::Duration;

const SEQUENCE: u64 = 1;
const LOG: u64 = 2;
const SERVICE: u64 = 3;
const METHOD: u64 = 4;
const HEADER: u64 = 5;
const PAYLOAD: u64 = 8;
/// The fields of a header.
const KEY: u64 = 1;
const VALUE: u64 = 2;

enum Field {
    Number(u64),
    Bytes(Vec<u8>),
}

/// Every field is kept, since an acknowledgement repeats them.
pub struct Frame(Vec<(u64, Field)>);

impl Frame {
    pub fn ping(service: u64) -> Vec<u8> {
        let numbers = [(SEQUENCE, 0), (LOG, 0), (SERVICE, service), (METHOD, 0)];
        let numbers = numbers.into_iter().map(|(field, number)| (field, Field::Number(number)));
        Self(numbers.chain([header("type", "ping")]).collect()).encode()
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !bytes.is_empty() {
            let tag = read_number(&mut bytes)?;
            let field = match tag & 7 {
                0 => Field::Number(read_number(&mut bytes)?),
                2 => {
                    let length = usize::try_from(read_number(&mut bytes)?).ok()?;
                    Field::Bytes(bytes.split_off(..length)?.into())
                }
                _ => return None,
            };
            fields.push((tag >> 3, field));
        }
        Some(Self(fields))
    }

    pub fn header(&self, key: &str) -> Option<String> {
        let mut headers = self.bytes(HEADER).filter_map(Self::decode);
        let header = headers.find(|header| header.bytes(KEY).next() == Some(key.as_bytes()))?;
        let value = header.bytes(VALUE).next()?;
        String::from_utf8(value.into()).ok()
    }

    pub fn payload(&self) -> &[u8] {
        self.bytes(PAYLOAD).next().unwrap_or_default()
    }

    pub fn acknowledgement(mut self, took: Duration, payload: String) -> Vec<u8> {
        self.0.retain(|(number, _)| *number != PAYLOAD);
        self.0.extend([header("biz_rt", &took.as_millis().to_string()), (PAYLOAD, Field::Bytes(payload.into()))]);
        self.0.sort_by_key(|(number, _)| *number);
        self.encode()
    }

    fn bytes(&self, wanted: u64) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter_map(move |(number, field)| match field {
            Field::Bytes(bytes) if *number == wanted => Some(bytes.as_slice()),
            _ => None,
        })
    }

    fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for (number, field) in &self.0 {
            let (kind, value, bytes) = match field {
                Field::Number(value) => (0, *value, &[][..]),
                Field::Bytes(bytes) => (2, bytes.len() as u64, &bytes[..]),
            };
            write_number(&mut out, (number << 3) | kind);
            write_number(&mut out, value);
            out.extend(bytes);
        }
        out
    }
}

fn header(key: &str, value: &str) -> (u64, Field) {
    (HEADER, Field::Bytes(Frame(vec![(KEY, Field::Bytes(key.into())), (VALUE, Field::Bytes(value.into()))]).encode()))
}

fn read_number(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |number, byte| (number << 7) | u64::from(byte & 0x7f)))
}

fn write_number(out: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}
