//! `toolbay mcp`, `toolbay call` and the packages, with each kind of `--workspace`.

use super::container::{IMAGE, Podman};
use super::stand_in::StandIn;
use super::*;

/// Runs the official MCP client and both packages against `place`.
fn all_work(project: &Project, toolbay: &Command, place: &str) {
    let node = checkout().join("packages/node/src/index.js");
    for (program, file) in [("python3", "front_ends.py"), ("node", "front_ends.mjs")] {
        succeeds(interpreter(program, project, toolbay).arg(script(file)).arg(place).arg(&node));
    }
}

fn project() -> Project {
    let long: String = (0..4000).map(|line| format!("line {line} of a long file\n")).collect();
    let project = broken_project().file("long.txt", long).file(".env", "KEY=1");
    project.file(
        "toolbay.yaml",
        "{sandbox: {deny_read: [.env]}, permissions: {ask: ['Bash(uname *)']}}",
    )
}

#[test]
fn in_a_container() {
    let (podman, project, place) = (Podman::new(), project(), format!("docker:{IMAGE},memory=2g"));
    all_work(&project, &podman.toolbay(&project), &place);
    assert_eq!(project.text("made/by node"), "new");

    let call = |words: &[&str]| {
        finish(podman.toolbay(&project).arg("call").args(words).args(["--workspace", &place]))
    };
    assert_has(&call(&["run_command", "command=readlink /bin/sh"]).1, "busybox");
    assert_eq!(call(&["write_file", "path=a", "content=", "--read-only"]).0, 3);
    assert_eq!(podman.containers(), [""; 0]);
}

#[test]
fn in_a_hosted_sandbox() {
    let (stand_in, project) = (StandIn::start("e2b"), project());
    all_work(&project, &stand_in.toolbay(&project), "e2b:,upload");
    assert!(!project.path("made").exists());
    let states: Vec<_> = stand_in.sandboxes().iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["deleted"; 3]);
}

#[test]
fn a_hosted_undo_is_logged_when_it_is_refused_here_and_when_it_is_big() {
    const PROGRAM: &str = r#"
from toolbay import Toolbay, ToolbayError
with Toolbay(".", workspace="e2b:", audit_log="../audit.jsonl") as bay:
    try:
        bay.undo()
    except ToolbayError as error:
        print(error.code)
with Toolbay(".", workspace="e2b:", audit_log="../audit.jsonl", write=True) as bay:
    bay.call("run_command", {"command": "seq 1100 | xargs touch"})
    bay.undo()
"#;
    let (stand_in, project) = (StandIn::start("e2b"), broken_project());
    let mut python = interpreter("python3", &project, &stand_in.toolbay(&project));
    assert_has(&succeeds(python.args(["-c", PROGRAM])), "denied");

    let shown = succeeds(project.command().args(["log", "show", "../audit.jsonl", "--tool=undo"]));
    for part in ["undo: denied", "this side is read-only", "undo: done", "and 101 more steps"] {
        assert_has(&shown, part);
    }
}

#[test]
fn behind_a_command() {
    let (here, there) = (project(), project());
    let config = "{sandbox: {write_roots: [made]}}";
    there.write("made/.keep", "");
    let place =
        format!("{:?} workspace --root {:?} --config-text '{config}'", binary(), there.root());
    all_work(&here, &here.command(), &place);
    assert_eq!((there.text("made/by node"), here.path("made").exists()), ("new".into(), false));

    let call = |words: &[&str]| {
        finish(here.command().arg("call").args(words).args(["--workspace", &place]))
    };
    assert_eq!(call(&["read_file", "path=long.txt", "limit=1", "--json"]).0, 0);
    assert_eq!(call(&["no_such_tool"]).0, 2);
    assert_eq!(call(&["list_files", "--dry-run"]).0, 2);
    assert_has(&call(&["list_files", "--network"]).1, "--network has no say");
}
