//! Retries, fallbacks, timeouts and cancellation.

use std::time::{Duration, Instant};

use axum::response::{Html, Redirect};
use tokio_util::sync::CancellationToken;
use toolbay_models::testing::{ScriptedModel, Server, Turn, Wire};
use toolbay_models::{Error, Event, ModelConfig, Prices, Usage};

use crate::{configured, question, reading, step, watch};

fn fallback_on(server: &Server) -> ModelConfig {
    let mut config = ModelConfig::new(server.model_name());
    config.base_url = Some(server.base_url());
    config
}

#[tokio::test]
async fn a_rate_limit_is_waited_out() {
    let wait = Duration::from_millis(125);
    for &wire in Wire::ALL {
        let server = Server::start(wire, [Turn::rate_limited(wait), Turn::text("Hi.")]);
        let (model, start) = (server.model(), Instant::now());
        let (reply, events) = watch(&*model, &question()).await;
        assert!(start.elapsed() >= wait);
        assert_eq!(reply.unwrap().message.text(), "Hi.");
        let Event::Retry { attempt: 1, delay, error: Error::RateLimited { .. }, .. } = events[0]
        else {
            panic!("{wire:?}: {events:?}");
        };
        assert_eq!(delay, wait);
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_disowned_and_asked_for_again() {
    for &wire in Wire::ALL {
        for broken in [Turn::text("Half").cut(), Turn::text("Half").overloaded()] {
            let server = Server::start(wire, [broken, Turn::text("Hi")]);
            let (reply, events) = watch(&*server.model(), &question()).await;
            assert_eq!(reply.unwrap().message.text(), "Hi");
            assert_eq!(events[0], Event::Text("Ha".into()), "{wire:?}");
            assert!(matches!(events[1], Event::Retry { .. }), "{wire:?}: {events:?}");
            assert_eq!(events[2..], [Event::Text("H".into()), Event::Text("i".into())]);
        }
    }
}

#[tokio::test]
async fn each_fault_has_its_error_on_every_wire_and_in_the_process() {
    let faults = [
        (Turn::overflow(), "ContextOverflow"),
        (Turn::rate_limited(Duration::ZERO), "RateLimited"),
        (Turn::status(503, "Down"), "Unavailable"),
        (Turn::text("Half").overloaded(), "Unavailable"),
        (reading().cut(), "CutStream"),
        (Turn::status(402, "Pay"), "Final { status: Some(402)"),
    ];
    for (turn, kind) in faults {
        for &wire in Wire::ALL {
            let server = Server::start(wire, [turn.clone()]);
            let error = watch(&*configured(&server, |c| c.retries = 0), &question()).await.0;
            assert!(format!("{:?}", error.as_ref().unwrap_err()).starts_with(kind), "{error:?}");
        }
        let error = watch(&ScriptedModel::new([turn]), &question()).await.0.unwrap_err();
        assert!(format!("{error:?}").starts_with(kind), "{error:?}");
    }
}

#[tokio::test]
async fn only_what_may_pass_is_retried_and_only_so_often() {
    let cases = [
        (Turn::rate_limited(Duration::ZERO), 3),
        (Turn::rate_limited(Duration::from_secs(3600)), 1),
        (Turn::overflow(), 1),
        (Turn::status(400, "No"), 1),
    ];
    for (turn, attempts) in cases {
        let server = Server::start(Wire::Anthropic, vec![turn; 9]);
        watch(&*configured(&server, |c| c.retries = 2), &question()).await.0.unwrap_err();
        assert_eq!(server.bodies().len(), attempts);
    }
}

#[tokio::test]
async fn a_silent_server_is_given_up_on() {
    let silent = async |wire, turn| {
        let server = Server::start(wire, [turn]);
        let model = configured(&server, |c| (c.retries, c.idle_timeout_seconds) = (0, 0.2));
        let error = watch(&*model, &question()).await.0.unwrap_err();
        assert!(error.is_transient() && error.to_string().contains("for 200ms"), "{error}");
    };
    for &wire in Wire::ALL {
        tokio::join!(silent(wire, Turn::hang()), silent(wire, Turn::text("Half").stall()));
    }
}

#[tokio::test]
async fn cancelling_ends_a_wait_a_stream_and_a_pause() {
    for turn in
        [Turn::hang(), Turn::text("Half").stall(), Turn::rate_limited(Duration::from_secs(99))]
    {
        let server = Server::start(Wire::Responses, [turn.clone()]);
        let (model, request, cancel) = (server.model(), question(), CancellationToken::new());
        let mut on_event = |_| cancel.cancel();
        let (outcome, ()) = tokio::join!(model.complete(&request, &mut on_event, &cancel), async {
            server.wait_for(1).await;
            // A hang has no event to cancel on.
            tokio::time::timeout(Duration::from_millis(500), cancel.cancelled()).await.ok();
            cancel.cancel();
        });
        assert_eq!((outcome, server.bodies().len()), (Err(Error::Cancelled), 1), "{turn:?}");
    }
}

#[tokio::test]
async fn a_fallback_answers_at_its_own_prices_while_the_first_model_rests() {
    let first =
        Server::start(Wire::Anthropic, [reading().thinking("Hm."), Turn::text("Half").cut()]);
    let second = Server::start(Wire::Chat, vec![reading().usage(Usage::new(1_000_000, 0)); 2]);
    let mut fallback = fallback_on(&second);
    fallback.prices = Some(Prices::new(3.0, 0.0));
    let model = configured(&first, |c| (c.retries, c.fallbacks) = (0, vec![fallback]));
    let mut request = question();
    assert_eq!(step(&*model, &mut request).await.model, "anthropic/scripted");

    let (reply, events) = watch(&*model, &request).await;
    let Event::Fallback { from, to, error: Error::CutStream(_), .. } = &events[1] else {
        panic!("{events:?}");
    };
    assert_eq!((from, to), (&first.model_name(), &second.model_name()));
    assert_eq!(reply.map(|reply| (reply.model, reply.cost)), Ok((second.model_name(), Some(3.0))));
    step(&*model, &mut request).await;
    assert_eq!((first.bodies().len(), second.bodies().len()), (2, 2));
}

#[tokio::test]
async fn a_refused_request_falls_back_and_an_overflow_does_not() {
    let first = Server::start(Wire::Responses, [Turn::status(404, "No model"), Turn::overflow()]);
    let second = Server::start(Wire::Anthropic, vec![reading(); 2]);
    let model = configured(&first, |config| config.fallbacks = vec![fallback_on(&second)]);
    assert_eq!(step(&*model, &mut question()).await.model, second.model_name());
    assert!(matches!(watch(&*model, &question()).await.0, Err(Error::ContextOverflow(_))));
}

#[tokio::test]
async fn a_wrong_key_or_base_url_says_what_to_check() {
    let server = Server::start(Wire::Anthropic, [reading()]);
    let wrong_key = server.providers().var("ANTHROPIC_API_KEY", "wrong");
    let model = wrong_key.connect(&ModelConfig::default()).unwrap();
    let error = watch(&*model, &question()).await.0.unwrap_err();
    assert!(error.to_string().ends_with("(HTTP 401); check ANTHROPIC_API_KEY"), "{error}");

    let elsewhere = Redirect::temporary(&format!("{}/v1/messages", server.base_url()));
    let router = axum::Router::new()
        .route("/moved/v1/messages", axum::routing::post(elsewhere))
        .route("/page/v1/messages", axum::routing::post(Html("Welcome")));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    for path in ["moved", "page", "missing"] {
        let model = configured(&server, |c| c.base_url = Some(format!("http://{address}/{path}")));
        let error = watch(&*model, &question()).await.0.unwrap_err();
        assert!(!error.is_transient() && error.to_string().ends_with("the base URL"), "{error}");
    }
    assert_eq!(server.bodies().len(), 1, "the redirect was followed");
}

#[tokio::test]
async fn https_is_never_downgraded() {
    let server = Server::start(Wire::Anthropic, [reading()]);
    let url = server.base_url().replace("http:", "https:");
    let model = configured(&server, |c| (c.retries, c.base_url) = (0, Some(url.clone())));
    let error = watch(&*model, &question()).await.0.unwrap_err();
    assert!(matches!(&error, Error::Unavailable { message, .. } if message.starts_with(&url)));
    assert_eq!(server.bodies().len(), 0);
}
