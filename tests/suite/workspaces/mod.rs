//! Containers and hosted sandboxes as workspaces.
//!
//! With a static binary in `TOOLBAY_BIN`, the containers' image holds nothing but busybox.

mod container;
mod front_ends;
mod hosted;
mod kubernetes;
mod patch;
mod signals;
mod stand_in;

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use toolbay_harness::workspace::{Scope, Selection, Undo, Workspace, WorkspaceCall};
use toolbay_harness::{
    Agent, Answer, Approval, Caller, CancellationToken, Decision, Places, Start,
};
use toolbay_models::testing::{ScriptedModel, Turn};
use toolbay_remote::RemoteWorkspace;

use crate::support::{Project, binary, cache_dir, checkout, peer, wait_until};

const BROKEN: &str = "add() { echo $(($1 - $2)); }\n";
const MENDED: &str = "add() { echo $(($1 + $2)); }\n";
const JOB: &str = "echo serving; sleep 600";

fn script(name: &str) -> PathBuf {
    checkout().join("tests/suite/workspaces").join(name)
}

fn broken_project() -> Project {
    let test = ". ./calc.sh\nif [ \"$(add 2 3)\" = 5 ]; then echo it passes; else echo it fails; exit 1; fi\n";
    Project::new().file("calc.sh", BROKEN).file("test.sh", test).file("AGENTS.md", "Use no bash.\n")
}

/// A small program to upload in place of the binary, where the upload is not what is tested.
fn small_binary(project: &Project) -> PathBuf {
    let path = project.outside().join("small-toolbay");
    std::fs::write(&path, format!("#!/bin/sh\nexec {:?} \"$@\"\n", binary())).unwrap();
    path
}

/// The exit status, and all that was printed.
fn finish(command: &mut Command) -> (i32, String) {
    let output = command.output().expect("the peer is missing: run scripts/setup");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code().unwrap_or(-1), printed)
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let (status, printed) = finish(command);
    assert_eq!(status, 0, "{printed}");
    printed
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}

async fn call(workspace: &RemoteWorkspace, tool: &str, arguments: Value) -> Answer {
    let call = WorkspaceCall::new(&Scope::new("test"), tool, arguments);
    workspace.call(call, Arc::new(|_: &Approval| Decision::Deny), CancellationToken::new()).await
}

async fn read(workspace: &RemoteWorkspace, path: &str) -> String {
    String::from_utf8(workspace.read(&Scope::new("test"), path, 1000).await.unwrap().bytes).unwrap()
}

/// `coder` mends the [`broken_project`] with approvals and a job. That is undone and redone.
async fn coder_mends_it(workspace: &Arc<RemoteWorkspace>) {
    let run = |command: &str| Turn::call("run_command", json!({"command": command}));
    let edit = json!({"path": "calc.sh", "old_string": "$1 - $2", "new_string": "$1 + $2"});
    let model = ScriptedModel::new([
        run("sh test.sh"),
        run("sh -c 'rm test.sh'"),
        Turn::call("run_command", json!({"command": JOB, "background": true})),
        Turn::call("read_file", json!({"path": "calc.sh"})),
        Turn::call("edit_file", edit),
        Turn::call("job", json!({"action": "list"})),
        Turn::call("job", json!({"id": "1", "action": "stop"})),
        run("sh test.sh"),
        Turn::text("Mended."),
    ]);
    let coder =
        Agent::builder().places(Places::none()).options(Places::none().bundle("coder").unwrap());
    let coder = coder.custom_model(Arc::new(model.clone())).build().unwrap();
    let asked = Arc::new(Mutex::new(Vec::new()));
    let approver = Arc::new({
        let asked = asked.clone();
        move |approval: &Approval| {
            asked.lock().unwrap().extend(approval.command.clone());
            if approval.action.contains("rm test.sh") { Decision::Deny } else { Decision::Allow }
        }
    });
    let start = Start::new(Caller::local()).workspace(workspace.clone()).approver(approver);
    let mut conversation = coder.start(start).await.unwrap();
    let outcome = conversation.send("the test fails", &CancellationToken::new()).await.unwrap();
    conversation.close().await;

    let requests = model.requests();
    let answer = |turn: usize| format!("{:?}", requests[turn + 1].messages.last());
    assert_eq!(outcome.output, "Mended.");
    assert_has(&format!("{:?}", requests[0]), "Use no bash.");
    for (turn, part) in [(0, "it fails"), (1, "declined"), (5, "running"), (7, "it passes")] {
        assert_has(&answer(turn), part);
    }
    let asked = asked.lock().unwrap().clone();
    assert_eq!(asked.iter().filter(|it| *it == "sh test.sh").count(), 2, "{asked:?}");

    // The agent has not closed what it was given.
    assert_eq!(read(workspace, "calc.sh").await, MENDED);
    let undone = workspace.undo(&Undo::new(Selection::Last)).await.unwrap();
    assert_eq!(read(workspace, "calc.sh").await, BROKEN);
    workspace.undo(&Undo::new(Selection::Ids(vec![undone.id.unwrap()]))).await.unwrap();
    assert_eq!(read(workspace, "calc.sh").await, MENDED);
}

/// Like `wait_until`, while other tasks go on.
async fn until(what: &str, holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(180), waiting).await.expect(what);
}

/// Python or Node in the project, with `toolbay`'s environment and the checkout's packages.
fn interpreter(program: &str, project: &Project, toolbay: &Command) -> Command {
    let mut command = Command::new(peer(program));
    crate::support::copy_env(toolbay, &mut command);
    command.current_dir(project.root()).env("TOOLBAY_BIN", binary());
    command.env("PYTHONPATH", checkout().join("packages/python"));
    command.env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// Applies a patch to the project.
fn apply(project: &Project, patch: &std::path::Path) {
    let mut git = Command::new(peer("git"));
    git.env("GIT_CEILING_DIRECTORIES", project.outside()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    succeeds(git.current_dir(project.root()).args(["apply", "--whitespace=nowarn"]).arg(patch));
}

/// Writes a program for `sh`. Another process does, since this one's forks would hold it open.
fn write_program(path: &std::path::Path, lines: &str) {
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#;
    succeeds(Command::new("sh").args(["-c", write]).arg(path).arg(lines));
}

/// A client of `toolbay workspace` that is kept open.
fn serve(command: &mut Command) -> std::process::Child {
    use std::io::BufRead;
    use std::process::Stdio;
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = std::io::BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "toolbay-workspace/1"));
    child
}
