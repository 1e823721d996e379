//! Sends a call to the folder that its paths lie in: the root as it is now, or an added folder.
//! It grants nothing; the runtime that gets the call judges every path.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use serde_json::Value;
use toolbay_policy::{BuiltinTool, shell_line, visible_line};
use toolbay_ports::Clock;
use toolbay_wit::tool::Failure;

use crate::{Answer, Approval, Approver, Call, Capability, Decision, Tool, Toolbay, code};

/// The arguments in which the built-in file tools take a path.
pub const PATH_KEYS: [&str; 3] = ["path", "file_path", "filePath"];

/// The paths among a file tool's arguments, those in `edits` too.
fn paths_in(arguments: &mut Value, takes_glob: bool) -> Vec<&mut String> {
    let mut paths = Vec::new();
    for (key, value) in arguments.as_object_mut().into_iter().flatten() {
        // Models sometimes send a list as its JSON text.
        if key == "edits"
            && let Some(Ok(parsed)) = value.as_str().map(serde_json::from_str)
        {
            *value = parsed;
        }
        let is_glob = takes_glob && key == "pattern";
        if key == "edits" && value.is_object() {
            paths.extend(paths_in(value, false));
            continue;
        }
        match value {
            Value::Array(edits) if key == "edits" => {
                paths.extend(edits.iter_mut().flat_map(|edit| paths_in(edit, false)));
            }
            Value::String(text) => {
                let is_path = PATH_KEYS.contains(&key.as_str()) && !text.is_empty();
                if is_path || is_glob && text.starts_with('/') {
                    paths.push(text);
                }
            }
            _ => {}
        }
    }
    paths
}

/// A path that is absolute or starts with `..`, as an absolute one with no `..` in it.
fn absolute(path: &Path, root: &Path) -> Option<PathBuf> {
    let (mut base, mut rest) = (root, path);
    while let Ok(shorter) = rest.strip_prefix("..") {
        (base, rest) = (base.parent()?, shorter);
    }
    let is_plain = !rest.components().any(|part| part == Component::ParentDir);
    (is_plain && (path.is_absolute() || base != root)).then(|| base.join(rest))
}

/// Which of `folders` the absolute `path` enters, through whatever links, and its name there.
fn entered(path: &Path, folders: &[&str]) -> Option<(usize, PathBuf)> {
    let (mut real, mut rest) = (PathBuf::new(), path.components());
    loop {
        real = real.join(rest.next()?).canonicalize().ok()?;
        if let Some(index) = folders.iter().position(|folder| real.starts_with(folder)) {
            real.extend(rest);
            return Some((index, real));
        }
    }
}

/// Says in each question which folder its paths are in.
struct AskInFolder(Arc<dyn Approver>, String);

impl Approver for AskInFolder {
    fn ask(&self, mut approval: Approval) -> BoxFuture<'_, Decision> {
        approval.action = format!("In {}: {}", visible_line(&self.1, 4096), approval.action);
        self.0.ask(approval)
    }

    fn decider(&self) -> Option<crate::Decider> {
        self.0.decider()
    }

    fn refusal(&self) -> Option<String> {
        self.0.refusal()
    }

    fn advice(&self) -> Option<&'static str> {
        self.0.advice()
    }
}

fn add_note(answer: &mut Answer, note: &str) {
    answer.text = format!("{}\n[{note}]", answer.text.trim_end_matches('\n'));
    answer.error.iter_mut().for_each(|error| error.message.clone_from(&answer.text));
}

impl Toolbay {
    pub(crate) fn route(&self, mut call: Call, clock: &Clock) -> Answer {
        let refuse = |call: &Call, failure| self.refuse(call, failure);
        let reopened = match self.reopened() {
            Ok(reopened) => reopened,
            Err(error) => {
                let message = format!("{} was not run: {}.", call.tool, error.message);
                return refuse(&call, Failure::new(&error.code, message));
            }
        };
        let bay = reopened.as_ref().unwrap_or(self);
        match bay.tool(&call.tool).map_or(Ok(None), |tool| bay.added_folder_of(tool, &mut call)) {
            Err(failure) => refuse(&call, failure),
            Ok(Some(added)) => added.answer_as_added(call, clock),
            Ok(None) => {
                let mut answer = bay.answer(call, clock);
                if answer.code() == Some(code::OUTSIDE_ROOT) && !bay.0.added.is_empty() {
                    let note = format!(
                        "These folders can be used too, by their full paths or, in a command, \
                         after `cd`: {}",
                        toolbay_common::list(bay.added_dirs())
                    );
                    add_note(&mut answer, &note);
                }
                answer
            }
        }
    }

    /// The added folder that a file tool's paths lie in, if any. A path that reaches the root or
    /// such a folder by another name is given the name that the tool knows.
    fn added_folder_of(&self, tool: &Tool, call: &mut Call) -> Result<Option<&Self>, Failure> {
        let is_file_tool = tool.component.is_builtin()
            && !tool.capabilities.contains(&Capability::Process)
            && tool.root.feed().is_some();
        if !is_file_tool {
            return Ok(None);
        }
        let root = tool.access.real_root_name();
        let added: Vec<_> =
            self.0.added.iter().filter(|it| it.tool(&call.tool).is_some()).collect();
        let folders: Vec<_> = added.iter().map(|it| it.root()).chain([root]).collect();
        let (mut chosen, is_narrowed) = (None, !call.vars.is_empty());
        for text in paths_in(&mut call.arguments, BuiltinTool::ListFiles.is(tool.kind())) {
            let path = Path::new(&*text);
            let is_known = path.starts_with(root) || path.starts_with(tool.root());
            let found = (!is_known && (path.is_absolute() || !is_narrowed))
                .then(|| entered(&absolute(path, root.as_ref())?, &folders))
                .flatten()
                .filter(|(index, _)| path.is_absolute() || *index < added.len());
            let index = found.as_ref().map_or(added.len(), |(index, _)| *index);
            if *chosen.get_or_insert(index) != index {
                let why = "One call cannot use files of two folders, and a relative path is in \
                           the root. Make a call for each folder.";
                return Err(Failure::new(code::INVALID_ARGUMENTS, why));
            }
            if let Some(name) = found.and_then(|it| it.1.into_os_string().into_string().ok()) {
                *text = name;
            }
        }
        Ok(chosen.and_then(|index| added.get(index).copied()))
    }

    fn answer_as_added(&self, mut call: Call, clock: &Clock) -> Answer {
        call.vars.clear();
        // What "always allow" covers is written relative to the root.
        call.guard.allowances = None;
        let approver = call.guard.approver.take().or_else(|| self.0.guard.approver.clone());
        call.guard.approver = approver.map(|it| Arc::new(AskInFolder(it, self.root().into())) as _);
        let is_read = self.tool(&call.tool).is_some_and(|it| BuiltinTool::ReadFile.is(it.kind()));
        let is_kept = !call.dry_run
            && self.tool(&call.tool).is_some_and(|it| !it.is_read_only())
            && self.0.root.journal().is_some_and(|it| it.options().enabled);
        let mut answer = self.route(call, clock);
        if !(is_read && answer.ok) {
            let mut note =
                format!("The paths here are relative to {}; give them in full.", self.root());
            if is_kept && answer.ok {
                let undo = shell_line(&["toolbay", "undo", "--root", self.root()]);
                note += &format!(" The user takes a change here back with `{undo}`.");
            }
            add_note(&mut answer, &note);
        }
        answer.data.insert("root".into(), self.root().into());
        answer
    }
}
