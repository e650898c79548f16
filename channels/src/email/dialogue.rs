//! SMTP's commands and replies, on any stream.

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::Error;

const LONGEST_REPLY: u64 = 64 << 10;

pub struct Dialogue<S>(pub BufReader<S>);

impl<S: AsyncRead + AsyncWrite + Unpin> Dialogue<S> {
    pub async fn say(&mut self, line: &str) -> Result<String, Error> {
        self.0.write_all(format!("{line}\r\n").as_bytes()).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)?;
        self.hear().await
    }

    /// The lines of a positive reply, without their code.
    pub async fn hear(&mut self) -> Result<String, Error> {
        let (mut reply, mut text) = ((&mut self.0).take(LONGEST_REPLY), String::new());
        loop {
            let mut line = Vec::new();
            reply.read_until(b'\n', &mut line).await.map_err(broken)?;
            let (code, rest) = line.split_at_checked(4).ok_or_else(|| broken("it ended"))?;
            text.extend(String::from_utf8_lossy(rest).chars().filter(|letter| !letter.is_control()).chain(['\n']));
            let refusal =
                || format!("the SMTP server answered {}{}", code.escape_ascii(), text.trim().replace('\n', " "));
            match code {
                [_, _, _, b'-'] => {}
                [b'2' | b'3', ..] => return Ok(text),
                [b'4', ..] => return Err(Error::passing(refusal())),
                [b'5', ..] => return Err(Error::permanent(refusal())),
                _ => return Err(broken("that is not SMTP; check smtp.port and smtp.secure")),
            }
        }
    }

    /// Its answer changes nothing, so it is not waited for.
    pub async fn leave(mut self) {
        let _ = self.0.write_all(b"QUIT\r\n").await;
        let _ = self.0.shutdown().await;
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::unconfirmed(format_args!("the connection to the SMTP server broke: {cause}"))
}
