//! What is wrong with a config, and where.

use std::fmt;

use toolbay_policy::visible_line;

/// A config that cannot be used. It names the file, the line and the way out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    file: String,
    line: Option<u64>,
    message: String,
}

impl Error {
    pub(crate) fn new(file: &str, line: Option<u64>, message: impl Into<String>) -> Self {
        Self { file: file.to_owned(), line: line.filter(|line| *line > 0), message: message.into() }
    }

    /// The line at fault, from 1.
    pub fn line(&self) -> Option<u64> {
        self.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", visible_line(&self.file, 500))?;
        if let Some(line) = self.line {
            write!(formatter, ":{line}")?;
        }
        write!(formatter, ": {}", visible_line(&self.message, 1000))
    }
}

impl std::error::Error for Error {}

/// "did you mean ...?" if one of `names` is near, and else all of them.
pub(crate) fn nearest<'a>(wanted: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_', ' '], "");
    let wanted = plain(&wanted.chars().take(100).collect::<String>());
    let names: Vec<_> = names.into_iter().collect();
    let score = |name: &str| {
        let name = plain(name);
        let spelling = strsim::normalized_damerau_levenshtein(&wanted, &name);
        spelling.max(strsim::jaro_winkler(&wanted, &name) - 0.2)
    };
    match names.iter().max_by(|a, b| score(a).total_cmp(&score(b))) {
        Some(name) if score(name) >= 0.6 => format!("did you mean `{name}`?"),
        Some(_) => format!("expected one of: {}", names.join(", ")),
        None => "none is expected here".to_owned(),
    }
}
