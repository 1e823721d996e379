//! A signal, as from a closed terminal, leaves no sandbox running and loses no change.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use toolbay_models::testing::{Server, Wire};

use super::stand_in::StandIn;
use super::*;
use crate::support::{Pty, wrapped};

const PLACE: &str = "--workspace=e2b:,patch=../patch";
const WAITS: &str = "command=echo x > made; until [ -e go ]; do sleep 0.05; done";
/// The tests may themselves run under nohup.
const HEARS_HANGUP: &[&str] = &["env", "--default-signal=HUP"];

#[track_caller]
fn assert_finished(stand_in: &StandIn, project: &Project) {
    assert_eq!(stand_in.sandbox()["state"], "deleted");
    assert_has(&project.text("../patch"), "+++ b/made");
}

fn wait_for_its_file(stand_in: &StandIn) {
    wait_until("the command runs", || {
        !stand_in.sandboxes().is_empty() && stand_in.path("made").exists()
    });
}

#[test]
fn in_a_chat() {
    for signal in [Signal::HUP, Signal::TERM] {
        let (stand_in, project) = (StandIn::start("e2b"), Project::new());
        let (model, mut chat) = (Server::start(Wire::Chat, []), stand_in.toolbay(&project));
        chat.args(["chat", PLACE]).envs(model.env());
        let mut pty = Pty::spawn(&wrapped(HEARS_HANGUP, &chat));
        pty.expect("of context");
        std::fs::write(stand_in.path("made"), "x").unwrap();
        kill_process(pty.pid(), signal).unwrap();
        assert_eq!(pty.finish().0, Some(128 + signal.as_raw()));
        assert_finished(&stand_in, &project);
    }
}

#[test]
fn in_a_chat_whose_terminal_is_closed_with_no_signal() {
    const CLOSE: &str = r#"
import os, pty, signal, sys
pid, terminal = pty.fork()
if not pid:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    os.execv(sys.argv[1], sys.argv[1:])
shown = b""
while b"/help" not in shown:
    shown += os.read(terminal, 4096)
os.close(terminal)
os.waitpid(pid, 0)
"#;
    let (stand_in, project) = (StandIn::start("e2b"), Project::new());
    let (model, mut chat) = (Server::start(Wire::Chat, []), stand_in.toolbay(&project));
    chat.args(["chat", PLACE]).envs(model.env()).env("TERM", "xterm");
    succeeds(&mut wrapped(&["timeout", "120", "python3", "-c", CLOSE], &chat));
    assert_eq!(stand_in.sandbox()["state"], "deleted");
}

#[test]
fn in_a_call_whose_output_is_gone() {
    let (stand_in, project) = (StandIn::start("e2b"), Project::new());
    let (mut call, (reader, writer)) = (stand_in.toolbay(&project), std::io::pipe().unwrap());
    call.args(["call", "run_command", WAITS, PLACE]);
    let mut call = wrapped(HEARS_HANGUP, &call);
    let mut call = call.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    wait_for_its_file(&stand_in);
    drop(reader);
    kill_process(Pid::from_child(&call), Signal::HUP).unwrap();
    assert!(!call.wait().unwrap().success());
    assert_finished(&stand_in, &project);
}

#[test]
fn nohup_keeps_a_call_going() {
    let (stand_in, project) = (StandIn::start("e2b"), Project::new());
    let mut call = stand_in.toolbay(&project);
    call.args(["call", "run_command", WAITS, PLACE]);
    let mut call = wrapped(&["env", "--ignore-signal=HUP"], &call);
    let call = call.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    wait_for_its_file(&stand_in);
    let status = std::fs::read_to_string(format!("/proc/{}/status", call.id())).unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
    assert_eq!(u64::from_str_radix(ignored, 16).unwrap() & 1, 1, "SIGHUP is the first bit");
    kill_process(Pid::from_child(&call), Signal::HUP).unwrap();
    std::fs::write(stand_in.path("go"), "").unwrap();
    assert!(call.wait_with_output().unwrap().status.success());
    assert_finished(&stand_in, &project);
}
