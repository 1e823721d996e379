//! Checks that the model in `TOOLBAY_MODEL` can call a tool, and prints the call.
//! The history holds an earlier call, which the smallest models need as an example.

use serde_json::json;
use toolbay_models::{
    Message, ModelConfig, Part, Providers, Request, Role, ToolCall, ToolDefinition, ToolResult,
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), String> {
    let model = Providers::from_env().connect(&ModelConfig::default());
    let model = model.map_err(|error| error.to_string())?;
    let properties = json!({"path": {"type": "string"}});
    let schema = json!({"type": "object", "properties": properties, "required": ["path"]});
    let example = ToolCall::new("c1", "read_file", json!({"path": "a.txt"}));
    let mut request = Request::new(vec![
        Message::user("Read the file a.txt"),
        Message::new(Role::Assistant, vec![Part::ToolCall(example)]),
        Message::results([ToolResult::new("c1", "hello")]),
        Message::user("Read the file README.md"),
    ]);
    request.tools.push(ToolDefinition::new("read_file", "Read a file", schema));
    request.max_output_tokens = Some(256);
    request.temperature = std::env::args().nth(1).and_then(|number| number.parse().ok());

    let reply = model.complete(&request, &mut |_| {}, &Default::default()).await;
    let reply = reply.map_err(|error| error.to_string())?;
    let call = reply.message.tool_calls().next();
    let call = call.ok_or_else(|| format!("no call; the model said: {}", reply.message.text()))?;
    println!(
        "{}: {} {} ({:?}, {:?})",
        reply.model,
        call.name,
        call.input()?,
        reply.stop,
        reply.usage
    );
    Ok(())
}
