//! The one error type of the ports.

use serde::{Deserialize, Serialize};

/// What a port returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a port refused or failed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Error {
    /// A stable name; see [`code`]. The set is open.
    pub code: String,
    /// A sentence for people. Hosts word it differently.
    pub message: String,
    /// The path at fault, as the tool gave it.
    pub path: Option<String>,
}

impl Error {
    /// An error about no path in particular.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), path: None }
    }

    /// Names the path at fault.
    #[must_use]
    pub fn at(mut self, path: &str) -> Self {
        self.path = Some(path.into());
        self
    }

    /// Whether this error has the given code.
    pub fn is(&self, code: &str) -> bool {
        self.code == code
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.path.as_deref() {
            Some(path) if !path.is_empty() => write!(f, "{path}: {}", self.message),
            _ => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// The codes that ports, tools and hosts share. The set is open.
pub mod code {
    /// Nothing has that name.
    pub const NOT_FOUND: &str = "not_found";
    /// A folder was needed.
    pub const NOT_A_DIRECTORY: &str = "not_a_directory";
    /// A file was needed.
    pub const IS_A_DIRECTORY: &str = "is_a_directory";
    /// A change was aimed at a link.
    pub const IS_LINK: &str = "is_link";
    /// Links lead round in a circle.
    pub const LINK_LOOP: &str = "link_loop";
    /// A pipe, socket or device.
    pub const SPECIAL_FILE: &str = "special_file";
    /// The path, or a link on it, leaves the root.
    pub const OUTSIDE_ROOT: &str = "outside_root";
    /// The path is malformed.
    pub const INVALID_PATH: &str = "invalid_path";
    /// A grant, a rule or the user said no.
    pub const DENIED: &str = "denied";
    /// The file is not as the change expected.
    pub const CONFLICT: &str = "conflict";
    /// A port's parameters contradict the contract.
    pub const INVALID_REQUEST: &str = "invalid_request";
    /// A size or count is over a stated limit.
    pub const LIMIT: &str = "limit";
    /// The disk or a quota is full.
    pub const NO_SPACE: &str = "no_space";
    /// Anything else that the system reported.
    pub const IO: &str = "io";
    /// The host cannot confine commands.
    pub const NO_SANDBOX: &str = "no_sandbox";
    /// The host only shows the command.
    pub const DRY_RUN: &str = "dry_run";
    /// A tool's arguments do not fit its schema.
    pub const INVALID_ARGUMENTS: &str = "invalid_arguments";
    /// A tool's settings do not fit its schema.
    pub const INVALID_SETTINGS: &str = "invalid_settings";
    /// A call or a command ran out of time.
    pub const TIMEOUT: &str = "timeout";
    /// The caller gave up on the call.
    pub const CANCELLED: &str = "cancelled";
}
