//! `recall_tool_output`: the text of a result that was cleared, or cut and not saved to a file.

use serde::Deserialize;
use serde_json::json;
use toolbay_models::ToolDefinition;
use toolbay_runtime::code;

use super::{Builtin, Called, Failure, define, page};
use crate::actor::Actor;
use crate::lock;

#[derive(Deserialize)]
pub(super) struct Args {
    id: u64,
    #[serde(default)]
    offset: usize,
}

pub(crate) fn offer() -> (Builtin, ToolDefinition) {
    let properties = json!({
        "id": {"type": "integer", "description": "The number in the note that took its place."},
        "offset": {"type": "integer", "description": "How many characters to pass over."},
    });
    let description =
        "Gives the text of an earlier tool result that was cleared or cut, as it was then.";
    (Builtin::Recall, define("recall_tool_output", description, properties, &["id"]))
}

pub(super) fn call(actor: &Actor, Args { id, offset }: Args) -> Called {
    let gone = || {
        Failure::new(
            code::NOT_FOUND,
            format!("No output {id} is kept. Make the call again if you need it."),
        )
    };
    lock(&actor.state).outputs.get(&id).map(|text| page(actor, text, offset)).ok_or_else(gone)
}
