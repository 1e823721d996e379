//! Runs Toolbay's tools as metered WASI components: a builder, a grant and a call.
//!
//! ```
//! use toolbay_runtime::{Call, Grant, Toolbay, json};
//!
//! let bay = Toolbay::builder().root(".").grant(Grant::read_only()).build()?;
//! let answer = bay.call_blocking(Call::new("grep", json!({"pattern": "^name", "path": "Cargo.toml"})));
//! assert_eq!(answer.text.trim(), r#"Cargo.toml:2:name = "toolbay-runtime""#);
//! # Ok::<(), toolbay_runtime::Error>(())
//! ```
//!
//! A [`Builder`] makes a [`Toolbay`], which holds [`Tool`]s: each a [`Component`] with a [`Grant`]
//! and [`Limits`]. A [`Call`] names one, and may belong to a [`Session`]. An [`Approver`] answers
//! its questions, and an [`Observer`], such as an audit log, watches it.
//!
//! A call that changes files leaves a [`Checkpoint`] in the journal, which an [`Undo`] takes back.
//!
//! Every call takes one way: policy and approval, then a fresh store with fuel, a deadline and a
//! memory cap, then the ports, where the grant is checked. A call never fails in Rust's sense:
//! whatever went wrong is an [`Answer`] that a model can read.

mod activity;
mod added_folders;
mod answer;
mod approver;
mod builder;
mod call;
mod checkpoint;
mod commands;
mod component;
mod decider;
mod diagnostics;
mod error;
mod execute;
mod guard;
mod guard_settings;
mod host_access;
mod http;
mod in_host;
mod index;
mod journal;
mod limits;
#[cfg(feature = "linked")]
mod linked;
mod narrowing;
mod observe;
mod own_engine;
mod own_folder;
mod parallel;
mod permissions;
mod private_files;
mod reopen;
mod route;
mod sandboxes;
mod secrets;
mod served;
mod tool;
mod toolbay;
mod tracked;
mod undo;
mod wasm;
mod work_tree;
mod write_lock;

pub use self::http::HostAuth;
#[doc(hidden)]
pub use self::http::client_by_route;
pub use activity::{Activity, CallIds, Decided, Ending, Ruled, Step};
pub use answer::{Answer, AnswerError, Status, Usage, code};
pub use approver::{Allowances, Approval, Approver, Decision};
pub use builder::Builder;
pub use call::{Call, HostAccess};
pub use checkpoint::{ChangeKind, ChangedPath, Checkpoint, CheckpointKind};
#[doc(hidden)]
pub use commands::jobs_of;
pub use component::{Component, MAX_COMPONENT_BYTES};
pub use decider::Decider;
pub use error::Error;
pub use guard::Question;
pub use guard_settings::OutputListener;
pub use limits::Limits;
pub use narrowing::Narrowing;
pub use observe::*;
pub use own_engine::OwnEngine;
pub use route::PATH_KEYS;
pub use secrets::{SecretText, Secrets, each_text, names_secret, without_secrets};
pub use serde_json::{Map, Value, json};
#[doc(hidden)]
pub use served::{ServerCommand, ServerNews, ServerProcess};
pub use tokio_util::sync::CancellationToken;
pub use tool::{Tool, ToolConfig};
#[doc(hidden)]
pub use toolbay::SpawnCall;
pub use toolbay::Toolbay;
pub use toolbay_policy::{self as policy, Severity};
pub use toolbay_ports as ports;
pub use toolbay_ports::{Grant, MemoryFs, Session};
pub use toolbay_root::index::{IndexMode, IndexStatus};
pub use toolbay_root::journal::{JournalOptions, OnConflict};
pub use toolbay_sandbox::{
    AllowedHosts, CommandEvent, Mode as SandboxMode, SandboxOptions, Secret,
};
#[doc(hidden)]
pub use toolbay_sandbox::{HostRuling, Job as LocalJob, Route};
pub use toolbay_wit as wit;
pub use toolbay_wit::tool::{Capability, Description, Failure, Image};
pub use tracked::denied_but_tracked;
pub use undo::{Diff, Selection, Undo, UndoReport};
pub use wasm::{Guards, Progress, default_cache_dir};
#[doc(hidden)]
pub use wasm::{between_calls, load_ahead};
#[doc(hidden)]
pub use work_tree::work_tree_above;
