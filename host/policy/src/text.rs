//! Makes text from a model or a project safe to show to the person who decides on it.
//! Does not escape for HTML.

use std::fmt::Write;

/// Spells out every character that could hide or reorder others, as in `\u{1b}`.
///
/// Line feeds and tabs stay.
///
/// ```
/// assert_eq!(toolbay_policy::visible("ls\r\u{202e}rm"), r"ls\r\u{202e}rm");
/// ```
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for char in text.chars() {
        match char {
            '\n' | '\t' => shown.push(char),
            '\r' => shown.push_str("\\r"),
            _ if char.is_control() || hidden(char) => {
                let _ = write!(shown, "{}", char.escape_unicode());
            }
            _ => shown.push(char),
        }
    }
    shown
}

/// Like [`visible`], on one line, and cut with `…` after `max_chars` characters.
pub fn visible_line(text: &str, max_chars: usize) -> String {
    let end = text.char_indices().nth(max_chars).map_or(text.len(), |(at, _)| at);
    let mark = if end < text.len() { "…" } else { "" };
    visible(&text[..end]).replace('\n', "\\n") + mark
}

/// Formatting characters, fillers, tags, and spaces that a shell does not take for one.
fn hidden(char: char) -> bool {
    matches!(char,
        '\u{a0}' | '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}'
        | '\u{2000}'..='\u{200f}' | '\u{2028}'..='\u{202f}' | '\u{205f}'..='\u{206f}'
        | '\u{3164}' | '\u{feff}' | '\u{ffa0}' | '\u{fff9}'..='\u{fffb}'
        | '\u{e0000}'..='\u{e01ef}')
}

/// Joins a program and its arguments into a line that a shell would split back into them.
///
/// ```
/// assert_eq!(toolbay_policy::shell_line(&["git", "commit", "-m", "a b"]), "git commit -m 'a b'");
/// ```
pub fn shell_line(words: &[impl AsRef<str>]) -> String {
    let quoted = words.iter().enumerate().map(|(index, word)| {
        let word = word.as_ref();
        let plain = |char: char| {
            char.is_alphanumeric() || "-_./:,+@%".contains(char) || (char == '=' && index > 0)
        };
        if !word.is_empty() && word.chars().all(plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    });
    quoted.collect::<Vec<_>>().join(" ")
}
