//! Finds the subagents that an agent may delegate to. Running them is `actor::tasks`.

use std::collections::BTreeMap;

use toolbay_policy::{Rule, visible_line};

use super::Discovery;
use super::front_matter::MarkdownFile;
use crate::config::{Isolation, Subagent};
use crate::text::check_name;
use crate::{Agent, Caller, Error, Result};

pub(crate) const GENERAL_PURPOSE: &str = "general-purpose";

const GENERAL_DESCRIPTION: &str =
    "Searches, investigates or carries out a task of several steps, with your tools.";

/// The other built-in ones, which only read, under the names that skills know from Claude Code.
const READERS: [(&str, &str, &str); 2] = [
    (
        "Explore",
        "Finds files and answers questions about the code. It only reads.",
        "You search a project and explain what is there. Name each file and line that you rely on.",
    ),
    (
        "Plan",
        "Works out how to make a change, step by step. It only reads.",
        "You plan a change to a project. Read the code that it touches, then give the steps in order, with their files and how to check them.",
    ),
];

/// The keys that are read, and `color`, which is ignored without a note.
const KEYS: [&str; 15] = [
    "name",
    "description",
    "tools",
    "allowed-tools",
    "disallowedTools",
    "model",
    "permissionMode",
    "maxTurns",
    "skills",
    "background",
    "codeRoot",
    "isolation",
    "adminOnly",
    "temperature",
    "color",
];

pub(crate) type SubagentMap = BTreeMap<String, SubagentSpec>;

#[derive(Clone)]
pub(crate) struct SubagentSpec {
    pub definition: Subagent,
    /// Set if it is a complete agent, whose own options then apply as well as its parent's.
    pub agent: Option<Agent>,
}

impl SubagentSpec {
    pub fn admits(&self, caller: &Caller) -> bool {
        caller.is_admin() || !self.definition.admin_only
    }
}

impl Discovery<'_> {
    pub async fn subagents(&mut self, agents: &[Agent]) -> Result<SubagentMap> {
        let mut all = SubagentMap::new();
        let Some(wanted) = &self.config.subagents else { return Ok(all) };
        for agent in agents {
            let config = agent.config();
            let definition = Subagent {
                description: config.description.clone(),
                instructions: config.instructions.clone(),
                temperature: config.temperature,
                max_turns: Some(config.max_turns),
                admin_only: config.admin_only,
                ..Subagent::default()
            };
            all.entry(config.name.clone())
                .or_insert(SubagentSpec { definition, agent: Some(agent.clone()) });
        }
        let mut add = |name: &str, definition| {
            all.entry(name.to_owned()).or_insert(SubagentSpec { definition, agent: None });
        };
        for (name, definition) in &wanted.define {
            check(definition)
                .map_err(|why| Error::Config(format!("the subagent {name}: {why}")))?;
            add(name, definition.clone());
        }
        for source in self.folders(&wanted.folders, "agents", wanted.discover) {
            for path in self.markdown_files(&source, "").await {
                let Some(document) = self.document(&source, &path).await else { continue };
                match parse(&document) {
                    Ok((name, definition)) => add(&name, definition),
                    Err(problem) => self.skip(&source, &path, &problem),
                }
                for key in document.other_keys(&KEYS) {
                    let key = visible_line(key, 80);
                    self.notes.push(format!(
                        "{}: `{key}` has no effect in Toolbay.",
                        source.label(&path)
                    ));
                }
            }
        }
        if wanted.general_purpose {
            add(GENERAL_PURPOSE, Subagent::default());
            for (name, description, instructions) in READERS {
                let (description, instructions) = (description.into(), instructions.into());
                let tools = Some(vec!["Read".into()]);
                add(name, Subagent { description, instructions, tools, ..Subagent::default() });
            }
        }
        // The user's own is merged over the built-in one, whose other keys are the defaults.
        if let Some(spec) = all.get_mut(GENERAL_PURPOSE)
            && spec.definition.description.is_empty()
        {
            spec.definition.description = GENERAL_DESCRIPTION.into();
        }
        Ok(all)
    }
}

fn parse(document: &MarkdownFile) -> Result<(String, Subagent), String> {
    let name = document.text("name").ok_or("its front matter has no `name`")?;
    check_name(&name)?;
    let description = match document.text("description") {
        Some(_) => document.description(),
        None if name == GENERAL_PURPOSE => String::new(),
        None => return Err("its front matter has no `description`".into()),
    };
    let mode = document.text("permissionMode").map(|name| super::settings::parse_mode(&name));
    let turns = document.text("maxTurns").map(|turns| {
        turns
            .parse()
            .ok()
            .filter(|turns| *turns > 0)
            .ok_or("`maxTurns` must be a whole number over 0")
    });
    let tools = match (document.list("tools"), document.list("allowed-tools")) {
        (Some(_), Some(_)) => return Err("it has `tools` and `allowed-tools`; keep one".into()),
        (tools, allowed) => tools.or(allowed),
    };
    let isolation = match document.text("isolation").as_deref() {
        None => None,
        Some("worktree") => Some(Isolation::Worktree),
        Some(_) => return Err("`isolation` can only be `worktree`".into()),
    };
    let definition = Subagent {
        isolation,
        description,
        instructions: document.body.clone(),
        tools,
        disallowed_tools: super::with_usual_case(
            document.list("disallowedTools").unwrap_or_default(),
        ),
        model: document.text("model"),
        permission_mode: mode.transpose()?,
        max_turns: turns.transpose()?,
        skills: document.list("skills").unwrap_or_default(),
        background: document.flag("background") == Some(true),
        code_root: document.text("codeRoot"),
        admin_only: document.flag("adminOnly") == Some(true),
        temperature: document.text("temperature").and_then(|number| number.parse().ok()),
    };
    check(&definition)?;
    Ok((name, definition))
}

fn check(definition: &Subagent) -> Result<(), String> {
    let mut rules = definition.tools.iter().flatten().chain(&definition.disallowed_tools);
    rules.try_for_each(|rule| Rule::parse(rule).map(drop).map_err(|error| error.to_string()))
}
