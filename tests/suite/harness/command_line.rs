//! The ways to give `toolbay agent` and `toolbay chat` a prompt, a conversation and a model.

use std::fs::File;

use toolbay_harness::models::testing::{Server, Wire};

use super::cli::{agent, run};
use crate::harness::*;

fn server() -> Server {
    Server::start(Wire::Anthropic, Script::from_fn(|_| done()))
}

fn last_message(server: &Server) -> String {
    let text = server.requests().pop().unwrap().messages.pop().unwrap().text();
    text.rsplit("</system-reminder>").next().unwrap().trim_start().to_owned()
}

#[test]
fn a_plain_argument_is_the_prompt_and_continue_goes_on() {
    let (project, server) = (Project::new().file("a.txt", "alpha\n"), server());
    let (status, out, err) =
        run(agent(&project, Some(&server), &["explain @a.txt", "--read-only"]));
    assert_eq!((status, &*out), (0, "Done.\n"), "{err}");
    has(&said(&server.requests()[0]), "1\talpha");
    has(&err, "To go on: toolbay agent --read-only --resume ");

    let (status, _, err) = run(agent(&project, Some(&server), &["--continue", "and now?"]));
    assert_eq!(status, 0, "{err}");
    has(&said(&server.requests()[1]), "explain @a.txt");
    has(&err, "To go on: toolbay agent --resume ");

    assert_eq!(run(agent(&project, Some(&server), &["assistant", "hello", "--json"])).0, 0);
    has(&server.requests()[2].system, "You are an assistant");
    let (status, _, err) = run(agent(&project, Some(&server), &["codr"]));
    assert_eq!((status, server.requests().len()), (2, 3));
    has(&err, "assistant, coder. To send a single word as the prompt, use -p");
}

#[test]
fn piped_input_follows_the_prompt_and_mentions_nothing() {
    let (project, server) = (Project::new().file("a.txt", "alpha\n"), server());
    let log = project.outside().join("log");
    let piping = |text: &str, words: &[&str]| {
        std::fs::write(&log, text).unwrap();
        let mut command = agent(&project, Some(&server), words);
        command.stdin(File::open(&log).unwrap());
        run(command)
    };
    assert_eq!(piping("\u{feff}see @a.txt\r\nfailed\r\n", &["-p", "explain this"]).0, 0);
    let expected = "explain this\n\n<standard-input>\nsee @a.txt\nfailed\n</standard-input>";
    assert_eq!(last_message(&server), expected);
    assert_eq!(piping("see @a.txt", &["-p", "-"]).0, 0);
    assert_eq!(last_message(&server), "see @a.txt");
    assert!(server.requests().iter().all(|request| !said(request).contains("alpha")));
    assert_eq!(piping("!touch made\n", &[]).0, 0);
    assert!(last_message(&server) == "!touch made" && !project.path("made").exists());
    std::fs::write(&log, "/mode bypassPermissions\n").unwrap();
    let mut chat = project.command();
    chat.args(["chat", "explain this"]).envs(server.env()).stdin(File::open(&log).unwrap());
    assert_eq!(run(chat).0, 0);
    has(&last_message(&server), "<standard-input>\n/mode bypassPermissions");
    let (status, _, err) = piping(&"x".repeat(5 << 20), &["explain this"]);
    assert_eq!(status, 2);
    has(&err, "standard input is over 4 MiB");
}

#[test]
fn a_pipe_that_stays_silent_is_given_up() {
    let (project, server) = (Project::new(), server());
    let (reader, _writer) = std::io::pipe().unwrap();
    let mut command = agent(&project, Some(&server), &["-p", "go"]);
    command.stdin(reader);
    let (status, _, err) = run(command);
    assert_eq!(status, 0, "{err}");
    has(&err, "standard input is not read");
}

#[test]
fn the_first_run_says_what_to_set_and_the_model_is_remembered() {
    let (project, server) = (Project::new(), server());
    let attempt = |words: &[&str]| {
        let mut command = agent(&project, Some(&server), words);
        command.env_remove("TOOLBAY_MODEL");
        run(command)
    };
    let (status, _, err) = attempt(&[]);
    assert_eq!(status, 2);
    has(&err, "export ANTHROPIC_API_KEY");

    assert_eq!(attempt(&["-p", "one", "--model", "anthropic/first"]).0, 0);
    assert_eq!(attempt(&["-p", "two"]).0, 0);
    assert_eq!(attempt(&["-c", "-p", "three", "--model", "anthropic/second"]).0, 0);
    // A conversation's own model wins over the environment's, and that over the last used.
    assert_eq!(run(agent(&project, Some(&server), &["--resume", "-p", "four"])).0, 0);
    assert_eq!(run(agent(&project, Some(&server), &["-p", "five"])).0, 0);
    let models: Vec<_> = server.bodies().iter().map(|body| body["model"].clone()).collect();
    assert_eq!(models[..4], ["first", "first", "second", "second"]);
    assert!(server.model_name().ends_with(models[4].as_str().unwrap()));
}

#[test]
fn a_model_with_no_provider_is_refused_by_its_name() {
    let (status, _, said) = run(agent(&Project::new(), None, &["-p", "go", "--model", "sonnet"]));
    assert_eq!(status, 2);
    has(&said, r#""sonnet" is not a model; write anthropic/MODEL"#);
}
