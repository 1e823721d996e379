//! Files that are streamed: a chunk's edge must change nothing.

use std::io::Write;

use serde_json::json;
use toolbay_test_support::Project;

use crate::common::{grep, results, unbounded, utf16};

const CHUNK: usize = 256 << 10;

#[test]
fn every_line_of_a_streamed_file_has_its_number_and_context() {
    let line = |n: usize| format!("{} é😀 {n}", if n % 5 == 2 { "hit" } else { "pad" });
    let text = |ending: &str| (1..=20_001).map(line).collect::<Vec<_>>().join(ending);
    let mut expected = Vec::new();
    for n in (2..=20_000).step_by(5) {
        expected.extend((n > 2).then(|| "--".to_owned()));
        expected.push(format!("f-{}-{}", n - 1, line(n - 1)));
        expected.push(format!("f:{n}:{}", line(n)));
        expected.extend([1, 2].map(|after| format!("f-{}-{}", n + after, line(n + after))));
    }
    let wide = utf16(&format!("\u{feff}{}", text("\r\n")), u16::to_be_bytes);
    for bytes in
        [text("\n").into(), text("\r").into(), format!("\u{feff}{}", text("\r\n")).into(), wide]
    {
        assert!(bytes.len() > CHUNK);
        let project = unbounded(Project::new().file("f", bytes));
        for multiline in [false, true] {
            let arguments = json!({
                "pattern": r"^hit\s", "before": 1, "after": 2, "limit": 0, "multiline": multiline,
            });
            assert!(results(&grep(&project, arguments)) == expected);
        }
    }
}

#[test]
fn a_match_across_a_chunks_edge_is_found() {
    let edges = [CHUNK / 2, CHUNK, CHUNK * 2].into_iter().flat_map(|edge| edge - 7..=edge);
    let project = edges.fold(Project::new(), |project, at| {
        project.file(&format!("{at}"), "-".repeat(at - 1) + "\nneedle\n" + &"-".repeat(CHUNK))
    });
    for pattern in ["needle", "(?i)NEEDLE|thread"] {
        let lines = results(&grep(&project, json!({"pattern": pattern})));
        assert_eq!(lines.iter().filter(|line| line.ends_with(":2:needle")).count(), 24);
    }
}

#[test]
fn a_line_too_long_to_hold_is_searched_in_pieces() {
    // The first piece ends at 8 MiB, inside the word.
    let before = (8 << 20) - 3;
    let text = "x".repeat(before) + "needle" + &"x".repeat(9 << 20) + "y\nnext needle\n";
    let project = Project::new().file("f", text);
    let found = |pattern: &str| results(&grep(&project, json!({"pattern": pattern, "path": "f"})));
    let lines = found("needle");
    assert!(lines[0].contains("xneedlex") && lines[0].ends_with("column 8,388,606]"), "{lines:?}");
    assert_eq!(lines[1..], ["f:2:next needle"]);
    assert_eq!((found("xy$").len(), found("xx$").len()), (1, 0));
}

#[test]
fn a_file_too_large_for_multiline_is_named() {
    let project = Project::new().file("small", "a\nb\n");
    let mut file = std::fs::File::create(project.root().join("huge")).unwrap();
    file.write_all(b"a\nb\n").unwrap();
    file.set_len(65 << 20).unwrap();
    let answer = grep(&project, json!({"pattern": r"a\nb", "multiline": true}));
    assert_eq!(results(&answer), ["small:1:a", "small:2:b"]);
    assert!(answer.text.contains("[Not searched: huge."), "{}", answer.text);
}
