//! A grant covers a path's name and its target.

use std::os::unix::fs::symlink;

use toolbay_ports::Grant;

use crate::{commit, create, folder, ports, rename, replace, tree};

#[test]
fn read_roots_show_only_the_way_to_them() {
    let root = folder(&[("top", "no"), ("src/x", "no"), ("src/app/a", "yes"), ("src/apple", "no")]);
    symlink("../../top", root.path().join("src/app/link")).unwrap();
    for read_root in ["./src/app/".into(), root.path().join("src/app")] {
        let ports = ports(&root, Grant::none().with_read_roots([read_root]));
        assert_eq!(tree(&ports), ["src/", "src/app/", "src/app/a=yes", "src/app/link!denied"]);
        assert_eq!(
            ports.fs().list_folders(&["src".into()], false)[0].as_ref().unwrap().withheld,
            2
        );
        for path in ["top", "missing"] {
            assert_eq!(ports.fs().stat(path, true).unwrap_err().code, "denied");
        }
    }
}

#[test]
fn write_roots_hold_through_links() {
    let root = folder(&[("src/a", "one"), ("docs/b", "two")]);
    symlink("../docs", root.path().join("src/docs")).unwrap();
    let ports = ports(&root, Grant::read_only().with_write_roots(["src"]));
    assert_eq!(commit(&ports, vec![replace("src/a", "one", "1")]), "ok");
    for change in [
        create("top", ""),
        replace("src/docs/b", "two", ""),
        rename("src/a", "docs/a", "1"),
        rename("docs/b", "src/b", "two"),
    ] {
        assert_eq!(commit(&ports, vec![change]), "denied");
    }
}

#[test]
fn a_denied_file_is_out_of_reach_by_any_name() {
    let root =
        folder(&[("a/.env", "key"), ("a/.ENV", "key"), ("keys/k", "key"), ("a/keys", "a file")]);
    symlink("a/.env", root.path().join("alias")).unwrap();
    symlink("keys", root.path().join("door")).unwrap();
    let ports = ports(&root, Grant::read_write().deny_read([".env", "keys/"]).unwrap());
    assert_eq!(tree(&ports), ["a/", "a/keys=a file", "alias!denied", "door!is_a_directory"]);
    assert_eq!(ports.fs().open("door/k").err().unwrap().code, "denied");
    assert_eq!(
        ports.fs().list_folders(&["door".into()], false)[0].as_ref().unwrap_err().code,
        "denied"
    );
    assert_eq!(commit(&ports, vec![rename("a/.env", "a/open", "key")]), "denied");
    assert_eq!(commit(&ports, vec![replace("door/k", "key", "")]), "denied");
}

#[test]
fn a_malformed_pattern_is_refused() {
    assert!(Grant::read_only().deny_read(["[oops"]).is_err());
}

#[test]
fn protected_files_are_denied_with_nobody_to_ask() {
    let root = folder(&[(".git/config", ""), ("editor/x", ""), ("a", "one")]);
    symlink(".git", root.path().join("repo")).unwrap();
    symlink("editor", root.path().join(".vscode")).unwrap();
    let ports = ports(&root, Grant::read_write());
    for path in [
        ".envrc",
        "deep/down/.NPMRC",
        "x/.github/workflows/ci.yml",
        "repo/hooks/pre-commit",
        "editor/tasks.json",
        ".huſky/x",
    ] {
        assert_eq!(commit(&ports, vec![create(path, "")]), "denied", "{path}");
    }
    assert_eq!(commit(&ports, vec![rename("a", "toolbay.yaml", "one")]), "denied");
    for path in [".gitignore", ".github/README.md", "cargo/x"] {
        assert_eq!(commit(&ports, vec![create(path, "")]), "ok", "{path}");
    }
}
