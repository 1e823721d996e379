//! Which files a call asks for, by glob and by type. Ignore files are handled in `ignore_files`.

use ignore::types::TypesBuilder;
use toolbay_sdk::{Context, Failure, Result, code, nearest, visible};
use toolbay_text::folded_name;

use crate::glob::{Cursor, GlobMatch, Globs};
use crate::name::{MAX_ALTERNATIVES, NameMatch, NamePattern, TooMany};
use crate::{join, kind_of, spelling};

/// As long as the longest path.
const MAX_GLOB_BYTES: usize = 4096;

/// An index looks for each of a filter's name parts in every folder.
const MAX_NAME_PARTS: usize = 32;

/// The files that a call asks for. The default is all of them.
#[derive(Default)]
pub struct Filter {
    include: Globs,
    exclude: Globs,
    kind: Vec<NamePattern>,
    /// For a glob that finds nothing, and may have been meant otherwise.
    pub(crate) advice: Option<&'static str>,
}

/// A [`Filter`] inside one folder.
pub(crate) struct FolderFilter<'a> {
    filter: &'a Filter,
    include: Cursor,
    exclude: Cursor,
}

impl From<TooMany> for Failure {
    fn from(_: TooMany) -> Self {
        let message = format!(
            "The glob has too many alternatives: its braces may stand for {MAX_ALTERNATIVES} \
             patterns. Use a wider glob, or several calls."
        );
        Self::new(code::LIMIT, message)
    }
}

/// A glob without its `.` segments, and relative to the root if it is absolute.
fn relative(written: &str, base: &str, excludes: bool, cx: &Context) -> Result<String> {
    let names: Vec<_> = written.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if names.contains(&"..") || written.starts_with("~/") || written.contains('\0') {
        return cx.path(written);
    }
    // A slash in front only anchors the glob, as in ripgrep, unless it starts an absolute path.
    let is_anchor = |first: &&str| {
        let exists = |folder: &str| cx.fs().stat(&join(folder, first), false).is_ok();
        excludes || first.contains(['*', '?', '[', '{']) || exists(base) || exists("")
    };
    match written.starts_with('/').then(|| cx.path(written)) {
        Some(Ok(inside)) => Ok(inside),
        Some(Err(outside)) if !names.first().is_some_and(is_anchor) => Err(outside),
        _ => Ok(names.join("/")),
    }
}

/// The rest of a glob that starts with the folder `base`, in either Unicode form.
fn under<'a>(glob: &'a str, base: &str) -> Option<&'a str> {
    let (end, _) = glob.match_indices('/').nth(base.matches('/').count())?;
    (folded_name(&glob[..end]) == folded_name(base)).then(|| &glob[end + 1..])
}

impl Filter {
    /// Keeps the files that match `glob`, for a walk that starts at `base`. It may be several
    /// globs, of which those that start with `!` exclude.
    pub fn glob(mut self, glob: &str, base: &str, cx: &Context) -> Result<Self> {
        if glob.len() > MAX_GLOB_BYTES {
            let message = "The glob is too long: it may have 4,096 bytes. Use a shorter one.";
            return Err(Failure::new(code::LIMIT, message));
        }
        self.advice = spelling::advice(glob);
        let mut readings = spelling::readings(glob);
        // A file's own name, such as `a, b.txt`, has no second reading.
        let is_plain = readings.len() > 1
            && !glob.contains(['*', '?', '[', '{', '\\', '!'])
            && cx.path(glob).is_ok_and(|path| path == glob);
        if is_plain && kind_of(&join(base, glob), cx).is_ok() {
            readings = vec![glob.into()];
        }
        for piece in readings {
            let (globs, written) = match piece.strip_prefix('!') {
                Some(rest) => (&mut self.exclude, rest),
                None => (&mut self.include, piece.as_str()),
            };
            let mut glob = match relative(written, base, piece.starts_with('!'), cx) {
                // It is the start of an absolute path that has a comma in it.
                Err(_)
                    if !piece.contains('*')
                        && glob.starts_with(written)
                        && cx.path(glob).is_ok() =>
                {
                    continue;
                }
                glob => glob?,
            };
            let anchored = written.starts_with('/') || written.starts_with("./");
            if glob.is_empty() {
                glob = "**".into();
            } else if written.ends_with('/') {
                let depth = if anchored || glob.contains('/') { "" } else { "**/" };
                glob = format!("{depth}{glob}/**");
            }
            globs.add(&glob, anchored)?;
            // Results are relative to the root, so callers write their globs that way too.
            if let Some(rest) = under(&glob, base) {
                globs.add(rest, true)?;
            }
        }
        Ok(self)
    }

    /// Keeps the files of one of ripgrep's types, or with an extension that one of them has.
    pub fn kind(mut self, name: &str) -> Result<Self> {
        let types = TypesBuilder::new().add_defaults().definitions();
        let wanted = name.trim().trim_start_matches(['*', '.']).to_lowercase();
        let extension = [format!("*.{wanted}")];
        let globs = match types.iter().find(|kind| kind.name() == wanted) {
            Some(kind) => kind.globs(),
            None if types.iter().any(|kind| kind.globs().contains(&extension[0])) => &extension,
            None => {
                let near = nearest(&wanted, types.iter().map(|kind| kind.name()));
                let advice = match near.first() {
                    Some(near) => format!("Did you mean `{near}`?"),
                    None => "Types are ripgrep's, such as c, go, java, js, py, rust and ts.".into(),
                };
                let name: String = visible(name).chars().take(100).collect();
                let message = format!(
                    "`{name}` is not a file type. {advice} For any other files, use `glob`."
                );
                return Err(Failure::new(code::INVALID_ARGUMENTS, message));
            }
        };
        for glob in globs {
            self.kind.push(NamePattern::new(glob)?);
        }
        Ok(self)
    }

    /// Why a part of the glob could match only as written, if one could.
    pub(crate) fn error(&self) -> Option<&str> {
        self.include.error().or(self.exclude.error())
    }

    /// The same for two filters only if they match alike.
    pub(crate) fn key(&self) -> String {
        let kind: Vec<_> = self.kind.iter().map(NamePattern::written).collect();
        format!("{:?}", (self.include.key(), self.exclude.key(), kind))
    }

    /// The [`NamePattern::parts`] of the names that it wants, if it also enters every folder.
    pub(crate) fn name_parts(&self) -> Option<Vec<Vec<String>>> {
        let patterns = match self.include.is_empty() {
            true => self.kind.iter().collect(),
            false => self.include.names_at_any_depth()?,
        };
        let parts: Option<Vec<_>> = patterns.into_iter().map(NamePattern::parts).collect();
        let parts = parts?.concat();
        (self.exclude.is_empty() && (1..=MAX_NAME_PARTS).contains(&parts.len())).then_some(parts)
    }

    /// This filter inside `folder`, which is relative to the walk's start.
    pub(crate) fn inside(&self, folder: &str) -> FolderFilter<'_> {
        let (include, exclude) = (self.include.enter(folder), self.exclude.enter(folder));
        FolderFilter { filter: self, include, exclude }
    }
}

impl FolderFilter<'_> {
    pub(crate) fn match_entry(&self, name: &str, is_folder: bool) -> GlobMatch {
        let Filter { include, exclude, kind, .. } = self.filter;
        let of_kind = || kind.is_empty() || kind.iter().any(|glob| glob.fit(name) != NameMatch::No);
        if exclude.matches(&self.exclude, name, true) != GlobMatch::No || !(is_folder || of_kind())
        {
            GlobMatch::No
        } else if include.is_empty() {
            GlobMatch::Yes
        } else {
            include.matches(&self.include, name, !is_folder)
        }
    }
}
