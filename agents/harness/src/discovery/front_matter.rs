//! Markdown with YAML front matter, as people write it: a value may hold an unquoted colon.

use serde_json::{Map, Value};
use toolbay_policy::visible_line;
use toolbay_runtime::wit::misspelt;

const RESTRICTING: [&str; 4] =
    ["disallowed-tools", "disallowedTools", "disable-model-invocation", "adminOnly"];

#[derive(Clone, Debug, Default)]
pub(crate) struct MarkdownFile {
    keys: Map<String, Value>,
    pub body: String,
}

fn yaml(text: &str) -> Result<Map<String, Value>, toolbay_config::Error> {
    toolbay_config::read_yaml(text.as_bytes(), "its front matter")
}

/// The line with its value in quotes, if it is a `key: value` that YAML would not take.
fn quote_value(line: &str) -> String {
    let is_key = |key: &str| key.chars().all(|char| char.is_alphanumeric() || "-_".contains(char));
    match line.split_once(": ").map(|(key, value)| (key, value.trim())) {
        Some((key, value)) if is_key(key) && value != "[" && yaml(line).is_err() => {
            format!("{key}: {}", Value::from(value))
        }
        _ => line.to_owned(),
    }
}

fn normalize(key: &str) -> String {
    key.replace(['-', '_'], "").to_lowercase()
}

impl MarkdownFile {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut lines = text.trim_start().split_inclusive('\n');
        if lines.next().map(str::trim_end) != Some("---") {
            return Ok(Self { keys: Map::new(), body: text.trim().to_owned() });
        }
        let front: Vec<_> = lines.clone().take_while(|line| line.trim_end() != "---").collect();
        if lines.nth(front.len()).is_none() {
            return Err("its front matter has no closing `---`".into());
        }
        // The blank first line stands for the opening `---`, so that line numbers are the file's.
        let lenient = || {
            front.iter().fold(String::new(), |all, line| all + "\n" + &quote_value(line.trim_end()))
        };
        let keys = yaml(&format!("\n{}", front.concat())).or_else(|_| yaml(&lenient()));
        let body = lines.collect::<String>().trim().to_owned();
        Ok(Self { keys: keys.map_err(|error| error.to_string())?, body })
    }

    /// A key's value, whether it is spelled `maxTurns`, `max-turns` or `max_turns`.
    pub fn get(&self, key: &str) -> Option<&Value> {
        let found = self.keys.iter().find(|(name, _)| normalize(name) == normalize(key));
        found.map(|(_, value)| value).filter(|value| !value.is_null())
    }

    /// Its keys that are none of `known`, however they are spelled.
    pub fn other_keys(&self, known: &[&str]) -> Vec<&String> {
        self.keys
            .keys()
            .filter(|key| known.iter().all(|own| normalize(own) != normalize(key)))
            .collect()
    }

    pub fn text(&self, key: &str) -> Option<String> {
        let text = match self.get(key)? {
            // `argument-hint: [message]` is a list to YAML.
            Value::Array(items) => {
                format!("[{}]", items.iter().map(scalar).collect::<Vec<_>>().join(", "))
            }
            other => scalar(other),
        };
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// Anything but a plain no is a yes, since most flags restrict.
    pub fn flag(&self, key: &str) -> Option<bool> {
        Some(!matches!(self.text(key)?.to_lowercase().as_str(), "false" | "no" | "n" | "off" | "0"))
    }

    /// Fails if a key that restricts is misspelt, or stands where it is only text.
    pub fn check_restrictions(&self) -> Result<(), String> {
        for key in self.other_keys(&RESTRICTING) {
            if let Some(meant) = misspelt(key, RESTRICTING) {
                return Err(format!("it has the key `{}`; write `{meant}`", visible_line(key, 80)));
            }
        }
        let first_lines = self.body.lines().take(if self.keys.is_empty() { 10 } else { 0 });
        let mut keys = first_lines.filter_map(|line| Some(normalize(line.split_once(':')?.0)));
        match keys.find_map(|key| RESTRICTING.into_iter().find(|it| normalize(it) == key)) {
            Some(key) => Err(format!(
                "`{key}` counts only in front matter; start the file with a line `---`"
            )),
            None => Ok(()),
        }
    }

    /// A list, or text that is split on commas and spaces outside brackets.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        let text = match self.get(key)? {
            Value::Array(items) => items.iter().map(scalar).collect::<Vec<_>>().join(", "),
            other => scalar(other),
        };
        let mut depth = 0;
        let items = text.split(|char: char| {
            depth += i32::from(char == '(') - i32::from(char == ')');
            depth <= 0 && (char == ',' || char.is_whitespace())
        });
        Some(items.filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    /// The `description`, or else the first line of the body.
    pub fn description(&self) -> String {
        let first = || self.body.lines().next().unwrap_or_default().trim_start_matches('#').into();
        crate::text::one_line(&self.text("description").unwrap_or_else(first), 1024)
    }
}

fn scalar(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
