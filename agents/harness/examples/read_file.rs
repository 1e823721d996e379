//! Has a real model call `read_file` through the harness, and prints what happened.
//!
//! Usage: `read_file PROVIDER/MODEL [BASE_URL]`. The prompt is tiny and the history holds an earlier
//! call, so that the smallest models can do it.

use toolbay_harness::models::{Message, Part, Role, ToolCall, ToolResult};
use toolbay_harness::{Agent, Caller, CancellationToken, EventKind, Preset, Start, json};

const TEXT: &str = "The harbour opens at six.";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let name = arguments.next().ok_or("usage: read_file PROVIDER/MODEL [BASE_URL]")?;
    let base_url = arguments.next();
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("README.md"), TEXT)?;
    let agent = Agent::builder()
        .preset(Preset::Bare)
        .root(folder.path())
        // Hosted models may refuse a temperature, and small local ones need it.
        .set("temperature", base_url.as_ref().map(|_| 0))
        .set("model", json!({"name": name, "base_url": base_url, "max_output_tokens": 256}))
        .set("workspace_tools.only", json!(["read_file"]))
        .set("workspace_tools.rules.read_file.description", "Read a file")
        .set("guidance", false)
        .set("max_result_chars", 0)
        .set("max_turns", 2)
        .build()?;
    let history = vec![
        Message::user("Read the file a.txt"),
        Message::new(
            Role::Assistant,
            vec![Part::ToolCall(ToolCall::new("c1", "read_file", json!({"path": "a.txt"})))],
        ),
        Message::results([ToolResult::new("c1", "hello")]),
    ];
    let start = Start::new(Caller::local()).history(history).on_event(|event| match event.kind {
        EventKind::ToolStarted { tool, arguments, .. } => println!("call:   {tool} {arguments}"),
        EventKind::ToolFinished { answer, .. } => println!("result: {:?}", answer.text),
        _ => {}
    });
    let mut conversation = agent.start(start).await?;
    let outcome = conversation.send("Read the file README.md", &CancellationToken::new()).await?;
    println!(
        "answer: {:?} ({:?}, {} tokens)",
        outcome.output,
        outcome.stop,
        outcome.spent.usage.total()
    );
    let messages = conversation.messages();
    conversation.close().await;
    match messages.iter().flat_map(Message::tool_results).any(|result| result.text.contains(TEXT)) {
        true => Ok(()),
        false => Err("the model did not read the file".into()),
    }
}
