//! The crate against its stand-ins, over each wire format.
#![cfg(feature = "testing")]

mod failures;
mod history;
mod replies;
mod settings;
mod strictness;

use serde_json::json;
use tokio_util::sync::CancellationToken;
use toolbay_models::testing::{Server, Turn};
use toolbay_models::{
    Error, Event, Message, Model, ModelConfig, Picture, Reply, Request, ToolDefinition, ToolResult,
};

fn tool(name: &str) -> ToolDefinition {
    let schema = json!({"type": "object", "properties": {"path": {"type": "string"}}});
    ToolDefinition::new(name, "Reads a file.", schema)
}

fn question() -> Request {
    Request::new(vec![Message::user("Read a.")]).system("Be brief.").tools(vec![tool("read_file")])
}

fn reading() -> Turn {
    Turn::call("read_file", json!({"path": "a"}))
}

fn picture() -> Picture {
    Picture::new("image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR")
}

async fn watch(model: &dyn Model, request: &Request) -> (Result<Reply, Error>, Vec<Event>) {
    let mut events = Vec::new();
    let mut on_event = |event| events.push(event);
    let outcome = model.complete(request, &mut on_event, &CancellationToken::new()).await;
    (outcome, events)
}

/// Asks, expecting no retry, and appends the reply and a result for each of its calls.
async fn step(model: &dyn Model, request: &mut Request) -> Reply {
    let (reply, events) = watch(model, request).await;
    assert!(!events.iter().any(|event| matches!(event, Event::Retry { .. })), "{events:?}");
    let reply = reply.unwrap_or_else(|error| panic!("{model:?}: {error}"));
    request.messages.push(reply.message.clone());
    let results = reply.message.tool_calls().map(|call| ToolResult::new(&call.id, "hello"));
    request.messages.push(Message::results(results));
    reply
}

fn configured(server: &Server, change: impl FnOnce(&mut ModelConfig)) -> std::sync::Arc<dyn Model> {
    let mut config = ModelConfig::default();
    change(&mut config);
    server.providers().connect(&config).unwrap()
}
