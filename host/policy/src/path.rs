//! Matches absolute paths against the gitignore patterns of `Read` and `Edit` rules.
//! Touches no file: links are for the caller to resolve.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::rule::Origin;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Anchor {
    FileSystem,
    Home,
    Origin,
    Root,
}

/// A pattern and where it starts from. What matches a folder matches all that is in it.
#[derive(Clone, Debug)]
pub(crate) struct PathPattern {
    anchor: Anchor,
    /// A bare name, which forbids outside the root too.
    bare: bool,
    allowing: GlobMatcher,
    /// Ignores case, as some file systems do.
    forbidding: GlobMatcher,
}

impl PathPattern {
    pub(crate) fn new(spec: &str) -> Result<Self, String> {
        if spec.starts_with('!') {
            return Err("a pattern cannot be negated".to_owned());
        }
        let prefixes = [
            ("//", Anchor::FileSystem),
            ("~/", Anchor::Home),
            ("/", Anchor::Origin),
            ("./", Anchor::Root),
        ];
        let prefixed =
            prefixes.iter().find_map(|(p, anchor)| Some((spec.strip_prefix(p)?, *anchor)));
        let (rest, anchor) = prefixed.unwrap_or((spec, Anchor::Root));
        let rest = match rest.trim_end_matches('/') {
            "" | "." => "**",
            rest => rest,
        };
        if rest.split('/').any(|segment| segment == "..") {
            return Err("`..` never matches; write an absolute path as `//path`".to_owned());
        }
        let bare = prefixed.is_none() && !rest.contains('/');
        let one_folder =
            prefixed.is_none() && rest.strip_suffix("/**").is_some_and(|name| !name.contains('/'));
        let glob = |any_depth: bool, fold_case: bool| {
            let pattern = if any_depth { format!("**/{rest}") } else { rest.to_owned() };
            GlobBuilder::new(&pattern)
                .literal_separator(true)
                .backslash_escape(true)
                .case_insensitive(fold_case)
                .build()
                .map(|glob| glob.compile_matcher())
                .map_err(|error| error.kind().to_string())
        };
        let (allowing, forbidding) = (glob(bare, false)?, glob(bare || one_folder, true)?);
        Ok(Self { anchor, bare, allowing, forbidding })
    }

    fn relative<'a>(&self, path: &'a Path, root: &Path, origin: &Origin) -> Option<&'a Path> {
        let folders: &[PathBuf] = match self.anchor {
            Anchor::FileSystem => return path.strip_prefix("/").ok(),
            Anchor::Home => &origin.home,
            Anchor::Origin if !origin.anchor.is_empty() => &origin.anchor,
            Anchor::Origin | Anchor::Root => return path.strip_prefix(root).ok(),
        };
        folders.iter().find_map(|folder| path.strip_prefix(folder).ok())
    }

    pub(crate) fn allows(&self, path: &Path, root: &Path, origin: &Origin) -> bool {
        self.relative(path, root, origin).is_some_and(|path| within(&self.allowing, path))
    }

    pub(crate) fn catches(&self, path: &Path, root: &Path, origin: &Origin) -> bool {
        let relative = self.relative(path, root, origin).or(self.bare.then_some(path));
        relative.is_some_and(|path| within(&self.forbidding, path))
    }
}

fn within(glob: &GlobMatcher, path: &Path) -> bool {
    path.ancestors().any(|path| !path.as_os_str().is_empty() && glob.is_match(path))
}

/// `path` as seen from `folder`, with `.` and `..` worked out by name.
pub(crate) fn join(folder: &Path, path: &Path) -> PathBuf {
    let mut joined = PathBuf::new();
    for component in folder.join(path).components() {
        match component {
            Component::ParentDir => drop(joined.pop()),
            Component::CurDir => {}
            other => joined.push(other),
        }
    }
    joined
}

/// The rule that allows editing exactly `path`.
pub(crate) fn suggest(path: &Path, root: &Path) -> String {
    let (start, path) = path.strip_prefix(root).map_or(("/", path), |path| ("./", path));
    format!("Edit({start}{})", globset::escape(&path.to_string_lossy()).replace('\\', "\\\\"))
}
