//! Random changes by tools and commands, all undone, give the first tree back.

use std::process::Stdio;
use std::time::Duration;

use super::*;
use crate::guards::support::finish;
use crate::support::{Dice, json};

/// Each `@` becomes a random path.
const COMMANDS: &[&str] = &[
    "echo more >>@",
    "rm -rf @",
    "mv @ @",
    "cp -R @ @",
    "chmod 750 @",
    "mkdir -p @/made/empty",
    "ln -sfn target @",
    "rm -rf @; echo file >@",
    "sed -i s/e/E/ src/f1* run.bat a.rot",
    "rm -rf src",
    "git add -A; git commit -m change",
    "git switch -c topic$$",
    "git switch -f old",
    "git reset --hard HEAD~",
    "git stash -u",
    "git clean -fdx",
    "git branch -D old; git tag -a -m tag v$$",
    "git reflog expire --expire=now --all; git gc --prune=now",
    "find . -mindepth 1 -delete",
];
const PATHS: &[&str] = &[
    "src", "src/f1", "src/f3", "src/deep", "empty", "run.sh", "run.bat", "a.rot", "link", ".env",
    "notes", "new", "build", "new/a/b",
];

fn command(random: &mut Dice, commands: &[&str]) -> String {
    let parts = random.choose(commands).split('@').map(String::from);
    parts.reduce(|line, part| line + random.choose(PATHS) + &part).unwrap()
}

fn change(project: &Project, random: &mut Dice, commands: &[&str]) -> String {
    let (path, line) = (random.choose(PATHS), command(random, commands));
    match random.below(5) {
        0 => {
            project
                .call("write_file", json!({"path": path, "content": line, "overwrite": true}))
                .text
        }
        1 => {
            project
                .call("edit_file", json!({"path": "src/f9", "old_string": "9", "new_string": "9!"}))
                .text
        }
        _ => format!(
            "{line}: {}",
            crate::commands::stage::sh(project, &format!("{GIT} {line}")).text
        ),
    }
}

/// Undoes call by call for an even seed, and all at once for an odd one.
fn round_trip(project: &Project, seed: u64, commands: &[&str], meanwhile: &str) {
    let (first, mut random) = (state(project), Dice(seed));
    let done: Vec<_> = (0..8).map(|_| change(project, &mut random, commands)).collect();
    by_hand(project, meanwhile);
    let selection = if seed.is_multiple_of(2) { Selection::Last } else { Selection::Since(1) };
    let outcome = loop {
        match project.bay().undo(&Undo::new(selection.clone())) {
            Ok(report) => assert!(
                report.id.is_some() && report.not_kept.is_empty(),
                "seed {seed}: {done:#?} {report:#?}"
            ),
            Err(error) => break error,
        }
    };
    assert_eq!(outcome.code, "not_found", "seed {seed}: {done:#?} {outcome}");
    assert_eq!(state(project), first, "seed {seed}: {done:#?}");
}

#[test]
fn in_the_usual_place() {
    (0..12).for_each(|seed| round_trip(&repository(), seed, COMMANDS, "true"));
}

#[test]
fn with_the_journal_on_another_file_system() {
    for seed in 100..106 {
        let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
        let project = with_journal(repository(), |it| it.dir = Some(elsewhere.path().into()));
        assert_ne!(
            prepare(project.root(), "stat -c %d ."),
            prepare(elsewhere.path(), "stat -c %d .")
        );
        round_trip(&project, seed, COMMANDS, "true");
    }
}

/// The user's `git gc` packs the refs that the calls wrote, and prunes what they left behind.
#[test]
fn after_the_users_git_gc() {
    // Where a call rewrote `packed-refs` too, undo stops and says so.
    let commands: Vec<_> = COMMANDS
        .iter()
        .copied()
        .filter(|it| !it.contains("gc") && !it.contains("-D") && !it.contains("find"))
        .collect();
    (200..208).for_each(|seed| round_trip(&repository(), seed, &commands, "git gc -q --prune=now"));
}

/// What an undo of the last call leaves if it is killed before it is logged.
#[test]
fn a_path_that_stands_between_two_calls_is_no_conflict() {
    let project = Project::new().file("a", "0");
    for content in ["1", "2"] {
        project.call("write_file", json!({"path": "a", "content": content, "overwrite": true}));
    }
    let undo_both = || project.bay().undo(&Undo::new(Selection::Since(1))).unwrap().conflicts;
    project.write("a", "the user's");
    assert_eq!(undo_both(), ["a"]);
    project.write("a", "1");
    assert_eq!((undo_both(), project.text("a")), (vec![], "0".into()));
}

#[test]
fn after_kill_9_at_random_moments() {
    for seed in 300..304 {
        let (project, mut random) = (repository(), Dice(seed));
        let first = state(&project);
        finish(&mut project.command(), "call run_command command=true", 0);
        let mut done = Vec::new();
        for step in 0..6 {
            let line = format!(
                "command={GIT} {}; sleep 0.05; {}",
                command(&mut random, COMMANDS),
                command(&mut random, COMMANDS)
            );
            let words =
                if step == 5 { vec!["undo", "--yes"] } else { vec!["call", "run_command", &line] };
            let began = std::time::Instant::now();
            finish(&mut project.command(), "call run_command command=true", 0);
            // Some time between the start of a call and the end of one that does some work.
            let wait = began.elapsed().min(Duration::from_millis(400)) + Duration::from_millis(100);
            let mut host = project
                .command()
                .args(words)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            std::thread::sleep(wait * random.below(100) as u32 / 100);
            host.kill().unwrap();
            host.wait().unwrap();
            done.push(line);
        }
        let output = project.command().args(["undo", "--since", "1", "--yes"]).output().unwrap();
        assert_eq!(state(&project), first, "seed {seed}: {done:#?} {output:?}");
    }
}
