//! Small files of each kind.

use std::path::PathBuf;

use openclaw_tests::{Ran, Scene, peers};
use tokio::process::Command;

pub const PNG: &[u8] = b"\x89PNG\r\n\x1a\n a picture";
pub const MP3: &[u8] = b"ID3\x04\0\0 a recording";
pub const WAV: &[u8] = b"RIFF\0\0\0\0WAVEfmt a recording";
pub const MP4: &[u8] = b"\0\0\0\x18ftypisom a film";

/// The pages of an Ogg Opus file that plays for two seconds, without their checksums.
pub fn opus() -> Vec<u8> {
    let page = |samples: u64, packet: &[u8]| {
        [&b"OggS\0\0"[..], &samples.to_le_bytes(), &[0; 12], &[1, packet.len() as u8], packet].concat()
    };
    [page(0, b"OpusHead"), page(96_000, b"sound")].concat()
}

/// One page for each line.
pub fn pdf(lines: &[&str]) -> Vec<u8> {
    let kids: String = (0..lines.len()).map(|page| format!("{} 0 R ", 4 + 2 * page)).collect();
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} /MediaBox [0 0 300 100] >>", lines.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".to_owned(),
    ];
    for line in lines {
        let (stream, next) = (format!("BT /F1 12 Tf 10 50 Td ({line}) Tj ET"), objects.len() + 2);
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /Resources << /Font << /F1 3 0 R >> >> /Contents {next} 0 R >>"
        ));
        objects.push(format!("<< /Length {} >>\nstream\n{stream}\nendstream", stream.len()));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n").into()
}

/// A program of the system, where the product will find it too.
pub fn program(name: &str) -> Option<PathBuf> {
    peers::installed(name, PathBuf::from("/usr/bin").join(name))
}

/// What ffmpeg writes to a file of that name.
pub async fn ffmpeg(scene: &Scene, arguments: &str, name: &str) -> Vec<u8> {
    let mut command = Command::new("ffmpeg");
    command.current_dir(&scene.root).args(["-nostdin", "-v", "error", "-y"]).args(arguments.split(' ')).arg(name);
    Ran::of(&mut command).await.ok();
    std::fs::read(scene.root.join(name)).unwrap()
}
