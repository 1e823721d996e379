//! What can go wrong before any call: in setting up a runtime or reading a component.

use std::path::PathBuf;

/// Why a runtime could not be set up, or a component not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A root could not be opened.
    #[error("cannot use {} as the root: {cause}. Name a folder that exists", path.display())]
    Root {
        /// The root, as it was given.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The bytes are no tool that this host can run. The text says why, and what to do.
    #[error("{0}")]
    Component(String),
    /// A setting is out of range or contradicts another. The text says which.
    #[error("{0}")]
    Config(String),
}

impl From<toolbay_ports::Error> for Error {
    fn from(error: toolbay_ports::Error) -> Self {
        Self::Config(error.to_string())
    }
}
