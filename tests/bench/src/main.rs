//! Prints the median time, in seconds, of a call that does nothing.
//!
//! The call is read_file's with no arguments, which the guest refuses at once. So the figure holds
//! all that the runtime does for a real component: the guard, the ports, a fresh store and
//! instance, both crossings and the tear-down.

use std::error::Error;
use std::time::Instant;

use toolbay_runtime::{Call, Grant, Toolbay, code, json};

const CALLS: usize = 20_000;

fn main() -> Result<(), Box<dyn Error>> {
    let bay = Toolbay::builder().grant(Grant::read_write()).build()?;
    let mut times = Vec::with_capacity(CALLS);
    for _ in 0..CALLS {
        let start = Instant::now();
        let answer = bay.call_blocking(Call::new("read_file", json!({})));
        times.push(start.elapsed());
        if answer.code() != Some(code::INVALID_ARGUMENTS) || answer.usage.fuel == 0 {
            return Err(format!("the call did not end in the guest: {}", answer.text).into());
        }
    }
    times.sort_unstable();
    println!("{}", times[CALLS / 2].as_secs_f64());
    Ok(())
}
