//! Applies `.ignore` and `.gitignore` files as ripgrep does.
//!
//! Plain names and extensions are looked up in tables. Other lines go to the `ignore` crate's
//! matcher, which is built only once a path comes by that one of them might match: a big tree has
//! hundreds of these files, and a regex set for each would cost more than the walk.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use toolbay_sdk::Context;
use toolbay_sdk::fs::Scanned;

/// The ignore files. Any line of the first kind outranks all of the second, at whatever depth.
pub(crate) const FILES: [&str; 2] = [".ignore", ".gitignore"];

/// A bigger ignore file is counted as unreadable.
const MAX_FILE_BYTES: u32 = 4 << 20;

/// With more patterns than this, asking the matcher is quicker than testing each one's clue.
const MAX_CLUES: usize = 32;

const SPECIAL: [char; 8] = ['*', '?', '[', ']', '{', '}', '\\', '/'];

/// A line's number, by which the last match wins, and whether it ignores.
type Ruling = Option<(usize, bool)>;

/// The last line that speaks of a name: as a file, and as a folder.
type Table = BTreeMap<String, [Ruling; 2]>;

/// One ignore file.
#[derive(Default)]
struct Rules {
    names: Table,
    extensions: Table,
    /// The other lines, with their numbers.
    patterns: Vec<(usize, String)>,
    /// For each of those, a text that any path that it matches holds.
    clues: Vec<String>,
    matcher: OnceCell<Gitignore>,
}

impl Rules {
    fn parse(content: &[u8]) -> Self {
        let mut rules = Self::default();
        let content = String::from_utf8_lossy(content);
        for (number, line) in content.trim_start_matches('\u{feff}').lines().enumerate() {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let (body, ignores) = line.strip_prefix('!').map_or((line, true), |rest| (rest, false));
            let name = body.strip_suffix('/').unwrap_or(body);
            let plain = |text: &str| !text.contains(SPECIAL) && !text.ends_with(' ');
            let (table, key) = match name.strip_prefix("*.") {
                Some(ending) if plain(ending) && !ending.contains('.') => {
                    (&mut rules.extensions, ending)
                }
                _ if plain(name) => (&mut rules.names, name),
                _ => {
                    rules.patterns.push((number, line.into()));
                    rules.clues.push(clue(body).into());
                    continue;
                }
            };
            let [as_file, as_folder] = table.entry(key.into()).or_default();
            *as_folder = Some((number, ignores));
            if name == body {
                *as_file = *as_folder;
            }
        }
        rules
    }

    fn build(&self) -> Gitignore {
        let mut builder = GitignoreBuilder::new(".");
        for (number, line) in &self.patterns {
            // A match tells where its line came from, so that is where the number goes. Git and
            // ripgrep pass over a line that is no glob.
            let _ = builder.add_line(Some(number.to_string().into()), line);
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }

    /// Whether `path`, which ends in `name`, is ignored; `None` if no line speaks of it.
    fn ignores(&self, path: &str, name: &str, is_folder: bool) -> Option<bool> {
        let look_up = |table: &Table, key: &str| table.get(key)?[usize::from(is_folder)];
        let by_extension = name.rsplit_once('.').and_then(|(_, e)| look_up(&self.extensions, e));
        let mut ruling = look_up(&self.names, name).max(by_extension);
        if self.clues.len() > MAX_CLUES || self.clues.iter().any(|clue| path.contains(clue)) {
            let matched = self.matcher.get_or_init(|| self.build()).matched(path, is_folder);
            ruling = ruling.max(matched.inner().and_then(|glob| {
                Some((glob.from()?.to_str()?.parse().ok()?, !glob.is_whitelist()))
            }));
        }
        ruling.map(|(_, ignores)| ignores)
    }
}

/// The longest plain text in a pattern, looking no further than its first class or choice.
fn clue(pattern: &str) -> &str {
    let simple = pattern.split(['[', '{', '\\']).next().unwrap_or_default();
    simple.split(['*', '?', '/', ' ']).max_by_key(|text| text.len()).unwrap_or_default()
}

/// The ignore files of one folder, in the order of [`FILES`].
#[derive(Default)]
pub(crate) struct Level {
    files: [Option<Rules>; 2],
    /// How many exist but could not be read.
    pub(crate) unreadable: usize,
}

impl Level {
    fn load(folder: &str, cx: &Context) -> Self {
        let mut level = Self::default();
        for (rules, name) in level.files.iter_mut().zip(FILES) {
            match cx.fs().scan(&[crate::join(folder, name)], None, MAX_FILE_BYTES).pop() {
                Some(Scanned::Content(content)) => *rules = Some(Rules::parse(&content)),
                Some(Scanned::Large(_)) => level.unreadable += 1,
                // It is missing, or the walk will count it when it comes to it.
                _ => {}
            }
        }
        level
    }
}

/// The ignore files that one instance has read, by folder.
#[derive(Default)]
pub(crate) struct Cache(BTreeMap<String, Rc<Level>>);

impl Cache {
    /// The ignore files in force inside `folder`. Each of `levels` is the length of a leading
    /// part of its path that names a folder with some, outermost first.
    pub(crate) fn stack(&mut self, folder: &str, levels: &[usize], cx: &Context) -> Stack {
        let load = |&length: &usize| {
            let folder = &folder[..length];
            let level = self.0.entry(folder.into());
            let level = level.or_insert_with(|| Level::load(folder, cx).into());
            (length + usize::from(length > 0), Rc::clone(level))
        };
        Stack(levels.iter().map(load).collect())
    }
}

/// The ignore files in force in one folder, each with where a path relative to it starts.
pub(crate) struct Stack(Vec<(usize, Rc<Level>)>);

impl Stack {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn innermost(&self) -> Option<&Level> {
        self.0.last().map(|(_, level)| &**level)
    }

    pub(crate) fn ignores(&self, path: &str, name: &str, is_folder: bool) -> bool {
        let ruling = |kind: usize| {
            self.0.iter().rev().find_map(|(start, level)| {
                level.files[kind].as_ref()?.ignores(&path[*start..], name, is_folder)
            })
        };
        ruling(0).or_else(|| ruling(1)).unwrap_or(false)
    }
}
