//! As many lines of a file as a model is shown at once.

use std::error::Error;
use std::io::{BufRead, Read};

const DEFAULT_LINES: usize = 2000;
/// With the closing note, this stays under the 100,000 characters that a model is shown.
const MAX_READ_BYTES: usize = 96_000;

/// `offset` counts lines from 1.
pub fn read(mut file: impl BufRead, offset: Option<usize>, limit: Option<usize>) -> Result<String, Box<dyn Error>> {
    let (first, limit) = (offset.unwrap_or(1).max(1), limit.unwrap_or(DEFAULT_LINES));
    if file.fill_buf()?.contains(&0) {
        return Err("it is a binary file; inspect it with a command such as `file` or `od`".into());
    }
    for line in 1..first {
        file.skip_until(b'\n')?;
        if file.fill_buf()?.is_empty() {
            return Err(format!("offset {first} is past its end, at line {line}").into());
        }
    }
    let mut bytes = Vec::new();
    file.take(MAX_READ_BYTES as u64 + 1).read_to_end(&mut bytes)?;

    let (mut lines, mut end) = (0, 0);
    for line in bytes.split_inclusive(|byte| *byte == b'\n').take(limit.max(1)) {
        if end + line.len() > MAX_READ_BYTES {
            break;
        }
        (lines, end) = (lines + 1, end + line.len());
    }
    let next = first + lines.max(1);
    let (shown, note) = match lines {
        _ if end == bytes.len() => (end, String::new()),
        0 => (MAX_READ_BYTES, format!("\n[Line {first} is cut at {MAX_READ_BYTES} bytes. Next: offset={next}.]")),
        _ => (end, format!("\n[Lines {first}-{} are shown. Continue with offset={next}.]", next - 1)),
    };
    Ok(String::from_utf8_lossy(&bytes[..shown]).into_owned() + &note)
}
