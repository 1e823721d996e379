//! What the model reads.

use crate::support::{Call, Project, json};
use insta::assert_snapshot;
use toolbay_runtime::Grant;

use crate::commands::stage::{granting, sh, works};

#[test]
fn endings_and_refusals() {
    let project = Project::new().file("sub/f", "text\n").file("script", "#!/bin/sh\n");
    let calls = [
        json!({"command": "echo 1; echo 2 >&2; printf 3; exit 3"}),
        json!({"command": "true", "args": [], "cwd": "", "timeout_ms": null}),
        json!({"command": "exit 139"}),
        json!({"command": "kill -SEGV $$"}),
        json!({"command": "printf", "args": ["%s|", "$HOME", "a b", "*", ""]}),
        json!({"cmd": "cat f -", "workdir": "sub", "stdin": "fed\n", "timeout": "60000"}),
        json!({"command": r"printf 'a\0b\377\n'"}),
        json!({"command": "sleep", "args": ["30"], "timeout_ms": 200}),
        json!({"command": "no-such-program", "args": ["x"]}),
        json!({"command": "git log", "args": ["-1"]}),
        json!({"command": "./script", "args": ["x"]}),
        json!({"command": "true", "cwd": "sbu"}),
        json!({"command": "true", "cwd": "sub/f"}),
        json!({"command": "true", "cwd": ".."}),
        json!({"command": " "}),
        json!({"command": "echo \0"}),
    ];
    let show = |call: &toolbay_runtime::Value| {
        let answer = project.call("run_command", call.clone());
        let exit = answer.data.get("exit_code").map_or("absent".into(), ToString::to_string);
        format!("{call}\n=> {}, exit_code {exit}\n{}\n", answer.code().unwrap_or("ok"), answer.text)
    };
    assert_snapshot!(calls.iter().map(show).collect::<Vec<_>>().join("\n"));
}

#[test]
fn a_script_with_no_first_line_runs_with_args_too() {
    let project = Project::new().file("script", "printf '%s|' \"$@\"\n");
    assert!(sh(&project, "chmod +x script").ok);
    let answer = project.call("run_command", json!({"command": "./script", "args": ["a b", "$0"]}));
    assert!(answer.text.starts_with("a b|$0|"), "{}", answer.text);
}

#[test]
fn a_dry_run_runs_nothing() {
    let project = Project::new();
    let answer = project.run(Call::new("run_command", json!({"command": "touch a"})).dry_run(true));
    assert!(answer.text.contains("not run") && !project.path("a").exists(), "{}", answer.text);
    assert!(answer.ok && answer.text.ends_with("\ntouch a"), "{}", answer.text);
}

#[test]
fn a_write_root_that_is_yet_to_be_made_is_named() {
    let grant = toolbay_runtime::Grant::read_only().with_write_roots(["build"]);
    let project = Project::new().with(|builder| builder.grant(grant));
    let answer = project.call("run_command", json!({"command": "mkdir build"}));
    assert!(answer.text.contains("The write root build does not exist"), "{}", answer.text);
}

#[test]
fn a_line_too_long_for_the_system_is_told_so() {
    let answer = sh(&Project::new(), &format!("echo {}", "x".repeat(200_000)));
    assert!(answer.code() == Some("limit") && answer.text.contains("128 KiB"), "{}", answer.text);
}

#[test]
fn big_input_flows_whether_or_not_it_is_read() {
    let project = Project::new();
    for (line, want) in [("wc -c", "3000000\n"), ("true", "")] {
        let call = json!({"command": line, "stdin": "x".repeat(3_000_000)});
        assert_eq!(project.call("run_command", call).data["output"], want);
    }
}

#[test]
fn colours_and_progress_bars_are_cleaned_before_the_cut() {
    let raw = b"\x1b[32mok\x1b[0m\r\n10% done\r90% done\r\x1b[Kend\n\x1b]0;title\x07x\n";
    let project =
        Project::new().file("o.bin", raw).file("bar", "step\r".repeat(100_000) + "done\n");
    assert_eq!(works(&project, "cat o.bin"), "ok\nend\nx\n");
    let text = sh(&project, "cat bar").text;
    assert!(text.starts_with("done\n[Exit code 0]\n[Folded 100,000 earlier states "), "{text}");
    assert!(!project.path(".toolbay").exists());
}

#[test]
fn rows_that_fold_like_progress_are_counted_and_the_note_gets_them_back() {
    let rows: String = (1..=10).map(|tenth| format!("zoë {tenth}0%\r")).collect();
    let project = Project::new().file("rows", &rows);
    let answer = sh(&project, "cat rows");
    assert_eq!((&answer.data["output"], &answer.data["folded"]), (&json!("zoë 100%"), &json!(9)));
    let (_, advice) = answer.text.trim_end_matches(']').split_once("To see all, add: ").unwrap();
    let again = sh(&project, &format!("cat rows {advice}"));
    assert_eq!(again.text, rows.replace('\r', "\n") + "[Exit code 0]");
}

#[test]
fn a_carriage_return_loses_no_data() {
    let rows: String = (1..=9000).map(|number| format!("row {number}\r")).collect();
    let project = Project::new().file("w.csv", "alice,100\r\n").file("mac", &rows);
    let answer = sh(&project, "awk -F, '{print $2, $1}' w.csv");
    assert_eq!(answer.text, "100␍ alice\n[Exit code 0]");
    assert_eq!(answer.data["output"], "100␍ alice\n");
    assert_eq!(works(&project, "grep --color=always 'a.*' w.csv"), "alice,100\n");

    let answer = sh(&project, "cat mac");
    assert!(answer.text.starts_with("row 1\nrow 2\n"), "{}", answer.text);
    let saved = project.text(answer.data["saved"].as_str().unwrap());
    assert!(saved.lines().eq(rows.split_terminator('\r')));
}

#[test]
fn saved_output_stays_out_of_git_beside_a_projects_own_rules() {
    let project = Project::new().file(".toolbay/.gitignore", "cache\n");
    assert_eq!(sh(&project, "seq 100000").data["saved"], ".toolbay/outputs/1.txt");
    assert_eq!(works(&project, "git init -q && git status -suall"), "?? .toolbay/.gitignore\n");
}

#[test]
fn output_is_not_saved_through_a_link() {
    let project = Project::new().file("public/a", "").file(".toolbay/.gitignore", "*\n");
    let project = project.link(".toolbay/outputs", "../public");
    let answer = sh(&project, "seq 100000");
    assert!(answer.text.contains("is behind a link") && answer.data["saved"].is_null());
    assert_eq!(project.path("public").read_dir().unwrap().count(), 1);
}

#[test]
fn long_output_is_cut_and_saved() {
    let project = Project::new().with(|bay| bay.setting("max_output_chars", 240));
    assert_snapshot!(sh(&project, "seq -f 'line %g of the output' 1000").text);
    assert_eq!(project.text(".toolbay/outputs/1.txt").lines().count(), 1000);
    assert_eq!(works(&project, "git init -q && git status --short"), "");

    let project = granting(project, Grant::read_only());
    assert_snapshot!(sh(&project, "seq -f 'line %g of the output' 1000").text);
}

#[test]
fn every_byte_is_shown_or_counted() {
    let project = Project::new();
    for (unit, count) in [("é", 30_000), ("é", 30_001), ("木\n", 15_001), ("😀 wide\n", 9000)]
    {
        project.write("f", unit.repeat(count));
        let answer = sh(&project, "cat f");
        let output = answer.data["output"].as_str().unwrap();
        let Some((start, rest)) = output.split_once("[… ") else {
            assert_eq!((output, count), (project.text("f").as_str(), 30_000));
            continue;
        };
        let start = if unit.ends_with('\n') { start } else { start.trim_end() };
        let end = rest.split_once("…]\n").unwrap().1;
        let left_out = answer.data["omitted_bytes"].as_u64().unwrap() as usize;
        assert_eq!(start.len() + left_out + end.len(), unit.len() * count);
        assert!(start.chars().count() + end.chars().count() <= 30_000);
        assert_eq!(project.text(answer.data["saved"].as_str().unwrap()), project.text("f"));
    }
}

#[test]
fn huge_output_is_bounded() {
    let project = Project::new();
    let answer = sh(&project, "echo FIRST; yes | head -c 200000000; echo LAST >&2; exit 3");
    let shown = answer.data["output"].as_str().unwrap();
    assert!(
        shown.starts_with("FIRST\ny\n") && shown.ends_with("y\nLAST\n") && shown.len() < 30_100
    );
    assert_eq!(answer.data["exit_code"], 3);
    assert!(answer.text.contains("[… 199,970,0") && answer.usage.peak_memory < 400 << 20);
    let saved = project.read(".toolbay/outputs/1.txt");
    assert!((60 << 20..=64 << 20).contains(&saved.len()) && saved.ends_with(b"LAST\n"));
}

#[test]
fn parallel_outputs_each_get_a_file_and_old_ones_go() {
    let project = Project::new();
    (1..=20).for_each(|number| project.write(&format!(".toolbay/outputs/{number}.txt"), "old"));
    std::thread::scope(|scope| {
        for first in 1..=4 {
            let project = &project;
            scope.spawn(move || {
                let answer = sh(project, &format!("seq {first} 10000"));
                let saved = project.text(answer.data["saved"].as_str().unwrap());
                assert!(saved.starts_with(&format!("{first}\n")));
            });
        }
    });
    assert_eq!(sh(&project, "seq 10000").data["saved"], ".toolbay/outputs/25.txt");
    assert_eq!(works(&project, "ls .toolbay/outputs | sort -n | sed -n '1p;$='"), "6.txt\n20\n");
}
