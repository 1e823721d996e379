//! Turns `--args` and `KEY=VALUE` words into a tool's JSON arguments.
//! A value is text unless the tool's schema says otherwise; it is never unescaped.

use std::io::Read;

use toolbay_runtime::{Map, Value};

use crate::Exit;

/// As much as the runtime takes.
const MAX_INPUT_BYTES: u64 = 32 << 20;

fn object(json: &str) -> Result<Map<String, Value>, Exit> {
    let mut input = String::new();
    if json == "-" {
        let read = std::io::stdin().take(MAX_INPUT_BYTES + 1).read_to_string(&mut input);
        if read.map_err(|e| Exit::usage(format!("cannot read --args from the input: {e}")))? as u64
            > MAX_INPUT_BYTES
        {
            return Err(Exit::usage("--args is over the limit of 32 MiB"));
        }
    }
    let json = if json == "-" { input.trim_start_matches('\u{feff}') } else { json };
    serde_json::from_str(json).map_err(|error| {
        Exit::usage(format!(
            r#"--args must be a JSON object, such as {{"path": "a.txt"}}: {error}"#
        ))
    })
}

/// A value that does not fit its type stays text, and the tool says what is wrong with it.
fn typed(text: &str, kind: Option<&str>) -> Value {
    let parsed = || serde_json::from_str::<Value>(text).ok();
    let value = match kind {
        Some("integer" | "number") => parsed().filter(Value::is_number),
        Some("boolean") => parsed().filter(Value::is_boolean),
        Some("object") => parsed().filter(Value::is_object),
        Some("array") => parsed().filter(Value::is_array).or_else(|| Some([text].into())),
        _ => None,
    };
    value.unwrap_or_else(|| text.into())
}

pub fn parse(
    json: Option<&str>,
    pairs: &[String],
    schema: Option<&Map<String, Value>>,
) -> Result<Map<String, Value>, Exit> {
    let mut arguments = json.map(object).transpose()?.unwrap_or_default();
    for pair in pairs {
        let Some((key, text)) = pair.split_once('=').filter(|(key, _)| !key.is_empty()) else {
            return Err(Exit::usage(format!(
                "`{pair}` is not KEY=VALUE. Name the argument, as in path=a.txt, and quote a value with spaces"
            )));
        };
        let kind =
            schema.and_then(|schema| schema.get("properties")?.get(key)?.get("type")?.as_str());
        match (arguments.get_mut(key), typed(text, kind)) {
            (Some(Value::Array(items)), Value::Array(more)) => items.extend(more),
            (Some(_), _) => return Err(Exit::usage(format!("`{key}` is given twice"))),
            (None, value) => _ = arguments.insert(key.into(), value),
        }
    }
    Ok(arguments)
}
