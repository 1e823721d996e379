use std::sync::Arc;

use toolbay_ports::{Access, Grant, MemoryFs, Terms};
use toolbay_sdk::{Output, Result, Value, json};

fn project() -> Arc<MemoryFs> {
    let fs = MemoryFs::new("/project")
        .with_file(".gitignore", "out\n")
        .with_file("docs/a.md", "pay, repay\r\npay\r\n")
        .with_file("src/a.rs", "pay(1);\n")
        .with_file("out/a.rs", "pay\n")
        .with_file("blob", b"pay\0\x01\x02\x03\0\0\xff")
        .with_file("old.txt", b"pay caf\xe9\n");
    Arc::new(fs)
}

fn call(fs: &Arc<MemoryFs>, grant: Grant, arguments: Value) -> Result<Output> {
    let ports = Access::shared(fs.clone(), grant).ports(Terms::new());
    (crate::LINKED.instantiate)(ports, &arguments.to_string(), "{}").call()
}

#[test]
fn replaces_in_text_files_that_are_not_ignored() {
    let fs = project();
    let output =
        call(&fs, Grant::read_write(), json!({"old": "pay", "new": "$1", "whole_word": true}))
            .unwrap();
    assert!(
        output.text.starts_with("Replaced 3 matches in 2 files.\ndocs/a.md (2)\n@@"),
        "{}",
        output.text
    );
    assert!(
        output.text.ends_with("[old.txt was left as it is: it holds a match, but is not UTF-8.]")
    );
    assert_eq!(fs.read("docs/a.md").unwrap(), b"$1, repay\r\n$1\r\n");
    for untouched in ["out/a.rs", "blob", "old.txt"] {
        assert_eq!(fs.read(untouched), project().read(untouched));
    }
}

#[test]
fn a_regex_has_groups_and_a_glob_narrows() {
    let fs = project();
    let arguments =
        json!({"old": r"^pay\((\d)\)", "new": "send(${1}0)", "regex": true, "glob": "*.rs"});
    assert_eq!(call(&fs, Grant::read_write(), arguments).unwrap().data["files"], 1);
    assert_eq!(fs.read("src/a.rs").unwrap(), b"send(10);\n");
}

#[test]
fn nothing_changes_in_a_dry_run_or_if_one_file_is_denied() {
    let fs = project();
    let shown =
        call(&fs, Grant::read_write(), json!({"old": "pay", "new": "x", "dry_run": true})).unwrap();
    assert!(shown.text.starts_with("Would replace 4 matches"));
    let denied =
        call(&fs, Grant::read_only().with_write_roots(["docs"]), json!({"old": "pay", "new": "x"}));
    assert_eq!(denied.unwrap_err().code, "denied");
    assert_eq!(fs.read("docs/a.md"), project().read("docs/a.md"));
}

#[test]
fn bad_arguments_are_explained() {
    let code = |arguments| call(&project(), Grant::read_write(), arguments).unwrap_err().code;
    assert_eq!(code(json!({"old": "", "new": "x"})), "invalid_arguments");
    assert_eq!(code(json!({"old": "(", "new": "x", "regex": true})), "invalid_arguments");
    assert_eq!(code(json!({"old": "absent", "new": "x"})), "no_match");
}
