//! The agent's two front ends in a terminal. Each takes a [`Launch`].
//!
//! [`chat()`] talks with a person. An `Editor` reads the next message; during a turn the `Console`
//! reads keys and asks for approval, and a `View` turns the harness's events into `Line`s on the
//! `Screen`. [`headless::run`] answers one prompt, for scripts.

mod attach;
mod card;
mod chat;
mod choice;
mod console;
mod diff;
mod editor;
mod fold;
pub mod headless;
mod index;
mod jobs;
mod keys;
mod last_model;
mod line;
mod markdown;
mod menu;
mod picture;
mod screen;
mod slash;
mod status;
mod step;
mod termination;
mod undo;
mod view;

use toolbay_harness::{Agent, Mode, Start};

pub use self::chat::{chat, chat_about};
pub use self::last_model::last_model;

/// What a front end runs.
pub struct Launch {
    /// The agent.
    pub agent: Agent,
    /// How its conversations begin. The front end adds the approver and the event listener.
    pub start: Start,
    /// The id of a saved conversation to go on with.
    pub resume: Option<String>,
    /// The permission mode, which wins over that of a resumed conversation.
    pub mode: Option<Mode>,
    /// The command line that resumes the conversation with this id.
    pub resume_hint: fn(&str) -> String,
}

/// Why a front end could not go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The agent failed, or the input cannot be used.
    #[error(transparent)]
    Agent(#[from] toolbay_harness::Error),
    /// Anything else, such as a lost terminal.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}
