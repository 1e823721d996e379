//! Runs a reply's calls: those that only read side by side, and the others one by one, in order.
//! Each takes one way: hooks, rules and approval, the tool, hooks, and the cut to length.

use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt};
use serde_json::{Map, Value, json};
use tokio_util::sync::CancellationToken;
use toolbay_models::{Picture, ToolCall, ToolResult};
use toolbay_policy::Mode;
use toolbay_runtime::{Answer, Failure, code};
use toolbay_text::number;

use super::offer::Target;
use super::{Actor, Offered, Record};
use crate::hooks::{Permission, Subject, names};
use crate::text::{excerpt, list, one_line, reminder};
use crate::tools::Builtin;
use crate::workspace::{RuleText, Rules, WorkspaceCall};
use crate::{Caller, EventKind, ToolContext, lock};

/// Kept out of the bound on a result, for the note that says where the rest is.
const NOTE_CHARS: usize = 400;

/// One call on its way.
pub(super) struct Pending<'a> {
    pub tool: &'a Offered,
    pub id: &'a str,
    pub arguments: Value,
    pub settings: Map<String, Value>,
    /// Whether the user may be asked about it.
    pub may_ask: bool,
    /// What hooks have to tell the model.
    pub remarks: Mutex<Vec<String>>,
}

impl<'a> Pending<'a> {
    pub fn new(tool: &'a Offered, id: &'a str, arguments: Value) -> Self {
        let settings = tool.terms.iter().rev().flat_map(|terms| terms.settings.clone()).collect();
        Self { tool, id, arguments, settings, may_ask: true, remarks: Mutex::default() }
    }
}

pub(super) fn not_run(tool: &str, code: &str, why: &str) -> Answer {
    Failure::new(code, format!("{tool} was not run: {}.", why.trim_end_matches('.'))).into()
}

fn stopped() -> Answer {
    Failure::new(code::CANCELLED, "The call was stopped before it ended.").into()
}

pub(super) fn pictures(answer: &Answer) -> impl Iterator<Item = Picture> {
    answer.images.iter().map(|image| Picture::new(&image.media_type, &image.data))
}

impl Actor {
    /// `cut` says that the reply met the output limit.
    pub(super) async fn run_calls(
        self: &Arc<Self>,
        calls: Vec<ToolCall>,
        cut: bool,
        cancel: &CancellationToken,
    ) {
        let mut rest = &calls[..];
        while !rest.is_empty() {
            let batch;
            (batch, rest) =
                rest.split_at(rest.iter().take_while(|call| self.only_reads(call)).count().max(1));
            let mut runs = Vec::<BoxFuture<'_, _>>::new();
            for call in batch {
                runs.push(Box::pin(self.answer(call, cut, cancel)));
            }
            let mut results = futures::stream::iter(runs).buffered(self.config.parallel_calls);
            while let Some(result) = results.next().await {
                self.record(Record::Result(result));
            }
        }
    }

    fn only_reads(&self, call: &ToolCall) -> bool {
        let Some(tool) = self.tool(&call.name) else { return true };
        let Target::Builtin(Builtin::Agent) = tool.target else { return tool.read_only };
        let arguments = call.input().unwrap_or_default();
        let delegate = self.subagents.get(Builtin::Agent.subject(&arguments).unwrap_or_default());
        delegate.is_none_or(|delegate| self.inherited(delegate).iter().all(|tool| tool.read_only))
    }

    async fn answer(
        self: &Arc<Self>,
        call: &ToolCall,
        cut: bool,
        cancel: &CancellationToken,
    ) -> ToolResult {
        let (id, name, input) = (call.id.clone(), call.name.clone(), call.input());
        let arguments = input.clone().unwrap_or_else(|_| call.arguments.as_str().into());
        self.emit(EventKind::ToolStarted { call: id.clone(), tool: name.clone(), arguments });
        let (tool, mut remarks) = (self.tool(&name), Vec::new());
        let halted = lock(&self.shared.halt).is_some();
        let answer = match (tool, input) {
            _ if halted => not_run(&name, code::CANCELLED, "a hook ended the turn"),
            (None, _) => {
                let (name, known) =
                    (one_line(&name, 100), list(self.tools.iter().map(Offered::name)));
                Failure::new(
                    code::UNKNOWN_TOOL,
                    format!("There is no tool named {name}. The tools are: {known}."),
                )
                .into()
            }
            (_, Err(problem)) => {
                let advice = if cut {
                    " Your reply met the output limit, so send less in one call."
                } else {
                    ""
                };
                Failure::new(code::INVALID_ARGUMENTS, problem + advice).into()
            }
            (Some(tool), Ok(arguments)) => {
                let mut pending = Pending::new(tool, &id, arguments);
                let answer = self.invoke(&mut pending, cancel).await;
                remarks = std::mem::take(&mut *lock(&pending.remarks));
                self.take_note(tool, &answer);
                answer
            }
        };
        let mut text = self.fit(tool, &answer).await;
        remarks.iter().for_each(|remark| text += &format!("\n\n{}", reminder(remark)));
        let result =
            if answer.ok { ToolResult::new(&id, text) } else { ToolResult::error(&id, text) };
        let result = pictures(&answer).fold(result, ToolResult::picture);
        self.emit(EventKind::ToolFinished { call: id, tool: name, answer: Box::new(answer) });
        result
    }

    /// Remembers what must come back after a summary.
    fn take_note(&self, tool: &Offered, answer: &Answer) {
        if tool.deferred && !lock(&self.state).revealed.contains(tool.name()) {
            self.record(Record::Revealed(vec![tool.name().to_owned()]));
        }
        let is_text = answer.images.is_empty()
            && matches!(&*tool.kind, "read_file" | "write_file" | "edit_file");
        let path = answer
            .data
            .get("path")
            .and_then(Value::as_str)
            .filter(|path| !path.starts_with(".toolbay/"));
        if let Some(path) = path.filter(|_| answer.ok && is_text) {
            self.record(Record::File(path.to_owned()));
        }
    }

    /// Runs a call between its hooks.
    pub(super) async fn invoke(
        self: &Arc<Self>,
        call: &mut Pending<'_>,
        cancel: &CancellationToken,
    ) -> Answer {
        let (name, root) = (call.tool.name(), self.folder());
        let before = self.call_hook("PreToolUse", call, || json!({}), cancel).await;
        lock(&call.remarks).extend(before.context);
        if cancel.is_cancelled() {
            return not_run(name, code::CANCELLED, "the turn was cancelled");
        }
        if let Some(reason) = before.blocked.or(before.halt) {
            return not_run(name, code::DENIED, &format!("a hook denied it: {reason}"));
        }
        if let Some(input) = before.input {
            call.arguments = names::arguments(&call.tool.kind, input, &root);
        }
        // As rules, a hook's answers take their place behind those that deny and ask.
        let mut rules = self.rules_now();
        match before.permission {
            Some(Permission::Allow) => rules.allow.push(RuleText::new(name, "a hook's answer")),
            Some(Permission::Ask) => rules.ask.push(RuleText::new(name, "a hook's answer")),
            None => {}
        }
        let mut answer = self.dispatch(call, rules, cancel).await;
        if answer.code() == Some(code::DENIED) {
            return answer;
        }
        let event = if answer.ok { "PostToolUse" } else { "PostToolUseFailure" };
        let fields = || match answer.ok {
            true => json!({"tool_response": {"text": answer.text, "data": answer.data}}),
            false => json!({"error": answer.text}),
        };
        let after = self.call_hook(event, call, fields, cancel).await;
        let objection =
            after.blocked.map(|reason| format!("A hook objects to this result: {reason}"));
        lock(&call.remarks).extend(objection.into_iter().chain(after.context));
        if let Some(output) = after.output {
            // The data may repeat what the hook took out.
            answer.data.shift_remove("output");
            answer.text = output;
        }
        answer
    }

    pub(super) async fn call_hook(
        &self,
        event: &str,
        call: &Pending<'_>,
        more: impl FnOnce() -> Value,
        cancel: &CancellationToken,
    ) -> crate::hooks::Replies {
        let (name, kind, root) = (call.tool.name(), call.tool.kind.as_str(), self.folder());
        let fields = || {
            let mut fields = more();
            fields["tool_name"] = json!(names::of(kind).first().unwrap_or(&name));
            fields["tool_input"] = names::input(kind, &call.arguments, &root);
            fields["tool_use_id"] = json!(call.id);
            fields
        };
        let (arguments, whole) = (&call.arguments, Path::new(&self.shared.info.root));
        let subject = Subject::Call { name, kind, arguments, folder: &root, root: whole };
        self.hook(event, subject, fields, cancel).await
    }

    async fn dispatch(
        self: &Arc<Self>,
        call: &Pending<'_>,
        mut rules: Rules,
        turn: &CancellationToken,
    ) -> Answer {
        let (tool, cancel) = (call.tool, turn.child_token());
        let _ends_call = cancel.clone().drop_guard();
        let mut secs = self.config.timeouts.tool_secs;
        let (relay, questions) = super::asking::relay();
        let work: BoxFuture<'_, Answer> = match (&tool.target, &self.shared.workspace) {
            (Target::Workspace { .. }, None) => {
                return not_run(tool.name(), code::UNKNOWN_TOOL, "there is no workspace");
            }
            (Target::Workspace { .. }, Some(workspace)) => {
                secs = self
                    .config
                    .workspace_tools
                    .as_ref()
                    .and_then(|tools| tools.timeout_secs)
                    .or(secs);
                // A workspace that assumes yes would never pass a question on to be declined.
                if self.declines && self.shared.assume_yes {
                    rules.deny_questions();
                }
                let request = WorkspaceCall {
                    rules,
                    terms: tool.terms.clone(),
                    settings: call.settings.clone(),
                    ..WorkspaceCall::new(&self.scope, tool.name(), call.arguments.clone())
                };
                workspace.call(request, relay, cancel.clone())
            }
            (Target::Builtin(builtin), _) => {
                if let Err(refusal) = self.judge(call, rules, turn).await {
                    return *refusal;
                }
                let run = builtin.call(self, call.arguments.clone(), turn);
                if builtin.waits_for_subagents() {
                    return run.await.into();
                }
                let cancel = cancel.clone();
                Box::pin(async move {
                    cancel.run_until_cancelled(run).await.map_or_else(stopped, Answer::from)
                })
            }
            (Target::Own(own), workspace) => {
                if let Err(refusal) = self.judge(call, rules, turn).await {
                    return *refusal;
                }
                let (caller, scope) = (self.shared.caller.clone(), self.scope.clone());
                let context = ToolContext {
                    caller,
                    workspace: workspace.clone(),
                    scope,
                    cancel: cancel.clone(),
                };
                let (run, cancel) = (
                    AssertUnwindSafe(async { (own.run)(call.arguments.clone(), context).await }),
                    cancel.clone(),
                );
                Box::pin(async move {
                    match cancel.run_until_cancelled(run.catch_unwind()).await {
                        Some(Ok(result)) => result.into(),
                        Some(Err(_)) => Failure::new(code::TRAP, "The tool crashed.").into(),
                        None => stopped(),
                    }
                })
            }
        };
        self.supervise(call, work, questions, secs, &cancel).await
    }

    /// A result's text within the bound, with a note on where the rest is.
    async fn fit(&self, tool: Option<&Offered>, answer: &Answer) -> String {
        let (text, most) = (answer.text.as_str(), self.config.max_result_chars);
        let pages_itself = |tool: &Offered| match tool.target {
            Target::Builtin(builtin) => builtin.pages_itself(),
            _ => tool.kind == "read_file",
        };
        let length = text.chars().count();
        // A command that has cut and saved its own output has added a note like ours.
        let slack = if answer.data.contains_key("saved") { NOTE_CHARS } else { 0 };
        if most == 0 || length.saturating_sub(slack) <= most || tool.is_some_and(pages_itself) {
            return if text.is_empty() { "[No output.]".into() } else { text.to_owned() };
        }
        let mut saved = None;
        // Other callers may share the workspace, and would find the file.
        if let (Some(workspace), Some(reader)) =
            (&self.shared.workspace, self.tool_of_kind("read_file"))
            && self.shared.caller == Caller::local()
            && self.rules_now().compile().is_ok_and(|rules| !rules.binds(Mode::Plan))
        {
            let path = workspace.save(&self.scope, "results", "txt", text.into()).await;
            saved = path.ok().map(|path| {
                format!("All of it is in {path}: page through it with {}.", reader.name())
            });
        }
        let rest = saved.unwrap_or_else(|| {
            self.record(Record::Output(text.to_owned()));
            format!(
                "Page through it with recall_tool_output id={}.",
                lock(&self.state).output_count
            )
        });
        let length = number(length as u64);
        format!(
            "{}\n[This result has {length} characters, so it was cut. {rest}]",
            excerpt(text, most - NOTE_CHARS)
        )
    }
}
