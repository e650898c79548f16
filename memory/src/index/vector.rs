//! An embedding at one byte for each dimension, which moves a cosine by well under a hundredth.

/// Keeps a dot product within 32 bits.
const MAX_DIMENSIONS: usize = 16_384;

#[derive(Clone)]
pub struct Vector {
    parts: Box<[i8]>,
    inverse_length: f32,
}

impl Vector {
    /// `None` if it has no direction.
    pub fn new(values: &[f32]) -> Option<Self> {
        let largest = values.iter().fold(0.0, |largest: f32, value| largest.max(value.abs()));
        Self::of(values.iter().map(|value| (value / largest * 127.0).round() as i8).collect())
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::of(bytes.iter().map(|byte| byte.cast_signed()).collect())
    }

    fn of(parts: Box<[i8]>) -> Option<Self> {
        let square = (parts.len() <= MAX_DIMENSIONS).then(|| dot(&parts, &parts)).filter(|square| *square > 0)?;
        Some(Self { parts, inverse_length: (square as f32).sqrt().recip() })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.parts.iter().map(|part| part.cast_unsigned()).collect()
    }

    pub fn dimensions(&self) -> usize {
        self.parts.len()
    }

    pub fn cosine(&self, other: &Self) -> f32 {
        dot(&self.parts, &other.parts) as f32 * self.inverse_length * other.inverse_length
    }
}

/// In blocks of a fixed size, which the compiler turns into multiply-and-add instructions on every target.
fn dot(left: &[i8], right: &[i8]) -> i32 {
    fn plain(left: &[i8], right: &[i8]) -> i32 {
        left.iter().zip(right).fold(0, |sum, (a, b)| sum.wrapping_add(i32::from(*a) * i32::from(*b)))
    }
    let ((left_blocks, left_rest), (right_blocks, right_rest)) = (left.as_chunks::<64>(), right.as_chunks::<64>());
    let blocks = left_blocks.iter().zip(right_blocks).map(|(left, right)| plain(left, right));
    blocks.fold(plain(left_rest, right_rest), i32::wrapping_add)
}
