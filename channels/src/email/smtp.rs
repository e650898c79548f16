//! Submits one mail over one connection.

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpStream,
};
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::{
    Error, ErrorKind,
    mail::{Server, is_loopback},
    tls,
    web::patiently,
};

const LONGEST_REPLY: u64 = 64 << 10;
const HELLO: &str = "EHLO [127.0.0.1]";

struct Dialogue<S>(BufReader<S>);

/// Signs in, and leaves.
pub async fn check(server: &Server) -> Result<(), Error> {
    patiently(sign_in(server)).await?.leave().await;
    Ok(())
}

/// No line of `mail` starts with a dot.
pub async fn send(server: &Server, from: &str, to: &str, mail: &str) -> Result<(), Error> {
    let mut dialogue = sign_in(server).await.map_err(Error::passing)?;
    for command in [format!("MAIL FROM:<{from}>"), format!("RCPT TO:<{to}>"), "DATA".into()] {
        dialogue.say(&command).await.map_err(Error::repeatable)?;
    }
    dialogue.say(&format!("{mail}.")).await?;
    dialogue.leave().await;
    Ok(())
}

async fn sign_in(server: &Server) -> Result<Dialogue<Either<TlsStream<TcpStream>, TcpStream>>, Error> {
    let (mut dialogue, offers) = greet(server).await.map_err(Error::repeatable)?;
    let offered = |wanted: &str| {
        let lines = offers.lines().filter(|line| line.starts_with("AUTH"));
        lines.flat_map(|line| line.split([' ', '='])).any(|word| word == wanted)
    };
    let (user, password, base64) =
        (&server.user, server.password.expose_secret(), |it: &str| BASE64_STANDARD.encode(it));
    let lines = match (offered("PLAIN"), offered("LOGIN")) {
        (true, _) => vec![format!("AUTH PLAIN {}", base64(&format!("\0{user}\0{password}")))],
        (_, true) => vec!["AUTH LOGIN".into(), base64(user), base64(password)],
        _ if is_loopback(&server.host) => Vec::new(),
        _ => return Err(Error::permanent("the SMTP server takes no password; check smtp.host and smtp.port")),
    };
    for line in lines {
        dialogue.say(&line).await.map_err(|error| match error.kind {
            // The answer may repeat the line, which holds the password.
            ErrorKind::Permanent => Error::new(ErrorKind::Revoked, "the SMTP server refused `user` and `password`"),
            _ => Error::passing("the SMTP server cannot check the password now"),
        })?;
    }
    Ok(dialogue)
}

/// Returns what the server offers, in upper case.
async fn greet(server: &Server) -> Result<(Dialogue<Either<TlsStream<TcpStream>, TcpStream>>, String), Error> {
    let mut tcp = server.connect().await?;
    if !server.is_secure {
        let mut plain = Dialogue(BufReader::new(tcp));
        plain.hear().await?;
        let offers = plain.say(HELLO).await?.to_ascii_uppercase();
        if !offers.lines().any(|line| line == "STARTTLS") {
            let refusal = || Error::permanent("the SMTP server offers no STARTTLS, so it gets no password");
            let local = (Dialogue(BufReader::new(Either::Right(plain.0.into_inner()))), offers);
            return is_loopback(&server.host).then_some(local).ok_or_else(refusal);
        }
        plain.say("STARTTLS").await?;
        // Whatever else came unencrypted goes with the buffer.
        tcp = plain.0.into_inner();
    }
    let secured = tls::secure(tcp, &server.host, server.ca_file.as_deref()).await?;
    let mut dialogue = Dialogue(BufReader::new(Either::Left(secured)));
    if server.is_secure {
        dialogue.hear().await?;
    }
    let offers = dialogue.say(HELLO).await?.to_ascii_uppercase();
    Ok((dialogue, offers))
}

impl<S: AsyncRead + AsyncWrite + Unpin> Dialogue<S> {
    async fn say(&mut self, line: &str) -> Result<String, Error> {
        self.0.write_all(format!("{line}\r\n").as_bytes()).await.map_err(broken)?;
        self.0.flush().await.map_err(broken)?;
        self.hear().await
    }

    /// The lines of a positive reply, without their code.
    async fn hear(&mut self) -> Result<String, Error> {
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
    async fn leave(mut self) {
        let _ = self.0.write_all(b"QUIT\r\n").await;
        let _ = self.0.shutdown().await;
    }
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::unconfirmed(format_args!("the connection to the SMTP server broke: {cause}"))
}
