//! The search index, in the cases that random changes would seldom meet.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};
use toolbay_audit::{AuditLog, Records};
use toolbay_runtime::wit::tool::Ports;
use toolbay_runtime::{
    Decision, Failure, IndexMode, MemoryFs, Observation, Observed, Observer, Toolbay,
};

use crate::cli::client::{Client, text};
use crate::guards::support::{Person, rules};
use crate::search::common::{denying, grep, results, with_settings};
use crate::search::generate::{self, Forms, GLOBS};
use crate::support::{Answer, Call, Dice, Project, peer, wait_until, wrapped};

/// Searches everything, and waits for the index to have read it.
fn warm(project: &Project) {
    grep(project, json!({"pattern": "warming_up"}));
    wait_until("the index is built", || !project.bay().index_status().is_building);
}

fn without_index(project: &Project) -> Toolbay {
    project.builder().index(IndexMode::Off).build().unwrap()
}

#[track_caller]
fn agree(project: &Project, plain: &Toolbay, call: Call) -> Answer {
    let [ours, theirs] = [project.bay(), plain].map(|bay| bay.call_blocking(call.clone()));
    assert_eq!((&ours.text, &ours.data), (&theirs.text, &theirs.data), "{}", call.arguments());
    ours
}

fn found(project: &Project, pattern: &str) -> Vec<String> {
    results(&grep(project, json!({"pattern": pattern, "output_mode": "files_with_matches"})))
}

/// How many files the index spared a search.
fn spared(project: &Project, arguments: Value) -> u64 {
    let before = project.bay().index_status().files_spared;
    grep(project, arguments);
    project.bay().index_status().files_spared - before
}

fn numbered(files: usize) -> Project {
    let file = |project: Project, n| {
        project.file(&format!("d{}/{n}.txt", n % 5), format!("word_number_{n}_here\n"))
    };
    (0..files).fold(Project::new(), file)
}

#[test]
fn a_warm_index_gives_the_same_bytes() {
    let dice = &mut Dice(23);
    let tree = generate::tree(dice, 500, Forms::All).file("a/book.ipynb", "{}").file("z.gz", "z");
    let mut project = denying(tree.link("src/link", "../a").link("b/out", "/etc"), "x2.c");
    for (max_scan, instances) in [(0, 1), (0, 3), (200, 2)] {
        project = with_settings(project, json!({"max_scan": max_scan}));
        project = project.with(|builder| builder.instances(instances));
        let plain = without_index(&project);
        warm(&project);
        for _ in 0..25 {
            let pattern = match dice.below(4) {
                0 => generate::pattern(dice),
                1 => "nowhere".into(),
                _ => generate::literal_pattern(dice),
            };
            let mut arguments = json!({
                "pattern": pattern,
                "ignore_case": dice.one_in(2),
                "output_mode": dice.pick("content content count files_with_matches"),
                "limit": dice.pick("0 5 200"),
                "glob": dice.one_in(3).then(|| dice.pick(GLOBS)),
                "path": dice.one_in(5).then(|| dice.pick("a src src/link missing")),
            });
            for offset in [0, 0, 5] {
                arguments["offset"] = offset.into();
                agree(&project, &plain, Call::new("grep", arguments.clone()));
            }
            let glob = if dice.one_in(2) { dice.pick(GLOBS).into() } else { generate::name(dice) };
            agree(&project, &plain, Call::new("list_files", json!({"pattern": glob})));
        }
        assert!(project.bay().index_status().files_spared > 1000);
    }
}

#[test]
fn a_glob_with_several_plain_parts_finds_the_same_names() {
    let paths = "a/heat.c a/other.h b/heat.h c/x.h.heat d/preheat_2.h e/cold.h f/{heat,cold}*.h";
    let project = paths.split(' ').fold(Project::new(), |project, path| project.file(path, ""));
    let plain = without_index(&project);
    warm(&project);
    let wanted = [
        ("nothing", 0),
        ("*heat*.h", 3),
        ("*heat*.c", 1),
        ("*.h*heat", 1),
        ("{heat,cold}*.h", 3),
        ("p*[0-9].h", 1),
        ("*heat*.none", 0),
    ];
    for (pattern, count) in wanted.repeat(2) {
        let answer = agree(&project, &plain, Call::new("list_files", json!({"pattern": pattern})));
        let found = answer.text.lines().filter(|line| paths.split(' ').any(|it| it == *line));
        assert_eq!(found.count(), count, "{pattern}: {}", answer.text);
    }
}

#[test]
fn it_spares_new_searches_and_repeats_and_starts_only_with_one() {
    let project = numbered(50);
    project.call("read_file", json!({"path": "d0/0.txt"}));
    assert_eq!(project.bay().index_status().watches, 0);
    warm(&project);
    assert!(spared(&project, json!({"pattern": "number_7_here"})) >= 45);
    assert_eq!(spared(&project, json!({"pattern": r"\d\d"})), 0);
    assert_eq!(spared(&project, json!({"pattern": r"\d\d", "offset": 9})), 50);

    let project = project.with(|builder| builder.index(IndexMode::Off));
    warm(&project);
    let status = project.bay().index_status();
    assert_eq!((status.watches, status.problem), (0, Some("the setting `index` is off")));
    let own = project.builder().index(IndexMode::Auto).fs(MemoryFs::new("/own")).build().unwrap();
    assert!(own.index_status().problem.is_some());
}

#[test]
fn a_literal_is_found_across_the_blocks_of_a_big_file() {
    let literal = "a_name_that_is_longer_than_the_sixty_four_bytes_by_which_blocks_overlap";
    let starts = [80, 65, 64, 63, 30, 1, 0].map(|before| (128 << 10) - before);
    let file = |project: Project, start: usize| {
        project
            .file(&start.to_string(), format!("first\n{}{literal}\nlast\n", "\n".repeat(start - 6)))
    };
    let project = starts.into_iter().fold(Project::new(), file);
    warm(&project);
    assert_eq!(project.bay().index_status().files, starts.len());
    assert_eq!(found(&project, literal).len(), starts.len());
    let both_ends =
        json!({"pattern": r"first\s+\w+\s+last", "multiline": true, "output_mode": "count"});
    assert_eq!(results(&grep(&project, both_ends)).len(), starts.len());
}

/// Opens a file twice, maps it, and stores each line of its input there.
struct Mapper(Child);

impl Mapper {
    fn new(project: &Project, path: &str) -> Self {
        let script = "import mmap, sys\n\
            with open(sys.argv[1], 'rb'), open(sys.argv[1], 'r+b') as file:\n  \
              mapped = mmap.mmap(file.fileno(), 0)\n\
            print(flush=True)\n\
            for line in sys.stdin:\n  mapped[:len(line)] = line.encode(); print(flush=True)";
        let mut python = Command::new(peer("python3"));
        python.args(["-c", script]).arg(project.path(path));
        let mut mapper = Self(python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        mapper.wait();
        mapper
    }

    fn wait(&mut self) {
        let mut output = BufReader::new(self.0.stdout.as_mut().unwrap());
        assert_eq!(output.read_line(&mut String::new()).unwrap(), 1);
    }

    fn store(&mut self, line: &str) {
        self.0.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
        self.wait();
    }
}

impl Drop for Mapper {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

#[test]
fn a_store_into_a_mapping_is_found_at_once() {
    let project = numbered(10);
    let mut early = Mapper::new(&project, "d1/1.txt");
    early.store("before_the_index");
    warm(&project);
    let mut late = Mapper::new(&project, "d2/2.txt");
    for word in ["first_store", "second_store", "third_store"] {
        assert_eq!(found(&project, word), [""; 0]);
        early.store(word);
        late.store(word);
        assert_eq!(found(&project, word), ["d1/1.txt", "d2/2.txt"]);
        warm(&project);
    }
}

#[test]
fn what_one_caller_may_see_serves_no_other() {
    let project = numbered(10).file("secret/key", "hidden_word\n").file("d0/.env", "hidden_word\n");
    let project = project.with(|builder| builder.approver(Person::says(Decision::Allow)));
    let plain = without_index(&project);
    warm(&project);
    let denied = rules(&["deny Read(secret/**)", "ask Read(.env)"]);
    let asking = rules(&["ask Read(secret/**)"]);
    for _ in 0..2 {
        for (tool, pattern) in
            [("grep", "hidden_word"), ("list_files", "key"), ("list_files", ".env")]
        {
            let call = Call::new(tool, json!({"pattern": pattern}));
            assert_ne!(agree(&project, &plain, call.clone()).data["shown"], 0);
            assert_eq!(
                agree(&project, &plain, call.clone().permissions(denied.clone())).data["shown"],
                0
            );
            agree(&project, &plain, call.clone().var("code_root", "d0"));
            let approved = Call::new(tool, json!({"pattern": pattern, "path": "secret"}));
            agree(&project, &plain, approved.permissions(asking.clone()));
            agree(&project, &plain, call.permissions(asking.clone()));
        }
    }

    let project = denying(project, "secret");
    warm(&project);
    assert_eq!(project.bay().index_status().files, 11, "it has read a denied file");
}

#[test]
fn the_audit_log_names_the_same_operations() {
    let project = numbered(20)
        .file(".gitignore", "d4/\n")
        .file("d1/.gitignore", "x\n")
        .link("out", "/etc/passwd");
    let log = project.outside().join("audit.jsonl");
    let project = project.with(|builder| AuditLog::open(&log).unwrap().attach(builder));
    warm(&project);
    let plain = without_index(&project);
    for glob in ["*", "*", "*", "d2/*.txt"] {
        agree(&project, &plain, Call::new("grep", json!({"pattern": "number_7_", "glob": glob})));
        let operations = Records::open(&log).unwrap().map(|record| {
            let all = record.unwrap().json["operations"].as_array().unwrap().clone();
            let done = all.iter().filter(|operation| operation["error"] != "not_found");
            done.map(Value::to_string).collect::<std::collections::BTreeSet<_>>()
        });
        let [.., ours, theirs] = &operations.collect::<Vec<_>>()[..] else { panic!("no records") };
        assert_eq!(ours, theirs);
    }
    assert!(project.bay().index_status().files_spared > 30);
}

/// Gives tools other files than the root's.
struct Substitute;

impl Observer for Substitute {
    fn begin(&self, _: &Observed<'_>) -> Result<Arc<dyn Observation>, Failure> {
        Ok(Arc::new(Self))
    }
}

impl Observation for Substitute {
    fn wrap(self: Arc<Self>, _: Ports) -> Ports {
        use toolbay_runtime::ports::{Access, Grant, Terms};
        let fs = MemoryFs::new("/other").with_file("d0/0.txt", "substituted\n");
        Access::new(fs, Grant::read_only()).ports(Terms::new())
    }

    fn end(&self, _: &mut Answer) {}
}

#[test]
fn an_observer_that_stands_before_the_files_sees_every_read() {
    let project = numbered(5).with(|builder| builder.observer(Arc::new(Substitute)));
    warm(&project);
    assert_eq!(found(&project, "substituted"), ["d0/0.txt"]);
    assert_eq!(project.bay().index_status().watches, 0);
}

#[test]
fn what_does_not_fit_in_memory_is_read_from_the_disk() {
    let dice = &mut Dice(5);
    let mut project = Project::new().with(|builder| builder.index_mb(1));
    for n in 0..400 {
        let words: String = (0..1200).map(|_| format!("{:x}\n", dice.below(1 << 30))).collect();
        project = project.file(&format!("{n}"), format!("{words}the_word_{n}_here\n"));
    }
    warm(&project);
    let status = project.bay().index_status();
    assert!((1..400).contains(&status.files) && status.bytes <= 1 << 20, "{status:?}");
    for n in [0, 200, 399, 99] {
        assert_eq!(found(&project, &format!("the_word_{n}_here")), [n.to_string()]);
    }
}

/// A server in namespaces of its own, after `setup` has run there.
fn unshared(project: &Project, setup: &str) -> Client {
    let line = format!("{setup} && exec \"$0\" \"$@\"");
    let wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", &line];
    Client::spawn(&mut wrapped(&wrapper, &project.command())).initialize("test", json!({}))
}

fn watches(server: &Client) -> usize {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", server.child.id())).unwrap();
    let facts = descriptors.flatten().filter_map(|it| std::fs::read_to_string(it.path()).ok());
    facts.map(|facts| facts.matches("inotify wd:").count()).sum()
}

fn search(server: &mut Client, pattern: &str) -> String {
    text(&server.call("grep", json!({"pattern": pattern, "output_mode": "files_with_matches"})))
        .into()
}

/// Runs a shell line in the server's namespaces.
fn beside(server: &Client, line: &str) {
    let mut enter = Command::new(peer("nsenter"));
    enter.args(["--user", "--mount", "--preserve-credentials", "--target"]);
    assert!(
        enter
            .arg(server.child.id().to_string())
            .args(["sh", "-c", line])
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn it_leaves_most_watches_and_gives_all_back_when_they_run_out() {
    let project = numbered(100);
    let limit = |most| format!("echo {most} >/proc/sys/user/max_inotify_watches");
    let mut server = unshared(&project, &limit(128));
    search(&mut server, "anything");
    wait_until("it has taken its share", || watches(&server) == 128 / 64 + 7 * (128 / 16));
    (0..100).for_each(|n| project.write(&format!("d{}/{n}.txt", n % 5), "changed_word\n"));
    assert_eq!(search(&mut server, "changed_word").lines().count(), 100);
    drop(server);

    let mut server = unshared(&project, &limit(100_000));
    search(&mut server, "anything");
    wait_until("all is watched", || watches(&server) == 106);
    beside(&server, &limit(106));
    project.write("new.txt", "new_word\n");
    assert_eq!(search(&mut server, "new_word"), "new.txt");
    wait_until("it has given them back", || watches(&server) == 0);
    project.write("d0/0.txt", "new_word\n");
    assert_eq!(search(&mut server, "new_word"), "d0/0.txt\nnew.txt");
}

#[test]
fn a_mount_over_a_folder_or_a_file_is_seen() {
    let project = numbered(10);
    let (mut server, root) = (unshared(&project, "true"), project.root().display());
    search(&mut server, "anything");
    wait_until("all is watched", || watches(&server) == 16);
    beside(
        &server,
        &format!("cd '{root}' && mount -t tmpfs none d1 && echo mounted_word >d1/1.txt"),
    );
    assert_eq!(search(&mut server, "mounted_word"), "d1/1.txt");
    beside(&server, &format!("cd '{root}' && mount --bind d1/1.txt d2/2.txt"));
    assert_eq!(search(&mut server, "mounted_word"), "d1/1.txt\nd2/2.txt");
    beside(&server, &format!("cd '{root}' && umount d2/2.txt d1"));
    assert_eq!(search(&mut server, "word_number_[12]_"), "d1/1.txt\nd2/2.txt");
}

#[test]
fn the_doctor_says_whether_there_is_one() {
    let project = Project::new();
    let index = |flags: &[&str]| {
        let output = project.command().args(["doctor", "--json"]).args(flags).output().unwrap();
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["index"].take()
    };
    let usual = index(&[]);
    assert_eq!((&usual["enabled"], &usual["max_mb"]), (&json!(true), &json!(256)));
    // Like a network's or FUSE's, this file system changes with no event.
    let unseen = index(&["--root", "/proc/sys", "--read-only"]);
    assert!(unseen["problem"].as_str().unwrap().contains("can change unseen"), "{unseen}");
    project.write("toolbay.yaml", "index: off\n");
    assert_eq!(index(&[])["enabled"], false);
}

#[test]
fn a_mapping_of_a_process_that_the_server_cannot_see_is_read_each_time() {
    let project = numbered(10);
    let mut server = unshared(&project, "true");
    search(&mut server, "warming_up");
    wait_until("all is watched", || watches(&server) >= 16);
    let mut mapper = Mapper::new(&project, "d2/2.txt");
    for number in 0..10 {
        let word = format!("store_{number}_of_all");
        assert!(!search(&mut server, &word).contains("d2/2.txt"));
        // A new file is watched in the same round of the builder as the mapped one is read.
        project.write(&format!("{number}.new"), "");
        search(&mut server, "warming_up");
        wait_until("the builder has run", || watches(&server) > 16 + number);
        mapper.store(&word);
        assert!(search(&mut server, &word).contains("d2/2.txt"));
    }
}

#[test]
fn a_late_nul_keeps_its_note() {
    let utf16: Vec<u8> = "ki\u{17f}sing\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let project = Project::new().file("late", [&b"plain text\n".repeat(200)[..], &utf16].concat());
    warm(&project);
    let call = Call::new("grep", json!({"pattern": "kissing", "ignore_case": true}));
    agree(&project, &without_index(&project), call);
}
