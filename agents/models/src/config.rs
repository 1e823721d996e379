//! Which model to use and how, as a value that a file can hold.
//! It names the variable that holds a key, never the key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::de::{self, Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize};

use crate::wire::Wire;
use crate::{Error, Prices};

/// More retries than this only hide an outage.
const MAX_RETRIES: u32 = 100;
/// One day.
const MAX_IDLE_SECONDS: f64 = 86_400.0;
/// What agent files call Anthropic's model families.
const ALIASES: [(&str, &str); 4] = [
    ("fable", "claude-fable-5-1"),
    ("opus", "claude-opus-5-5"),
    ("sonnet", "claude-sonnet-5-5"),
    ("haiku", "claude-haiku-4-5"),
];

/// A model's settings. In a file, a bare string stands for `name`.
///
/// `base_url`, `api_key_env` and `headers` decide where a secret is sent: take them from trusted files only.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ModelConfig {
    /// `provider/model`. Default: `TOOLBAY_MODEL`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The models to ask, in order, when this one fails for good. Default: none.
    pub fallbacks: Vec<ModelConfig>,
    /// The server. Default: `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`, then the vendor's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base_url: Option<String>,
    /// The variable that holds the key. Default: `ANTHROPIC_API_KEY` or `OPENAI_API_KEY`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key_env: Option<String>,
    /// Further headers for each request, as a gateway may need. Default: none.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, HeaderText>,
    /// Uses Anthropic's beta features, which some gateways refuse. Default: on.
    pub betas: bool,
    /// In tokens. Default: the catalogue's, or unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_window: Option<u64>,
    /// Caps each reply. Default: none, but Anthropic needs a cap, and gets 32,000 or a quarter
    /// of `context_window`, whichever is less.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_output_tokens: Option<u64>,
    /// Default: the catalogue's, or unknown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prices: Option<Prices>,
    /// How hard the model thinks. Default: the provider's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effort: Option<Effort>,
    /// Asks for Claude's prompt to be cached; the others do so unasked. Default: on.
    pub cache: bool,
    /// Sends pictures; when off, a note takes each one's place. Default: on.
    pub pictures: bool,
    /// How often a transient failure is retried. Default: 5.
    pub retries: u32,
    /// How long the server may send nothing. Default: 300.
    pub idle_timeout_seconds: f64,
    /// A name given to [`Self::sibling`] before this model's own was known.
    #[serde(skip)]
    sibling: Option<String>,
}

/// A header's value: text, `{secret: {env: NAME}}` or `{secret: {file: PATH}}`.
#[derive(Clone, derive_more::Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "write text, {secret: {env: NAME}} or {secret: {file: PATH}}")]
pub enum HeaderText {
    /// The value itself.
    Plain(#[debug(skip)] String),
    /// A value that is kept elsewhere.
    Secret {
        /// Where.
        secret: SecretPlace,
    },
}

/// Where a header's value is kept.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SecretPlace {
    /// In this variable.
    Env(String),
    /// In this file, less the blanks around it.
    File(PathBuf),
}

/// How hard a model thinks. Not every model has every level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    /// No thinking.
    Off,
    /// A little.
    Low,
    /// Some.
    Medium,
    /// Much.
    High,
    /// More.
    XHigh,
    /// All that it can.
    Max,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            name: None,
            fallbacks: Vec::new(),
            base_url: None,
            api_key_env: None,
            headers: BTreeMap::new(),
            betas: true,
            context_window: None,
            max_output_tokens: None,
            prices: None,
            effort: None,
            cache: true,
            pictures: true,
            retries: 5,
            idle_timeout_seconds: 300.0,
            sibling: None,
        }
    }
}

impl ModelConfig {
    /// `provider/model`, with every default.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// The settings for a model that is named relative to this one, as a subagent's is.
    ///
    /// `name` is `provider/model`, a slashless model of the same provider, `inherit`, or one of `fable`,
    /// `opus`, `sonnet` and `haiku`, which mean `inherit` unless this is a Claude model. The
    /// server, key and headers carry over within a provider; limits, prices and effort never do.
    #[must_use]
    pub fn sibling(&self, name: &str) -> Self {
        let own = self.name.as_deref().and_then(Wire::split);
        let alias = ALIASES.iter().find(|(alias, _)| *alias == name);
        let (wire, id) = match (Wire::split(name), own, alias) {
            _ if name.is_empty() || name == "inherit" => return self.clone(),
            (_, None, _) => return Self { sibling: Some(name.to_owned()), ..self.clone() },
            (Some(named), ..) => named,
            // A misspelt provider is refused when it is connected to, and is sent nowhere.
            _ if name.contains('/') => return Self::new(name),
            (_, Some((Wire::Anthropic, own)), Some((_, id))) if own.starts_with("claude") => {
                (Wire::Anthropic, *id)
            }
            (_, _, Some(_)) => return self.clone(),
            (_, Some((wire, _)), None) => (wire, name),
        };
        if own == Some((wire, id)) {
            return self.clone();
        }
        let same_provider = own.is_some_and(|(own, _)| own == wire);
        Self {
            base_url: self.base_url.clone().filter(|_| same_provider),
            api_key_env: self.api_key_env.clone().filter(|_| same_provider),
            headers: if same_provider { self.headers.clone() } else { BTreeMap::new() },
            betas: self.betas,
            fallbacks: self.fallbacks.clone(),
            cache: self.cache,
            retries: self.retries,
            idle_timeout_seconds: self.idle_timeout_seconds,
            ..Self::new(format!("{}/{id}", wire.provider()))
        }
    }

    /// These settings with a name, which is `default` if they had none.
    pub(crate) fn named(&self, default: Option<String>) -> Self {
        let named = Self { name: self.name.clone().or(default), sibling: None, ..self.clone() };
        match &self.sibling {
            // One with no provider is then refused by its name.
            Some(name) if named.name.is_none() => Self::new(name),
            Some(name) => named.sibling(name),
            None => named,
        }
    }

    /// Refuses numbers that make no sense.
    pub(crate) fn check(&self, name: &str) -> Result<(), Error> {
        let prices = self.prices.iter().flat_map(|prices| {
            [Some(prices.input), Some(prices.output), prices.cache_read, prices.cache_write]
        });
        let idle = self.idle_timeout_seconds;
        let fault = if !(idle > 0.0 && idle <= MAX_IDLE_SECONDS) {
            format!("idle_timeout_seconds must be over 0 and at most {MAX_IDLE_SECONDS}")
        } else if self.retries > MAX_RETRIES {
            format!("retries must be at most {MAX_RETRIES}")
        } else if self.context_window == Some(0) {
            "context_window must be over 0".to_owned()
        } else if self.max_output_tokens == Some(0) {
            "max_output_tokens must be over 0".to_owned()
        } else if prices.flatten().any(|price| !price.is_finite() || price < 0.0) {
            "prices must be 0 or more, in dollars for a million tokens".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Invalid(format!("{name}: {fault}")))
    }
}

impl From<&str> for ModelConfig {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

/// Reads [`ModelConfig`]'s map form. The compiler holds the two to the same fields.
#[derive(Deserialize)]
#[serde(remote = "ModelConfig", default = "ModelConfig::default", deny_unknown_fields)]
struct Fields {
    name: Option<String>,
    fallbacks: Vec<ModelConfig>,
    base_url: Option<String>,
    api_key_env: Option<String>,
    headers: BTreeMap<String, HeaderText>,
    betas: bool,
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    prices: Option<Prices>,
    effort: Option<Effort>,
    cache: bool,
    pictures: bool,
    retries: u32,
    idle_timeout_seconds: f64,
    #[serde(skip)]
    sibling: Option<String>,
}

// By hand, because an untagged enum would hide which field is wrong.
impl<'de> Deserialize<'de> for ModelConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrMap;
        impl<'de> Visitor<'de> for NameOrMap {
            type Value = ModelConfig;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("provider/model, or a map of model settings")
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<ModelConfig, E> {
                Ok(ModelConfig::new(name))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<ModelConfig, A::Error> {
                Fields::deserialize(de::value::MapAccessDeserializer::new(map))
            }
        }
        deserializer.deserialize_any(NameOrMap)
    }
}
