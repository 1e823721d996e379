//! The `@path` and `@"some path"` of a message. What is at a path is the harness's to find.

use std::ops::Range;

/// Where each mention stands, `@` and quotes included, and its path. One may be unfinished.
pub fn find(text: &str) -> Vec<(Range<usize>, &str)> {
    let (mut found, mut passed) = (Vec::new(), 0);
    for (at, _) in text.match_indices('@') {
        let opens = |char: char| char.is_whitespace() || "([".contains(char);
        if at < passed || !text[..at].chars().next_back().is_none_or(opens) {
            continue;
        }
        let rest = &text[at + 1..];
        let (path, marks) = match rest.strip_prefix('"') {
            Some(rest) => {
                let path = rest.split(['"', '\n']).next().unwrap_or_default();
                (path, 2 + usize::from(rest[path.len()..].starts_with('"')))
            }
            None => (rest.split(char::is_whitespace).next().unwrap_or_default(), 1),
        };
        passed = at + marks + path.len();
        found.push((at..passed, path));
    }
    found
}

/// Punctuation that ends a sentence rather than a path.
const CLOSERS: [char; 8] = ['.', ',', ';', ':', '!', '?', ')', ']'];

/// The paths that a finished message mentions.
pub fn paths(text: &str) -> impl Iterator<Item = &str> {
    let paths = find(text).into_iter().map(|(place, path)| match path {
        _ if text[place].starts_with("@\"") => path,
        "." => path,
        _ => path.trim_end_matches(CLOSERS),
    });
    paths.filter(|path| !path.is_empty())
}

/// How a path is mentioned. A folder's quote stays open, for more to be typed.
pub fn write(path: &str) -> String {
    match path.contains(char::is_whitespace) || path.ends_with(CLOSERS) {
        true if path.ends_with('/') => format!("@\"{path}"),
        true => format!("@\"{path}\""),
        false => format!("@{path}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_starts_a_word_and_leaves_punctuation() {
        let text = "@a.rs, (@é/b) me@host.org @ @\"c @d.txt\"! @. @src/?";
        assert_eq!(paths(text).collect::<Vec<_>>(), ["a.rs", "é/b", "c @d.txt", ".", "src/"]);
        for path in ["a", "a b.txt", "a b/", "app/[id]"] {
            assert_eq!(paths(&write(path)).collect::<Vec<_>>(), [path]);
        }
    }
}
