//! Tells whether a command ran a git that can change a repository. Without that, a ref that moved
//! meanwhile was moved by someone else, and is not taken back with the command's changes.

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Builds run these all the time.
const ONLY_READ: &str = "blame cat-file check-ignore describe diff diff-files diff-index for-each-ref \
    grep log ls-files ls-remote ls-tree merge-base rev-list rev-parse show show-ref status version";

/// The file that the command's `GIT_TRACE2` names. Dropping the value removes it.
#[derive(Serialize, Deserialize)]
pub(crate) struct GitTrace(pub PathBuf);

impl GitTrace {
    /// `home` is a folder that the command can write.
    pub fn new(home: &Path) -> Self {
        // Containers share a home, and in each of them Toolbay has the same process id.
        let number = RandomState::new().hash_one(std::process::id());
        Self(home.join(format!(".git-trace-{number:016x}")))
    }

    pub fn clear(&self) {
        let _ = std::fs::remove_file(&self.0);
    }

    pub fn ran_git(&self) -> bool {
        let mut bytes = Vec::new();
        let _ = toolbay_root::open_file(&self.0)
            .and_then(|it| it.take(64 << 20).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        let mut names =
            text.lines().filter_map(|line| line.split_once(" cmd_name ")?.1.split(' ').next());
        names.any(|name| !ONLY_READ.split(' ').any(|it| it == name))
    }
}

impl Drop for GitTrace {
    fn drop(&mut self) {
        self.clear();
    }
}
