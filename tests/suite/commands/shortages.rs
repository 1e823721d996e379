//! A shortage may refuse a command. It weakens no guard, and it is forgotten when it ends.

use std::fs::{self, File};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use toolbay_sandbox::Mode;

use crate::commands::stage::{
    Needs, SECRET, Stage, again, enter, passes, prepare, role, sh, works,
};
use crate::commands::ubuntu::with_bwrap;
use crate::support::{Answer, Project, peer, wait_until, wrapped};

/// Shows the sandbox, the user's settings, and a secret in a toolchain if that can be read.
const LOOK: &str = "echo $TMPDIR; cat ~/.npmrc ~/.gitconfig; cat $RBENV_ROOT/bin/.env; touch ~/a";

fn project(stage: &Stage) -> Project {
    let scene = format!(
        "mkdir -p .rbenv/bin; echo {SECRET} >.rbenv/bin/.env; echo registry=http://a.test >>.npmrc"
    );
    prepare(&stage.home, &scene);
    let project = stage.project();
    project.bay().prepare("run_command").unwrap();
    project
}

#[track_caller]
fn assert_whole(answer: &Answer) {
    let text = &answer.text;
    assert!(answer.ok && answer.data["exit_code"] == 0 && text.starts_with("/tmp\n"), "{text}");
    assert!(text.contains("a.test") && text.contains("Tester") && !text.contains(SECRET), "{text}");
}

/// Whether the command ran. If it did not, the answer must name the shortage.
#[track_caller]
fn ran_whole(answer: &Answer, shortage: &str) -> bool {
    let has_run = answer.data.get("output").is_some();
    match has_run {
        true => assert_whole(answer),
        false => assert!(answer.text.contains(shortage), "{}", answer.text),
    }
    has_run
}

fn limit(resource: Resource, current: Option<u64>) {
    setrlimit(resource, Rlimit { current, ..getrlimit(resource) }).unwrap();
}

/// Each attempt has one more descriptor, and so fails at a later step than the last.
#[test]
fn descriptors_run_out_at_every_step_of_the_first_command() {
    enter(Mode::Auto, true, Needs::Nothing, |stage| {
        let project = project(stage);
        limit(Resource::Nofile, Some(200));
        let with_free = |count: usize| {
            let mut taken = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
            taken.truncate(taken.len() - count);
            sh(&project, LOOK)
        };
        let needed = (0..100).position(|count| ran_whole(&with_free(count), "os error 24"));
        assert!(needed > Some(0), "{needed:?}");
        assert_whole(&sh(&project, LOOK));
    });
}

#[test]
fn descriptors_run_out_while_a_command_is_settled() {
    enter(Mode::Auto, true, Needs::Nothing, |stage| {
        let project = project(stage).file(".npmrc", "kept").link(".envrc", "target");
        limit(Resource::Nofile, Some(200));
        for count in 0..12 {
            let answer = std::thread::scope(|scope| {
                let line =
                    "mkdir began; until rmdir go 2>/dev/null; do sleep 0.01; done; rmdir began";
                let call = scope.spawn(|| sh(&project, line));
                wait_until("it began", || project.path("began").exists());
                let mut taken = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
                taken.truncate(taken.len() - count);
                fs::create_dir(project.path("go")).unwrap();
                call.join().unwrap()
            });
            let texts = answer.text + &sh(&project, "true").text;
            assert!(!texts.contains("(deleted)") && !texts.contains("(new)"), "{count}: {texts}");
            assert_eq!(project.text(".npmrc"), "kept", "{count}: {texts}");
            assert!(project.path(".envrc").is_symlink(), "{count}: {texts}");
        }
    });
}

#[test]
fn more_commands_at_once_than_there_are_descriptors_for() {
    enter(Mode::Auto, true, Needs::Nothing, |stage| {
        let project = project(stage);
        limit(Resource::Nofile, Some(100));
        let line = format!("{LOOK}; sleep 1");
        let answers = std::thread::scope(|scope| {
            let calls = [(); 30].map(|()| scope.spawn(|| sh(&project, &line)));
            calls.map(|call| call.join().unwrap())
        });
        for answer in answers.iter().filter(|answer| answer.ok) {
            assert_whole(answer);
        }
        assert!(answers.iter().any(|answer| !answer.ok));
        assert_whole(&sh(&project, LOOK));
    });
}

#[test]
fn bubblewrap_fails_for_a_while() {
    enter(Mode::Auto, true, Needs::Nothing, |stage| {
        let trouble = stage.home.join("trouble");
        if role().is_none() {
            let script =
                format!("[ ! -e {trouble:?} ] || . {trouble:?}; exec {:?} \"$@\"", peer("bwrap"));
            let path = with_bwrap(&stage.home.join("bin"), &script);
            return passes(again("with a moody bubblewrap", &[]).env("PATH", path));
        }
        let is_refused = |project: &Project, line: &str| {
            fs::write(&trouble, line).unwrap();
            let answer = sh(project, LOOK);
            assert_eq!(answer.code(), Some("no_sandbox"), "{line}: {}", answer.text);
            fs::remove_file(&trouble).unwrap();
        };
        let first = project(stage);
        is_refused(&first, "echo 'bwrap: fork: Resource temporarily unavailable' >&2; exit 1");
        is_refused(&first, "echo 'bwrap: mount: Cannot allocate memory' >&2; exit 1");
        is_refused(&first, "kill -KILL $$");
        assert_whole(&sh(&first, LOOK));

        // Once it has worked, no failure counts as lasting.
        let second = project(stage);
        is_refused(&second, "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1");
        assert_whole(&sh(&second, LOOK));
    });
}

/// What gives a process mounts of its own.
fn own_mounts() -> [&'static str; 2] {
    ["unshare", if rustix::process::geteuid().is_root() { "-m" } else { "-rm" }]
}

#[test]
fn the_disk_with_the_caches_is_full_and_then_is_not() {
    enter(Mode::Auto, false, Needs::Nothing, |stage| {
        if role().is_none() {
            return passes(&mut again("with a small disk", &own_mounts()));
        }
        let project = project(stage);
        let fill = "cat /dev/zero >.cache/filler || true";
        prepare(
            &stage.home,
            &format!("mkdir .cache; mount -t tmpfs -o size=1m none .cache; {fill}"),
        );
        assert!(!ran_whole(&sh(&project, LOOK), "No space left"));
        prepare(&stage.home, "rm .cache/filler");
        assert_whole(&sh(&project, LOOK));
        assert!(works(&project, "echo $HOME").starts_with(stage.home.to_str().unwrap()));
    });
}

#[test]
fn the_caches_are_removed_under_a_running_server() {
    enter(Mode::Auto, true, Needs::Nothing, |stage| {
        let project = project(stage);
        assert_whole(&sh(&project, LOOK));
        prepare(&stage.home, "rm -r .cache");
        assert_whole(&sh(&project, LOOK));
        works(&project, "rm ~/.npmrc");
        assert_whole(&sh(&project, LOOK));
    });
}

/// A stand-in covers the machine's control groups, with a limit in the forms of both versions.
#[test]
fn the_default_memory_limit_is_within_the_cgroups() {
    let project = Project::new();
    let scene = "mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; mkdir memory
                 echo 67108864 | tee memory.max >memory/memory.limit_in_bytes); exec \"$@\"";
    let in_group = |words: &[&str]| {
        let wrapper = [&own_mounts()[..], &["sh", "-ec", scene, "sh"]].concat();
        let output = wrapped(&wrapper, project.command().args(words)).output().unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let page = in_group(&["doctor"]);
    assert!(page.contains("memory 48 MB"), "{page}");
    let greedy = "command=python3 -c 'import time; a = b\"a\" * 10**8; time.sleep(100)'";
    let answer = in_group(&["call", "run_command", greedy]);
    assert!(answer.contains("48 MB"), "{answer}");
}
