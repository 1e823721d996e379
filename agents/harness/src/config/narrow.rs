//! Keeps a bundle's terms for the workspace's tools within those that the user set for all agents.

use toolbay_runtime::Component;

use super::{ToolRules, WorkspaceTools};

impl WorkspaceTools {
    /// These settings, with all that `base` forbids still forbidden.
    pub(super) fn within(mut self, base: Self) -> Self {
        if let Some(theirs) = base.only {
            let is_builtin = |name: &str| Component::builtin_names().any(|own| own == name);
            let fits = |name: &String| {
                self.only.as_ref().is_none_or(|ours| ours.contains(name))
                    || (self.plugins && !is_builtin(name))
            };
            self.only = Some(theirs.into_iter().filter(fits).collect());
            self.plugins &= base.plugins;
        }
        self.shell &= base.shell;
        join(&mut self.skip, base.skip);
        for (name, theirs) in base.rules {
            self.rules.entry(name).or_default().tighten(theirs);
        }
        self
    }
}

impl ToolRules {
    fn tighten(&mut self, base: Self) {
        join(&mut self.deny, base.deny);
        self.allow = match (self.allow.take(), base.allow) {
            (Some(ours), Some(theirs)) => {
                let mut both = covered(&ours, &theirs);
                join(&mut both, covered(&theirs, &ours));
                Some(both)
            }
            (ours, theirs) => ours.or(theirs),
        };
        let approvals = base.approval.into_iter().chain(self.approval.take());
        self.approval = approvals.reduce(|theirs, ours| theirs.and(&ours));
        self.settings.extend(base.settings);
    }
}

fn join(list: &mut Vec<String>, mut more: Vec<String>) {
    more.retain(|entry| !list.contains(entry));
    list.extend(more);
}

/// The entries of one allow list that start with the words of an entry of another.
fn covered(list: &[String], by: &[String]) -> Vec<String> {
    fn words(entry: &str) -> Vec<&str> {
        let bare = entry.strip_suffix(" *").or(entry.strip_suffix(":*"));
        bare.unwrap_or(entry).split_whitespace().collect()
    }
    let starts: Vec<_> = by.iter().map(|entry| words(entry)).filter(|it| !it.is_empty()).collect();
    let fits = |entry: &&String| starts.iter().any(|start| words(entry).starts_with(start));
    list.iter().filter(fits).cloned().collect()
}
