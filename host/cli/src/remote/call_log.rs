//! Records a hosted sandbox's calls in this machine's audit log, since a log there would go with
//! the sandbox. What a call changed is as the sandbox reports it.

use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolbay_harness::workspace::{
    Activity, Scope, Step, Undo, UndoReport, WorkspaceCall, WorkspaceError,
};
use toolbay_harness::{
    Answer, Approval, Approver, CancellationToken, Decider, Decision, Failure, LocalWorkspace,
    Workspace, code,
};
use toolbay_runtime::{Decided, Ending, PATH_KEYS, Status};

use crate::Exit;
use crate::setup::{self, Setup};

pub struct CallLog {
    /// It has no tools, only the log.
    local: LocalWorkspace,
    /// The sandbox's kind and root.
    place: String,
}

impl CallLog {
    pub fn new(setup: &Setup, place: String) -> Result<Self, Exit> {
        let builder = setup.builder.clone().journal(setup::no_journal()).retain_tools(|_| false);
        Ok(Self { local: LocalWorkspace::new(builder.build()?), place })
    }

    pub async fn write(&self, scope: &Scope, activity: Activity) -> Result<(), WorkspaceError> {
        self.local.record(scope, activity).await
    }

    /// Makes the call only once its intent is on the disk.
    pub async fn call(
        &self,
        remote: &dyn Workspace,
        call: WorkspaceCall,
        approver: Arc<dyn Approver>,
        cancel: CancellationToken,
    ) -> Answer {
        let (scope, mut activity) =
            (call.scope.clone(), Activity::new(&call.tool, &call.arguments));
        activity.steps.push(Step::new("in_workspace", &self.place));
        activity.steps.extend(subjects(&call.arguments));
        if let Err(error) = self.write(&scope, activity.clone()).await {
            let message = format!("{} was not run: {}.", call.tool, error.message);
            return Failure::new(code::DENIED, message).into();
        }

        let noting = Arc::new(Noting { approver, decided: Mutex::default() });
        let mut answer = remote.call(call, noting.clone(), cancel).await;
        activity.steps.extend(changed(&answer));
        activity.approvals = std::mem::take(&mut noting.decided.lock());
        activity.ending = Some(ending(&answer));
        if let Err(error) = self.write(&scope, activity).await {
            answer.text += &format!("\n[The call ran, but {}. Tell the user.]", error.message);
        }
        answer
    }

    /// `work` checks the undo and makes it, so that a refusal is on record too.
    pub async fn undo(
        &self,
        undo: &Undo,
        work: impl Future<Output = Result<UndoReport, WorkspaceError>>,
    ) -> Result<UndoReport, WorkspaceError> {
        let (mut scope, mut activity) = (Scope::default(), Activity::new("undo", &json!(undo)));
        (scope.caller, scope.ids) = (undo.caller.clone(), undo.ids.clone());
        activity.steps.push(Step::new("in_workspace", &self.place));
        self.write(&scope, activity.clone()).await?;

        let (report, mut ending) = (work.await, Ending::default());
        match &report {
            Ok(report) => {
                let paths = report.changes.iter().map(|it| &it.path);
                activity.steps.extend(paths.map(|path| Step::new("changed", path)));
            }
            Err(error) => {
                ending.code = Some(error.code.to_string());
                ending.reason = (error.code == code::DENIED).then(|| error.message.clone());
            }
        }
        activity.ending = Some(ending);
        if let Err(error) = self.write(&scope, activity).await {
            crate::ui::warn(error.message);
        }
        report
    }
}

/// The arguments that say what a call is about, and quote no file.
fn subjects(arguments: &Value) -> impl Iterator<Item = Step> {
    let paths = PATH_KEYS.into_iter().filter_map(|key| arguments[key].as_str());
    let words = arguments.get("args").and_then(Value::as_array).into_iter().flatten();
    let words = words.map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
    let quoted = words.map(|it| shlex::try_quote(&it).map_or(it.clone(), String::from));
    let line: Vec<_> =
        arguments["command"].as_str().map(String::from).into_iter().chain(quoted).collect();
    let command = (!line.is_empty()).then(|| Step::new("command", line.join(" ")));
    paths.map(|it| Step::new("call", it)).chain(command)
}

/// What an answer says that it has changed.
fn changed(answer: &Answer) -> Vec<Step> {
    let data = &answer.data;
    let says_changed = data.get("changed").and_then(Value::as_bool);
    let lists = ["changes", "files"].into_iter().filter_map(|key| data.get(key)?.as_array());
    let mut paths: Vec<_> = lists.flatten().filter_map(|it| it["path"].as_str()).collect();
    if paths.is_empty() && says_changed == Some(true) {
        paths.extend(data.get("path").and_then(Value::as_str));
    }
    paths.retain(|_| says_changed != Some(false));
    // The count comes first, since a record keeps only its first steps.
    let more = data.get("changes_omitted").and_then(Value::as_u64).filter(|count| *count > 0);
    let more = more.map(|count| Step::new("changed_more", count.to_string()));
    more.into_iter().chain(paths.into_iter().map(|path| Step::new("changed", path))).collect()
}

/// A denial keeps its reason. Only built-in tools run there, and their denials quote no file.
fn ending(answer: &Answer) -> Ending {
    let mut ending = Ending::of(answer, true);
    if Status::of(answer.code()) == Status::Denied {
        ending.reason = Some(match answer.data.get("notices").and_then(Value::as_array) {
            // A command's changes were taken back, and the text holds its output.
            Some(notices) => notices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
            None => answer.text.clone(),
        });
    }
    ending
}

/// Keeps each question's answer.
struct Noting {
    approver: Arc<dyn Approver>,
    decided: Mutex<Vec<Decided>>,
}

impl Approver for Noting {
    fn ask(&self, approval: Approval) -> Pin<Box<dyn Future<Output = Decision> + Send + '_>> {
        Box::pin(async move {
            let decision = self.approver.ask(approval.clone()).await;
            self.decided.lock().push(Decided::new(&approval, decision, self.decider()));
            decision
        })
    }

    fn decider(&self) -> Option<Decider> {
        self.approver.decider()
    }

    fn refusal(&self) -> Option<String> {
        self.approver.refusal()
    }

    fn advice(&self) -> Option<&'static str> {
        self.approver.advice()
    }
}
