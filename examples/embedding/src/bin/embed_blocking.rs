//! The short way: a builder, a grant and a call. It searches the working directory.

use toolbay_runtime::{Call, Grant, Toolbay, json};

fn main() -> Result<(), toolbay_runtime::Error> {
    let bay = Toolbay::builder().root(".").grant(Grant::read_only()).build()?;
    let answer = bay.call_blocking(Call::new("grep", json!({"pattern": "fn main"})));
    println!("{}", answer.text);
    Ok(())
}
