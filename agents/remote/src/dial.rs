//! Opens a stream to a host: through a command, a hosted sandbox's API, or by upgrading an HTTP
//! request.

use std::ffi::OsString;
use std::process::Stdio;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{CONNECTION, HeaderValue, UPGRADE};
use reqwest::{StatusCode, Url};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::container::RunningContainer;
use crate::hosted::Sandbox;
use crate::{Container, PROTOCOL, ROOT_HEADER, local_server};

/// How much of the end of a command's standard error is quoted.
pub(crate) const STDERR_TAIL_BYTES: usize = 1000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a command gets to end after its input has, which is longer than a host takes.
pub(crate) const EXIT_TIMEOUT: Duration = Duration::from_secs(7);

/// Where a workspace is.
pub(crate) enum Address {
    Command(Vec<OsString>),
    Container(Container),
    Hosted(Sandbox),
    Server {
        url: Url,
        token: Option<String>,
        /// The id of the first connection's root. Every later one must have the same.
        root: OnceLock<HeaderValue>,
    },
}

pub(crate) struct Stream {
    pub input: Box<dyn AsyncRead + Send + Unpin>,
    pub output: Box<dyn AsyncWrite + Send + Unpin>,
    pub carrier: Option<Carrier>,
}

/// What carries a stream, and can say why it ended.
pub(crate) enum Carrier {
    Command(Process),
    Container(RunningContainer),
    Hosted(JoinHandle<String>),
}

impl Carrier {
    /// Waits for its end, and words that.
    pub async fn finish(self, at_once: bool, has_served: bool) -> String {
        match self {
            Self::Command(process) => process.finish(at_once).await.1,
            Self::Container(container) => container.finish(at_once, has_served).await,
            Self::Hosted(bridge) => bridge.await.unwrap_or_else(|error| error.to_string()),
        }
    }
}

/// The command that carries a stream. It is killed if it is dropped.
pub(crate) struct Process {
    child: Child,
    stderr_tail: JoinHandle<Vec<u8>>,
}

impl Process {
    /// Starts `command` as the carrier of a stream.
    pub fn start(
        command: &mut Command,
        carrier: impl FnOnce(Self) -> Carrier,
    ) -> Result<Stream, String> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = command.kill_on_drop(true).spawn();
        let mut child = child.map_err(|error| format!("cannot run the command: {error}"))?;
        let (Some(output), Some(input), Some(errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err("the command has no pipes".into());
        };
        let carrier = Some(carrier(Self { child, stderr_tail: tokio::spawn(read_tail(errors)) }));
        Ok(Stream { input: Box::new(input), output: Box::new(output), carrier })
    }

    /// Waits for the command or kills it. Returns whether it ended well, and its status and
    /// standard error as a sentence.
    pub async fn finish(mut self, at_once: bool) -> (bool, String) {
        let exit_timeout = if at_once { Duration::ZERO } else { EXIT_TIMEOUT };
        let (ended_well, status) = match timeout(exit_timeout, self.child.wait()).await {
            Ok(Ok(status)) => (status.success(), format!("the command ended with {status}")),
            _ => {
                let _ = self.child.kill().await;
                (false, "the command was stopped".into())
            }
        };
        // A child of its own, such as ssh's shared connection, may keep the pipe open.
        let sentence = match timeout(Duration::from_secs(1), self.stderr_tail).await {
            Ok(Ok(words)) if !words.trim_ascii().is_empty() => {
                format!("{status} and said: {}", String::from_utf8_lossy(words.trim_ascii()))
            }
            _ => status,
        };
        (ended_well, sentence)
    }
}

pub(crate) async fn read_tail(mut stream: ChildStderr) -> Vec<u8> {
    let (mut words, mut piece) = (Vec::new(), [0; 4096]);
    while let Ok(count @ 1..) = stream.read(&mut piece).await {
        words.extend(&piece[..count]);
        words.drain(..words.len().saturating_sub(STDERR_TAIL_BYTES));
    }
    words
}

impl Address {
    pub async fn dial(&self) -> Result<Stream, String> {
        match self {
            Self::Command(words) => run(words),
            Self::Container(container) => container.run().await,
            Self::Hosted(sandbox) => sandbox.connect().await,
            Self::Server { url, token, root } => {
                timeout(CONNECT_TIMEOUT, upgrade(url, token.as_deref(), root))
                    .await
                    .unwrap_or_else(|_| Err("no answer in 30 s".into()))
                    .map_err(|problem| format!("{url}: {problem}"))
            }
        }
    }
}

fn run(words: &[OsString]) -> Result<Stream, String> {
    // It stays in our process group, so that it can ask for a password on the terminal. Ctrl-C
    // would then reach it too, and that is to stop a turn, not the connection.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"trap '' INT; exec "$@""#, "toolbay"]).args(words);
    Process::start(&mut command, Carrier::Command)
}

/// Fails unless a secret may be sent to `url`.
pub(crate) fn check_private(url: &Url) -> Result<(), &'static str> {
    let is_local =
        url.scheme() == "http" && url.host_str().is_some_and(toolbay_common::is_loopback);
    let advice = "must be https://, or http:// on loopback, as through a tunnel";
    (url.scheme() == "https" || is_local).then_some(()).ok_or(advice)
}

/// A client for `url` that follows no redirect.
pub(crate) fn http_client(url: &Url) -> reqwest::ClientBuilder {
    toolbay_common::install_tls_provider();
    let mut client =
        reqwest::Client::builder().http1_only().redirect(reqwest::redirect::Policy::none());
    if url.host_str().is_some_and(toolbay_common::is_loopback) {
        client = client.no_proxy();
    }
    if url.scheme() == "http" {
        // It must work on a machine without root certificates.
        client = client.tls_certs_only([]);
    }
    client
}

async fn upgrade(
    url: &Url,
    token: Option<&str>,
    first_root: &OnceLock<HeaderValue>,
) -> Result<Stream, String> {
    let cause = |error: reqwest::Error| toolbay_common::root_cause(&error);
    let mut client = http_client(url);
    let local_token = if token.is_none() { local_server::find_token(url) } else { None };
    if let Some((address, _)) = local_token {
        // `localhost` has two addresses, and another account may hold the other.
        client = client.resolve("localhost", address);
    }
    let token = token.or(local_token.as_ref().map(|(_, token)| token.as_str()));
    let request = client.build().map_err(cause)?.get(url.clone());
    let request = token.into_iter().fold(request, |request, token| request.bearer_auth(token));
    let request = request.header(CONNECTION, "upgrade").header(UPGRADE, PROTOCOL);
    let mut response = request.send().await.map_err(cause)?;
    let status = response.status();
    if status == StatusCode::UNAUTHORIZED {
        let why = if token.is_some() { "does not know the token" } else { "needs a token" };
        return Err(format!("{status}. It {why}; `toolbay agent` takes one from TOOLBAY_TOKEN"));
    }
    if status != StatusCode::SWITCHING_PROTOCOLS {
        let start = response.chunk().await.ok().flatten().unwrap_or_default();
        let body: Value = serde_json::from_slice(&start).unwrap_or_default();
        let other = "Is it a `toolbay serve`, and does each proxy on the way pass upgrades on?";
        return Err(format!(
            "{status}. {:.500}",
            body["error"]["message"].as_str().unwrap_or(other)
        ));
    }
    if let Some(root) = response.headers().get(ROOT_HEADER)
        && first_root.get_or_init(|| root.clone()) != root
    {
        return Err("the server's root has changed since this agent first connected. The user \
                    can start a new agent to work in the new root"
            .into());
    }
    let (input, output) = tokio::io::split(response.upgrade().await.map_err(cause)?);
    Ok(Stream { input: Box::new(input), output: Box::new(output), carrier: None })
}
