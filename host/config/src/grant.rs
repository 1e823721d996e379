//! Combines the `sandbox` keys of all files into the grant for one tool.

use std::path::{Path, PathBuf};

use toolbay_runtime::ports::{self, Grant, PROTECTED};

use crate::expand::{has_variable, normal, real};
use crate::file::Sandbox;
use crate::layer::Layer;
use crate::{Config, Error};

/// What lies in both sets of trees. Both are absolute.
fn overlap(ours: &[PathBuf], theirs: &[PathBuf]) -> Vec<PathBuf> {
    let pairs = ours.iter().flat_map(|a| theirs.iter().map(move |b| (a, b)));
    let inner = pairs.filter_map(|(a, b)| match () {
        () if a.starts_with(b) => Some(a.clone()),
        () if b.starts_with(a) => Some(b.clone()),
        () => None,
    });
    let mut inner: Vec<_> = inner.collect();
    // A root inside another adds nothing, and a command could swap it for a link.
    inner.sort();
    inner.dedup_by(|later, earlier| later.starts_with(earlier));
    inner
}

impl Config {
    /// The sandbox sections that bear on a tool, the general before the particular.
    pub(crate) fn sandboxes(&self, tool: Option<&str>) -> Vec<(&Layer, &Sandbox, String)> {
        let scopes = [None].into_iter().chain(tool.map(Some));
        let sections = scopes.flat_map(|scope| {
            self.layers.iter().filter_map(move |layer| {
                layer.sandbox(scope).map(|(sandbox, key)| (layer, sandbox, key))
            })
        });
        let mut sections: Vec<_> = sections.collect();
        sections.sort_by_key(|(layer, ..)| !layer.trusted);
        sections
    }

    /// The grant for `tool`, or for any tool that the config does not name, in `root`.
    pub(crate) fn grant(&self, tool: Option<&str>, named_root: &Path) -> Result<Grant, Error> {
        let root = real(named_root);
        let root = root.as_path();
        let (mut read, mut write) = (vec![root.to_owned()], None);
        let mut protected: Vec<_> = PROTECTED.iter().map(ToString::to_string).collect();
        let (mut grant, mut network) = (Grant::none(), false);
        let mut limits = Vec::new();
        for (layer, sandbox, at) in self.sandboxes(tool) {
            let roots = |name: &str, list: &Option<Vec<String>>| {
                let path = |(index, text): (usize, &String)| {
                    let key = format!("{at}.{name}[{index}]");
                    if text.contains('*') {
                        return Err(layer.source.error(
                            &key,
                            format!("{key} must be a file or folder, not a pattern"),
                        ));
                    }
                    let path = normal(&root.join(layer.expand(&self.env, &key, text)?));
                    let inside =
                        [root, named_root].into_iter().find_map(|r| path.strip_prefix(r).ok());
                    // Whoever made a link in the project must not choose what the grant covers.
                    match inside.map(|rest| normal(&root.join(rest))) {
                        Some(path) if real(&path) != path => Err(layer.source.error(
                            &key,
                            format!("{key} leads through a link; name the real folder"),
                        )),
                        inside => Ok(inside.unwrap_or_else(|| real(&path))),
                    }
                };
                let paths = |list: &Vec<String>| list.iter().enumerate().map(path).collect();
                list.as_ref().map(paths).transpose()
            };
            let reads: Option<Vec<_>> = roots("read_roots", &sandbox.read_roots)?;
            let writes: Option<Vec<_>> = roots("write_roots", &sandbox.write_roots)?;
            if layer.trusted {
                read = reads.unwrap_or(read);
                write = writes.or(write);
            } else {
                limits.push((reads, writes));
            }
            network = sandbox.network.unwrap_or(network);

            for (index, text) in sandbox.deny_read.iter().enumerate() {
                let key = format!("{at}.deny_read[{index}]");
                let text = match text.strip_prefix("//") {
                    Some(rest) => {
                        Entry::Absolute(format!("/{}", layer.expand(&self.env, &key, rest)?))
                    }
                    None => Entry::new(layer.expand(&self.env, &key, text)?, has_variable(text)),
                };
                grant = text
                    .deny(grant, [root, named_root])
                    .map_err(|why| layer.source.error(&key, format!("{key}: {why}")))?;
            }
            for (index, text) in sandbox.protected.iter().enumerate() {
                let key = format!("{at}.protected[{index}]");
                let fail = |error: ports::Error| {
                    layer.source.error(&key, format!("{key}: {}", error.message))
                };
                Grant::none().with_protected([text]).map_err(fail)?;
                match text
                    .strip_prefix('!')
                    .and_then(|name| protected.iter().position(|p| p == name))
                {
                    Some(index) => drop(protected.remove(index)),
                    None => protected.push(text.clone()),
                }
            }
        }
        let mut write = write.unwrap_or_else(|| overlap(&read, &[root.to_owned()]));
        for (reads, writes) in limits {
            if let Some(reads) = reads {
                read = overlap(&read, &reads);
                write = overlap(&write, &reads);
            }
            write = writes.map_or(write.clone(), |writes| overlap(&write, &writes));
        }
        if self.flags.read_only {
            write.clear();
        }
        // Whatever its name, a config in the root holds Toolbay's own rules.
        let configs = self.layers.iter().map(|layer| real(&layer.path));
        let inside = configs.filter_map(|path| Some(anchored(path.strip_prefix(root).ok()?)));
        protected.extend(inside.filter(|pattern| *pattern != format!("/{}", crate::FILE_NAME)));

        let relative = |path: &PathBuf| path.strip_prefix(root).unwrap_or(path).to_owned();
        let grant = grant
            .with_read_roots(read.iter().map(relative))
            .with_write_roots(write.iter().map(relative))
            .with_network(network || self.flags.network);
        if protected == PROTECTED {
            return Ok(grant);
        }
        grant
            .with_protected(protected)
            .map_err(|error| Error::new("sandbox.protected", None, error.message))
    }
}

/// The pattern for exactly this path under the root.
fn anchored(path: &Path) -> String {
    let escape = |char: char| ["*?[]{}\\".contains(char).then_some('\\'), Some(char)];
    "/".chars().chain(path.to_string_lossy().chars().flat_map(escape).flatten()).collect()
}

/// An entry of `deny_read`.
enum Entry {
    Pattern(String),
    Absolute(String),
}

impl Entry {
    fn new(text: String, expanded: bool) -> Self {
        if expanded && text.starts_with('/') { Self::Absolute(text) } else { Self::Pattern(text) }
    }

    fn deny(self, grant: Grant, root: [&Path; 2]) -> Result<Grant, String> {
        let (Self::Pattern(text) | Self::Absolute(text)) = &self;
        let inside = root.iter().find_map(|root| Path::new(text).strip_prefix(root).ok());
        let inside = inside.map(|rest| match rest.to_string_lossy() {
            rest if rest.is_empty() => "*".to_owned(),
            rest => format!("/{rest}"),
        });
        let patterns = match (&self, inside) {
            (Self::Pattern(_), _) if text.split('/').any(|name| name == "..") => {
                return Err("`..` never matches; write an absolute path as `//path`".into());
            }
            // `/home/me/app/.env` surely means the file in the root, and not only a pattern.
            (Self::Pattern(_), inside) => [text.clone()].into_iter().chain(inside).collect(),
            (Self::Absolute(_), Some(inside)) => vec![inside],
            (Self::Absolute(_), None) => {
                let path = text.strip_suffix("/**").unwrap_or(text);
                if path.contains(['*', '?', '[']) {
                    return Err("outside the root, name a file or folder, not a pattern".into());
                }
                return Ok(grant.hide(real(&normal(path.as_ref()))));
            }
        };
        grant.deny_read(patterns).map_err(|error| error.message)
    }
}
