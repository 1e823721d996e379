//! A commit is all or nothing, and the same on disk and in memory.

use toolbay_ports::wit::fs::{Change, Edit};
use toolbay_ports::wit::tool::Ports;
use toolbay_ports::{Access, DiskFs, Grant, MemoryFs, Terms, version_of};

use crate::{commit, create, folder, ports, rename, replace, tree};

const FILES: &[(&str, &str)] = &[("a", "one"), ("b", "two"), ("d/c", "three"), ("e", "0123456789")];

fn on_both(test: impl Fn(&Ports)) {
    test(&ports(&folder(FILES), Grant::read_write()));
    let memory =
        FILES.iter().fold(MemoryFs::new("/m"), |fs, (path, text)| fs.with_file(path, text));
    test(&Access::new(memory, Grant::read_write()).ports(Terms::new()));
}

fn splice(edits: &[(u64, u64, &str)]) -> Change {
    let edits =
        edits.iter().map(|&(offset, length, text)| Edit { offset, length, bytes: text.into() });
    Change::Splice { path: "e".into(), edits: edits.collect(), expected: version_of(b"0123456789") }
}

fn remove(path: &str, content: Option<&str>) -> Change {
    Change::Remove { path: path.into(), expected: content.map(|text| version_of(text.as_bytes())) }
}

#[test]
fn every_kind_of_change_lands() {
    on_both(|ports| {
        let receipt = ports.fs_write().commit(vec![
            create("new/deep/f", "four"),
            replace("a", "one", "1"),
            splice(&[(0, 0, "<"), (2, 3, "-"), (9, 1, ""), (10, 0, ">")]),
            Change::MakeFolder { path: "x/y".into() },
            remove("b", Some("two")),
            rename("d/c", "moved/c", "three"),
        ]);
        let versions: Vec<_> =
            receipt.unwrap().applied.into_iter().map(|applied| applied.version).collect();
        let contents = [Some("four"), Some("1"), Some("<01-5678>"), None, None, Some("three")];
        assert_eq!(versions, contents.map(|text| text.map(|text| version_of(text.as_bytes()))));
        assert_eq!(commit(ports, vec![remove("d", None)]), "ok");
        let want = [
            "a=1",
            "e=<01-5678>",
            "moved/",
            "moved/c=three",
            "new/",
            "new/deep/",
            "new/deep/f=four",
            "x/",
            "x/y/",
        ];
        assert_eq!(tree(ports), want);
    });
}

#[test]
fn one_bad_change_stops_them_all() {
    on_both(|ports| {
        let before = tree(ports);
        for (bad, code) in [
            (replace("b", "stale", "x"), "conflict"),
            (replace("gone", "", "x"), "conflict"),
            (create("b", "x"), "conflict"),
            (create("d", "x"), "is_a_directory"),
            (create("", "x"), "is_a_directory"),
            (create("b/under", "x"), "not_a_directory"),
            (rename("b", "e", "two"), "conflict"),
            (remove("d", None), "conflict"),
            (remove("b", None), "not_a_directory"),
            (splice(&[(5, 1, ""), (2, 1, "")]), "invalid_request"),
            (splice(&[(9, 2, "")]), "invalid_request"),
            (splice(&[(u64::MAX, 2, "")]), "invalid_request"),
            (remove("a", Some("one")), "invalid_request"),
            (create("new/f/g", "x"), "invalid_request"),
            (create(".git/config", "x"), "denied"),
        ] {
            let changes = vec![create("new/f", "x"), replace("a", "one", "x"), bad.clone()];
            assert_eq!(commit(ports, changes), code, "{bad:?}");
            assert_eq!(tree(ports), before, "{bad:?}");
        }
    });
}

#[test]
fn a_commit_may_have_more_files_than_descriptors_but_not_without_end() {
    on_both(|ports| {
        let many = |count| (0..count).map(|n| create(&format!("many/{n}"), "x")).collect();
        assert_eq!(commit(ports, many(10_001)), "limit");
        assert_eq!(commit(ports, many(100)), "ok");
        assert_eq!(tree(ports).len(), 5 + 1 + 100);
    });
}

#[test]
fn a_dry_run_checks_and_changes_nothing() {
    let root = folder(FILES);
    let ports = Access::new(DiskFs::open_ambient(&root).unwrap(), Grant::read_write())
        .ports(Terms::new().dry_run(true));
    let before = tree(&ports);
    assert!(ports.fs_write().commit(vec![replace("a", "one", "x")]).unwrap().dry_run);
    assert_eq!(commit(&ports, vec![replace("a", "stale", "x")]), "conflict");
    assert_eq!(tree(&ports), before);
}

#[test]
fn memory_has_a_capacity() {
    let fs = MemoryFs::new("/m").with_capacity(10);
    let ports = Access::new(fs.clone(), Grant::read_write()).ports(Terms::new());
    assert_eq!(commit(&ports, vec![create("a", "12345")]), "ok");
    assert_eq!(commit(&ports, vec![create("b", "12345")]), "no_space");
    assert_eq!((fs.read("a"), fs.read("b")), (Some(b"12345".into()), None));
}
