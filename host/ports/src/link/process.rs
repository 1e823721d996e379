//! `process`, between wasmtime's types and ours.

use toolbay_wit::process::{Command, Exit, Invocation, Outcome};

use super::PortsCtx;
use super::bindings::toolbay::ports::{process, types};

fn command(from: process::Command) -> Command {
    let process::Command { cwd, env, stdin, timeout_ms, network, head_bytes, tail_bytes, .. } =
        from;
    let invocation = match from.invocation {
        process::Invocation::Shell(line) => Invocation::Shell(line),
        process::Invocation::Program(words) => Invocation::Program(words),
    };
    Command { invocation, cwd, env, stdin, timeout_ms, network, head_bytes, tail_bytes }
}

fn outcome(Outcome { exit, head, omitted, tail, killed, notes }: Outcome) -> process::Outcome {
    let exit = match exit {
        Exit::Code(code) => process::Exit::Code(code),
        Exit::Signal(name) => process::Exit::Signal(name),
        Exit::TimedOut(ms) => process::Exit::TimedOut(ms),
        Exit::Stopped(why) => process::Exit::Stopped(why),
    };
    process::Outcome { exit, head, omitted, tail, killed, notes }
}

impl process::Host for PortsCtx {
    fn run(
        &mut self,
        asked: process::Command,
    ) -> wasmtime::Result<Result<process::Outcome, types::Error>> {
        self.reply_result(self.ports.process().run(command(asked)).map(outcome))
    }
}
