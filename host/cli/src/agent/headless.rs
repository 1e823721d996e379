//! Runs an agent on one prompt. The answer, or with `--json` every event, goes to standard output;
//! the steps go to standard error.

use std::io::{ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use toolbay_harness::{
    Agent, CancellationToken, Conversation, Event, EventKind, Mode, Outcome, Start, Stop,
};
use toolbay_runtime::Status;
use toolbay_runtime::policy::visible_line;

use crate::Exit;
use crate::ui::{self, DIM};

/// The arguments that say what a call is about, the most telling first.
const SUBJECTS: [&str; 7] = ["command", "pattern", "path", "description", "name", "task", "query"];

pub async fn run(
    agent: &Agent,
    start: Start,
    prompt: &str,
    mode: Option<Mode>,
    as_json: bool,
) -> Result<(), Exit> {
    let cancel = CancellationToken::new();
    cancel_on_signal(cancel.clone())?;
    let unheard = cancel.clone();
    let hear = move |event| match as_json {
        true if !print(&event) => unheard.cancel(),
        true => {}
        false => show(&event),
    };
    let started = cancel
        .run_until_cancelled(agent.start(start.approver(Arc::new(ui::Terminal)).on_event(hear)))
        .await;
    let mut conversation = started
        .ok_or_else(|| fail(Exit::failed("it was cancelled"), as_json))?
        .map_err(|error| fail(error, as_json))?;
    for message in conversation.notes() {
        if as_json {
            print(&json!({"type": "notice", "message": message}));
        } else {
            ui::warn(message);
        }
    }
    let outcome = answer(&mut conversation, prompt, mode, as_json, &cancel).await;
    let resumable = conversation.config().transcripts && !conversation.messages().is_empty();
    let hint = format!("To go on: {}", super::resume_hint(conversation.id()));
    conversation.close().await;

    if let (Ok(outcome), false) = (&outcome, as_json) {
        ui::print(&outcome.output)?;
        let cost = outcome.spent.cost.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        step(0, &format!("{} tokens{cost}", outcome.spent.usage.total()));
    }
    if resumable && !as_json {
        let _ = writeln!(anstream::stderr(), "{DIM}{}{DIM:#}", ui::printable(&hint));
    }
    let outcome = outcome?;
    let status = match outcome.stop {
        Stop::Done => return Ok(()),
        Stop::MaxTurns | Stop::MaxTokens | Stop::Budget | Stop::Timeout => Status::Limit,
        Stop::Blocked => Status::Denied,
        _ => Status::Failed,
    };
    Err(Exit::new(status, outcome.reason.unwrap_or_default()))
}

async fn answer(
    conversation: &mut Conversation,
    prompt: &str,
    mode: Option<Mode>,
    as_json: bool,
    cancel: &CancellationToken,
) -> Result<Outcome, Exit> {
    // A resumed conversation has a mode of its own, over which the flag wins.
    if let Some(mode) = mode {
        conversation.set_mode(mode).map_err(|error| fail(error, as_json))?;
    }
    let command =
        conversation.expand(prompt, cancel).await.map_err(|error| fail(error, as_json))?;
    if command.is_none() {
        check_not_a_command(conversation, prompt).map_err(|exit| fail(exit, as_json))?;
    }
    Ok(conversation.send(command.unwrap_or_else(|| prompt.into()), cancel).await?)
}

/// Refuses a misspelt command, which the model would only guess at. A path is text.
fn check_not_a_command(conversation: &Conversation, prompt: &str) -> Result<(), Exit> {
    let word = prompt.split_whitespace().next().unwrap_or_default();
    let legal = |char: char| char.is_alphanumeric() || "-_:".contains(char);
    let is_name = word.strip_prefix('/').is_some_and(|name| name.chars().all(legal));
    if !is_name || Path::new(word).exists() {
        return Ok(());
    }
    let known: Vec<_> = conversation.commands().iter().map(|it| format!("/{}", it.name)).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    Err(Exit::usage(format!(
        "there is no command {}; the commands are: {known}. To send it as text, put a word before it",
        visible_line(word, 80)
    )))
}

/// A failure that no turn has reported as an event.
pub fn fail(error: impl Into<Exit>, as_json: bool) -> Exit {
    let exit = error.into();
    if as_json {
        print(&json!({"type": "failed", "message": exit.message()}));
    }
    exit
}

fn cancel_on_signal(cancel: CancellationToken) -> Result<(), Exit> {
    for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
        let (mut signals, cancel) = (signal(kind)?, cancel.clone());
        tokio::spawn(async move {
            signals.recv().await;
            cancel.cancel();
        });
    }
    Ok(())
}

/// Prints an event. Returns whether anyone can still read it.
fn print(event: &impl serde::Serialize) -> bool {
    let (line, mut out) = (json!(event).to_string(), std::io::stdout().lock());
    let line = if out.is_terminal() { ui::printable(&line) } else { line };
    let written = writeln!(out, "{line}").and_then(|()| out.flush());
    if let Some(error) = written.as_ref().err().filter(|it| it.kind() != ErrorKind::BrokenPipe) {
        ui::error(format!("cannot write the output: {error}"));
    }
    written.is_ok()
}

fn step(depth: usize, text: &str) {
    let _ = writeln!(
        anstream::stderr(),
        "{DIM}{}{}{DIM:#}",
        "  ".repeat(depth),
        visible_line(text, 240)
    );
}

fn show(Event { kind, tasks, .. }: &Event) {
    let depth = tasks.len();
    match kind {
        EventKind::ToolStarted { tool, arguments, .. } => {
            let subject = SUBJECTS.iter().find_map(|key| arguments.get(key)?.as_str());
            let args = arguments.get("args").and_then(Value::as_array).into_iter().flatten();
            let words: Vec<_> = [tool.as_str()]
                .into_iter()
                .chain(subject)
                .chain(args.filter_map(Value::as_str))
                .collect();
            step(depth, &words.join(" "));
        }
        EventKind::ToolFinished { answer, .. } if !answer.ok => {
            step(depth + 1, answer.text.lines().next().unwrap_or_default());
        }
        EventKind::ToolFinished { answer, .. } => {
            if let (Some(added), Some(removed)) =
                (answer.data.get("added"), answer.data.get("removed"))
            {
                step(depth + 1, &format!("+{added} −{removed}"));
            }
        }
        EventKind::Retrying { reason, .. } => step(depth, reason),
        EventKind::Compacting => step(depth, "Summarising the conversation"),
        EventKind::Notice { message, .. } => ui::warn(message),
        _ => {}
    }
}
