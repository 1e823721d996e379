//! Finds slash commands and fills in their arguments. Running their shell lines is the caller's.
//!
//! A template is read once, left to right, so an argument is never taken for template, and inside
//! a shell line it is quoted for the place where it stands.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use toolbay_policy::{Permissions, Rule};

use super::Discovery;
use super::front_matter::MarkdownFile;
use crate::text::check_name;
use crate::{Error, Result};

pub(crate) type CommandMap = BTreeMap<String, Template>;

pub(super) const PROJECT_DIR: &str = "${CLAUDE_PROJECT_DIR}";

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\$(?:ARGUMENTS\[([0-9]+)\]|([0-9]+)|([A-Za-z_][A-Za-z0-9_]*)|\{CLAUDE_[A-Z]+_DIR\})",
    )
    .expect("it is valid")
});
static SHELL_LINE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)(^|\s)!`([^`\n]+)`").expect("it is valid"));

#[derive(Clone, Debug, Default)]
pub(crate) struct Template {
    pub description: String,
    pub hint: Option<String>,
    pub body: String,
    /// Rules that need no question for the turn.
    pub allowed: Vec<String>,
    /// Rules that are denied for the turn.
    disallowed: Vec<String>,
    /// What `${CLAUDE_PROJECT_DIR}` and its like stand for.
    folders: Vec<(&'static str, String)>,
    pub model: Option<String>,
    /// The subagent that does it, if it is not done in the conversation itself.
    pub fork: Option<String>,
    pub trusted: bool,
    names: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Segment {
    Text(String),
    /// A shell line, whose output goes here.
    Run(String),
}

impl Template {
    pub fn plain(body: &str) -> Self {
        Self { body: body.to_owned(), trusted: true, ..Self::default() }
    }

    /// An untrusted template cannot run commands, allow tools or choose a model.
    pub(super) fn new(document: &MarkdownFile, trusted: bool) -> Self {
        let forks = trusted && document.text("context").as_deref() == Some("fork");
        let agent = document.text("agent").unwrap_or(super::subagents::GENERAL_PURPOSE.into());
        Self {
            description: document.description(),
            hint: document.text("argument-hint"),
            body: document.body.clone(),
            allowed: document.list("allowed-tools").filter(|_| trusted).unwrap_or_default(),
            disallowed: super::with_usual_case(
                document.list("disallowed-tools").unwrap_or_default(),
            ),
            folders: Vec::new(),
            model: document.text("model").filter(|_| trusted),
            fork: forks.then_some(agent),
            names: document.list("arguments").unwrap_or_default(),
            trusted,
        }
    }

    /// Has a placeholder such as `${CLAUDE_SKILL_DIR}` stand for a folder.
    pub(super) fn with_folder(mut self, placeholder: &'static str, folder: &str) -> Self {
        self.folders.push((placeholder, folder.to_owned()));
        self
    }

    /// `text` with the folders in it, for where no shell reads it.
    pub fn expand(&self, text: &str) -> String {
        self.folders.iter().fold(text.to_owned(), |text, (name, folder)| text.replace(name, folder))
    }

    /// What it denies for the turn, or why that cannot be read.
    pub fn denied(&self) -> Result<Vec<Rule>, String> {
        let parse = |rule: &String| Rule::from_source(&self.expand(rule), "disallowed-tools");
        self.disallowed.iter().map(parse).collect()
    }

    /// Its rules for the turn. An allow rule that cannot be read is left out.
    pub fn rules(&self) -> Result<Permissions, String> {
        let parse = |rule: &String| Rule::from_source(&self.expand(rule), "a command").ok();
        let mut rules = Permissions::new();
        (rules.allow, rules.deny) =
            (self.allowed.iter().filter_map(parse).collect(), self.denied()?);
        Ok(rules)
    }

    pub fn fill(&self, arguments: &str) -> Vec<Segment> {
        let words = shlex::split(&arguments.replace('#', "\u{e000}"))
            .map(|words| words.iter().map(|word| word.replace('\u{e000}', "#")).collect())
            .unwrap_or_else(|| arguments.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
        let mut used = false;
        let mut fill = |text: &str, in_shell: bool| {
            let filled = PLACEHOLDER.replace_all(text, |found: &Captures<'_>| {
                let before = &text[..found.get_match().start()];
                if let Some((_, folder)) = self.folders.iter().find(|it| it.0 == &found[0]) {
                    let word = std::slice::from_ref(folder);
                    return if in_shell { quote(before, folder, word) } else { folder.clone() };
                }
                let name = found.get(3).map(|name| name.as_str());
                let index =
                    found.get(1).or(found.get(2)).and_then(|index| index.as_str().parse().ok());
                let index = index.or(self.names.iter().position(|own| Some(own.as_str()) == name));
                let (value, parts) = match index.and_then(|index: usize| words.get(index)) {
                    Some(word) => (word.as_str(), std::slice::from_ref(word)),
                    None if name == Some("ARGUMENTS") => (arguments, &words[..]),
                    None => return found[0].to_owned(),
                };
                used = true;
                if in_shell { quote(before, value, parts) } else { value.to_owned() }
            });
            filled.into_owned()
        };
        let (mut segments, mut at) = (Vec::new(), 0);
        for found in SHELL_LINE.captures_iter(&self.body).filter(|_| self.trusted) {
            let whole = found.get_match();
            segments
                .push(Segment::Text(fill(&self.body[at..whole.start() + found[1].len()], false)));
            segments.push(Segment::Run(fill(&found[2], true)));
            at = whole.end();
        }
        segments.push(Segment::Text(fill(&self.body[at..], false)));
        if !used && !arguments.is_empty() {
            segments.push(Segment::Text(format!("\n\nARGUMENTS: {arguments}")));
        }
        segments
    }
}

/// `value` as literal text for a shell that has just read `before`. Outside quotes it is `words`.
fn quote(before: &str, value: &str, words: &[String]) -> String {
    // The quote that is open, in the line itself and in each `$(` that is open.
    let (mut open, mut escaped, mut last) = (vec![None], false, ' ');
    for char in before.chars() {
        let depth = open.len() - 1;
        match (open[depth], char) {
            _ if escaped => escaped = false,
            (None | Some('"'), '\\') => escaped = true,
            (None, '(') => open.push(None),
            (Some('"'), '(') if last == '$' => open.push(None),
            (None, ')') if depth > 0 => open.truncate(depth),
            (None, '"' | '\'') => open[depth] = Some(char),
            (Some(quote), _) if quote == char => open[depth] = None,
            _ => {}
        }
        last = char;
    }
    let single = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    // A backslash just before would take the first quote.
    let mut quoted = if escaped { "\\".to_owned() } else { String::new() };
    quoted += &match open.pop().flatten() {
        Some(quote) => format!("{quote}{}{quote}", single(value)),
        None => words.iter().map(|word| single(word)).collect::<Vec<_>>().join(" "),
    };
    quoted
}

impl Discovery<'_> {
    pub async fn commands(&mut self, root: &str) -> Result<CommandMap> {
        let mut all = CommandMap::new();
        let template =
            |file: &MarkdownFile| Template::new(file, true).with_folder(PROJECT_DIR, root);
        let Some(wanted) = &self.config.commands else { return Ok(all) };
        for (name, text) in &wanted.define {
            let document = MarkdownFile::parse(text)
                .map_err(|problem| Error::Config(format!("the command {name}: {problem}")))?;
            all.insert(name.clone(), template(&document));
        }
        for source in self.folders(&wanted.folders, "commands", wanted.discover) {
            for path in self.markdown_files(&source, "").await {
                let name = path.strip_suffix(".md").unwrap_or(&path).replace('/', ":");
                if let Err(problem) = check_name(&name) {
                    self.skip(&source, &path, &problem);
                } else if let Some(document) = self.document(&source, &path).await {
                    all.entry(name).or_insert_with(|| template(&document));
                }
            }
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_argument_reaches_the_shell_as_text_wherever_it_stands() {
        let argument = r#"a'b"c $(echo no) `echo no` \ ; # $HOME"#;
        let typed = format!("'{}'", argument.replace('\'', r"'\''"));
        for line in [
            "printf %s $0",
            "printf %s \"$0\"",
            "printf %s '$0'",
            r#"printf %s "$(printf %s "$0")""#,
        ] {
            let segments = Template::plain(&format!("!`{line}`")).fill(&typed);
            let Segment::Run(line) = &segments[1] else { panic!("{segments:?}") };
            let output = std::process::Command::new("sh").args(["-c", line]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), argument, "{line}");
        }
    }

    #[test]
    fn an_argument_is_not_template_and_a_missing_one_is_left() {
        let segments =
            Template::plain("$ARGUMENTS | $1 | $ARGUMENTS[0] | $7 $PATH").fill("#12 !`ls`");
        assert_eq!(segments, [Segment::Text("#12 !`ls` | !`ls` | #12 | $7 $PATH".into())]);
    }
}
