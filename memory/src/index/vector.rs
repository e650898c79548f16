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
        let square =
            (parts.len() <= MAX_DIMENSIONS).then(|| dot(&widen(&parts), &parts)).filter(|square| *square > 0)?;
        Some(Self { parts, inverse_length: (square as f32).sqrt().recip() })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.parts.iter().map(|part| part.cast_unsigned()).collect()
    }

    pub fn dimensions(&self) -> usize {
        self.parts.len()
    }

    /// A function that gives the cosine with this one, for many others.
    pub fn cosine(&self) -> impl Fn(&Self) -> f32 {
        let wide = widen(&self.parts);
        move |other| dot(&wide, &other.parts) as f32 * self.inverse_length * other.inverse_length
    }
}

fn widen(parts: &[i8]) -> Vec<i16> {
    parts.iter().map(|part| i16::from(*part)).collect()
}

/// With one side at 16 bits and in blocks of this size, it compiles to multiply-and-add instructions. That is over
/// twice as fast on x86-64 as bytes on both sides.
fn dot(left: &[i16], right: &[i8]) -> i32 {
    fn plain(left: &[i16], right: &[i8]) -> i32 {
        left.iter().zip(right).map(|(a, b)| i32::from(*a) * i32::from(*b)).sum()
    }
    let ((left_blocks, left_rest), (right_blocks, right_rest)) = (left.as_chunks::<32>(), right.as_chunks::<32>());
    let blocks = left_blocks.iter().zip(right_blocks).map(|(left, right)| plain(left, right));
    blocks.sum::<i32>() + plain(left_rest, right_rest)
}
