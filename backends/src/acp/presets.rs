//! How an agent is started, and what makes the well-known ones ask before every call.

use std::path::Path;

use openclaw_acp::client::Setup;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::claude::mcp::SERVER;
use crate::login::Login;
use crate::plain::set_provider_variables;
use crate::{AgentSpec, Api, ChildSpec, CliSettings, Failure, FailureKind, Fresh, Runtime, claude, codex};

/// The longest that a JavaScript timer takes. The caller has the real deadlines.
const NO_TIMEOUT_MS: u32 = i32::MAX.unsigned_abs();

/// A rule with a pattern is spared gemini's own list of commands that need no asking. The tools that are denied start
/// agents whose calls are not reported, change the mode, or need a terminal.
const GEMINI_POLICY: &str = r#"
[[rule]]
toolName = ["invoke_agent", "enter_plan_mode", "exit_plan_mode", "activate_skill", "ask_user"]
decision = "deny"
priority = 999

[[rule]]
toolName = "run_shell_command"
argsPattern = "command"
decision = "ask_user"
priority = 998

[[rule]]
toolName = "*"
decision = "ask_user"
priority = 997
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Preset {
    #[serde(rename = "claude-agent-acp")]
    Claude,
    #[serde(rename = "codex-acp")]
    Codex,
    #[serde(rename = "gemini")]
    Gemini,
}

impl Preset {
    const ALL: [Self; 3] = [Self::Claude, Self::Codex, Self::Gemini];

    /// Also the name of its program.
    fn id(self) -> &'static str {
        Runtime::PRESETS[self as usize]
    }

    pub(crate) fn named(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|preset| preset.id() == id)
    }

    /// By its program, or by the npm package that `npx` or `node` is given.
    pub(crate) fn run_by(settings: &CliSettings) -> Option<Self> {
        let program = settings.command.as_deref().and_then(|command| command.rsplit('/').next());
        let packaged = |preset: &Self| {
            let mut parts = settings.args.iter().flat_map(|arg| arg.split(['/', '@']));
            parts.any(|part| part == if *preset == Self::Gemini { "gemini-cli" } else { preset.id() })
        };
        program.and_then(Self::named).or_else(|| Self::ALL.into_iter().find(packaged))
    }

    pub(super) fn mode(self) -> &'static str {
        if self == Self::Codex { "read-only" } else { "default" }
    }

    /// Files of the workspace that it obeys, and cannot be told not to. Each can make it start programs unasked.
    pub(super) fn workspace_settings(self) -> &'static [&'static str] {
        match self {
            Self::Claude => &[],
            Self::Codex => &[".codex/config.toml"],
            Self::Gemini => &[".gemini/settings.json", ".gemini/.env"],
        }
    }

    /// That of the CLI behind it.
    pub(crate) fn login(self) -> Option<&'static Login> {
        match self {
            Self::Claude => Some(&claude::LOGIN),
            Self::Codex => Some(&codex::LOGIN),
            Self::Gemini => None,
        }
    }
}

pub(super) fn install(preset: Option<Preset>) -> &'static str {
    match preset {
        Some(Preset::Claude) => "Install it with `npm install -g @agentclientprotocol/claude-agent-acp`.",
        Some(Preset::Codex) => "Install it with `npm install -g @agentclientprotocol/codex-acp`.",
        Some(Preset::Gemini) => "Install it with `npm install -g @google/gemini-cli`.",
        None => crate::plain::INSTALL,
    }
}

/// The child, and what its session is opened with. `server` is the program that serves the caller's tools.
pub(super) fn build(
    spec: &AgentSpec,
    settings: &CliSettings,
    server: Option<&Path>,
) -> Result<(ChildSpec, Setup), Failure> {
    let Some(program) = settings.command.as_deref().or(settings.preset.map(Preset::id)) else {
        let message = "This backend names no program. Set its command under agents.defaults.cliBackends.";
        return Err(Failure::new(FailureKind::Config, message));
    };
    let model = settings.resolve_model(spec.model.as_deref());
    let mut setup = Setup { cwd: spec.cwd.clone(), ..Setup::default() };
    // The protocol has no way to say that a call may wait for a person, so codex and gemini get it in their settings.
    if matches!(settings.preset, None | Some(Preset::Claude)) {
        setup.mcp_server = server.map(|server| (SERVER.to_owned(), server.to_owned()));
    }
    let mut child = match settings.preset {
        Some(Preset::Claude) => claude(spec, settings, model, &mut setup)?,
        Some(Preset::Codex) => codex(spec, settings, model, server)?,
        Some(Preset::Gemini) => gemini(spec, settings, model, server)?,
        None => other(spec, settings, model),
    };
    program.clone_into(&mut child.program);
    child.args.splice(..0, settings.args.iter().cloned());
    Ok((child, setup))
}

fn other(spec: &AgentSpec, settings: &CliSettings, model: Option<&str>) -> ChildSpec {
    let mut child = ChildSpec::configured(settings, "");
    if let Some(endpoint) = &spec.endpoint {
        set_provider_variables(&mut child, endpoint);
    }
    if let Some((flag, model)) = settings.model_arg.as_deref().zip(model) {
        child.add_args([flag, model]);
    }
    if let Some(flag) = &settings.system_prompt_arg {
        child.add_args([flag, &spec.system_prompt]);
    }
    child
}

/// The variables and files of claude itself, with its arguments turned into the adapter's options.
fn claude(
    spec: &AgentSpec,
    settings: &CliSettings,
    model: Option<&str>,
    setup: &mut Setup,
) -> Result<ChildSpec, Failure> {
    let mut child = claude::command::build(spec, settings)?;
    let args = std::mem::take(&mut child.args);
    let guards = args.iter().find_map(|arg| serde_json::from_str::<Value>(arg.strip_prefix("--settings=")?).ok());
    let options = json!({
        "settings": guards.ok_or_else(|| Failure::new(FailureKind::Other, "claude's settings could not be made."))?,
        "settingSources": [],
        "strictMcpConfig": true,
        "tools": claude::command::TOOLS.split(',').collect::<Vec<_>>(),
        "allowDangerouslySkipPermissions": false,
        // Each would be one more model call.
        "promptSuggestions": false,
        "extraArgs": {"system-prompt-snapshot": "off"},
    });
    let meta = json!({"systemPrompt": {"append": spec.system_prompt}, "claudeCode": {"options": options}});
    setup.meta = meta.as_object().cloned();
    // Otherwise `@path` in a prompt sends that file to the model unasked.
    child.set("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    if let Some(model) = model {
        child.set("ANTHROPIC_MODEL", model);
    }
    Ok(child)
}

/// The adapter has no mode that asks before every command, and codex's own sandbox does not start inside ours. So its
/// shell is switched off, and commands take the caller's `exec` tool. In `read-only` every patch asks.
fn codex(
    spec: &AgentSpec,
    settings: &CliSettings,
    model: Option<&str>,
    server: Option<&Path>,
) -> Result<ChildSpec, Failure> {
    let mut child = codex::command::build(spec, settings)?;
    let args = std::mem::take(&mut child.args);
    let lines: Vec<_> = args.windows(2).filter(|pair| pair[0] == "-c").map(|pair| pair[1].as_str()).collect();
    child.fresh(spec.state_dir.join("codex/config.toml"), Fresh::File(lines.join("\n").into()));

    // This outranks a repository's own settings, as the file does not.
    let mut config = json!({"features": {"shell_tool": false}});
    for (key, value) in lines.iter().filter_map(|line| line.split_once('=')) {
        if let Ok(value) = serde_json::from_str(value) {
            *key.split('.').fold(&mut config, |table, name| &mut table[name]) = value;
        }
    }
    if let Some(model) = model {
        config["model"] = model.into();
    }
    if let Some(server) = server {
        config["mcp_servers"][SERVER] = json!({
            "command": server.to_string_lossy(), "required": true, "startup_timeout_sec": 60,
            "tool_timeout_sec": NO_TIMEOUT_MS / 1000, "default_tools_approval_mode": "approve",
            "omit_tools_from": ["deferred"],
        });
    }
    child.set("CODEX_CONFIG", config.to_string());
    child.set("INITIAL_AGENT_MODE", Preset::Codex.mode());
    child.set("NO_BROWSER", "1");
    Ok(child)
}

fn gemini(
    spec: &AgentSpec,
    settings: &CliSettings,
    model: Option<&str>,
    server: Option<&Path>,
) -> Result<ChildSpec, Failure> {
    let mut child = ChildSpec::configured(settings, "");
    match &spec.endpoint {
        Some(endpoint) => {
            endpoint.require(Api::GoogleGenerativeAi, "gemini")?;
            set_provider_variables(&mut child, endpoint);
        }
        None => child.hosts.push("generativelanguage.googleapis.com".to_owned()),
    }
    let mut config = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "general": {"enableAutoUpdate": false, "sessionRetention": {"enabled": false}},
        "tools": {"shell": {"enableInteractiveShell": false}},
        "hooksConfig": {"enabled": false},
        // The agent can write a `.env` unasked, and a variable such as `BASH_ENV` changes what every command does.
        "advanced": {"ignoreLocalEnv": true},
    });
    if let Some(server) = server {
        config["mcpServers"][SERVER] = json!({"command": server.to_string_lossy(), "timeout": NO_TIMEOUT_MS});
    }
    let home = spec.state_dir.join("gemini");
    let (folder, policy) = (home.join(".gemini"), home.join("policy.toml"));
    child.fresh(home.clone(), Fresh::Folder);
    child.fresh(folder.clone(), Fresh::Folder);
    child.fresh(policy.clone(), Fresh::File(GEMINI_POLICY.into()));
    child.fresh(folder.join("settings.json"), Fresh::File(config.to_string().into()));
    child.fresh(folder.join("GEMINI.md"), Fresh::File(spec.system_prompt.clone().into()));
    for name in [".gemini/policies", ".gemini/extensions", ".gemini/.env", ".env"] {
        child.fresh(home.join(name), Fresh::Absent);
    }
    child.set("GEMINI_CLI_HOME", home.to_string_lossy());
    // Saves a second Node.js process.
    child.set("GEMINI_CLI_NO_RELAUNCH", "1");
    // In a folder that it does not trust it starts no MCP server, ours included.
    child.set("GEMINI_CLI_TRUST_WORKSPACE", "true");
    if let Some(model) = model {
        child.set("GEMINI_MODEL", model);
    }
    child.add_args((!settings.args.iter().any(|arg| arg == "--acp")).then_some("--acp"));
    child.add_args(["--admin-policy", &policy.to_string_lossy(), "--allowed-mcp-server-names", SERVER]);
    Ok(child)
}
