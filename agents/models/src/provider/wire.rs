//! The three wire formats: their names, their variables and rig's model for each.

use reqwest::Url;
use rig_core::catalog::{Catalog, ModelSpec};
use rig_core::message::Origin;
use rig_core::operation::Completion;
use rig_core::providers::anthropic::wire::{AnthropicConfig, Messages, ToolInputStreaming};
use rig_core::providers::openai::responses_api::wire::Responses;
use rig_core::providers::openai::wire::{Auth, OpenAIConfig};
use rig_core::providers::registry::ProviderId;
use rig_core::{DynModel, Model};

use super::transport::Transport;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wire {
    /// Anthropic's Messages: the provider `anthropic`.
    Anthropic,
    /// OpenAI's Responses: the provider `openai`.
    Responses,
    /// Chat Completions: the provider `openai-compatible`.
    Chat,
}

impl Wire {
    /// Every wire format.
    pub const ALL: &[Self] = &[Self::Anthropic, Self::Responses, Self::Chat];

    /// The wire and model id that `provider/model` names. The id may hold more slashes.
    pub(crate) fn split(name: &str) -> Option<(Self, &str)> {
        let (provider, id) = name.split_once('/')?;
        let wire = *Self::ALL.iter().find(|wire| wire.provider() == provider)?;
        (!id.is_empty() && id.trim() == id && !id.contains(char::is_control)).then_some((wire, id))
    }

    pub(crate) fn provider(self) -> &'static str {
        match self {
            Self::Anthropic => "anthropic",
            Self::Responses => "openai",
            Self::Chat => "openai-compatible",
        }
    }

    /// The variables for the key and for the base URL.
    pub(crate) fn variables(self) -> (&'static str, &'static str) {
        match self {
            Self::Anthropic => ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"),
            Self::Responses | Self::Chat => ("OPENAI_API_KEY", "OPENAI_BASE_URL"),
        }
    }

    pub(crate) fn hosted_url(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("https://api.anthropic.com"),
            Self::Responses => Some("https://api.openai.com/v1"),
            Self::Chat => None,
        }
    }

    /// What rig's catalogue knows. A compatible server's limits and prices are its own affair.
    pub(super) fn catalogued(self, id: &str) -> Option<&'static ModelSpec> {
        self.hosted_url()?;
        Catalog::builtin().find(ProviderId::catalog(self.provider())?, id)
    }

    /// What rig must see on a turn to send its provider's items back.
    pub(super) fn origin(self, id: &str) -> Origin {
        match self {
            Self::Anthropic => Origin::new("anthropic.messages", "anthropic", id),
            Self::Responses => Origin::new("openai.responses", "openai", id),
            Self::Chat => Origin::new("openai.chat", "openai", id),
        }
    }

    pub(super) fn model(
        self,
        id: &str,
        url: &Url,
        key: &str,
        cache: bool,
        transport: Transport,
    ) -> DynModel<Completion> {
        let openai = || {
            OpenAIConfig::new(key.to_owned())
                .with_base_url(url.as_str())
                .with_auth(Auth::OptionalBearer)
        };
        match self {
            Self::Anthropic => {
                let messages = Messages {
                    provider: AnthropicConfig::new(key.to_owned()).with_base_url(url.as_str()),
                    model: id.to_owned(),
                    default_max_tokens: None,
                    prompt_caching: cache,
                    static_prefix_cache_ttl: None,
                    strict_tools: false,
                    // Held back until whole, a long argument would look like a dead stream.
                    tool_input_streaming: ToolInputStreaming::Eager,
                };
                Model::new(messages, transport).erase()
            }
            Self::Responses => Model::new(Responses::new(openai(), id), transport).erase(),
            Self::Chat => Model::new(openai().chat(id), transport).erase(),
        }
    }
}
