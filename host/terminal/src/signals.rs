//! The signals that ask a process to end: SIGTERM, Ctrl-C and a closed terminal's SIGHUP.
//! Listening needs a tokio runtime.

use std::io;

use futures::future::select_all;
use tokio::signal::unix::{Signal, SignalKind, signal};
use toolbay_runtime::CancellationToken;

/// A listener for some signals.
pub struct Signals(Vec<(SignalKind, Signal)>);

impl Signals {
    /// From here on, none of the three ends the process.
    pub fn listen() -> io::Result<Self> {
        Self::only(&[SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()])
    }

    /// Like [`Self::listen`], for these. Under `nohup`, SIGHUP stays ignored.
    pub fn only(kinds: &[SignalKind]) -> io::Result<Self> {
        let heard = kinds.iter().filter(|it| **it != SignalKind::hangup() || !ignores_hangup());
        heard.map(|kind| Ok((*kind, signal(*kind)?))).collect::<io::Result<_>>().map(Self)
    }

    /// Waits for any of them.
    pub async fn next(&mut self) -> SignalKind {
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        let (_, at, _) = select_all(self.0.iter_mut().map(|(_, it)| Box::pin(it.recv()))).await;
        self.0[at].0
    }
}

#[expect(unsafe_code, reason = "no safe crate tells what is done at a signal")]
fn ignores_hangup() -> bool {
    // SAFETY: zeros are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

/// A token that the first signal cancels.
pub fn cancel_on_signal() -> io::Result<CancellationToken> {
    let (mut signals, token) = (Signals::listen()?, CancellationToken::new());
    let cancel = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        cancel.cancel();
    });
    Ok(token)
}
