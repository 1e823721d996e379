//! `toolbay agent`, against a loopback server for each wire format.

use std::process::{Command, Stdio};

use toolbay_harness::models::Usage;
use toolbay_harness::models::testing::{Server, Wire};
use toolbay_test_support::wait_until;

use crate::*;

fn agent(project: &Project, server: Option<&Server>, arguments: &[&str]) -> Command {
    let mut command = project.command();
    for name in ["TOOLBAY_MODEL", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL"]
    {
        command.env_remove(name);
    }
    command
        .envs(server.map(Server::env).unwrap_or_default())
        .arg("agent")
        .args(arguments)
        .stdin(Stdio::null());
    command
}

fn run(mut command: Command) -> (i32, String, String) {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn coder_fixes_a_failing_test_over_each_wire() {
    let test = "import unittest\nfrom calc import add\n\nclass Add(unittest.TestCase):\n    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n";
    for &wire in Wire::ALL {
        let project = Project::new()
            .file("calc.py", "def add(a, b):\n    return a - b\n")
            .file("test_calc.py", test);
        let todo = |status| json!({"todos": [{"content": "Fix add", "status": status}]});
        let server = Server::start(
            wire,
            [
                shell("python3 -B -m unittest")
                    .thinking("First see it fail.")
                    .and_call("write_todos", todo("in_progress")),
                Turn::call("grep", json!({"pattern": "def add"}))
                    .and_call("read_file", json!({"path": "calc.py"})),
                Turn::call(
                    "edit_file",
                    json!({"path": "calc.py", "old_string": "a - b", "new_string": "a + b"}),
                )
                .thinking("The sign."),
                shell("python3 -B -m unittest; touch ../escaped")
                    .and_call("write_todos", todo("completed")),
                Turn::text("add() subtracted."),
            ],
        );
        let (status, out, err) = run(agent(
            &project,
            Some(&server),
            &["-p", "the add() test fails, fix it", "--yes", "--json"],
        ));
        assert_eq!((status, server.rejections()), (0, vec![]), "{wire:?}: {err}");
        assert_eq!(project.text("calc.py"), "def add(a, b):\n    return a + b\n");
        assert!(!project.outside().join("escaped").exists());
        let answers = results(&server.requests().pop().unwrap());
        has(&answers[0].text, "AssertionError: -1 != 5");
        has(&answers[2].text, "calc.py:1:def add");
        has(&answers[5].text, "\nOK\n");
        let events: Vec<Event> =
            out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let EventKind::Finished(outcome) = &events.last().unwrap().kind else { panic!("{out}") };
        assert_eq!(
            (&*outcome.output, outcome.todos[0].status),
            ("add() subtracted.", TodoStatus::Completed)
        );
    }
}

#[test]
fn a_killed_run_resumes_over_each_wire() {
    for &wire in Wire::ALL {
        let project = Project::new();
        let server = Server::start(
            wire,
            [
                write("a").thinking("One."),
                shell("echo x >> started; sleep 300").thinking("Two."),
                done(),
            ],
        );
        let mut command = agent(&project, Some(&server), &["-p", "begin", "--yes"]);
        let mut child = command.stderr(Stdio::null()).spawn().unwrap();
        wait_until("the command runs", || {
            project.path("started").exists() || child.try_wait().unwrap().is_some()
        });
        child.kill().unwrap();
        child.wait().unwrap();

        let (status, out, err) =
            run(agent(&project, Some(&server), &["--resume", "-p", "go on", "--yes"]));
        assert_eq!((status, &*out, server.rejections()), (0, "Done.\n", vec![]), "{wire:?}: {err}");
        let request = server.requests().pop().unwrap();
        has(&said(&request), "begin");
        has(&results(&request)[1].text, "was interrupted");
        assert!(project.text("started").lines().count() <= 1);
    }
}

#[test]
fn with_nobody_to_ask_a_command_is_denied_and_an_untrusted_hook_does_not_run() {
    let settings = json!({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}});
    let project = Project::new()
        .file(".claude/settings.json", settings.to_string())
        .file("toolbay.yaml", "agent: {trusted: true, settings: true}")
        .file("agents/coder/agent.yaml", "{trusted: true, settings: true}");
    let server = Server::start(Wire::Anthropic, [shell("touch ran"), done(), done()]);
    let (status, out, err) =
        run(agent(&project, Some(&server), &["-p", "go", "--set", "settings=true"]));
    assert_eq!((status, &*out), (0, "Done.\n"), "{err}");
    has(&err, "--yes");
    has(&err, "settings.json: hooks");
    assert!(!project.path("hooked").exists() && !project.path("ran").exists());
    assert_eq!(run(agent(&project, Some(&server), &["-p", "go", "--trusted"])).0, 0);
    assert!(project.path("hooked").exists());
}

#[test]
fn what_is_missing_is_named() {
    let project = Project::new();
    for (arguments, expected) in [
        (&["-p", "hi"][..], "set TOOLBAY_MODEL"),
        (&["-p", "hi", "--model", "anthropic/claude-haiku-4-5"], "set ANTHROPIC_API_KEY"),
        (&["codr", "-p", "hi"], "the agents are: assistant, coder"),
        (&["--resume", "-p", "hi"], "no conversation"),
        (&["--resume", "abc", "-p", "hi"], "no saved conversation `abc`"),
        (&["--set", "max_turn=1", "-p", "hi"], "did you mean `max_turns`"),
    ] {
        let (status, _, err) = run(agent(&project, None, arguments));
        assert_eq!(status, 2, "{err}");
        has(&err, expected);
    }
    let (_, out, _) = run(agent(&project, None, &["-p", "hi", "--json"]));
    assert_eq!(out.parse::<Value>().unwrap()["type"], "failed");
}

#[test]
fn the_users_config_is_the_base_and_a_spent_budget_is_status_4() {
    let project = Project::new()
        .file("../home/.config/toolbay/toolbay.yaml", "agent:\n  budget: {tokens: 10}\n");
    let server = Server::start(Wire::Chat, [read("a").usage(Usage::new(50, 5))]);
    let (status, _, err) = run(agent(&project, Some(&server), &["assistant", "-p", "go"]));
    assert_eq!(status, 4, "{err}");
    has(&err, "The budget of 10 tokens is spent");
}

#[test]
fn tools_cannot_reach_transcripts_even_when_the_root_is_home() {
    let project =
        Project::new().file("../home/.local/state/toolbay/transcripts/local/x.jsonl", "PRIVATE");
    let path = ".local/state/toolbay/transcripts/local/x.jsonl";
    let server =
        Server::start(Wire::Anthropic, [read(path), shell(&format!("cat {path}")), done()]);
    let (status, _, err) =
        run(agent(&project, Some(&server), &["-p", "go", "--yes", "--root", "../home"]));
    assert_eq!(status, 0, "{err}");
    let answers = results(&server.requests().pop().unwrap());
    assert!(answers.len() == 2 && answers.iter().all(|result| !result.text.contains("PRIVATE")));
}
