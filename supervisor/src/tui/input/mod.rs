//! What each key does.

pub mod commands;
pub mod editor;
pub mod history;
pub mod picker;

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseEventKind};

use self::editor::Motion;
use self::picker::Subject;
use super::state::Chat;
use crate::approvals::Answer;

const WHEEL_ROWS: isize = 3;
const PICKER_PAGE: isize = 10;
const MAX_FILTER_CHARS: usize = 200;
const LEAVE_HINT: &str = "Press Ctrl+C again to leave.";
const NONE: KeyModifiers = KeyModifiers::NONE;
const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
const ALT: KeyModifiers = KeyModifiers::ALT;

/// What only the owner of the terminal can do.
pub enum Wish {
    Leave,
    Suspend,
}

impl Chat {
    pub fn feel(&mut self, event: Event) -> Option<Wish> {
        if self.editor.text().is_empty() {
            self.question_at_draft.clone_from(&self.question_in_view);
        }
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => return self.press(key),
            Event::Paste(text) => self.write(&text.replace("\r\n", "\n").replace('\r', "\n")),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollUp => self.scroll_by(-WHEEL_ROWS),
            Event::Mouse(mouse) if mouse.kind == MouseEventKind::ScrollDown => self.scroll_by(WHEEL_ROWS),
            _ => {}
        }
        None
    }

    fn press(&mut self, key: KeyEvent) -> Option<Wish> {
        let may_leave = self.hint.take().is_some_and(|hint| hint == LEAVE_HINT);
        let is_empty = self.editor.text().is_empty();
        match (key.code, key.modifiers) {
            (KeyCode::Char('z'), CONTROL) => return Some(Wish::Suspend),
            (KeyCode::Char('p'), CONTROL) => self.offer(Subject::Session),
            (KeyCode::Char('g'), CONTROL) => self.offer(Subject::Agent),
            (KeyCode::Char('l'), CONTROL) => self.offer(Subject::Model),
            (KeyCode::Char('o'), CONTROL) => self.look.unfolds_tools ^= true,
            (KeyCode::Char('t'), CONTROL) => self.look.shows_thoughts ^= true,
            (KeyCode::Char(c), NONE | KeyModifiers::SHIFT) => self.write(c.encode_utf8(&mut [0; 4])),
            _ if self.picker.is_some() => self.press_in_picker(key),

            (KeyCode::Char('c'), CONTROL) if may_leave => return Some(Wish::Leave),
            (KeyCode::Char('d'), CONTROL) if is_empty => return Some(Wish::Leave),
            (KeyCode::Char('c'), CONTROL) => {
                if !is_empty {
                    self.editor.clear();
                }
                self.history.rewind();
                self.hint = Some(LEAVE_HINT.into());
            }
            (KeyCode::Esc, _) => self.stop(),
            (KeyCode::Enter, NONE) => return if self.editor.continue_line() { None } else { self.submit() },
            (KeyCode::Enter, _) | (KeyCode::Char('j'), CONTROL) => self.write("\n"),
            (KeyCode::Tab, _) => {
                if let Some(whole) = commands::completions(self).first().map(|(name, _)| format!("/{name} ")) {
                    self.editor.replace(whole);
                }
            }
            (KeyCode::PageUp, _) => self.scroll_by(-self.scroll.page()),
            (KeyCode::PageDown, _) => self.scroll_by(self.scroll.page()),
            (KeyCode::Home, held) if is_empty || held == CONTROL => self.scroll_by(isize::MIN),
            (KeyCode::End, held) if is_empty || held == CONTROL => self.scroll.follow(),
            _ => self.edit(key),
        }
        None
    }

    fn edit(&mut self, key: KeyEvent) {
        let editor = &mut self.editor;
        match (key.code, key.modifiers) {
            (KeyCode::Left, CONTROL | ALT) | (KeyCode::Char('b'), ALT) => editor.go(Motion::WordLeft),
            (KeyCode::Right, CONTROL | ALT) | (KeyCode::Char('f'), ALT) => editor.go(Motion::WordRight),
            (KeyCode::Left, _) | (KeyCode::Char('b'), CONTROL) => editor.go(Motion::Left),
            (KeyCode::Right, _) | (KeyCode::Char('f'), CONTROL) => editor.go(Motion::Right),
            (KeyCode::Home, _) | (KeyCode::Char('a'), CONTROL) => editor.go(Motion::LineStart),
            (KeyCode::End, _) | (KeyCode::Char('e'), CONTROL) => editor.go(Motion::LineEnd),
            (KeyCode::Backspace, CONTROL | ALT) | (KeyCode::Char('w'), CONTROL) => editor.delete(Motion::WordLeft),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), CONTROL) => editor.delete(Motion::Left),
            (KeyCode::Delete, _) | (KeyCode::Char('d'), CONTROL) => editor.delete(Motion::Right),
            (KeyCode::Char('d'), ALT) => editor.delete(Motion::WordRight),
            (KeyCode::Char('u'), CONTROL) => editor.delete(Motion::LineStart),
            (KeyCode::Char('k'), CONTROL) => editor.delete(Motion::LineEnd),
            (KeyCode::Char('y'), CONTROL) => editor.put_back(),
            (KeyCode::Up | KeyCode::Down, _) => {
                let is_up = key.code == KeyCode::Up;
                if editor.step(if is_up { -1 } else { 1 }) {
                    return;
                }
                if let Some(text) = if is_up { self.history.older(editor.text()) } else { self.history.newer() } {
                    editor.replace(text);
                }
            }
            _ => {}
        }
    }

    fn press_in_picker(&mut self, key: KeyEvent) {
        let Some(picker) = &mut self.picker else { return };
        match (key.code, key.modifiers) {
            (KeyCode::Esc, _) | (KeyCode::Char('c' | 'd'), CONTROL) => self.picker = None,
            (KeyCode::Up | KeyCode::BackTab, _) => picker.step(-1),
            (KeyCode::Down | KeyCode::Tab, _) => picker.step(1),
            (KeyCode::PageUp, _) => picker.step(-PICKER_PAGE),
            (KeyCode::PageDown, _) => picker.step(PICKER_PAGE),
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), CONTROL) => picker.edit_filter(|it| _ = it.pop()),
            (KeyCode::Char('u' | 'w'), CONTROL) => picker.edit_filter(String::clear),
            (KeyCode::Enter, _) => {
                if let (subject, Some(name)) = (picker.subject, picker.chosen()) {
                    self.picker = None;
                    self.choose(subject, &name);
                }
            }
            _ => {}
        }
    }

    fn write(&mut self, text: &str) {
        if let Some(picker) = &mut self.picker {
            let added = text.chars().filter(|c| !c.is_control());
            picker.edit_filter(|it| *it = it.chars().chain(added).take(MAX_FILTER_CHARS).collect());
        } else if !self.editor.insert(text) {
            let most = editor::MAX_BYTES >> 20;
            self.hint = Some(format!("That is over the limit of {most} MiB. Save it as a file, and name the file."));
        }
    }

    fn submit(&mut self) -> Option<Wish> {
        self.scroll.follow();
        let text = self.editor.replace(String::new());
        let is_asked = self.question().is_some() || self.question_at_draft.is_some();
        let answer = match text.trim().to_lowercase().as_str() {
            "" => return None,
            "y" | "yes" => Some(Answer::AllowOnce),
            "a" => Some(Answer::AllowAlways),
            "n" | "no" => Some(Answer::Deny),
            word => Answer::parse(word),
        };
        if let Some(answer) = answer.filter(|_| is_asked) {
            self.answer(answer);
            return None;
        }
        self.history.add(&text);
        self.enter(&text)
    }
}
