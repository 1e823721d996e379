//! What is sent, what is streamed and what comes back.

use serde_json::json;
use toolbay_models::testing::{ScriptedModel, Server, Turn, Wire};
use toolbay_models::{Effort, Event, Message, Part, Prices, StopReason, ToolResult, Usage};

use crate::{configured, picture, question, reading, step, watch};

#[tokio::test]
async fn a_reply_is_streamed_and_returned_whole() {
    let turn = Turn::text("Héllo!")
        .and_call("read_file", json!({"path": "a"}))
        .and_call("read_file", json!({"path": "b"}))
        .thinking("Hmm.")
        .usage(Usage::new(10, 20).cached(30, 40));
    let servers: Vec<_> =
        Wire::ALL.iter().map(|&wire| Server::start(wire, [turn.clone()])).collect();
    let mut models: Vec<_> = servers.iter().map(Server::model).collect();
    models.push(std::sync::Arc::new(ScriptedModel::new([turn])));
    for model in models {
        let (reply, events) = watch(&*model, &question()).await;
        let reply = reply.unwrap();
        let streamed = [
            Event::Thinking("Hm".into()),
            Event::Thinking("m.".into()),
            Event::Text("Hél".into()),
            Event::Text("lo!".into()),
            Event::ToolCall("read_file".into()),
            Event::ToolCall("read_file".into()),
        ];
        assert_eq!(events, streamed, "{model:?}");
        let call = |id, arguments| json!({"type": "tool_call", "id": id, "name": "read_file", "arguments": arguments});
        let content = json!([
            {"type": "thinking", "text": "Hmm."},
            {"type": "text", "text": "Héllo!"},
            call("call_1", r#"{"path":"a"}"#),
            call("call_2", r#"{"path":"b"}"#),
        ]);
        assert_eq!(json!(reply.message.content), content, "{model:?}");
        assert_eq!(reply.stop, StopReason::ToolUse);
        assert_eq!(reply.usage, Usage::new(10, 20).cached(30, 40), "{model:?}");
        assert_eq!((&reply.model, reply.cost), (&model.info().name, None));
    }
}

#[tokio::test]
async fn the_server_sees_what_was_asked() {
    for &wire in Wire::ALL {
        let both = reading().and_call("read_file", "{}");
        let server = Server::start(wire, [both, Turn::text("A cat.")]);
        let (model, mut request) = (server.model(), question());
        request.messages[0].content.push(Part::Picture(picture()));
        step(&*model, &mut request).await;
        request.messages[2] = Message::results([
            ToolResult::new("call_1", "a.png").picture(picture()),
            ToolResult::error("call_2", "no path"),
        ]);
        (request.temperature, request.max_output_tokens) = (Some(0.25), Some(99));
        request.text_only = true;
        let reply = watch(&*model, &request).await.0.unwrap();
        assert_eq!((reply.message.text().as_str(), reply.stop), ("A cat.", StopReason::EndTurn));

        request.messages[1] = Message::new(reply.message.role, request.messages[1].content.clone());
        assert_eq!(server.requests()[1], request, "{wire:?}");
        assert_eq!(server.bodies()[0].get("temperature"), None, "{wire:?}");
    }
}

#[tokio::test]
async fn a_model_without_sight_gets_a_note_for_each_picture() {
    for &wire in Wire::ALL {
        let server = Server::start(wire, [reading(), Turn::text("Oh.")]);
        let (model, mut request) = (configured(&server, |c| c.pictures = false), question());
        request.messages[0].content.push(Part::Picture(picture()));
        step(&*model, &mut request).await;
        request.messages[2] = Message::results([ToolResult::new("call_1", "").picture(picture())]);
        step(&*model, &mut request).await;
        let body = server.bodies()[1].to_string();
        assert_eq!(body.matches("a picture, which").count(), 2, "{body}");
        assert!(!body.contains(&picture().data), "{body}");
    }
}

#[tokio::test]
async fn invalid_arguments_come_back_as_they_were_and_the_conversation_goes_on() {
    for &wire in Wire::ALL {
        for broken in [r#"{"path": "a"#, "[1]", "path=a"] {
            let turns = [Turn::call("read_file", broken).thinking("Hm."), Turn::text("Sorry.")];
            let server = Server::start(wire, turns);
            let (model, mut request) = (server.model(), question());
            let reply = step(&*model, &mut request).await;
            let call = reply.message.tool_calls().next().unwrap();
            assert_eq!(call.arguments, broken, "{wire:?}");
            assert!(call.input().unwrap_err().contains("Call read_file again"));
            assert_eq!(step(&*model, &mut request).await.message.text(), "Sorry.");
        }
    }
}

#[tokio::test]
async fn a_refused_reply_has_no_calls_and_a_long_one_keeps_them() {
    for &wire in Wire::ALL {
        let turn = |stop| Turn::text("So").and_call("read_file", "{}").thinking("Hm.").stop(stop);
        let stops =
            [StopReason::MaxTokens, StopReason::Refusal, StopReason::Other("odd_error".into())];
        let server = Server::start(wire, stops.map(turn));
        let (model, mut request) = (server.model(), question());
        for (stop, calls) in [("MaxTokens", 1), ("Refusal", 0), ("odd", 0)] {
            let reply = step(&*model, &mut request).await;
            assert!(format!("{:?}", reply.stop).contains(stop), "{wire:?}: {reply:?}");
            assert_eq!(reply.message.tool_calls().count(), calls, "{wire:?}: {reply:?}");
            request.messages.push(Message::user("Go on."));
        }
    }
}

#[tokio::test]
async fn a_servers_own_word_for_the_end_is_an_end_and_a_pause_is_none() {
    let eos = || StopReason::Other("eos_token".into());
    for (wire, turn, expected) in [
        (Wire::Chat, Turn::text("So").stop(eos()), StopReason::EndTurn),
        (Wire::Chat, reading().stop(eos()), StopReason::ToolUse),
        (Wire::Anthropic, Turn::text("So").stop(StopReason::Paused), StopReason::Paused),
    ] {
        let server = Server::start(wire, [turn]);
        assert_eq!(step(&*server.model(), &mut question()).await.stop, expected);
    }
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_the_tools_the_system_prompt_and_the_history() {
    let server = Server::start(Wire::Anthropic, vec![reading(); 3]);
    let mut request = question();
    step(&*server.model(), &mut request).await;
    step(&*server.model(), &mut request).await;
    step(&*configured(&server, |config| config.cache = false), &mut request).await;
    let bodies = server.bodies();
    for marked in ["/tools/0", "/system/0", "/messages/2/content/0"] {
        assert_eq!(bodies[1].pointer(marked).unwrap()["cache_control"]["type"], "ephemeral");
    }
    assert_eq!(bodies[1].to_string().matches("cache_control").count(), 3);
    assert!(!bodies[2].to_string().contains("cache_control"));
}

#[tokio::test]
async fn a_reply_is_priced_with_its_cache() {
    let million = 1_000_000;
    let usage = Usage::new(million, 2 * million).cached(4 * million, 8 * million);
    let server = Server::start(Wire::Anthropic, vec![reading().usage(usage); 2]);
    for (prices, cost) in [(Prices::new(1., 5.).cached(0.5, 2.), 29.), (Prices::new(1., 5.), 23.)] {
        let model = configured(&server, |config| config.prices = Some(prices));
        assert_eq!(step(&*model, &mut question()).await.cost, Some(cost));
    }
}

#[tokio::test]
async fn each_model_is_asked_for_the_thinking_that_it_has() {
    let body = async |wire, name: &str, effort| {
        let server = Server::start(wire, [reading()]);
        let model = configured(&server, |c| (c.name, c.effort) = (Some(name.into()), effort));
        step(&*model, &mut question()).await;
        server.bodies().remove(0)
    };
    let opus = body(Wire::Anthropic, "anthropic/claude-opus-5-5", Some(Effort::Low)).await;
    assert_eq!(opus["output_config"]["effort"], "low");
    assert_eq!(opus["thinking"]["type"], "adaptive");
    assert_eq!(opus["thinking"]["display"], "summarized");
    assert_eq!(opus["max_tokens"], 32_000);
    let haiku = body(Wire::Anthropic, "anthropic/claude-haiku-4-5", None).await;
    assert_eq!(haiku.get("thinking"), None);
    let gpt = body(Wire::Responses, "openai/gpt-5.5", Some(Effort::High)).await;
    assert_eq!((&gpt["reasoning"]["effort"], &gpt["store"]), (&json!("high"), &json!(false)));
    assert_eq!(gpt["include"], json!(["reasoning.encrypted_content"]));
    assert_eq!(body(Wire::Responses, "openai/gpt-4.1", None).await.get("include"), None);
    let local = body(Wire::Chat, "openai-compatible/org/m:4b", Some(Effort::Low)).await;
    assert_eq!((&local["model"], &local["reasoning_effort"]), (&json!("org/m:4b"), &json!("low")));
}
