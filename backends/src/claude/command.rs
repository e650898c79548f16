//! claude's arguments, variables and files.

use serde_json::json;

use super::{LOGIN, TOKEN_FOLDER_VARIABLE};
use crate::{AgentSpec, Api, ChildSpec, CliSettings, Failure, Fresh, Thinking};

/// Those left out start turns of their own, move the working folder, or need a person at a terminal.
pub(crate) const TOOLS: &str =
    "Agent,Bash,Read,Edit,Write,NotebookEdit,Glob,Grep,WebFetch,WebSearch,TaskCreate,TaskGet,TaskList,TaskUpdate";

const ARGS: &[&str] = &[
    "-p",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--permission-prompt-tool=stdio",
    "--permission-mode=default",
    // Without these, a repository's hooks and MCP servers run at start-up.
    "--setting-sources=",
    "--strict-mcp-config",
    "--disable-slash-commands",
    // Otherwise a resumed conversation keeps the system prompt that it began with.
    "--system-prompt-snapshot=off",
];

/// The longest that a JavaScript timer takes. The caller has the real deadlines.
const NO_TIMEOUT_MS: &str = "2147483647";

/// The config's `env` may replace these.
const DEFAULT_ENV: &[(&str, &str)] = &[
    ("DISABLE_AUTOUPDATER", "1"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // Its own ten retries take three minutes.
    ("CLAUDE_CODE_MAX_RETRIES", "2"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
];

const FIXED_ENV: &[(&str, &str)] = &[
    // The end of a background command would start a turn.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // Every command starts in the workspace, whatever an earlier one did with `cd`.
    ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
    // The prompt is on disk before the model is called, and the reply before `result`.
    ("CLAUDE_CODE_EAGER_FLUSH", "1"),
    ("ENABLE_TOOL_SEARCH", "false"),
    ("ENABLE_CLAUDEAI_MCP_SERVERS", "false"),
    ("MCP_TOOL_TIMEOUT", NO_TIMEOUT_MS),
    ("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT", NO_TIMEOUT_MS),
    ("CLAUDE_CODE_SDK_MCP_TOOL_IDLE_TIMEOUT", NO_TIMEOUT_MS),
];

/// claude runs a login shell once, reads `~/.bashrc`, and replays the aliases and functions it finds
/// before every command, so `ls` could mean anything. This shell makes no such snapshot and reads no
/// start-up file. claude accepts it only if its name holds "bash".
const SHELL: &str = r#"#!/usr/bin/env bash
[[ ${!#} == *SNAPSHOT_FILE=* && ${!#} != *'&& eval '*'pwd -P >|'* ]] && exit 1
SHELL=$BASH exec "$BASH" --noprofile --norc -c "${!#}"
"#;

pub(crate) fn build(spec: &AgentSpec, settings: &CliSettings) -> Result<ChildSpec, Failure> {
    let mut child = ChildSpec::configured(settings, LOGIN.program);
    let claude_settings = json!({
        "permissions": {"ask": ["*"]},
        // Another claude process could otherwise start a turn here.
        "crossSessionInbound": "refuse",
        // That check needs Anthropic's API host, and the caller judges each fetch.
        "skipWebFetchPreflight": true,
        // A conversation lasts until the caller removes it.
        "cleanupPeriodDays": 36500,
    });
    child.add_args(ARGS.iter().copied());
    child.add_args([format!("--tools={TOOLS}"), format!("--settings={claude_settings}")]);
    child.add_args(settings.resolve_model(spec.model.as_deref()).map(|model| format!("--model={model}")));

    child.add_args(spec.thinking.and_then(Thinking::anthropic_effort).map(|effort| format!("--effort={effort}")));
    if spec.thinking == Some(Thinking::Off) {
        child.set("MAX_THINKING_TOKENS", "0");
    }

    for (name, value) in DEFAULT_ENV {
        child.env.entry((*name).to_owned()).or_insert_with(|| (*value).into());
    }
    for (name, value) in FIXED_ENV {
        child.set(name, *value);
    }

    let home = spec.state_dir.join("claude");
    child.set(LOGIN.home_variable, home.to_string_lossy());
    child.set("CLAUDE_CODE_SHELL", home.join("bash").to_string_lossy());
    child.fresh(home.clone(), Fresh::Folder);
    child.fresh(home.join("bash"), Fresh::Script(SHELL.into()));
    for name in
        [".claude.json", ".config.json", "backups", "settings.json", "plugins", "shell-snapshots", "session-env"]
    {
        child.fresh(home.join(name), Fresh::Absent);
    }

    let Some(endpoint) = &spec.endpoint else {
        if let Some(account) = LOGIN.grant(spec, &mut child) {
            child.set(TOKEN_FOLDER_VARIABLE, account.to_string_lossy());
        }
        return Ok(child);
    };
    endpoint.require(Api::AnthropicMessages, "claude")?;
    child.set("ANTHROPIC_BASE_URL", endpoint.anthropic_base_url());
    // claude will not start a call without some key, even to a server that wants none.
    child.set("ANTHROPIC_API_KEY", endpoint.key.clone().unwrap_or_else(|| "none".into()));
    if !endpoint.headers.is_empty() {
        let lines = endpoint.headers.iter().map(|(name, value)| format!("{name}: {}", value.expose()));
        child.set("ANTHROPIC_CUSTOM_HEADERS", lines.collect::<Vec<_>>().join("\n"));
    }
    if let Some(timeout) = endpoint.timeout {
        child.set("API_TIMEOUT_MS", timeout.as_millis().to_string());
    }
    if let Some(limit) = endpoint.model.max_tokens {
        child.set("CLAUDE_CODE_MAX_OUTPUT_TOKENS", limit.to_string());
    }
    // Sub-agents and page summaries use a smaller model, which another provider does not have.
    if let Some(model) = spec.model.as_deref().filter(|model| !model.starts_with("claude-")) {
        for size in ["HAIKU", "SONNET", "OPUS"] {
            child.env.entry(format!("ANTHROPIC_DEFAULT_{size}_MODEL")).or_insert_with(|| model.into());
        }
    }
    Ok(child)
}
