//! Writes a mail. All that others wrote goes in encoded, so none of it can end a header or the mail.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Email, LIST, incoming::is_id, smtp, threads};
use crate::{Chat, Done, Error, File, Text, people::mail_address};

/// In the `Message-ID` of all that the bot sends.
pub const OURS: &str = ".openclaw@";
/// In that of a mail outside any thread, so that the replies to it stay outside too.
pub const UNTHREADED: &str = ".chat.openclaw@";
/// Base64 has no `_`.
const BOUNDARY: &str = "=_part";

pub enum Content {
    Text(Text),
    File(File),
}

impl Email {
    pub(super) async fn send(
        &self,
        chat: &Chat,
        key: &str,
        reply_to: Option<String>,
        content: Content,
    ) -> Result<Done, Error> {
        let to = mail_address(chat.id.strip_prefix(LIST).unwrap_or(&chat.id));
        let to = to.ok_or_else(|| Error::permanent(format_args!("{:?} is no mail address", chat.id)))?;
        let thread = match &chat.thread {
            Some(id) => threads::find(&self.threads, &chat.id, id).await?,
            None => None,
        };
        // The same on every attempt, so that a reader's program can tell a second copy.
        let domain = self.address.split_once('@').map_or("", |(_, domain)| domain);
        let id = format!("{key}{}{domain}", if thread.is_some() { OURS } else { UNTHREADED });
        let subject = match (&thread, &content) {
            (Some(thread), _) if thread.subject.to_lowercase().starts_with("re:") => thread.subject.clone(),
            (Some(thread), _) => format!("Re: {}", thread.subject),
            (None, Content::Text(text)) => text.plain.lines().next().unwrap_or_default().chars().take(70).collect(),
            (None, Content::File(file)) => file.name.chars().take(70).collect(),
        };
        let mut mail = format!(
            "From: {}\r\nTo: {to}\r\nSubject: {}\r\nDate: {}\r\nMessage-ID: <{id}>\r\n\
             Auto-Submitted: auto-replied\r\nX-Auto-Response-Suppress: All\r\nMIME-Version: 1.0\r\n",
            self.address,
            encoded_words(&subject),
            chrono::Utc::now().to_rfc2822(),
        );
        let answers = reply_to.filter(|id| is_id(id)).or_else(|| Some(thread.as_ref()?.newest.clone()));
        if let Some(answers) = answers {
            let first = thread.filter(|it| it.first != answers).map(|it| format!(" <{}>\r\n", it.first));
            mail += &format!("In-Reply-To: <{answers}>\r\nReferences:{} <{answers}>\r\n", first.unwrap_or_default());
        }
        mail += &body(content);
        smtp::send(&self.smtp, &self.address, &to, &mail).await.map(|()| Done::Sent { message: id })
    }
}

fn body(content: Content) -> String {
    let text =
        |kind: &str, text: &str| part(&format!("text/{kind}; charset=utf-8"), text.replace('\n', "\r\n").as_bytes());
    let (kind, parts) = match content {
        Content::Text(Text { plain, formatted: None }) => return text("plain", &plain),
        Content::Text(Text { plain, formatted: Some(html) }) => {
            let html = format!("<div style=\"white-space:pre-wrap\">{}</div>", html.replace('\n', "<br>"));
            ("alternative", [text("plain", &plain), text("html", &html)])
        }
        Content::File(File { name, mime, bytes }) => {
            let is_type = mime.contains('/') && mime.bytes().all(|it| it.is_ascii_graphic() || it == b' ');
            let escaped: String =
                name.chars().take(70).collect::<String>().bytes().map(|it| format!("%{it:02X}")).collect();
            let file = part(if is_type { &mime } else { "application/octet-stream" }, &bytes);
            (
                "mixed",
                [
                    text("plain", &name),
                    format!("Content-Disposition: attachment; filename*=utf-8''{escaped}\r\n{file}"),
                ],
            )
        }
    };
    let parts: String = parts.iter().map(|part| format!("--{BOUNDARY}\r\n{part}")).collect();
    format!("Content-Type: multipart/{kind}; boundary=\"{BOUNDARY}\"\r\n\r\n{parts}--{BOUNDARY}--\r\n")
}

fn part(mime: &str, bytes: &[u8]) -> String {
    let lines: String = bytes.chunks(57).map(|line| BASE64_STANDARD.encode(line) + "\r\n").collect();
    format!("Content-Type: {mime}\r\nContent-Transfer-Encoding: base64\r\n\r\n{lines}")
}

/// RFC 2047. Ten characters always fit a line.
fn encoded_words(text: &str) -> String {
    if text.bytes().all(|it| (b' '..=b'~').contains(&it)) && !text.contains("=?") {
        return text.into();
    }
    let letters: Vec<char> = text.chars().filter(|letter| !letter.is_control()).collect();
    let word = |letters: &[char]| format!("=?utf-8?B?{}?=", BASE64_STANDARD.encode(String::from_iter(letters)));
    letters.chunks(10).map(word).collect::<Vec<_>>().join("\r\n ")
}
