//! The keys that other parts of Toolbay act on. Only a trusted config can set them, and a later
//! file replaces an earlier one's value key by key.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

/// The keys whose values are paths, or lists of them: expanded, and relative to their file.
pub(crate) const PATHS: &[&str] =
    &["audit_log", "plugins.dir", "plugins.trusted_keys", "server.token_file"];

/// Which plugins may load.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Plugins {
    /// The files of public keys. If there are any, every plugin must be signed by one of them.
    pub trusted_keys: Vec<PathBuf>,
    /// The folder of installed plugins. Default: toolbay/plugins in the user's data folder.
    pub dir: Option<PathBuf>,
}

/// For `toolbay serve`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Server {
    /// The address to listen on, unless `--listen` gives one.
    pub listen: Option<String>,
    /// The file that holds the bearer token.
    pub token_file: Option<PathBuf>,
}

/// For `toolbay agent`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Agent {
    /// The model as `provider/model`, unless `--model` gives one.
    pub model: Option<String>,
}
