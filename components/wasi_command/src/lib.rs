//! Turns the tool that it is composed with into a WASI command, which takes its arguments as
//! `toolbay call` does. WASI 0.2 has two exit statuses, so every failure is 1.

#![cfg(target_arch = "wasm32")]

use std::io::{self, Read, Write};

use bindings::toolbay::tool::tool;
use serde_json::{Map, Value, json};
use toolbay_wit::code;
use toolbay_wit::tool::{Failure, Image, Output};

#[allow(unsafe_code, missing_docs, reason = "generated bindings")]
#[allow(clippy::undocumented_unsafe_blocks, reason = "generated bindings")]
mod bindings {
    use super::Command;

    wit_bindgen::generate!({
        inline: "package toolbay:command;
            package wasi:cli@0.2.0 { interface run { run: func() -> result; } }
            world command { import toolbay:tool/tool@0.1.0; export wasi:cli/run@0.2.0; }",
        path: "wit",
        generate_all,
    });

    export!(Command with_types_in self);
}

const USAGE: &str = "[KEY=VALUE ...] [--args JSON|-] [--settings JSON] [--json]";

/// As much as the Toolbay runtime takes.
const MAX_ARGUMENT_BYTES: u64 = 32 << 20;

fn misuse(why: impl std::fmt::Display) -> Failure {
    Failure::new(code::INVALID_ARGUMENTS, format!("{why}. Usage: {USAGE}"))
}

fn input() -> Result<String, Failure> {
    let mut text = String::new();
    let read = io::stdin().take(MAX_ARGUMENT_BYTES + 1).read_to_string(&mut text);
    match read.map_err(|error| misuse(format!("Standard input cannot be read: {error}")))? as u64 {
        0..=MAX_ARGUMENT_BYTES => Ok(text),
        _ => Err(Failure::new(code::LIMIT, "The arguments are over the limit of 32 MiB.")),
    }
}

fn object(flag: &str, value: Option<&String>) -> Result<Map<String, Value>, Failure> {
    let text = match value.ok_or_else(|| misuse(format!("{flag} needs a value")))? {
        dash if dash == "-" => input()?,
        text => text.clone(),
    };
    serde_json::from_str(&text)
        .map_err(|error| misuse(format!("{flag} takes a JSON object: {error}")))
}

fn call(words: &[String]) -> Result<Output, Failure> {
    let (mut arguments, mut settings, mut words) = (Map::new(), Map::new(), words.iter());
    while let Some(word) = words.next() {
        match word.as_str() {
            "--json" => {}
            "--args" => arguments.extend(object(word, words.next())?),
            "--settings" => settings.extend(object(word, words.next())?),
            _ => {
                let pair = word.split_once('=');
                let (key, value) =
                    pair.ok_or_else(|| misuse(format!("{word:?} is not KEY=VALUE")))?;
                if arguments.insert(key.into(), value.into()).is_some() {
                    return Err(misuse(format!("{key:?} is given twice")));
                }
            }
        }
    }
    let data = |json: &str| serde_json::from_str::<Map<_, _>>(json).unwrap_or_default();
    match tool::call(&Value::from(arguments).to_string(), &Value::from(settings).to_string()) {
        Ok(output) => {
            let images =
                output.images.into_iter().map(|i| Image { media_type: i.media_type, data: i.data });
            Ok(Output { text: output.text, images: images.collect(), data: data(&output.data) })
        }
        Err(failure) => Err(Failure {
            data: data(&failure.data).into(),
            ..Failure::new(&failure.code, failure.message)
        }),
    }
}

fn as_json(answer: &Result<Output, Failure>) -> Value {
    match answer {
        Ok(Output { text, images, data }) => {
            json!({"ok": true, "text": text, "images": images, "data": data, "error": null})
        }
        Err(Failure { code, message, data }) => json!({
            "ok": false, "text": message, "images": [], "data": data,
            "error": {"code": code, "message": message},
        }),
    }
}

fn help() -> String {
    let about: Value = serde_json::from_str(&tool::describe()).unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (name, description) = (text(&about["name"]), text(&about["description"]));
    let mut help =
        format!("Usage: wasmtime run --dir FOLDER {name}.wasm {USAGE}\n\n{description}\n\n");
    for (key, schema) in about["input_schema"]["properties"].as_object().into_iter().flatten() {
        help += &format!("  {key:14} {}\n", text(&schema["description"]));
    }
    help
}

/// A file's escape sequences must not reach a terminal as commands.
fn print(mut to: impl Write + io::IsTerminal, text: &str) -> io::Result<()> {
    let escape = |c: char| match c {
        '\n' | '\t' => c.to_string(),
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    match to.is_terminal() {
        true => to.write_all(text.chars().map(escape).collect::<String>().as_bytes())?,
        false => to.write_all(text.as_bytes())?,
    }
    to.write_all(if text.ends_with('\n') { b"" } else { b"\n" })?;
    to.flush()
}

struct Command;

impl bindings::exports::wasi::cli::run::Guest for Command {
    fn run() -> Result<(), ()> {
        let words: Vec<String> = std::env::args().skip(1).collect();
        let has = |flag: &str| words.iter().any(|word| word == flag);
        if has("--help") {
            return print(io::stdout(), &help()).map_err(drop);
        }
        let answer = call(&words);
        let printed = match &answer {
            _ if has("--json") => print(io::stdout(), &as_json(&answer).to_string()),
            Ok(output) => print(io::stdout(), &output.text),
            Err(failure) => print(io::stderr(), &failure.message),
        };
        printed.map_err(drop).and(answer.map(drop).map_err(drop))
    }
}
