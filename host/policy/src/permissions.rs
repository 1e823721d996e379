//! Sets of rules with a mode, and how one set is laid over another. Judging is in `policy`.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rule::Rule;
use crate::text::visible_line;

/// What happens where no rule decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Mode {
    /// Reading is free; edits and commands ask.
    #[serde(alias = "manual")]
    Default,
    /// Edits in the root are free too, as are `mkdir`, `touch`, `mv` and `cp` there.
    AcceptEdits,
    /// Edits are denied, and so are commands that no rule allows and that do more than read.
    Plan,
    /// What would ask is denied.
    DontAsk,
    /// Nothing asks but ask rules; deny rules still hold.
    BypassPermissions,
}

const MODES: [(Mode, &str); 6] = [
    (Mode::Default, "default"),
    (Mode::AcceptEdits, "acceptEdits"),
    (Mode::Plan, "plan"),
    (Mode::DontAsk, "dontAsk"),
    (Mode::BypassPermissions, "bypassPermissions"),
    (Mode::Default, "manual"),
];

/// A name that is no [`Mode`].
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "`{0}` is not a permission mode; use default, acceptEdits, plan, dontAsk or bypassPermissions"
)]
pub struct ModeError(String);

impl FromStr for Mode {
    type Err = ModeError;

    fn from_str(text: &str) -> Result<Self, ModeError> {
        let found = MODES.iter().find(|(_, name)| *name == text);
        found.map(|(mode, _)| *mode).ok_or_else(|| ModeError(visible_line(text, 60)))
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        MODES.iter().find(|(mode, _)| mode == self).map_or(Ok(()), |(_, n)| formatter.write_str(n))
    }
}

/// Deny, ask and allow rules, which apply in that order, and a mode for the rest.
///
/// With no mode, whatever no rule denies or asks about is allowed.
#[derive(Clone, Debug, Default)]
pub struct Permissions {
    pub(crate) mode: Option<Mode>,
    /// Further modes, each of which can only make a verdict stricter.
    pub(crate) floors: Vec<Mode>,
    pub(crate) deny: Vec<Rule>,
    pub(crate) ask: Vec<Rule>,
    pub(crate) allow: Vec<Rule>,
    /// What this denies stays denied.
    pub(crate) base: Option<Arc<Permissions>>,
}

impl Permissions {
    /// No rules and no mode.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the mode. Default: none.
    #[must_use]
    pub fn mode(mut self, mode: Mode) -> Self {
        self.mode = Some(mode);
        self
    }

    /// Adds a mode that counts only where it is stricter, for one from a source that is not trusted.
    #[must_use]
    pub fn at_least(mut self, mode: Mode) -> Self {
        self.floors.push(mode);
        self
    }

    /// Adds a rule that denies.
    #[must_use]
    pub fn deny(mut self, rule: Rule) -> Self {
        self.deny.push(rule);
        self
    }

    /// Adds a rule that asks.
    #[must_use]
    pub fn ask(mut self, rule: Rule) -> Self {
        self.ask.push(rule);
        self
    }

    /// Adds a rule that allows what the mode would ask about.
    #[must_use]
    pub fn allow(mut self, rule: Rule) -> Self {
        self.allow.push(rule);
        self
    }

    /// Adds the rules of `other`, whose mode wins if it has one.
    #[must_use]
    pub fn merge(mut self, other: Self) -> Self {
        self.mode = other.mode.or(self.mode);
        self.floors.extend(other.floors);
        self.deny.extend(other.deny);
        self.ask.extend(other.ask);
        self.allow.extend(other.allow);
        self.base = match (self.base, other.base) {
            (Some(ours), Some(theirs)) => Some(Arc::new(ours.narrowed(&theirs))),
            (ours, theirs) => ours.or(theirs),
        };
        self
    }

    /// Like [`merge`](Self::merge), but whatever these permissions deny stays denied: `caller` can
    /// spare a question, and never undo a denial.
    #[must_use]
    pub fn narrowed(&self, caller: &Self) -> Self {
        let mut merged = Self { base: None, ..self.clone() }.merge(caller.clone());
        let base = match merged.base.take() {
            Some(theirs) => self.narrowed(&theirs),
            None => self.clone(),
        };
        merged.base = Some(Arc::new(base));
        merged
    }

    /// The mode that was set.
    pub fn current_mode(&self) -> Option<Mode> {
        self.mode
    }

    /// Whether `mode` binds, in this layer or one beneath.
    pub fn binds(&self, mode: Mode) -> bool {
        self.mode == Some(mode)
            || self.floors.contains(&mode)
            || self.base.as_ref().is_some_and(|base| base.binds(mode))
    }

    /// The rules that deny.
    pub fn deny_rules(&self) -> &[Rule] {
        &self.deny
    }

    /// The rules that ask.
    pub fn ask_rules(&self) -> &[Rule] {
        &self.ask
    }

    /// The rules that allow.
    pub fn allow_rules(&self) -> &[Rule] {
        &self.allow
    }
}
