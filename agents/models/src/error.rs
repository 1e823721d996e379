//! Why a model gave no reply, sorted by what the caller can do about it.
//! Messages quote the provider, without control characters and without the key.

use std::time::Duration;

/// A failure to set a model up or to get a reply.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No model was named.
    #[error(
        "no model is set; pass --model or set TOOLBAY_MODEL to anthropic/MODEL, openai/MODEL or \
         openai-compatible/MODEL"
    )]
    MissingModel,
    /// The provider needs a key.
    #[error("{model} needs an API key; set {variable}")]
    #[non_exhaustive]
    MissingKey {
        /// The model.
        model: String,
        /// The environment variable that should hold the key.
        variable: String,
    },
    /// A name, setting or request is wrong, and nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The prompt does not fit. Shorten the history and ask again.
    #[error("the conversation does not fit the model's context window: {0}")]
    ContextOverflow(String),
    /// Too many requests.
    #[error("rate limited: {message}")]
    #[non_exhaustive]
    RateLimited {
        /// What the provider said.
        message: String,
        /// How long it asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The server cannot be reached, or is failing for now.
    #[error("the model is unavailable: {message}")]
    #[non_exhaustive]
    Unavailable {
        /// What went wrong.
        message: String,
        /// How long it asked us to wait.
        retry_after: Option<Duration>,
    },
    /// The reply stopped, or went silent, before its end.
    #[error("the reply was cut short: {0}")]
    CutStream(String),
    /// Asking again will not help: a wrong key, an unknown model, no credit, a bad request.
    #[error("{message}")]
    #[non_exhaustive]
    Final {
        /// The HTTP status, if there was one.
        status: Option<u16>,
        /// What the provider said, and what to check.
        message: String,
    },
    /// The caller cancelled.
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// An [`Error::MissingKey`].
    pub fn missing_key(model: impl Into<String>, variable: impl Into<String>) -> Self {
        Self::MissingKey { model: model.into(), variable: variable.into() }
    }

    /// An [`Error::RateLimited`].
    pub fn rate_limited(message: impl Into<String>, retry_after: Option<Duration>) -> Self {
        Self::RateLimited { message: message.into(), retry_after }
    }

    /// An [`Error::Unavailable`].
    pub fn unavailable(message: impl Into<String>, retry_after: Option<Duration>) -> Self {
        Self::Unavailable { message: message.into(), retry_after }
    }

    /// An [`Error::Final`].
    pub fn fatal(status: Option<u16>, message: impl Into<String>) -> Self {
        Self::Final { status, message: message.into() }
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::RateLimited { .. } | Self::Unavailable { .. } | Self::CutStream(_))
    }

    /// How long the provider asked us to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::RateLimited { retry_after, .. } | Self::Unavailable { retry_after, .. } => {
                *retry_after
            }
            _ => None,
        }
    }
}
