//! Small helpers for the text that goes to a model.

use toolbay_policy::visible_line;
use toolbay_text::{Format, head, sniff, tail};

/// Marks text in a user's turn that is the harness's and not the user's.
const REMINDER_TAG: &str = "<system-reminder>";

pub(crate) fn reminder(text: &str) -> String {
    format!("{REMINDER_TAG}\n{}\n</system-reminder>", text.trim())
}

/// Whether a text part of a user's message was added by the harness, and so is not for display.
pub fn is_reminder(text: &str) -> bool {
    text.starts_with(REMINDER_TAG)
}

/// A file's text with LF line endings; `None` if it is not text.
pub(crate) fn decode(bytes: &[u8]) -> Option<String> {
    let format: Format = sniff(bytes).text()?;
    let text = format.decode(bytes).0.replace("\r\n", "\n");
    Some(if format.lone_cr { text.replace('\r', "\n") } else { text })
}

/// At most `chars` characters of `text`, from its start and its end, and a line between them.
pub(crate) fn excerpt(text: &str, chars: usize) -> String {
    let length = text.chars().count();
    if length <= chars {
        return text.to_owned();
    }
    let (start, end) = (head(text, chars - chars / 4), tail(text, chars / 4));
    format!("{start}\n[… {} characters left out …]\n{end}", length - chars)
}

/// `text` on one line, with single spaces, in at most `chars` characters.
pub(crate) fn one_line(text: &str, chars: usize) -> String {
    let words: Vec<_> = head(text, chars.saturating_mul(4)).split_whitespace().collect();
    toolbay_text::cut(&words.join(" "), chars).into_owned()
}

/// Refuses a name that could not be typed after a slash, or used as a file's.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let legal = |char: char| char.is_alphanumeric() || "-_.:".contains(char);
    if (1..=64).contains(&name.len()) && name.chars().all(legal) && !name.starts_with(['.', '-']) {
        return Ok(());
    }
    let name = visible_line(name, 80);
    Err(format!("`{name}` cannot be a name; use 1 to 64 letters, digits, `-` and `_`"))
}

/// A path under a folder in its plain form; `None` if it is absolute or leaves the folder.
pub(crate) fn inside(folder: &str, path: &str) -> Option<String> {
    let mut names = Vec::new();
    for name in folder.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => _ = names.pop()?,
            name => names.push(name),
        }
    }
    (!path.starts_with('/')).then(|| names.join("/"))
}

pub(crate) fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.as_ref().to_owned()).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Random hexadecimal digits, twice as many as `BYTES`.
pub(crate) fn random_hex<const BYTES: usize>() -> crate::Result<String> {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| crate::Error::Config(format!("the system has no randomness: {error}")))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
