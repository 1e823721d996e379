//! Finds what people have written for agents: settings, instructions, skills, subagents and slash
//! commands. A file that cannot be used is reported in a note, unless it may hold deny rules or hooks.

pub(crate) mod commands;
mod front_matter;
pub(crate) mod instructions;
pub(crate) mod mcp;
pub(crate) mod project_rules;
pub(crate) mod settings;
pub(crate) mod skills;
pub(crate) mod source;
pub(crate) mod subagents;

use std::path::PathBuf;

use toolbay_runtime::ports::real_path;

use self::front_matter::MarkdownFile;
use self::source::Source;
use crate::{Config, Places};

/// More skills, commands or subagents would crowd the model's context.
const MAX_ENTRIES: usize = 500;

/// Deny or ask rules, and for one such as `read(.env)` also `Read(.env)`. The first stays, since a
/// tool of the user's own may have that name.
fn with_usual_case(mut rules: Vec<String>) -> Vec<String> {
    let respell = |rule: &String| {
        let (tool, rest) = rule.split_at(rule.find('(').unwrap_or(rule.len()));
        let mut usual = ["Bash", "Read", "Edit", "Write", "Glob", "Grep"].into_iter();
        let usual = usual.find(|it| it.eq_ignore_ascii_case(tool.trim()))?;
        // `grep` is that tool's own name.
        (![usual, "grep"].contains(&tool.trim())).then(|| format!("{usual}{rest}"))
    };
    let respelt: Vec<_> = rules.iter().filter_map(respell).collect();
    rules.extend(respelt);
    rules
}

/// Where to look, and the notes for the user that looking has produced.
pub(crate) struct Discovery<'a> {
    pub config: &'a Config,
    pub places: &'a Places,
    /// The local folder whose `.claude` files count.
    pub project: Option<PathBuf>,
    pub notes: Vec<String>,
}

impl Discovery<'_> {
    /// The project's `.claude`, unless that is the user's own.
    fn project_folder(&self) -> Option<PathBuf> {
        let project = self.project.as_deref()?;
        (self.places.home.as_deref().map(real_path) != Some(real_path(project)))
            .then(|| project.join(".claude"))
    }

    /// The configured folders, then the managed, the project's and the user's `.claude/NAME`.
    fn folders(&mut self, given: &[PathBuf], name: &str, discover: bool) -> Vec<Source> {
        let mut folders = self.configured(given);
        if discover {
            folders.extend(self.places.managed.iter().map(|at| at.join(".claude").join(name)));
            match self.project_folder().map(|at| at.join(name)).filter(|at| at.exists()) {
                Some(folder) if self.config.trusted => folders.push(folder),
                Some(folder) => self.notes.push(format!(
                    "{} is ignored, since the project is not trusted. Pass --trusted to use it.",
                    folder.display()
                )),
                None => {}
            }
            folders.extend(self.places.claude_folders().iter().rev().map(|at| at.join(name)));
        }
        folders.into_iter().map(Source::Disk).collect()
    }

    fn configured(&mut self, given: &[PathBuf]) -> Vec<PathBuf> {
        let folders: Vec<_> = given.iter().map(|folder| self.places.resolve(folder)).collect();
        let missing = folders.iter().filter(|folder| !folder.is_dir());
        self.notes.extend(missing.map(|folder| format!("{} is not a folder.", folder.display())));
        folders
    }

    /// A Markdown file with its front matter; `None` if it is missing or invalid.
    async fn document(&mut self, source: &Source, path: &str) -> Option<MarkdownFile> {
        let text = source.read_text(path).await.transpose()?;
        let document = text.and_then(|text| MarkdownFile::parse(&text));
        let document = document.and_then(|it| it.check_restrictions().map(|()| it));
        document.map_err(|problem| self.skip(source, path, &problem)).ok()
    }

    fn skip(&mut self, source: &Source, path: &str, problem: &str) {
        self.notes.push(format!("{} is left out: {problem}.", source.label(path)));
    }

    async fn markdown_files(&mut self, source: &Source, folder: &str) -> Vec<String> {
        let (files, all) = source.files(folder, |name| name.ends_with(".md"), MAX_ENTRIES).await;
        if !all {
            self.notes
                .push(format!("{} is too big, so only a part is used.", source.label(folder)));
        }
        files
    }
}
