//! The chat's loop: read a message, run it, and again. It writes in the terminal's own scrollback.
//!
//! It reaches the project only through the conversation's workspace, and the terminal only through
//! [`Line`]. Off a terminal, each line of input is a message and the output is plain.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader, Stdin};
use toolbay_harness::{CancellationToken, Conversation, Error, Start, Stop, mention};

use crate::console::Console;
use crate::editor::{Editor, ReadOutcome};
use crate::keys::KeyRequest;
use crate::line::{Line, PLAIN};
use crate::{Launch, attach, last_model, slash, status, termination};
use toolbay_terminal::{BOLD, DIM, YELLOW};

/// The most that a message may have.
const MAX_LINE_BYTES: u64 = 4 << 20;

type CheckResume = dyn Fn(&str) -> Result<(), Error>;

pub(crate) struct Chat {
    launch: Launch,
    check_resume: Box<CheckResume>,
    pub conversation: Conversation,
    pub console: Console,
    pub leaving: bool,
}

/// Chats until the user leaves. `check_resume` may refuse the id that `/resume` is given.
/// Returns false if the messages came from a pipe and one of them failed.
pub async fn chat(
    launch: Launch,
    check_resume: impl Fn(&str) -> Result<(), Error> + 'static,
) -> Result<bool, crate::Error> {
    chat_about(None, launch, check_resume).await
}

/// Like [`chat()`], with a first message as if the user had typed it.
pub async fn chat_about(
    first_message: Option<String>,
    mut launch: Launch,
    check_resume: impl Fn(&str) -> Result<(), Error> + 'static,
) -> Result<bool, crate::Error> {
    let mut console = Console::open()?;
    let terminal = console.view.screen.terminal().cloned();
    termination::exit_on_signal(console.ending.clone(), terminal, launch.start.given_workspace())?;
    console.queued.extend(first_message);
    launch.start = console.connect(launch.start);
    let first = launch.resume.iter().fold(launch.start.clone(), Start::resume);
    let mut conversation = launch.agent.start(first).await?;
    launch.mode.into_iter().try_for_each(|mode| conversation.set_mode(mode))?;
    let root = match conversation.workspace() {
        Some((workspace, _)) => workspace.describe().await.map_err(io::Error::other)?.root,
        None => String::new(),
    };
    let check_resume = Box::new(check_resume);
    let mut chat = Chat { launch, check_resume, conversation, console, leaving: false };
    chat.remember_model();
    let ended = match chat.console.view.screen.terminal() {
        Some(_) => chat.at_terminal(&root).await,
        None => chat.over_pipe().await,
    };
    drop(chat.console);
    chat.conversation.close().await;
    ended
}

impl Chat {
    async fn at_terminal(&mut self, root: &str) -> Result<bool, crate::Error> {
        let (name, view) = (&self.launch.agent.config().name, &mut self.console.view);
        let place = if root.is_empty() { String::new() } else { format!(" in {root}") };
        view.screen.put(&Line::new(BOLD, name).and(PLAIN, place));
        view.screen.put(&Line::new(DIM, "/help for commands and keys · @ to mention a file"));
        let editor =
            Editor::new(self.launch.agent.places().state.as_deref(), view.screen.has_colour());
        self.show_conversation_start();
        while !self.leaving {
            let message = match self.console.queued.pop_front() {
                Some(message) => {
                    self.console.view.echo(&message);
                    message
                }
                None => match self.prompt(&editor).await? {
                    Some(message) => message,
                    None => break,
                },
            };
            self.handle_message(&message).await;
        }
        let config = self.launch.agent.config();
        let is_saved = config.transcripts && self.launch.agent.places().state.is_some();
        if is_saved && !self.conversation.messages().is_empty() {
            let command = (self.launch.resume_hint)(self.conversation.id());
            self.console.view.screen.gap();
            self.console.view.screen.put_whole(&Line::new(DIM, "To go on: ").and(PLAIN, command));
        }
        Ok(true)
    }

    /// The next message, or `None` if the user leaves.
    async fn prompt(&mut self, editor: &Editor) -> io::Result<Option<String>> {
        editor.index.invalidate(self.conversation.workspace());
        let commands = slash::all(&self.conversation).into_iter();
        editor.shared.lock().commands = commands.map(|[name, _, about]| (name, about)).collect();
        self.console.view.screen.gap();
        loop {
            self.console.view.screen.draw(&[]);
            editor.shared.lock().status = status::summary(&self.conversation);
            let typed = editor.read(std::mem::take(&mut self.console.draft)).await?;
            let (view, leave) = (&mut self.console.view, "Press ctrl-c again to leave.");
            let hint = match typed {
                ReadOutcome::Message(message) if message.is_empty() => {
                    view.screen.erase_prompt();
                    None
                }
                ReadOutcome::Message(message) => {
                    view.screen.note_typed_line();
                    return Ok(Some(message));
                }
                ReadOutcome::Cleared(true) => None,
                ReadOutcome::Cleared(false)
                    if editor.shared.lock().hint.as_deref() != Some(leave) =>
                {
                    view.screen.erase_prompt();
                    Some(leave.into())
                }
                ReadOutcome::Cleared(false) | ReadOutcome::End => {
                    view.screen.erase_prompt();
                    return Ok(None);
                }
                ReadOutcome::Unfold(text) => {
                    if text.is_empty() {
                        view.screen.erase_prompt()
                    } else {
                        view.screen.note_typed_line()
                    }
                    self.console.draft = text;
                    let found = view.folds.unfold(None, &mut view.screen);
                    (!found).then(|| "Nothing has been shortened.".into())
                }
                ReadOutcome::KeyRequest(request) => self.handle_key_request(request).await.err(),
            };
            editor.shared.lock().hint = hint;
        }
    }

    /// Does what a key asked for, while the prompt stays on the screen.
    async fn handle_key_request(&mut self, request: KeyRequest) -> Result<(), String> {
        let saved_path = match request {
            KeyRequest::Unfold => return Ok(()),
            KeyRequest::NextMode => {
                let mode = slash::mode_after(self.conversation.mode());
                self.conversation.set_mode(mode).map_err(|error| error.to_string())?;
                self.console.skip_mode_changes();
                return Ok(());
            }
            KeyRequest::Clipboard => attach::clipboard(&self.conversation).await?,
            KeyRequest::Attach(path, text) => {
                self.console.draft = text;
                attach::file(&self.conversation, &path).await?
            }
        };
        self.console.draft = format!("{} ", mention::write(&saved_path));
        Ok(())
    }

    /// Takes each line of input as a message. Returns whether all of them succeeded.
    async fn over_pipe(&mut self) -> Result<bool, crate::Error> {
        let (mut input, mut all_succeeded) = (BufReader::new(tokio::io::stdin()), true);
        self.show_conversation_start();
        while !self.leaving && !self.console.view.screen.is_output_closed() {
            let line = match self.console.queued.pop_front() {
                Some(first) => Some(first),
                None => tokio::select! {
                    line = read_line(&mut input) => line?,
                    _ = self.console.interrupts.recv() => None,
                },
            };
            let Some(line) = line else { break };
            if !line.trim().is_empty() {
                // What /attach has left goes with the next message that is no command.
                let attached = match slash::is_command(&line) {
                    false => std::mem::take(&mut self.console.draft),
                    true => String::new(),
                };
                let message = attached + line.trim_end();
                self.console.view.echo(&message);
                all_succeeded &= self.handle_message(&message).await;
            }
            self.console.view.screen.draw(&[]);
        }
        Ok(all_succeeded)
    }

    /// Acts on a message or a command. Returns whether that went well.
    async fn handle_message(&mut self, message: &str) -> bool {
        let done = match slash::parse(message) {
            _ if message.trim().is_empty() => return true,
            Some((name, rest)) => self.command(name, rest).await,
            None => None,
        };
        // Lines from a pipe may be a log or a mail, so only a person's can run a command.
        let is_typed = self.console.view.screen.terminal().is_some();
        let done = match (done, message.strip_prefix('!').filter(|_| is_typed)) {
            (Some(done), _) => done.map(|()| true),
            (None, Some(line)) => self.run_line(line).await.map_err(Into::into),
            (None, None) => self.turn(message).await.map_err(Into::into),
        };
        done.inspect_err(|problem| self.console.view.show_error(problem)).unwrap_or(false)
    }

    /// Returns whether the agent finished its work.
    async fn turn(&mut self, message: &str) -> Result<bool, Error> {
        let (cancel, conversation) = (CancellationToken::new(), &mut self.conversation);
        let turn = async {
            let input = match slash::parse(message) {
                None => mention::input(message),
                Some((name, _)) => {
                    conversation.expand(message, &cancel).await?.ok_or_else(|| {
                        Error::Input(format!("There is no command /{name}; /help lists them."))
                    })?
                }
            };
            conversation.send(input, &cancel).await
        };
        self.console.view.screen.gap();
        let outcome = self.console.watch(&cancel, turn).await;
        let reason = match outcome {
            Ok(outcome) if outcome.stop == Stop::Done => return Ok(true),
            _ if cancel.is_cancelled() => "Stopped.".into(),
            outcome => outcome?.reason.unwrap_or_default(),
        };
        self.console.view.say(YELLOW, &reason);
        Ok(false)
    }

    /// Changes to the saved conversation with this id, or to a new one. If that fails, this stays.
    pub async fn switch(&mut self, id: Option<&str>) -> Result<(), Error> {
        id.into_iter().try_for_each(&self.check_resume)?;
        let (places, caller) = (self.launch.agent.places(), self.conversation.caller());
        let model = id.map(|id| places.model(caller, id)).transpose()?.flatten();
        let start = id.into_iter().fold(self.launch.start.clone(), Start::resume);
        let mut next = self.launch.agent.start(start).await?;
        if let Some(Err(error)) = model.map(|name| next.set_model(&name)) {
            self.console.view.say(YELLOW, &format!("It goes on with another model: {error}."));
        }
        if id.is_none() {
            // A new conversation keeps the mode, so that it never allows more than the last did.
            self.conversation.mode().into_iter().try_for_each(|mode| next.set_mode(mode))?;
            if next.model().name != self.conversation.model().name {
                next.set_model(&self.conversation.model().name)?;
            }
        }
        std::mem::replace(&mut self.conversation, next).close().await;
        let news = id.map_or("This is a new conversation.".into(), |id| format!("Resumed {id}."));
        self.console.view.say(DIM, &news);
        self.show_conversation_start();
        Ok(())
    }

    pub fn remember_model(&self) {
        last_model::remember(&self.conversation, self.launch.agent.places());
    }

    fn show_conversation_start(&mut self) {
        self.console.controls = self.conversation.controls();
        self.console.skip_mode_changes();
        let (conversation, view) = (&self.conversation, &mut self.console.view);
        view.spent = conversation.spent();
        conversation.notes().iter().for_each(|note| view.say(YELLOW, note));
        view.recap(&conversation.messages(), &conversation.todos());
    }
}

async fn read_line(input: &mut BufReader<Stdin>) -> Result<Option<String>, crate::Error> {
    let mut line = Vec::new();
    match input.take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).await? as u64 {
        0 => Ok(None),
        1..=MAX_LINE_BYTES => Ok(Some(String::from_utf8_lossy(&line).into_owned())),
        _ => Err(Error::Input(
            "a line of input is over 4 MiB; put it in a file and mention that".into(),
        ))?,
    }
}
