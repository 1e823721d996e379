//! `session`, between wasmtime's types and ours.

use toolbay_wit::session::{Seen, Span};

use super::PortsCtx;
use super::bindings::toolbay::ports::{session, types};

fn lower(Seen { path, version, unit, spans, total }: Seen) -> session::Seen {
    let spans = spans.iter().map(|span| session::Span { start: span.start, end: span.end });
    session::Seen { path, version, unit, spans: spans.collect(), total }
}

impl session::Host for PortsCtx {
    fn get_seen(&mut self, path: String) -> wasmtime::Result<Option<session::Seen>> {
        self.reply(self.ports.session().get_seen(&path).map(lower))
    }

    fn list_seen(&mut self) -> wasmtime::Result<Vec<session::Seen>> {
        self.reply(self.ports.session().list_seen().into_iter().map(lower).collect())
    }

    fn mark_seen(&mut self, seen: session::Seen, copy: Option<Vec<u8>>) -> wasmtime::Result<()> {
        let session::Seen { path, version, unit, spans, total } = seen;
        let spans = spans.iter().map(|span| Span { start: span.start, end: span.end }).collect();
        self.ports.session().mark_seen(Seen { path, version, unit, spans, total }, copy.as_deref());
        self.reply(())
    }

    fn get_copy(&mut self, path: String) -> wasmtime::Result<Option<Vec<u8>>> {
        self.reply(self.ports.session().get_copy(&path))
    }

    fn forget(&mut self, path: String) -> wasmtime::Result<()> {
        self.ports.session().forget(&path);
        self.reply(())
    }

    fn get_state(&mut self) -> wasmtime::Result<Vec<u8>> {
        self.reply(self.ports.session().get_state())
    }

    fn set_state(&mut self, state: Vec<u8>) -> wasmtime::Result<Result<(), types::Error>> {
        self.reply_result(self.ports.session().set_state(&state))
    }
}
