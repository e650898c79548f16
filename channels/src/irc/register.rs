//! From a new connection to the end of the server's welcome: capabilities, SASL and a free nick.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::{config::Config, line::Line, link::Link};
use crate::{Error, ErrorKind};

/// `message-tags` brings ids and the mark of a bot; `batch` sets history that is played back apart.
const WANTED: [&str; 4] = ["account-tag", "message-tags", "batch", "server-time"];
const OTHER_NICKS: usize = 9;

#[derive(Default)]
pub struct Welcome {
    pub nick: String,
    pub account_tags: bool,
    pub logged_in: bool,
    /// The user mode that marks a bot.
    pub bot_mode: Option<String>,
}

pub async fn register(link: &mut Link, config: &Config) -> Result<Welcome, Error> {
    let mut hello = vec!["CAP LS 302".to_owned()];
    hello.extend(config.password().await?.map(|password| format!("PASS :{password}")));
    hello.push(format!("NICK {}", config.nick));
    hello.push(format!("USER {} 0 * :{}", config.username(), config.realname()));
    link.write(&hello).await?;

    let (mut welcome, mut requested, mut collisions) = (Welcome::default(), Vec::new(), 0);
    let no_sasl = || Error::passing("the server offers no SASL PLAIN now; if it never does, use `nickserv` for `sasl`");
    loop {
        let line = link.read().await?;
        let answer = match (&*line.command, line.param(1), &config.sasl) {
            ("PING", ..) => {
                link.pong(&line).await?;
                continue;
            }
            ("CAP", "LS", sasl) => {
                for name in WANTED.into_iter().chain(sasl.as_ref().map(|_| "sasl")) {
                    if lists(&line, name) && !requested.contains(&name) {
                        requested.push(name);
                    }
                }
                if line.param(2) == "*" {
                    continue;
                } else if sasl.is_some() && !requested.contains(&"sasl") {
                    return Err(no_sasl());
                }
                vec![if requested.is_empty() { "CAP END".into() } else { format!("CAP REQ :{}", requested.join(" ")) }]
            }
            ("CAP", "ACK", sasl) => {
                welcome.account_tags = lists(&line, "account-tag");
                vec![if sasl.is_some() { "AUTHENTICATE PLAIN" } else { "CAP END" }.into()]
            }
            ("CAP", "NAK", Some(_)) | ("908", ..) => return Err(no_sasl()),
            ("CAP", "NAK", None) => vec!["CAP END".into()],
            ("AUTHENTICATE", _, Some(sasl)) => {
                plain(sasl.username.as_ref().unwrap_or(&config.nick), &sasl.password().await?)
            }
            ("903", ..) => {
                welcome.logged_in = true;
                vec!["CAP END".into()]
            }
            ("902" | "904" | "905" | "906", ..) => {
                let message = format!("{}; check `sasl.username` and `sasl.password`", line.reason());
                return Err(Error::new(ErrorKind::Revoked, message));
            }
            ("432", ..) if collisions == 0 => {
                return Err(Error::permanent(format_args!("the server refuses this `nick`: {}", line.reason())));
            }
            ("432" | "433" | "436" | "437", ..) if collisions < OTHER_NICKS => {
                collisions += 1;
                // Nine characters fit on every server.
                vec![format!("NICK {:.7}_{collisions}", config.nick)]
            }
            ("432" | "433" | "436" | "437", ..) => {
                return Err(Error::new(ErrorKind::Conflict, "the nick and every stand-in are taken; change `nick`"));
            }
            ("001", _, Some(_)) if !welcome.logged_in => return Err(no_sasl()),
            ("001", ..) => {
                welcome.nick = line.param(0).to_owned();
                continue;
            }
            ("005", ..) => {
                let mode = line.params().iter().find_map(|token| token.strip_prefix("BOT="));
                welcome.bot_mode = mode.map(str::to_owned).or(welcome.bot_mode);
                continue;
            }
            // The message of the day has ended, or there is none.
            ("376" | "422", ..) => return Ok(welcome),
            _ => continue,
        };
        link.write(&answer).await?;
    }
}

fn lists(line: &Line, capability: &str) -> bool {
    line.last().split(' ').any(|entry| entry.split('=').next() == Some(capability))
}

/// The credentials go in pieces of 400 bytes, and a shorter one ends them.
fn plain(account: &str, password: &str) -> Vec<String> {
    let encoded = BASE64_STANDARD.encode(format!("\0{account}\0{password}"));
    let pieces = (0..=encoded.len()).step_by(400).map(|at| &encoded[at..encoded.len().min(at + 400)]);
    pieces.map(|piece| format!("AUTHENTICATE {}", if piece.is_empty() { "+" } else { piece })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_credentials_are_sent_in_pieces() {
        assert_eq!(plain("claw", "secret"), ["AUTHENTICATE AGNsYXcAc2VjcmV0"]);
        let exact = plain("claw", &"x".repeat(294));
        assert_eq!((exact.len(), exact[0].len(), &*exact[1]), (2, "AUTHENTICATE ".len() + 400, "AUTHENTICATE +"));
    }
}
