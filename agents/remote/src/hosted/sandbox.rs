//! A hosted sandbox's life, from its making to its deletion.
//!
//! It runs on a thread of its own, so that the sandbox is renewed while the program waits for its
//! user. A sandbox is made with a short lifetime, so it ends by itself if this program is killed.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};
use tokio::time::sleep;
use toolbay_runtime::CancellationToken;
use toolbay_runtime::policy::visible;

use super::adapter::{Fault, Machine, Order, Result};
use super::process::{self, PIECE_BYTES};
use super::{Hosted, advice};
use crate::dial::{Carrier, Stream};
use crate::{binary, snapshot};

/// How long calls get to follow one another before the patch is saved.
const SAVE_DELAY: Duration = Duration::from_secs(1);
/// The seconds before each further attempt at the last save.
const LAST_SAVE_PAUSES: [u64; 3] = [1, 2, 4];

/// Makes the root, `$1`, and a folder of ours, `$2`. Prints the CPU, both paths, and a name in the root.
const PREPARE: &str = r#"set -e; cd; mkdir -p -- "$1"; mkdir -m 700 "$2"
uname -m; echo "$PWD/$2"; cd -- "$1"; pwd -P; ls -A | head -n 1"#;
/// Runs the uploaded binary in our folder, `$1`.
const TOOLBAY: &str = r#"cd "$1" && shift && chmod 700 toolbay && exec ./toolbay "$@""#;

/// The agent's hold on a sandbox. Dropping it has the sandbox finished in the background.
pub(crate) struct Sandbox {
    shared: Arc<Shared>,
    ready: watch::Receiver<Option<std::result::Result<Ready, String>>>,
    finished: CancellationToken,
}

struct Shared {
    options: Hosted,
    /// Names a new sandbox, and our folder in it.
    name: String,
    /// Our folder's path, once it is made.
    folder: Mutex<Option<String>>,
    changed: Notify,
    stop: CancellationToken,
}

/// A sandbox in which `toolbay` runs.
#[derive(Clone)]
struct Ready {
    machine: Arc<dyn Machine>,
    runtime: Handle,
    folder: String,
    root: String,
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.shared.stop.cancel();
    }
}

impl Sandbox {
    pub fn start(options: Hosted) -> std::io::Result<Self> {
        let name = format!("toolbay-{}", toolbay_common::random_hex::<8>()?);
        let (folder, changed, stop) = Default::default();
        let shared = Arc::new(Shared { options, name, folder, changed, stop });
        let ((announce, ready), finished) = (watch::channel(None), CancellationToken::new());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (life, at_the_end) = (shared.clone(), finished.clone().drop_guard());
        std::thread::Builder::new().name("toolbay-sandbox".into()).spawn(move || {
            runtime.block_on(life.live(|outcome| drop(announce.send_replace(Some(outcome)))));
            runtime.shutdown_background();
            drop(at_the_end);
        })?;
        Ok(Self { shared, ready, finished })
    }

    /// Starts `toolbay workspace`, once the sandbox is ready.
    pub async fn connect(&self) -> std::result::Result<Stream, String> {
        let mut ready = self.ready.clone();
        let outcome = ready.wait_for(Option::is_some).await.ok().and_then(|it| it.clone());
        let Ready { machine, runtime, folder, root } = outcome.ok_or("it was closed")??;
        let mut words = vec![format!("{folder}/toolbay"), "workspace".into(), "--ascii".into()];
        words.extend(["--own-journal".into(), format!("--root={root}")]);
        words.extend(self.shared.options.args.iter().cloned());
        let (shared, (near, far)) = (self.shared.clone(), tokio::io::duplex(PIECE_BYTES));
        let bridge = runtime.spawn(async move {
            let ended = async { process::bridge(machine.start(&words).await?, far).await };
            ended.await.unwrap_or_else(|fault| shared.explain(&*machine, &fault))
        });
        let (input, output) = tokio::io::split(near);
        let carrier = Some(Carrier::Hosted(bridge));
        Ok(Stream { input: Box::new(input), output: Box::new(output), carrier })
    }

    pub fn note_change(&self) {
        self.shared.changed.notify_one();
    }

    /// Saves the patch and deletes the sandbox.
    pub async fn finish(&self) {
        self.shared.stop.cancel();
        self.finished.cancelled().await;
    }
}

impl Shared {
    fn notice(&self, sentence: &str) {
        // A file's name or the far side's words must not pass for a line of ours.
        (self.options.on_notice)(&visible(sentence).replace('\n', "\\n"));
    }

    fn title(&self, machine: &dyn Machine) -> String {
        format!("the {} {}", self.options.service.0.noun(), machine.id())
    }

    fn explain(&self, machine: &dyn Machine, fault: &Fault) -> String {
        let (title, cause) = (self.title(machine), &fault.message);
        if !fault.is_gone {
            return format!("in {title}, {cause}");
        }
        format!(
            "{title} has expired or was stopped ({cause}). No other is started, since it would \
             lack this one's files; the user can start again"
        )
    }

    async fn live(&self, announce: impl Fn(std::result::Result<Ready, String>)) {
        // It is not cancelled, since only its answer says what to delete.
        let (machine, upload) = match self.open().await {
            Ok(opened) => opened,
            Err(Fault { message, .. }) => {
                let noun = self.options.service.0.noun();
                return announce(Err(format!("no {noun} could be had: {message}")));
            }
        };
        let working = async {
            let ready = match self.stop.run_until_cancelled(self.prepare(&machine, upload)).await {
                Some(Ok(ready)) => ready,
                Some(Err(fault)) => {
                    announce(Err(self.explain(&*machine, &fault)));
                    return true;
                }
                None => return true,
            };
            announce(Ok(ready.clone()));
            self.stop.run_until_cancelled(self.keep_saving(&ready)).await;
            self.save_at_the_end(&ready).await
        };
        let may_delete = tokio::select! {
            may_delete = working => may_delete,
            never = self.keep_alive(&*machine) => never,
        };
        if may_delete {
            self.clean_up(&*machine).await;
        }
    }

    /// The project is packed first, so that one which is too big costs no sandbox.
    async fn open(&self) -> Result<(Arc<dyn Machine>, Option<NamedTempFile>)> {
        let Hosted { service, image, attach, upload, lifetime, network, .. } = &self.options;
        let mut packed = None;
        if let Some((folder, filter)) = upload {
            let file = packed.insert(NamedTempFile::new()?).as_file();
            snapshot::pack(folder, &**filter, file).map_err(|error| {
                Fault::new(format!("cannot upload {}: {error}", folder.display()))
            })?;
        }
        if self.stop.is_cancelled() {
            return Err(Fault::new("it was closed"));
        }
        let (name, image, lifetime, network) = (&self.name, image.as_deref(), *lifetime, *network);
        let machine = match attach {
            Some(id) => service.0.attach(id).await?,
            None => service.0.create(Order { name, image, lifetime, network }).await?,
        };
        Ok((machine.into(), packed))
    }

    async fn prepare(
        &self,
        machine: &Arc<dyn Machine>,
        upload: Option<NamedTempFile>,
    ) -> Result<Ready> {
        machine.ready().await?;
        let root = self.options.root.as_deref().unwrap_or("workspace");
        let found = process::run(&**machine, PREPARE, &[root, &format!(".{}", self.name)]).await?;
        let found = String::from_utf8_lossy(&found.printed).into_owned();
        let [cpu, folder, root, ref in_root @ ..] = found.lines().collect::<Vec<_>>()[..] else {
            return Err(Fault::new(format!("its shell answered `{found:.200}`")));
        };
        let is_empty = in_root.is_empty();
        *self.folder.lock() = Some(folder.into());
        if upload.is_some() && self.options.attach.is_some() && !is_empty {
            let advice = "name an empty root, or upload nothing";
            return Err(Fault::new(format!("{root} has files that could be lost; {advice}")));
        }
        let binary = binary::choose(self.options.binary.as_deref(), cpu).map_err(Fault::new)?;
        machine.upload(&binary, &format!("{folder}/toolbay")).await?;

        let mut words = vec![folder, "workspace", "--root", root, "--prepare"];
        if let Some(upload) = &upload {
            machine.upload(upload.path(), &format!("{folder}/project.tar.gz")).await?;
            words.push("--unpack=project.tar.gz");
        }
        let outer = self.options.upload.as_ref().map(|(root, _)| snapshot::outer_patterns(root));
        if let Some(patterns) = outer.filter(|it| !it.is_empty()) {
            let mut file = NamedTempFile::new()?;
            file.write_all(patterns.as_bytes())?;
            machine
                .upload(file.path(), &format!("{folder}/{}", snapshot::OUTER_IGNORE_FILE))
                .await?;
        }
        words.extend(self.options.patch.as_ref().map(|_| "--snapshot=snapshot.tar"));
        process::run(&**machine, TOOLBAY, &words).await.map_err(|fault| {
            let advice = binary::advice(&binary);
            Fault { message: format!("toolbay did not start: {}{advice}", fault.message), ..fault }
        })?;
        let (machine, runtime) = (machine.clone(), Handle::current());
        Ok(Ready { machine, runtime, folder: folder.into(), root: root.into() })
    }

    /// Never returns.
    async fn keep_alive(&self, machine: &dyn Machine) -> bool {
        let mut has_failed = false;
        while self.options.attach.is_none() {
            sleep(self.options.lifetime / if has_failed { 20 } else { 3 }).await;
            match machine.renew(self.options.lifetime).await {
                Ok(()) => has_failed = false,
                Err(fault) if fault.is_gone => break,
                Err(Fault { message, .. }) => {
                    self.changed.notify_one();
                    if !std::mem::replace(&mut has_failed, true) {
                        let title = self.title(machine);
                        self.notice(&format!(
                            "{title} was not renewed, and may end soon: {message}"
                        ));
                    }
                }
            }
        }
        std::future::pending().await
    }

    /// Saves as the work goes on, since a sandbox can end at any time.
    async fn keep_saving(&self, ready: &Ready) {
        loop {
            self.changed.notified().await;
            sleep(SAVE_DELAY).await;
            let began = Instant::now();
            if let Some(file) = &self.options.patch
                && save(ready, file).await.is_err_and(|fault| !fault.is_gone)
            {
                sleep(self.options.lifetime / 10).await;
                self.changed.notify_one();
            }
            // Saving takes at most a quarter of the time, however big the project is.
            sleep(began.elapsed() * 3).await;
        }
    }

    /// False if the sandbox has changes that could not be saved.
    async fn save_at_the_end(&self, ready: &Ready) -> bool {
        let Some(file) = &self.options.patch else { return true };
        let mut saved = save(ready, file).await;
        for seconds in LAST_SAVE_PAUSES {
            // One "not found" may be about a process and not the sandbox, so it takes two.
            let Err(Fault { is_gone: was_gone, .. }) = saved else { break };
            sleep(Duration::from_secs(seconds)).await;
            saved = save(ready, file).await;
            if was_gone && saved.as_ref().is_err_and(|fault| fault.is_gone) {
                break;
            }
        }
        let (title, shown) = (self.title(&*ready.machine), file.display());
        let fault = match saved {
            Ok(report) => {
                let project = self.options.upload.as_ref().map(|(folder, _)| &**folder);
                advice::about(file, project, &report).iter().for_each(|it| self.notice(it));
                return true;
            }
            Err(fault) => fault,
        };
        let earlier = match file.exists() {
            true => format!("Those up to the last save are in {shown}"),
            false => "None had been saved".into(),
        };
        let fate = match (fault.is_gone, &self.options.attach) {
            (true, _) => "has expired or was stopped".into(),
            (false, Some(_)) => format!("failed: {}", fault.message),
            (false, None) => format!(
                "failed, and is left to end by itself in about {} s: {}",
                self.options.lifetime.as_secs(),
                fault.message
            ),
        };
        self.notice(&format!("the last changes were not saved, since {title} {fate}. {earlier}"));
        fault.is_gone
    }

    async fn clean_up(&self, machine: &dyn Machine) {
        if self.options.attach.is_some() {
            let folder = self.folder.lock().clone();
            if let Some(folder) = folder.filter(|it| it.ends_with(&self.name)) {
                let _ = process::run(machine, r#"rm -rf -- "$1""#, &[&folder]).await;
            }
        } else if let Err(Fault { message, is_gone: false, .. }) = machine.delete().await {
            let (title, seconds) = (self.title(machine), self.options.lifetime.as_secs());
            self.notice(&format!(
                "{title} was not deleted, and ends by itself in about {seconds} s: {message}"
            ));
        }
    }
}

/// Brings the patch up to date.
async fn save(ready: &Ready, file: &Path) -> Result<snapshot::Report> {
    let words = [&ready.folder, "workspace", "--root", &ready.root, "--patch-since=snapshot.tar"];
    let output = process::run(&*ready.machine, TOOLBAY, &words).await?;
    let (patch, report) = snapshot::read_patch(&output.printed)?;
    if !patch.is_empty() {
        toolbay_common::files::replace(file, |draft| draft.write_all(&patch))?;
    } else if file.exists() {
        std::fs::remove_file(file)?;
    }
    Ok(report)
}
