//! From settings and variables to a model, or to what must be set.

use serde_json::json;
use toolbay_models::testing::{Server, Wire};
use toolbay_models::{Effort, Error, ModelConfig, Prices, Providers};

use crate::{configured, question, reading, step, watch};

#[test]
fn what_is_missing_or_wrong_is_named() {
    let url = "http://127.0.0.1:1";
    let providers = Providers::new().var("ANTHROPIC_API_KEY", " ").var("K", "k").var("ODD", "a\nb");
    let local =
        |field: &str, value| json!({"name": "openai-compatible/m", "base_url": url, field: value});
    let cases = [
        (json!({}), "TOOLBAY_MODEL"),
        (json!(""), "TOOLBAY_MODEL"),
        (json!("anthropic/m"), "anthropic/m needs an API key; set ANTHROPIC_API_KEY"),
        (json!("openai/m"), "set OPENAI_API_KEY"),
        (json!("openai-compatible/m"), "set OPENAI_BASE_URL"),
        (json!("gpt-5"), "\"gpt-5\" is not a model; write anthropic/MODEL"),
        (json!("anthropic/"), "is not a model"),
        (local("api_key_env", json!("MINE")), "set MINE"),
        (local("api_key_env", json!("ODD")), "ODD holds a space or a character"),
        (local("base_url", json!("localhost:1")), "base_url must start with http://"),
        (local("base_url", json!("http://me:pw@127.0.0.1:1")), "hold no user"),
        (local("idle_timeout_seconds", json!(-1)), "idle_timeout_seconds must be"),
        (local("idle_timeout_seconds", json!(1e300)), "idle_timeout_seconds must be"),
        (local("retries", json!(101)), "retries must be at most 100"),
        (local("context_window", json!(0)), "context_window must be"),
        (local("prices", json!({"input": -1, "output": 1})), "prices must be"),
        (local("fallbacks", json!(["openai/m"])), "set OPENAI_API_KEY"),
        (local("fallbacks", json!([{}])), "each fallback needs a name"),
    ];
    for (config, said) in cases {
        let config = serde_json::from_value(config).unwrap();
        let error = providers.connect(&config).unwrap_err().to_string();
        assert!(error.contains(said), "{config:?}: {error}");
    }
    let typo = serde_json::from_value::<ModelConfig>(json!({"retires": 1})).unwrap_err();
    assert!(typo.to_string().contains("unknown field `retires`"), "{typo}");
    assert!(!format!("{:?}", providers.var("K", "secret")).contains("secret"));
}

#[test]
fn settings_survive_being_written_and_read() {
    let mut config = ModelConfig::new("anthropic/a");
    (config.effort, config.prices) = (Some(Effort::XHigh), Some(Prices::new(1.0, 2.0)));
    config.fallbacks.push("openai/b".into());
    assert_eq!(serde_json::from_value::<ModelConfig>(json!(config)).unwrap(), config);
}

#[test]
fn limits_and_prices_are_the_catalogues_or_yours_or_unknown() {
    let server = Server::start(Wire::Anthropic, []);
    let info = |name: &str| configured(&server, |c| c.name = Some(name.into())).info().clone();
    let haiku = info("anthropic/claude-haiku-4-5-20251001");
    assert_eq!(haiku.context_window, Some(200_000));
    assert_eq!(haiku.prices, Some(Prices::new(1.0, 5.0).cached(0.1, 1.25)));
    for known in ["anthropic/claude-opus-5-5", "openai/gpt-5.5"] {
        assert!(info(known).prices.is_some() && info(known).context_window.is_some(), "{known}");
    }
    for unknown in ["anthropic/new", "openai/new", "openai-compatible/gpt-5.5"] {
        assert_eq!((info(unknown).context_window, info(unknown).prices), (None, None));
    }
    let mine = configured(&server, |config| {
        config.name = Some(haiku.name);
        (config.context_window, config.prices) = (Some(9), Some(Prices::new(0.0, 0.0)));
    });
    assert_eq!((mine.info().context_window, mine.info().max_output_tokens), (Some(9), Some(3)));
    assert_eq!(mine.info().prices, Some(Prices::new(0.0, 0.0)));
}

#[test]
fn a_sibling_is_named_relative_to_its_parent() {
    let server = Server::start(Wire::Anthropic, []);
    let cases = [
        ("anthropic/claude-x", "inherit", "anthropic/claude-x"),
        ("anthropic/claude-x", "haiku", "anthropic/claude-haiku-4-5"),
        ("anthropic/local", "haiku", "anthropic/local"),
        ("openai/a", "sonnet", "openai/a"),
        ("openai/a", "b", "openai/b"),
        ("openai-compatible/a", "openai-compatible/org/b", "openai-compatible/org/b"),
        ("openai/a", "anthropic/b", "anthropic/b"),
    ];
    for (parent, name, expected) in cases {
        let providers = server.providers().var("TOOLBAY_MODEL", parent);
        for parent in [ModelConfig::new(parent), ModelConfig::default()] {
            assert_eq!(providers.connect(&parent.sibling(name)).unwrap().info().name, expected);
        }
    }
    let mut parent = ModelConfig::new("openai/a");
    (parent.api_key_env, parent.context_window) = (Some("MINE".into()), Some(9));
    let near = parent.sibling("b");
    assert_eq!((near.api_key_env.as_deref(), near.context_window), (Some("MINE"), None));
    assert_eq!(parent.sibling("anthropic/b").api_key_env, None);
    let error = server.providers().connect(&parent.sibling("opnai/b")).unwrap_err();
    assert!(error.to_string().starts_with("\"opnai/b\" is not a model"), "{error}");
}

#[tokio::test]
async fn the_openai_key_is_not_sent_to_a_compatible_server_that_a_file_names() {
    let server = Server::start(Wire::Chat, [reading()]);
    let providers = server.providers().var("OPENAI_API_KEY", "for-another-server");
    let mut config = ModelConfig::new(server.model_name());
    config.base_url = Some(server.base_url());
    step(&*providers.connect(&config).unwrap(), &mut question()).await;

    config.api_key_env = Some("OTHER".into());
    let model = providers.var("OTHER", "wrong").connect(&config).unwrap();
    let error = watch(&*model, &question()).await.0.unwrap_err();
    assert!(matches!(error, Error::Final { status: Some(401), .. }), "{error}");
}

#[tokio::test]
async fn an_effort_that_the_model_lacks_is_refused_unsent() {
    let server = Server::start(Wire::Anthropic, []);
    let name = Some("anthropic/claude-opus-5-5".to_owned());
    let model = configured(&server, |c| (c.name, c.effort) = (name, Some(Effort::Off)));
    let error = watch(&*model, &question()).await.0.unwrap_err();
    assert!(error.to_string().starts_with("claude-opus-5-5: change effort"), "{error}");
    assert_eq!(server.bodies().len(), 0);
}
