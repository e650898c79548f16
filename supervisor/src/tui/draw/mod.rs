//! The screen: the conversation, and under it a status line, the editor or a picker, and a footer.

mod entries;
mod highlight;
mod markdown;
pub mod text;

pub use entries::Look;
use ratatui::Frame;

use self::text::{ACCENT, BAD, PLAIN, QUIET, Row, STRONG, WARNING, clip, hang, pad, piece, width, wrap};
use super::input::commands;
use super::input::picker::Picker;
use super::state::Chat;
use crate::approvals::{Answer, Card};

const MAX_EDITOR_ROWS: usize = 10;
const MAX_LIST_ROWS: usize = 10;
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const WELCOME: &str =
    "Give the agent a task. Start with ! to run a command yourself, or with / for a list of commands.";

pub fn draw(frame: &mut Frame, chat: &mut Chat, has_colour: bool) {
    let (columns, height) = (usize::from(frame.area().width), usize::from(frame.area().height));
    chat.look.width = columns;
    let rule = vec![piece("─".repeat(columns), QUIET)];

    let (mut panel, (x, y)) = match &chat.picker {
        Some(picker) => pick(picker, columns, MAX_LIST_ROWS.min(height / 2)),
        None => {
            let (lines, (x, y)) = chat.editor.view(columns.saturating_sub(3), MAX_EDITOR_ROWS.min(height / 3));
            let rows = lines.into_iter().map(|line| vec![piece(line, PLAIN)]).collect();
            (hang(piece("› ", ACCENT.bold()), rows), (x + 2, y))
        }
    };
    panel.push(rule.clone());
    let offers = if chat.picker.is_none() { offers(chat, columns, MAX_LIST_ROWS.min(height / 3)) } else { Vec::new() };
    panel.extend(if offers.is_empty() { vec![footer(chat, columns)] } else { offers });

    // An empty row, the status line and a rule lie between the two.
    let room = height.saturating_sub(panel.len() + 3);
    let (mut rows, card_is_cut) = conversation(chat, room);
    rows.resize(room + 1, Row::new());
    rows.extend([clip(&status(chat, card_is_cut), columns), rule]);
    let hidden = (rows.len() + panel.len()).saturating_sub(height).min(rows.len());
    let y = rows.len() - hidden + y;
    for (y, row) in (0..frame.area().height).zip(rows.iter().skip(hidden).chain(&panel)) {
        text::paint(frame.buffer_mut(), y, row, has_colour);
    }
    let within = |at: usize, size: usize| u16::try_from(at.min(size.saturating_sub(1))).unwrap_or_default();
    frame.set_cursor_position((within(x, columns), within(y, height)));
}

/// The rows that are in view, and whether an approval's card has rows that are not.
fn conversation(chat: &mut Chat, room: usize) -> (Vec<Row>, bool) {
    let look = chat.look;
    let mut tail = Vec::new();
    if chat.conversation.is_blank() {
        tail.push(Row::new());
        tail.extend(hang(piece("  ", PLAIN), wrap(&[piece(WELCOME, QUIET)], look.width.saturating_sub(3))));
    }
    for (text, is_accepted) in chat.conversation.waiting() {
        let label = if is_accepted { "queued" } else { "not sent yet" };
        tail.extend([Row::new(), entries::waiting(text, label, look.width)]);
    }
    let card = chat.question().map_or_else(Vec::new, |question| {
        let others = chat.questions.len() - 1;
        let more = if others > 0 { format!("  ({others} more after this)") } else { String::new() };
        entries::card(&question.card, &format!("May this run?{more}"), &chat.session.key, look.width)
    });

    let entries = chat.conversation.entries_mut().map(|entry| entry.rows(look, entries::rows));
    let parts: Vec<&[Row]> = entries.chain([&tail[..], &card]).collect();
    let total = parts.iter().map(|rows| rows.len()).sum();
    let top = chat.scroll.settle(total, room, look);
    let rows = parts.into_iter().flatten().skip(top).take(room).cloned().collect();

    // Its first row is empty.
    let card_top = total - card.len() + 1;
    let is_in_view = room > 0 && card_top < top + room;
    chat.question_in_view = chat.question().filter(|_| is_in_view).map(|question| question.id.clone());
    (rows, !card.is_empty() && (card_top < top || top + room < total))
}

fn status(chat: &Chat, card_is_cut: bool) -> Row {
    if let Some(hint) = &chat.hint {
        return vec![piece(hint, WARNING)];
    }
    if let Some(cause) = &chat.outage {
        return vec![piece("Reconnecting… ", BAD), piece(cause, QUIET)];
    }
    let mut row = Row::new();
    match chat.question() {
        Some(_) if chat.question_in_view.is_none() => return vec![piece("An approval waits below (PgDn)", WARNING)],
        Some(question) => return choices(&question.card, card_is_cut, chat.look.width),
        None => {}
    }
    if let Some(since) = chat.busy_since {
        let elapsed = since.elapsed();
        let frame = SPINNER[(elapsed.as_millis() / super::FRAME.as_millis()) as usize % SPINNER.len()];
        let time = humantime::format_duration(std::time::Duration::from_secs(elapsed.as_secs()));
        row.extend([piece(format!("{frame} Working"), ACCENT), piece(format!(" {time} · Esc stops  "), QUIET)]);
    }
    row.extend(chat.scroll.is_held().then(|| piece("↓ More below (PgDn)", WARNING)));
    row
}

fn choices(card: &Card, is_cut: bool, columns: usize) -> Row {
    let row = |is_brief: bool| {
        let choice = |answer: &Answer| {
            let (key, meaning) = match answer {
                Answer::AllowOnce => ("y", " allow once  "),
                Answer::AllowAlways => ("a", " always  "),
                Answer::Deny => ("n", " deny  "),
            };
            [piece(key, WARNING.bold()), piece(if is_brief { " " } else { meaning }, PLAIN)]
        };
        let warning = is_cut.then(|| piece(if is_brief { "Scroll · " } else { "Scroll for the rest · " }, BAD));
        let choices = card.allowed_decisions.iter().flat_map(choice);
        warning.into_iter().chain(choices).chain([piece("then Enter", QUIET)]).collect::<Row>()
    };
    row(width(&row(false)) > columns)
}

fn footer(chat: &Chat, columns: usize) -> Row {
    let session = &chat.session;
    let tokens = match session.tokens {
        0 => None,
        few @ ..1000 => Some(format!("{few} tokens")),
        some @ ..1_000_000 => Some(format!("{:.1}k tokens", some as f64 / 1e3)),
        many => Some(format!("{:.1}M tokens", many as f64 / 1e6)),
    };
    let facts = [session.label.clone(), session.model.clone(), session.node.clone(), tokens];
    let mut row = vec![piece(format!("  {}", session.key), ACCENT)];
    row.extend(facts.into_iter().flatten().map(|fact| piece(format!(" · {fact}"), QUIET)));
    let help = "/help ";
    match columns.checked_sub(help.len()).filter(|&room| room > width(&row) + 1) {
        Some(room) => [pad(row, room), vec![piece(help, QUIET)]].concat(),
        None => clip(&row, columns),
    }
}

/// The commands that what is typed could become.
fn offers(chat: &Chat, columns: usize, most: usize) -> Vec<Row> {
    let row = |(at, (name, about)): (usize, (&str, &str))| {
        let name = piece(format!("  /{name:12}"), if at == 0 { ACCENT } else { PLAIN });
        clip(&[name, piece(about, QUIET)], columns)
    };
    commands::completions(chat).into_iter().take(most).enumerate().map(row).collect()
}

fn pick(picker: &Picker, columns: usize, most: usize) -> (Vec<Row>, (usize, usize)) {
    let head = vec![piece(format!("{}: ", picker.subject.name()), STRONG), piece(&picker.filter, PLAIN)];
    let cursor = (width(&head), 0);
    let mut rows =
        vec![clip(&[head, vec![piece("  type to filter · Enter picks · Esc closes", QUIET)]].concat(), columns)];
    let matches = picker.matches();
    let widest = matches.iter().map(|choice| width(&[piece(&choice.name, PLAIN)])).max().unwrap_or(0);
    let widest = widest.min(columns * 2 / 3);
    let first = (picker.selected + 1).saturating_sub(most);
    for (at, choice) in matches.iter().enumerate().skip(first).take(most) {
        let (mark, style) = if at == picker.selected { ("› ", ACCENT.bold()) } else { ("  ", PLAIN) };
        let name = pad(clip(&[piece(&choice.name, style)], widest), widest + 2);
        rows.push(clip(&[vec![piece(mark, style)], name, vec![piece(&choice.about, QUIET)]].concat(), columns));
    }
    if matches.is_empty() {
        rows.push(vec![piece(if picker.is_loading() { "  Loading…" } else { "  Nothing matches." }, QUIET)]);
    }
    (rows, cursor)
}
