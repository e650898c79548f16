//! An approver's answer, whether pressed, typed or given as a reaction. It needs no right to chat, and grants none.

use anyhow::Result;
use openclaw_channels::format::literal;
use openclaw_channels::{Message, Quote, Reaction};
use openclaw_policies::display::escape_bounded;
use openclaw_protocol::WireError;

use super::card_text::{self, CHOICES};
use super::limits::Rate;
use super::receive::Heard;
use crate::approvals::{self, Answer};
use crate::store::cards as copies;

const NOT_AN_APPROVER: &str =
    "You may not approve: that takes an entry in commands.ownerAllowFrom or execApprovals.approvers.";
/// What Telegram shows of a notice, less room for the mark of a cut.
const MAX_NOTICE_CHARS: usize = 160;

/// What became of an answer.
struct Reply {
    text: String,
    counted: bool,
}

pub fn press(heard: &Heard, data: &str) -> Result<String> {
    let Some((id, answer)) = card_text::read_button(data) else {
        return Ok("This button does nothing any more.".into());
    };
    Ok(escape_bounded(&decide(heard, id, answer)?.text, MAX_NOTICE_CHARS))
}

pub fn reaction(heard: &Heard, reaction: &Reaction) -> Result<()> {
    let bare = |emoji: &str| emoji.replace('\u{fe0f}', "");
    let choice = CHOICES.iter().find(|choice| bare(choice.emoji) == bare(&reaction.emoji));
    let Some((choice, copy)) = choice.zip(copies::by_message(heard.tx, &heard.route, &reaction.message)?) else {
        return Ok(());
    };
    let reply = decide(heard, &copy.approval, choice.answer)?;
    if reply.counted || heard.sender.is_bot || heard.rate() != Rate::Within {
        return Ok(());
    }
    crate::delivery::notify(heard.app, heard.tx, &copy.route, literal(&reply.text))
}

/// Whether the message was an answer. Anything else, a "yes" with nothing pending too, is an ordinary message.
pub fn typed(heard: &Heard, message: &Message) -> Result<bool> {
    if !heard.standing.may_approve || !message.attachments.is_empty() {
        return Ok(false);
    }
    let text = message.text.trim();
    let command = text.split_once(char::is_whitespace).filter(|(name, _)| name.eq_ignore_ascii_case("/approve"));
    if let Some((id, answer)) = command.and_then(|(_, words)| Answer::with_id(words)) {
        return answer_aloud(heard, id, answer).map(|()| true);
    }
    let answer = match text.trim_end_matches(['.', '!', '。', '！']).to_lowercase().as_str() {
        "allow" | "允许" => Answer::AllowOnce,
        "deny" | "拒绝" => Answer::Deny,
        _ => return Ok(false),
    };
    match &meant(heard, message.quote.as_ref())?[..] {
        [] => return Ok(false),
        [id] => answer_aloud(heard, id, answer)?,
        several => heard.tell(format!(
            "{} approvals wait here, so say which: `/approve ID allow-once` or `deny`, with one of {}.",
            several.len(),
            literal(&several.join(", "))
        ))?,
    }
    Ok(true)
}

/// The approvals that a bare word could be about.
fn meant(heard: &Heard, quote: Option<&Quote>) -> Result<Vec<String>> {
    let mut pending = copies::pending_in(heard.tx, &heard.route)?;
    // Where threads are the only way to reply, everything in one quotes its first message.
    let only_in_thread = quote.is_some_and(|quote| Some(&quote.id) == heard.route.chat.thread.as_ref());
    if let Some(quote) = quote.filter(|_| !only_in_thread || pending.is_empty()) {
        match copies::by_message(heard.tx, &heard.route, &quote.id)? {
            Some(copy) => pending = vec![copy],
            // A long card has several messages, and a quick reply can overtake the platform's receipt.
            None => pending
                .retain(|copy| quote.from_self && (copy.message.is_none() || quote.text.contains(&copy.approval))),
        }
    }
    Ok(pending.into_iter().map(|copy| copy.approval).collect())
}

fn answer_aloud(heard: &Heard, id: &str, answer: Answer) -> Result<()> {
    let reply = decide(heard, id, answer)?;
    let card_will_say = reply.counted && copies::of(heard.tx, id)?.iter().any(|copy| copy.route == heard.route);
    if card_will_say { Ok(()) } else { heard.tell(literal(&reply.text)) }
}

fn decide(heard: &Heard, id: &str, answer: Answer) -> Result<Reply> {
    if !heard.standing.may_approve {
        tracing::info!("{:?} tried to answer approval {id:?}, and is no approver", heard.who());
        return Ok(Reply { text: NOT_AN_APPROVER.into(), counted: false });
    }
    Ok(match approvals::answer(heard.app, heard.tx, id, answer, &heard.who()) {
        Ok(answered) => Reply { text: answered.to_string(), counted: answered.counted },
        Err(error) => Reply { text: error.downcast::<WireError>()?.message, counted: false },
    })
}
