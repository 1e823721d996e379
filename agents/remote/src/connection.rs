//! One connection to a host, from its greeting to its loss. It runs on a thread of its own, so that
//! it stays alive while the program waits for its user.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::io::{AsyncBufRead, BufReader};
use tokio::sync::{mpsc, watch};
use toolbay_harness::workspace::WorkspaceError;
use toolbay_runtime::CancellationToken;
use toolbay_runtime::policy::visible;

use crate::dial::{Address, Stream};
use crate::wire::{self, Request, ToClient, ToHost};
use crate::{PROTOCOL, code};

/// How much a login script may print before the greeting.
const MAX_BANNER_BYTES: usize = 64 << 10;
/// A call has one question open at a time, so a host that fills this is broken.
const MAX_UNREAD: usize = 64;

/// The requests that wait for replies; `None` once the connection is lost.
type Waiting = Arc<Mutex<Option<HashMap<u64, mpsc::Sender<ToClient>>>>>;

/// Dropping it ends the connection.
pub(crate) struct Connection {
    lines: mpsc::Sender<Vec<u8>>,
    waiting: Waiting,
    next: AtomicU64,
    greeted: CancellationToken,
    stop: CancellationToken,
    /// Why it ended, once its command has too.
    ended: watch::Receiver<Option<String>>,
}

/// A request that has been sent. Dropping it unanswered cancels it.
pub(crate) struct Sent {
    pub connection: Arc<Connection>,
    pub id: u64,
    pub replies: mpsc::Receiver<ToClient>,
}

impl Drop for Sent {
    fn drop(&mut self) {
        if self.connection.waiting.lock().as_mut().and_then(|all| all.remove(&self.id)).is_some() {
            self.connection.tell(&ToHost::Cancel { id: self.id });
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

pub(crate) fn unreachable(why: &str) -> WorkspaceError {
    WorkspaceError::new(code::UNREACHABLE, format!("cannot reach the workspace: {why}"))
}

impl Connection {
    /// Begins to connect; see [`Self::ready`].
    pub fn open(address: Arc<Address>) -> Result<Self, WorkspaceError> {
        let (lines, outgoing) = mpsc::channel(256);
        let (greeted, (end, ended)) = (CancellationToken::new(), watch::channel(None));
        let (waiting, stop) =
            (Arc::new(Mutex::new(Some(HashMap::new()))), CancellationToken::new());
        let connection = Self { lines, waiting, next: AtomicU64::new(1), greeted, stop, ended };
        let greeted = connection.greeted.clone();
        let (waiting, stop) = (connection.waiting.clone(), connection.stop.clone());
        let work = move || {
            let why = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => runtime.block_on(run(&address, &greeted, outgoing, &waiting, &stop)),
                Err(error) => error.to_string(),
            };
            *waiting.lock() = None;
            end.send_replace(Some(visible(&why).to_string()));
        };
        let thread = std::thread::Builder::new().name("toolbay-remote".into()).spawn(work);
        thread.map_err(|error| unreachable(&error.to_string()))?;
        Ok(connection)
    }

    /// Waits for the host's greeting. Dropping the future before that ends the connection.
    pub async fn ready(&self) -> Result<(), WorkspaceError> {
        let give_up = self.stop.clone().drop_guard();
        if let Some(why) = self.greeted.run_until_cancelled(self.why_lost()).await {
            return Err(unreachable(&why));
        }
        give_up.disarm();
        Ok(())
    }

    pub fn is_open(&self) -> bool {
        !self.stop.is_cancelled() && self.waiting.lock().is_some()
    }

    /// Waits for the end of the connection.
    pub async fn why_lost(&self) -> String {
        let mut ended = self.ended.clone();
        ended.wait_for(Option::is_some).await.ok().and_then(|why| why.clone()).unwrap_or_default()
    }

    pub async fn close(&self) {
        self.stop.cancel();
        self.why_lost().await;
    }

    pub fn tell(&self, message: &ToHost) {
        wire::send_soon(&self.lines, message);
    }

    /// An error means that nothing was sent.
    pub async fn send(self: Arc<Self>, body: Request) -> Result<Sent, WorkspaceError> {
        let id = self.next.fetch_add(1, Ordering::Relaxed);
        let line = wire::encode(&ToHost::Request { id, body })?;
        let (reply, replies) = mpsc::channel(MAX_UNREAD);
        let open = self.waiting.lock().as_mut().map(|all| all.insert(id, reply)).is_some();
        let sent = Sent { connection: self.clone(), id, replies };
        if !open || self.lines.send(line).await.is_err() {
            return Err(unreachable(&self.why_lost().await));
        }
        Ok(sent)
    }
}

/// Carries messages until the connection ends, and says why it did.
async fn run(
    address: &Address,
    greeted: &CancellationToken,
    outgoing: mpsc::Receiver<Vec<u8>>,
    waiting: &Waiting,
    stop: &CancellationToken,
) -> String {
    let closed = || "it was closed".to_owned();
    let Stream { input, output, carrier } = match stop.run_until_cancelled(address.dial()).await {
        Some(Ok(stream)) => stream,
        Some(Err(why)) => return why,
        None => return closed(),
    };
    let exchange = async move {
        let mut input = BufReader::new(input);
        greeting(&mut input).await?;
        greeted.cancel();
        tokio::select! {
            ended = deliver(&mut input, waiting) => ended,
            ended = wire::send_all(output, outgoing, wire::SILENCE_TIMEOUT, false) => ended,
        }
    };
    let why = match stop.run_until_cancelled(exchange).await {
        Some(Ok(())) => "the other side hung up".to_owned(),
        Some(Err(error)) => error.to_string(),
        None => closed(),
    };
    *waiting.lock() = None;
    // A command that was given up on before the greeting has no calls to end.
    let at_once = stop.is_cancelled() && !greeted.is_cancelled();
    match carrier {
        Some(carrier) => {
            format!("{why}; {}", carrier.finish(at_once, greeted.is_cancelled()).await)
        }
        None => why,
    }
}

async fn greeting(input: &mut (impl AsyncBufRead + Unpin)) -> io::Result<()> {
    let mut room = MAX_BANNER_BYTES;
    while let Ok(Some(line)) = wire::read_line(input, room, wire::SILENCE_TIMEOUT).await {
        room -= line.len();
        let line = String::from_utf8_lossy(line.trim_ascii());
        if line == PROTOCOL {
            return Ok(());
        }
        if line.starts_with("toolbay-workspace/") {
            let advice = "install the same toolbay on both";
            let problem = format!("it speaks {line:.40} and this side {PROTOCOL}, so {advice}");
            return Err(io::Error::other(problem));
        }
    }
    Err(io::Error::other("`toolbay workspace` did not answer there"))
}

async fn deliver(input: &mut (impl AsyncBufRead + Unpin), waiting: &Waiting) -> io::Result<()> {
    while let Some(message) = wire::receive(input, wire::SILENCE_TIMEOUT).await? {
        let to = waiting.lock().as_mut().and_then(|all| match &message {
            ToClient::Done { id, .. } | ToClient::Failed { id, .. } => all.remove(id),
            ToClient::Ask { id, .. } | ToClient::Withdraw { id, .. } => all.get(id).cloned(),
            ToClient::Output { id, .. } => {
                all.get(id).filter(|to| to.capacity() > MAX_UNREAD / 2).cloned()
            }
        });
        if let Some(Err(mpsc::error::TrySendError::Full(_))) = to.map(|to| to.try_send(message)) {
            return Err(io::Error::other("the other side asked too many questions at once"));
        }
    }
    Ok(())
}
