//! What belongs to one conversation rather than to its agent, and how the two are put together.

use std::path::PathBuf;
use std::sync::Arc;

use futures::Stream;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;
use toolbay_models::Message;
use toolbay_runtime::{Allowances, Approver, Grant, Toolbay};

use crate::actor::{Actor, Shared};
use crate::config::ProjectRoot;
use crate::discovery::Discovery;
use crate::event::EventListener;
use crate::kept_rules::KeptRules;
use crate::text::random_hex;
use crate::transcript::{Record, Transcript, last_restrictions};
use crate::workspace::{LocalWorkspace, Workspace, WorkspaceInfo, feature};
use crate::{Agent, Caller, Conversation, Error, Event, Input, Mode, Outcome, Result};

/// How a conversation begins.
#[derive(Clone, derive_more::Debug)]
#[debug("Start {{ caller: {caller:?}, resume: {resume:?}, .. }}")]
#[must_use]
pub struct Start {
    caller: Caller,
    workspace: Option<Arc<dyn Workspace>>,
    address: Option<String>,
    code_root: Option<String>,
    checkout_of: Option<PathBuf>,
    approver: Option<Arc<dyn Approver>>,
    assume_yes: bool,
    listener: Option<EventListener>,
    resume: Option<String>,
    history: Vec<Message>,
    restrictions: Option<Map<String, Value>>,
}

impl Start {
    /// A new conversation for this caller.
    pub fn new(caller: Caller) -> Self {
        Self {
            caller,
            workspace: None,
            address: None,
            code_root: None,
            checkout_of: None,
            approver: None,
            assume_yes: false,
            listener: None,
            resume: None,
            history: Vec::new(),
            restrictions: None,
        }
    }

    /// Goes on with the caller's saved conversation that has this id.
    pub fn resume(self, id: impl Into<String>) -> Self {
        Self { resume: Some(id.into()), ..self }
    }

    /// Sets the workspace for an agent that has none. It stays yours to close. Default: none.
    pub fn workspace(self, workspace: Arc<dyn Workspace>) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    /// What [`Self::workspace`] has set.
    pub fn given_workspace(&self) -> Option<Arc<dyn Workspace>> {
        self.workspace.clone()
    }

    /// Says where the workspace is, such as a host's name. A conversation is resumed only at the
    /// address and in the root where it began. Default: none, for this machine.
    pub fn address(self, address: impl Into<String>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// Narrows the root to a folder inside it. Default: the whole root.
    pub fn code_root(self, folder: impl Into<String>) -> Self {
        Self { code_root: Some(folder.into()), ..self }
    }

    /// Says that the workspace's root is a checkout of this folder. The project's settings, hooks
    /// and skills are then the folder's, and none that was written in the checkout. Default: none.
    pub fn checkout_of(self, project: impl Into<PathBuf>) -> Self {
        Self { checkout_of: Some(project.into()), ..self }
    }

    /// Sets who is asked, one question at a time. Its futures run on the async runtime, so they
    /// must not block. "Always allow" lasts for this conversation. Default: nobody, which means no.
    pub fn approver(self, approver: Arc<dyn Approver>) -> Self {
        Self { approver: Some(approver), ..self }
    }

    /// Approves whatever would ask about a tool that is not the workspace's, which has a setting
    /// of its own for that. Default: off.
    pub fn assume_yes(self, on: bool) -> Self {
        Self { assume_yes: on, ..self }
    }

    /// Is called with each event, a subagent's too. It must not block for long. Default: none.
    pub fn on_event(self, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(on_event)), ..self }
    }

    /// Like [`Self::on_event`], as a stream that ends with the conversation.
    pub fn event_stream(self) -> (Self, impl Stream<Item = Event> + Send + Unpin + 'static) {
        let (sender, events) = futures::channel::mpsc::unbounded();
        (self.on_event(move |event| _ = sender.unbounded_send(event)), events)
    }

    /// Puts these messages before the first, as from a store of your own. Default: none.
    pub fn history(self, history: Vec<Message>) -> Self {
        Self { history, ..self }
    }

    /// Records how you have narrowed this run, such as by flags. It enforces nothing: before a
    /// resume, get the record from [`Places::restrictions`](crate::Places::restrictions), apply it
    /// and give it here again. A resume that gives none where there were some is refused.
    pub fn restrictions(self, restrictions: Map<String, Value>) -> Self {
        Self { restrictions: Some(restrictions), ..self }
    }
}

impl Agent {
    /// Begins a conversation, or resumes one.
    pub async fn start(&self, mut start: Start) -> Result<Conversation> {
        let parts = &*self.0;
        start.caller.check()?;
        if !self.admits(&start.caller) {
            return Err(Error::Forbidden(parts.config.name.clone()));
        }
        let owned_workspace = match (&parts.workspace, &parts.opener, &parts.config.root) {
            (None, Some(open), _) => Some(open().await?),
            (None, None, Some(root)) => Some(local(self, parts.places.resolve(root))?),
            _ => None,
        };
        start.workspace = parts.workspace.clone().or(owned_workspace.clone()).or(start.workspace);
        let assembled = assemble(self, start).await;
        if let (Err(_), Some(workspace)) = (&assembled, &owned_workspace) {
            workspace.close().await;
        }
        let mut conversation = assembled?;
        conversation.owned_workspace = owned_workspace;
        Ok(conversation)
    }

    /// Whether it passes over [`Start::workspace`].
    #[doc(hidden)]
    pub fn has_own_workspace(&self) -> bool {
        let parts = &*self.0;
        parts.workspace.is_some() || parts.opener.is_some() || parts.config.root.is_some()
    }

    /// Answers one message for [`Caller::local`], with nobody to ask for approval.
    pub async fn run(&self, input: impl Into<Input>) -> Result<Outcome> {
        let mut conversation = self.start(Start::new(Caller::local())).await?;
        let outcome = conversation.send(input, &CancellationToken::new()).await;
        conversation.close().await;
        outcome
    }
}

fn local(agent: &Agent, root: PathBuf) -> Result<Arc<dyn Workspace>> {
    let places = agent.places();
    let mut builder = Toolbay::builder().root(&root).grant(Grant::read_write());
    builder = builder.cache_dir(places.cache.clone());
    for folder in places.state.iter().chain(&places.config).filter(|own| !root.starts_with(own)) {
        builder = builder.hide(folder);
    }
    let bay = builder.build().map_err(|error| Error::Config(error.to_string()))?;
    Ok(Arc::new(LocalWorkspace::new(bay)))
}

async fn assemble(agent: &Agent, start: Start) -> Result<Conversation> {
    let (config, places) = (agent.config(), agent.places());
    let info = match &start.workspace {
        Some(workspace) => workspace.describe().await?,
        None => WorkspaceInfo::default(),
    };
    let project = match &config.project_root {
        ProjectRoot::Workspace => {
            let root = start.workspace.as_ref().and_then(|own| own.local_root());
            start.checkout_of.as_deref().or(root).map(PathBuf::from)
        }
        ProjectRoot::Folder(folder) => Some(places.resolve(folder)),
        ProjectRoot::Off => None,
    };
    if let (ProjectRoot::Folder(_), Some(folder)) = (&config.project_root, &project)
        && !folder.is_dir()
    {
        return Err(Error::Config(format!("project_root {} is not a folder", folder.display())));
    }
    let mut discovery = Discovery { config, places, project: project.clone(), notes: Vec::new() };
    let mut settings = discovery.settings().await?;
    if let Some(project) = &start.checkout_of {
        settings.rules = settings.rules.for_copy_of(project);
    }
    if let Some(workspace) = start.workspace.as_ref().filter(|own| own.local_root().is_none()) {
        settings.rules.tighten(discovery.remote_rules(&**workspace, &info).await?);
        let warning = info.warning.as_deref();
        discovery.notes.extend(warning.map(|text| toolbay_policy::visible_line(text, 8000)));
    }
    if let Some(root) = start.workspace.as_ref().and_then(|own| own.local_root())
        && info.tools.iter().any(|tool| tool.runs_commands)
    {
        discovery.notes.extend(toolbay_runtime::denied_but_tracked(root, &[], &settings.rules));
    }
    // They quote calls that may have been another caller's.
    if start.caller.is_admin() {
        let notices = info.notices.iter();
        discovery.notes.extend(notices.map(|text| toolbay_policy::visible_line(text, 8000)));
    }
    let commands = discovery.commands(&info.root).await?;
    if let Some(file) = settings.bans.yes.as_ref().filter(|_| start.assume_yes) {
        return Err(Error::Config(format!("{file} forbids bypassing questions; leave out --yes")));
    }
    if let Some(mode) = info.mode.filter(|_| settings.rules.mode.is_none())
        && let Some(file) = settings.bans.forbids(mode)
    {
        discovery.notes.push(format!("{file} forbids the mode {mode}, so the mode is default."));
        settings.rules.mode = Some(Mode::Default);
    }
    let may_keep = start.caller == Caller::local()
        && start.workspace.is_some()
        && config.permissions.is_some()
        && !settings.bans.own_rules;
    let kept_rules = places.config.clone().filter(|_| may_keep);
    let kept_rules = kept_rules.map(|at| KeptRules::new(at, &info.root, start.address.as_deref()));
    let always = Allowances::new();
    for rule in kept_rules.as_ref().map(KeptRules::rules).transpose()?.unwrap_or_default() {
        // As an earlier "always allow", it also answers an approval that a tool requires.
        always.add(&[rule.to_string()]);
        settings.rules.allow.push(rule);
    }

    let (id, transcript, records) = transcript(agent, &start, &info.root).await?;
    let sandbox = info.supports(feature::JOBS).then(random_hex::<16>).transpose()?;
    let shared = Arc::new(Shared {
        id,
        run: crate::trail::RunId::new(random_hex::<8>()?),
        agent: agent.clone(),
        caller: start.caller,
        workspace: start.workspace,
        address: start.address,
        info,
        sandbox,
        job_owners: Mutex::default(),
        project,
        listener: start.listener,
        approver: start.approver,
        assume_yes: start.assume_yes,
        bans: settings.bans.clone(),
        always,
        kept_rules,
        unlogged: Mutex::default(),
        objection: Mutex::default(),
        background: Mutex::default(),
        servers: crate::mcp::Servers::default(),
        fetched_hosts: Mutex::default(),
        env: Mutex::default(),
        asking: tokio::sync::Mutex::default(),
        mode: Mutex::default(),
        command_rules: Mutex::default(),
        halt: Mutex::default(),
        transcript: Mutex::new(transcript),
        unsaved: false.into(),
        task_count: 0.into(),
        message_number: 0.into(),
        notes_shown: Mutex::default(),
    });
    if let Some(mode) = settings.rules.mode {
        shared.check_mode(mode)?;
    }
    let actor = Actor::root(shared, settings, start.code_root, &mut discovery).await?;
    let changed = start.restrictions.filter(|now| last_restrictions(&records) != Some(now));
    records.into_iter().for_each(|record| actor.replay(record));
    changed.into_iter().for_each(|now| actor.record(Record::Restrictions(now)));
    start.history.into_iter().for_each(|message| actor.record(Record::Message(message)));
    let mut notes = discovery.notes;
    notes.extend(
        actor.build_preamble(if start.resume.is_some() { "resume" } else { "startup" }).await,
    );
    actor.shared.notes_shown.lock().extend(notes.iter().cloned());
    Ok(Conversation { actor, commands, notes, owned_workspace: None })
}

/// The conversation's id, where it is saved, and what has been so far.
async fn transcript(
    agent: &Agent,
    start: &Start,
    root: &str,
) -> Result<(String, Option<Transcript>, Vec<Record>)> {
    let name = &agent.config().name;
    let folder = agent.places().transcripts(&start.caller).filter(|_| agent.config().transcripts);
    let Some(id) = start.resume.clone() else {
        let id = random_hex::<8>()?;
        let transcript =
            folder.map(|folder| Transcript::new(&folder, &id, name, root, start.address.clone()));
        return Ok((id, transcript.transpose()?, Vec::new()));
    };
    let folder = folder.ok_or_else(|| {
        Error::NotFound(
            "nothing can be resumed: `transcripts` is off, or there is no state folder".into(),
        )
    })?;
    let opened = tokio::task::spawn_blocking(move || Transcript::open(&folder, &id)).await;
    let (transcript, records) = opened.map_err(|error| Error::Transcript(error.to_string()))??;
    let saved = &transcript.saved;
    if saved.agent != *name {
        let message =
            format!("the conversation {} is the agent {}'s, not {name}'s", saved.id, saved.agent);
        return Err(Error::NotFound(message));
    }
    if !saved.is_at(root, start.address.as_deref()) {
        let place = |root: &str, address: &Option<String>| match address {
            Some(address) => format!("{root} at `{}`", toolbay_policy::visible_line(address, 500)),
            None if root.is_empty() => "no workspace".to_owned(),
            None => format!("{root} on this machine"),
        };
        let message = format!(
            "the conversation {} began in {}, and cannot go on in {}; resume it with the root and workspace that it had, or start a new one",
            saved.id,
            place(&saved.root, &saved.address),
            place(root, &start.address)
        );
        return Err(Error::Input(message));
    }
    let restricted = last_restrictions(&records).is_some_and(|earlier| !earlier.is_empty());
    if restricted && start.restrictions.is_none() {
        return Err(Error::Input(format!(
            "the conversation {} ran under restrictions that would be lost here; resume it with the program that began it",
            saved.id
        )));
    }
    Ok((saved.id.clone(), Some(transcript), records))
}
