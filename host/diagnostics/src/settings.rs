//! The `diagnostics` key of the config.
//! It names programs to run, so only a trusted config may set `servers`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The longest that an edit may be held, and that a server may take over one file.
pub(crate) const MAX_WAIT_MS: u64 = 120_000;

/// How files are checked after a change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Diagnostics")]
#[non_exhaustive]
pub struct Settings {
    /// Whether to check at all. Default: true.
    pub enabled: bool,
    /// How long an answer waits for a check, in milliseconds; at most 120,000. Default: 10,000.
    #[schemars(range(max = 120_000))]
    pub wait_ms: u64,
    /// The mildest kind of issue that is reported. Default: `warning`.
    pub severity: Severity,
    /// Language servers by name. What is given for `python` or `typescript` amends the built-in.
    pub servers: BTreeMap<String, ServerSettings>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            wait_ms: 10_000,
            severity: Severity::Warning,
            servers: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// Finds what the types cannot. The error is a sentence that starts with the key at fault.
    pub fn validate(&self) -> Result<(), String> {
        if self.wait_ms > MAX_WAIT_MS {
            return Err(format!("diagnostics.wait_ms is at most {MAX_WAIT_MS}."));
        }
        for server in crate::servers::resolve(self) {
            let key = format!("diagnostics.servers.{}", server.name);
            if server.program.is_empty() {
                return Err(format!("{key} needs a `command`, such as [gopls]."));
            }
            if server.program.contains('/') && !server.program.starts_with('/') {
                return Err(format!("{key}.command must start with a name or an absolute path."));
            }
            if server.extensions.is_empty() {
                return Err(format!("{key} needs `extensions`, such as {{go: go}}."));
            }
        }
        Ok(())
    }
}

/// One language server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "LanguageServer")]
#[non_exhaustive]
pub struct ServerSettings {
    /// Whether to use it. Default: true.
    pub enabled: Option<bool>,
    /// The program, on PATH or absolute, and its arguments. It speaks LSP on standard streams.
    pub command: Vec<String>,
    /// The file extensions that it checks, each with its LSP language id: `{go: go}`.
    pub extensions: BTreeMap<String, String>,
    /// The command that installs it, for `toolbay doctor` to show.
    pub install: Option<String>,
    /// Its `initializationOptions`.
    pub initialization_options: Option<Map<String, Value>>,
    /// Its answers to `workspace/configuration`, by section.
    pub settings: Option<Map<String, Value>>,
}

/// How grave an issue is, the gravest first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "DiagnosticSeverity")]
#[non_exhaustive]
pub enum Severity {
    /// The code is wrong.
    Error,
    /// The code is likely wrong.
    Warning,
    /// A remark.
    Information,
    /// A suggestion, such as that a name is unused.
    Hint,
}
