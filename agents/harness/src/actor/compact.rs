//! Keeps a history inside the window: first old tool outputs are cleared, then all is summarised.
//! Sizes are estimates, corrected by what the provider last counted. If summarising fails, the
//! history stays as it was.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use toolbay_models::{Error as ModelError, Message, Part, Request, Role, StopReason};

use super::calls::Pending;
use super::{Actor, Record};
use crate::hooks::Subject;
use crate::text::{excerpt, is_reminder, reminder};
use crate::{Error, EventKind, Result, lock, prompt, tools};

const BYTES_PER_TOKEN: usize = 4;
/// About what a picture of the largest size that the tools send takes.
const PICTURE_BYTES: usize = 1600 * BYTES_PER_TOKEN;
/// A shorter output is hardly longer than the note that would replace it.
const MIN_CLEARED_BYTES: usize = 400;
/// Each edit of the history costs the cache, so one must gain a tenth of the window.
const MIN_GAIN: f64 = 0.1;
/// How often a history that does not fit is halved for its summary.
const MAX_HALVINGS: usize = 5;
/// How many replies that are no summary are paid for before it is given up.
const MAX_BAD_SUMMARIES: usize = 3;
/// Of each file and skill that comes back.
const MAX_RESTORED_CHARS: usize = 20_000;

fn bytes(part: &Part) -> usize {
    match part {
        Part::Text { text } | Part::Thinking { text } => text.len(),
        Part::ToolCall(call) => call.name.len() + call.arguments.len(),
        Part::ToolResult(result) => result.text.len() + result.pictures.len() * PICTURE_BYTES,
        _ => PICTURE_BYTES,
    }
}

pub(super) fn tokens(messages: &[Message]) -> u64 {
    let parts = messages.iter().flat_map(|message| &message.content);
    parts.map(|part| bytes(part).div_ceil(BYTES_PER_TOKEN) as u64 + 4).sum()
}

pub(super) fn request_tokens(request: &Request) -> u64 {
    let tools =
        request.tools.iter().map(|tool| tool.description.len() + tool.schema.to_string().len());
    ((request.system.len() + tools.sum::<usize>()) / BYTES_PER_TOKEN) as u64
        + tokens(&request.messages)
}

/// The history as plain text in about `chars` characters. Tool outputs are the first to shrink.
fn render(messages: &[Message], chars: usize) -> String {
    let share = (chars / messages.len().max(1)).max(200);
    let line = |role: Role, part: &Part| match part {
        Part::Text { text } => Some(format!("{role:?}: {}", excerpt(text, share.max(chars / 4)))),
        Part::ToolCall(call) => {
            Some(format!("Call of {}: {}", call.name, excerpt(&call.arguments, share)))
        }
        Part::ToolResult(result) => Some(format!("Result: {}", excerpt(&result.text, share))),
        _ => None,
    };
    let lines = messages
        .iter()
        .flat_map(|message| message.content.iter().filter_map(|part| line(message.role, part)));
    excerpt(&lines.collect::<Vec<_>>().join("\n\n"), chars)
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Size,
    Overflow,
    Request,
}

impl Actor {
    pub fn prompt_tokens(&self) -> u64 {
        let fixed =
            request_tokens(&Request::default().system(&self.system).tools(self.definitions()));
        let state = lock(&self.state);
        (fixed + tokens(state.opening.as_slice()) + tokens(&state.messages))
            .saturating_add_signed(state.correction)
    }

    /// Learns from the provider's count of a prompt.
    pub(super) fn calibrate(&self, request: &Request, counted: u64) {
        if counted > 0 {
            lock(&self.state).correction =
                counted.checked_signed_diff(request_tokens(request)).unwrap_or(0);
        }
    }

    /// Shortens the history if it is near the window. Returns whether that took a reply.
    pub(super) async fn make_room(self: &Arc<Self>, cancel: &CancellationToken) -> Result<bool> {
        let Some(compaction) = self.config.compaction else { return Ok(false) };
        let share = |share: f64| (self.window() as f64 * share) as u64;
        let tokens_before = self.prompt_tokens();
        if tokens_before >= share(compaction.clear_at) && self.tool("recall_tool_output").is_some()
        {
            let (places, gain) = self.clearable(compaction.keep_results);
            if gain >= share(MIN_GAIN) {
                self.record(Record::Cleared(places));
                self.emit(EventKind::Compacted {
                    summarized: false,
                    tokens_before,
                    tokens_after: self.prompt_tokens(),
                });
            }
        }
        let grown = {
            let state = lock(&self.state);
            tokens(&state.messages).saturating_sub(state.floor)
        };
        if self.prompt_tokens() < share(compaction.summarize_at) || grown < share(MIN_GAIN) {
            return Ok(false);
        }
        self.summarize(Cause::Size, "", cancel).await
    }

    /// The places of the results that the model has read and may lose, and their tokens.
    fn clearable(&self, keep: usize) -> (Vec<(usize, usize)>, u64) {
        let messages = &lock(&self.state).messages;
        let last_reply =
            messages.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
        let (mut results, mut skills) = (Vec::new(), HashSet::new());
        for (at, message) in messages.iter().enumerate() {
            if message.role == Role::Assistant {
                skills = message
                    .tool_calls()
                    .filter(|call| call.name == "use_skill")
                    .map(|call| &call.id)
                    .collect();
            }
            for (index, part) in message.content.iter().enumerate() {
                if let Part::ToolResult(result) = part {
                    results.push((
                        (at, index),
                        if skills.contains(&result.call_id) { 0 } else { bytes(part) },
                    ));
                }
            }
        }
        results.truncate(results.len().saturating_sub(keep));
        results.retain(|((at, _), bytes)| *at < last_reply && *bytes >= MIN_CLEARED_BYTES);
        let gain = results.iter().map(|(_, bytes)| (bytes / BYTES_PER_TOKEN) as u64).sum();
        (results.into_iter().map(|(place, _)| place).collect(), gain)
    }

    pub(super) async fn summarize_overflow(
        self: &Arc<Self>,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        self.summarize(Cause::Overflow, "", cancel).await
    }

    pub async fn summarize_on_request(
        self: &Arc<Self>,
        focus: &str,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        match self.meter.exhausted() {
            Some(reason) => Err(Error::Input(reason)),
            None => self.summarize(Cause::Request, focus, cancel).await,
        }
    }

    async fn summarize(
        self: &Arc<Self>,
        cause: Cause,
        focus: &str,
        cancel: &CancellationToken,
    ) -> Result<bool> {
        let mut older = lock(&self.state).messages.clone();
        let is_users = |message: &mut Message| {
            message.role == Role::User
                && matches!(message.content.last(), Some(Part::Text { text }) if !is_reminder(text))
        };
        // A message that the model has yet to answer stays as it is.
        let unanswered = older.pop_if(is_users);
        if older.is_empty() {
            return Ok(false);
        }
        let trigger = if cause == Cause::Request { "manual" } else { "auto" };
        let fields = || json!({"trigger": trigger, "custom_instructions": focus});
        let replies = self.hook("PreCompact", Subject::Word(trigger), fields, cancel).await;
        if let Some(reason) = replies.blocked.or(replies.halt) {
            self.notice(format!("A hook stopped the summary: {reason}"));
            return Ok(false);
        }
        self.emit(EventKind::Compacting);
        let tokens_before = self.prompt_tokens();
        let summary = self.write_summary(&older, cause, focus, cancel).await?;
        // An overflow shows that the window may be smaller than it was taken to be.
        let window =
            if cause == Cause::Overflow { self.window().min(tokens_before) } else { self.window() };
        let mut text = format!(
            "The conversation so far has been replaced by your summary of it:\n\n{summary}"
        );
        if unanswered.is_none() {
            let request =
                excerpt(&lock(&self.state).request, (window as usize / 4).min(MAX_RESTORED_CHARS));
            text += &format!("\n\nThe user's latest message was:\n{request}");
        }
        text += &self.restore(window as usize * BYTES_PER_TOKEN / 4, cancel).await;
        self.record(Record::Summary(
            [Message::user(reminder(&text))].into_iter().chain(unanswered).collect(),
        ));
        self.emit(EventKind::Compacted {
            summarized: true,
            tokens_before,
            tokens_after: self.prompt_tokens(),
        });
        Ok(true)
    }

    async fn write_summary(
        &self,
        older: &[Message],
        cause: Cause,
        focus: &str,
        cancel: &CancellationToken,
    ) -> Result<String> {
        let focus = if focus.trim().is_empty() {
            String::new()
        } else {
            format!("\nThe user wants it to dwell on: {focus}")
        };
        let task = format!("{}{focus}", prompt::SUMMARY);
        let mut chars = tokens(older).min(self.window()) as usize * BYTES_PER_TOKEN;
        let message = "the model wrote no summary; try again, or use another model";
        let (mut failure, mut bad) = (ModelError::fatal(None, message), 0);
        for attempt in usize::from(cause == Cause::Overflow)..=MAX_HALVINGS {
            let mut request = self.request();
            if attempt == 0 {
                // The same start as the last request, which is in the cache.
                let opening = lock(&self.state).opening.clone();
                request.messages = opening.into_iter().chain(older.iter().cloned()).collect();
                request.messages.push(Message::user(&task));
                request.text_only = true;
            } else {
                chars = (chars / 2).max(2000);
                let text =
                    format!("<conversation>\n{}\n</conversation>\n\n{task}", render(older, chars));
                (request.messages, request.tools, request.system) =
                    (vec![Message::user(text)], Vec::new(), String::new());
            }
            match self.complete(&request, None, cancel).await {
                Ok(reply)
                    if reply.stop == StopReason::EndTurn
                        && reply.message.tool_calls().next().is_none()
                        && !reply.message.text().trim().is_empty() =>
                {
                    return Ok(reply.message.text());
                }
                // Some servers call tools whatever they are told; the next request offers none.
                Ok(_) if bad + 1 < MAX_BAD_SUMMARIES => bad += 1,
                Ok(_) => break,
                Err(error @ ModelError::ContextOverflow(_)) => failure = error,
                Err(error) => return Err(error.into()),
            }
        }
        Err(failure.into())
    }

    /// The todos, the active skills and the latest files, in about `room` characters. From now on,
    /// only the instructions and these files count as seen.
    async fn restore(self: &Arc<Self>, mut room: usize, cancel: &CancellationToken) -> String {
        let (todos, skills, files) = {
            let state = lock(&self.state);
            (state.todos.clone(), state.skills.clone(), state.files.clone())
        };
        let mut text = String::new();
        if !todos.is_empty() {
            text += &format!("\n\nYour todo list:\n{}", tools::todos::show(&todos));
        }
        for (name, skill) in skills.iter().rev().filter_map(|name| self.skills.get_key_value(name))
        {
            let loaded = skill.load(name).await;
            if loaded.len() <= room / 2 {
                room -= loaded.len();
                text += &format!("\n\n{loaded}");
            } else {
                text += &format!(
                    "\n\nYou were following the skill {name}. Load it again with use_skill."
                );
            }
        }
        if let Some(workspace) = &self.shared.workspace {
            workspace.forget(&self.scope.session).await;
        }
        self.open("compact").await;
        let files =
            &files[..files.len().min(self.config.compaction.unwrap_or_default().restore_files)];
        let each = (room / files.len().max(1)).clamp(1000, MAX_RESTORED_CHARS);
        for path in files {
            let prepare = |call: &mut Pending<'_>| {
                call.may_ask = false;
                call.settings.insert("max_output_chars".into(), each.into());
            };
            if let Some(answer) =
                self.use_tool("read_file", json!({"path": path}), prepare, cancel).await
                && answer.ok
            {
                text += &format!(
                    "\n\n[{path}, which you were working on, as it is now:]\n{}",
                    answer.text
                );
            }
        }
        text
    }
}
