//! Finds the MCP servers that an agent may use: in its options, the user's files, the project's
//! `.mcp.json`, and the managed `managed-mcp.json`, which leaves no room for others.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;
use toolbay_policy::visible_line;
use toolbay_runtime::SecretText;
use toolbay_runtime::wit::misspelt;

use super::Discovery;
use super::settings::invalid;
use crate::Result;
use crate::config::McpServer;
use crate::mcp::FoundServer;
use crate::net::Address;
use crate::text::decode;

const MAX_SERVERS: usize = 32;
/// Claude Code keeps much else in `~/.claude.json`.
const MAX_FILE_BYTES: u32 = 32 << 20;

/// What the settings files say of servers, in Claude Code's keys.
#[derive(Default)]
pub(crate) struct ServerRules {
    /// If there is a list, only what it matches may run.
    allowed: Option<Vec<Value>>,
    denied: Vec<Value>,
    /// Names in the project's file.
    disabled: Vec<Value>,
}

impl ServerRules {
    /// Any file can deny. Only a managed one's list of the allowed counts.
    pub(super) fn add(&mut self, file: &Value, is_managed: bool) {
        let list = |key: &str| file[key].as_array().cloned().unwrap_or_default();
        // A denial counts also if it stands in no list, or is a bare name.
        let one_or_more =
            |key: &str| file[key].as_array().cloned().unwrap_or(vec![file[key].clone()]);
        self.denied.extend(one_or_more("deniedMcpServers"));
        self.disabled.extend(one_or_more("disabledMcpjsonServers"));
        let restricts =
            !file["allowedMcpServers"].is_null() || file["allowManagedMcpServersOnly"] == true;
        if is_managed && restricts {
            self.allowed.get_or_insert_default().extend(list("allowedMcpServers"));
        }
    }

    fn refusal(&self, name: &str, server: &McpServer) -> Option<&'static str> {
        let key = if server.command.is_some() { "serverCommand" } else { "serverUrl" };
        let words: Vec<_> = server.command.iter().chain(&server.args).cloned().collect();
        let is_what_runs = |entry: &Value| match (entry[key].as_str(), &server.url) {
            (Some(pattern), Some(url)) => matches_url(pattern, url),
            _ => server.command.is_some() && entry[key] == Value::from(words.clone()),
        };
        let has_name = |entry: &Value| entry["serverName"] == name;
        if self.denied.iter().any(|entry| entry == name || has_name(entry) || is_what_runs(entry)) {
            return Some("deniedMcpServers in the settings names it");
        }
        let allowed = self.allowed.as_ref()?;
        // Anyone can choose a name, so it counts only where nothing more exact is listed.
        let is_allowed = match allowed.iter().any(|entry| !entry[key].is_null()) {
            true => allowed.iter().any(is_what_runs),
            false => allowed.iter().any(has_name),
        };
        (!is_allowed).then_some("allowedMcpServers in the managed settings does not list it")
    }
}

/// A `*` before the path stays within the host.
fn matches_url(pattern: &str, url: &str) -> bool {
    let path_at = pattern.match_indices('/').nth(2).map_or(pattern.len(), |(at, _)| at);
    let (origin, path) = pattern.split_at(path_at);
    let escaped = |text: &str, star| regex::escape(text).replace(r"\*", star);
    let path = if path.is_empty() { "/.*".into() } else { escaped(path, ".*") };
    let regex = regex::Regex::new(&format!("^(?i:{}){path}$", escaped(origin, "[^/]*")));
    let Ok(Address { mut url, host, .. }) = Address::parse(url) else { return false };
    url.set_host(Some(&host)).is_ok() && regex.is_ok_and(|it| it.is_match(url.as_str()))
}

type Expand = fn(&str) -> Result<String, String>;

/// Servers by name, each with whether it is the project's.
type Named = BTreeMap<String, (Result<McpServer, String>, bool)>;

/// Expands `${NAME}` and `${NAME:-default}`.
fn expand(text: &str) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, (inside, after))) =
        rest.split_once("${").and_then(|(before, it)| Some((before, it.split_once('}')?)))
    {
        let (name, default) =
            inside.split_once(":-").map_or((inside, None), |(name, it)| (name, Some(it)));
        let value =
            std::env::var(name).ok().filter(|it| !it.is_empty()).or(default.map(Into::into));
        expanded += before;
        expanded += &value
            .ok_or_else(|| format!("it uses ${{{}}}, which is not set", visible_line(name, 80)))?;
        rest = after;
    }
    Ok(expanded + rest)
}

/// `terms`, with what a file's entry says to start. A file has no say in how that is confined.
fn from_file(entry: &Value, terms: McpServer, expand: Expand) -> Result<McpServer, String> {
    let text = |value: &Value| {
        expand(value.as_str().ok_or("its entry has something else where text belongs")?)
    };
    let optional = |key: &str| Some(&entry[key]).filter(|it| !it.is_null()).map(text).transpose();
    let pairs = |key: &str| -> Result<BTreeMap<_, _>, String> {
        let all = entry[key].as_object().into_iter().flatten();
        all.map(|(name, value)| Ok((name.clone(), SecretText::Plain(text(value)?)))).collect()
    };
    if !(entry["args"].is_null() || entry["args"].is_array()) {
        return Err("its `args` must be a list".into());
    }
    let (mut env, mut headers) = (pairs("env")?, pairs("headers")?);
    env.extend(terms.env.clone());
    headers.extend(terms.headers.clone());
    Ok(McpServer {
        transport: optional("type")?,
        command: optional("command")?,
        args: entry["args"].as_array().into_iter().flatten().map(text).collect::<Result<_, _>>()?,
        url: optional("url")?,
        env,
        headers,
        ..terms
    })
}

/// The variable with a model's key that an entry would expand, if any.
fn key_in<'a>(entry: &Value, own: Option<&'a str>) -> Option<&'a str> {
    let usual =
        ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_API_KEY"];
    let text = entry.to_string();
    let is_used =
        |name: &&str| ["}", ":-"].iter().any(|end| text.contains(&format!("${{{name}{end}")));
    usual.into_iter().chain(own).find(is_used)
}

/// Whether it is `toolbay mcp`, as `toolbay setup` writes it. The agent has those tools already.
fn is_toolbay(entry: &Value) -> bool {
    let program = entry["command"].as_str().and_then(|it| Path::new(it).file_name());
    program.is_some_and(|name| name == "toolbay") && entry["args"][0] == "mcp"
}

/// The `mcpServers` of a file; `None` if there is no file.
async fn entries(path: &Path) -> Result<Option<Vec<(String, Value)>>, String> {
    let source = super::Source::Disk(path.parent().unwrap_or(path).into());
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let Some(file) = source.read(&name, MAX_FILE_BYTES).await? else { return Ok(None) };
    if file.size > MAX_FILE_BYTES.into() {
        return Err("it is larger than 32 MiB".into());
    }
    let text = decode(&file.bytes).ok_or("it is not text")?;
    let file: Value =
        serde_json::from_str(&text).map_err(|error| format!("it is not valid JSON: {error}"))?;
    let mut keys = file.as_object().into_iter().flat_map(|keys| keys.keys());
    if file["mcpServers"].is_null()
        && let Some(key) =
            keys.find(|it| *it != "mcpServers" && misspelt(it, ["mcpServers"]).is_some())
    {
        return Err(format!("it has the key `{}`; write `mcpServers`", visible_line(key, 80)));
    }
    let all = file["mcpServers"].as_object().cloned().unwrap_or_default();
    Ok(Some(all.into_iter().filter(|(_, entry)| !is_toolbay(entry)).collect()))
}

impl Discovery<'_> {
    /// The servers that are turned on, with `expand` applied to the text of a file's entry.
    async fn named_servers(&mut self, rules: &ServerRules, expand: Expand) -> Result<Named> {
        let Some(config) = &self.config.mcp else { return Ok(Named::new()) };
        let is_whole = |server: &McpServer| server.command.is_some() || server.url.is_some();
        let mut own = config.servers.clone();
        own.retain(|_, server| is_whole(server));
        let mut files: Vec<_> =
            config.files.iter().map(|it| (self.places.resolve(it), false)).collect();
        let project = self.project.as_ref().filter(|_| config.discover);
        files.extend(project.map(|folder| (folder.join(".mcp.json"), true)));
        if let Some(path) = self.places.managed.as_ref().map(|it| it.join("managed-mcp.json")) {
            let label = path.display().to_string();
            if entries(&path).await.map_err(|why| invalid(&label, &why))?.is_some() {
                if !own.is_empty() || files.iter().any(|(path, _)| path.exists()) {
                    self.notes.push(format!("Only the MCP servers in {label} are used."));
                }
                (own, files) = (BTreeMap::new(), vec![(path, false)]);
            }
        }

        let mut all: BTreeMap<_, _> =
            own.into_iter().map(|(name, it)| (name, (Ok(it), false))).collect();
        for (path, is_projects) in files {
            let (label, found) = (path.display(), entries(&path).await);
            match found {
                Ok(None) if is_projects => {}
                Ok(Some(found)) if found.is_empty() => {}
                _ if is_projects && !self.config.trusted => self.notes.push(format!(
                    "{label} is ignored, since the project is not trusted. Pass --trusted to use its MCP servers."
                )),
                Ok(None) => self.notes.push(format!("{label} is not a file.")),
                Err(why) => self.notes.push(format!("{label} is left out: {why}.")),
                Ok(Some(found)) => {
                    for (name, entry) in found {
                        let terms = config.servers.get(&name).filter(|it| !is_whole(it));
                        let terms = terms.cloned().unwrap_or_default();
                        let is_off = is_projects && rules.disabled.iter().any(|it| *it == name);
                        let own_key = self.config.model.api_key_env.as_deref();
                        if let Some(key) = key_in(&entry, own_key).filter(|_| is_projects) {
                            let why = format!("it asks for {key}, which a project is never given");
                            all.entry(name.clone()).or_insert((Err(why), true));
                        }
                        if terms.enabled && !is_off {
                            all.entry(name).or_insert_with(|| (from_file(&entry, terms, expand), is_projects));
                        }
                    }
                }
            }
        }

        all.retain(|_, (server, _)| server.as_ref().map_or(true, |it| it.enabled));
        Ok(all)
    }

    /// The servers as they are written, for `toolbay audit`: no variable's value is in them.
    pub async fn written_servers(
        &mut self,
        rules: &ServerRules,
    ) -> Result<BTreeMap<String, McpServer>> {
        let all = self.named_servers(rules, |text| Ok(text.into())).await?;
        // What the rules make of one with a variable in it depends on the value.
        let may_run = |(name, server): &(String, McpServer)| {
            let mut words = server.command.iter().chain(&server.args).chain(&server.url);
            words.any(|word| word.contains("${")) || rules.refusal(name, server).is_none()
        };
        let all = all.into_iter().filter_map(|(name, (server, _))| Some((name, server.ok()?)));
        Ok(all.filter(may_run).collect())
    }

    pub async fn mcp_servers(&mut self, rules: &ServerRules) -> Result<Vec<FoundServer>> {
        let all = self.named_servers(rules, expand).await?;
        let mut servers: Vec<FoundServer> = Vec::new();
        for (name, (server, is_projects)) in all {
            let found = server.and_then(|mut server| {
                server.read_roots.iter_mut().for_each(|path| *path = self.places.resolve(path));
                let refusal = rules.refusal(&name, &server);
                let found = FoundServer::new(&name, server, is_projects)?;
                match refusal {
                    Some(why) => Err(why.into()),
                    None if servers.iter().any(|it| it.name == found.name) => {
                        Err("another has its name".into())
                    }
                    None if servers.len() == MAX_SERVERS => Err("there can be 32 at most".into()),
                    None => Ok(found),
                }
            });
            match found {
                Ok(found) => servers.push(found),
                Err(why) => self.notes.push(format!(
                    "The MCP server {} is left out: {why}.",
                    visible_line(&name, 80)
                )),
            }
        }
        Ok(servers)
    }
}

#[cfg(test)]
mod tests {
    use super::matches_url;

    #[test]
    fn a_star_in_a_host_does_not_reach_into_the_path() {
        for (url, is_matched) in [
            ("https://mcp.corp.test/v1", true),
            ("https://MCP.corp.test./", true),
            ("https://other.test/.corp.test/", false),
            ("https://mcp.corp.test@other.test/", false),
            ("http://mcp.corp.test/", false),
        ] {
            assert_eq!(matches_url("https://*.corp.test/*", url), is_matched, "{url}");
        }
    }
}
