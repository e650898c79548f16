//! Writes Protocol Buffers. Three requests that are never read back need no generated code.

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;

#[derive(Default)]
pub struct Message(pub Vec<u8>);

impl Message {
    pub fn number(self, field: u64, value: u64) -> Self {
        self.varint(field << 3 | VARINT).varint(value)
    }

    pub fn fixed(self, field: u64, value: u64) -> Self {
        self.varint(field << 3 | FIXED_64).raw(&value.to_le_bytes())
    }

    pub fn double(self, field: u64, value: f64) -> Self {
        self.fixed(field, value.to_bits())
    }

    pub fn bytes(self, field: u64, value: impl AsRef<[u8]>) -> Self {
        let value = value.as_ref();
        self.varint(field << 3 | DELIMITED).varint(value.len() as u64).raw(value)
    }

    pub fn packed(self, field: u64, values: impl IntoIterator<Item = u64>) -> Self {
        self.bytes(field, values.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    }

    pub fn one(self, field: u64, message: Self) -> Self {
        self.bytes(field, message.0)
    }

    pub fn each(self, field: u64, messages: impl IntoIterator<Item = Self>) -> Self {
        messages.into_iter().fold(self, |whole, message| whole.one(field, message))
    }

    fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.raw(&[value as u8])
    }

    fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }
}
