//! The prompt's keys: Emacs's, with those that the chat adds. A key that asks something of the
//! chat leaves a [`Request`] and makes the editor return.

use std::path::PathBuf;

use crossterm::event::Event;
use reedline::{
    EditCommand, EditMode, Emacs, KeyCode, KeyModifiers, PromptEditMode, ReedlineEvent,
    ReedlineRawEvent,
};

use super::editor::Shared;
use super::{attach, menu};

/// What a key asks of the chat.
pub enum Request {
    Unfold,
    NextMode,
    Clipboard,
    /// A picture's path was pasted, as this text.
    Attach(PathBuf, String),
}

pub struct Keys {
    emacs: Emacs,
    shared: Shared,
    after_backslash: bool,
}

impl Keys {
    pub fn new(shared: Shared) -> Self {
        Self { emacs: Emacs::default(), shared, after_backslash: false }
    }

    fn ask(&self, request: Request) -> ReedlineEvent {
        // After Ctrl-C the editor starts afresh, under whatever has been printed.
        let event = match request {
            Request::Unfold => ReedlineEvent::CtrlC,
            _ => ReedlineEvent::ExecuteHostCommand(String::new()),
        };
        self.shared.lock().request = Some(request);
        event
    }
}

impl EditMode for Keys {
    fn parse_event(&mut self, event: ReedlineRawEvent) -> ReedlineEvent {
        use ReedlineEvent::{Edit, Menu, MenuAccept, MenuDown, Multiple, UntilFound};
        let event = Event::from(event);
        let key = event.as_key_event().map(|key| (key.modifiers, key.code));
        let is_backslash = matches!(key, Some((_, KeyCode::Char('\\'))));
        let after_backslash = std::mem::replace(&mut self.after_backslash, is_backslash);
        if let Event::Paste(text) = &event
            && let Some(path) = attach::pasted_picture(text)
        {
            return self.ask(Request::Attach(path, text.clone()));
        }
        let usual = ReedlineRawEvent::try_from(event);
        let usual = usual.map_or(ReedlineEvent::None, |event| self.emacs.parse_event(event));
        let complete = || Menu(menu::NAME.into());
        let Some(key) = key else { return usual };
        if usual != ReedlineEvent::CtrlC {
            self.shared.lock().hint = None;
        }
        match key {
            (KeyModifiers::NONE, KeyCode::Enter) if after_backslash => {
                Edit(vec![EditCommand::Backspace, EditCommand::InsertNewline])
            }
            (KeyModifiers::ALT | KeyModifiers::SHIFT, KeyCode::Enter)
            | (KeyModifiers::CONTROL, KeyCode::Char('j')) => Edit(vec![EditCommand::InsertNewline]),
            (KeyModifiers::CONTROL, KeyCode::Char('o')) => self.ask(Request::Unfold),
            (KeyModifiers::CONTROL, KeyCode::Char('v')) => self.ask(Request::Clipboard),
            (_, KeyCode::BackTab) => self.ask(Request::NextMode),
            (_, KeyCode::Tab) => Multiple(vec![UntilFound(vec![MenuAccept, MenuDown]), complete()]),
            (_, KeyCode::Char('@' | '/') | KeyCode::Backspace) => {
                // A search of the history passes over `Multiple`.
                UntilFound(vec![Multiple(vec![usual.clone(), complete()]), usual])
            }
            (KeyModifiers::NONE, KeyCode::Left) => ReedlineEvent::Left,
            (KeyModifiers::NONE, KeyCode::Right) => ReedlineEvent::Right,
            _ => usual,
        }
    }

    fn edit_mode(&self) -> PromptEditMode {
        self.emacs.edit_mode()
    }
}
