//! codex's arguments, variables and files.

use serde_json::Value;

use super::LOGIN;
use crate::{AgentSpec, Api, ChildSpec, CliSettings, Failure, Fresh};

pub(super) const PROVIDER: &str = "openclaw";
/// The sandbox closes the system's keyring.
pub(super) const TOKEN_IN_FILE: &str = "cli_auth_credentials_store=\"file\"";
const KEY_VARIABLE: &str = "OPENCLAW_MODEL_KEY";

/// Given as arguments, which a command cannot rewrite as it could `config.toml`.
const SETTINGS: &[&str] = &[
    TOKEN_IN_FILE,
    "check_for_update_on_startup=false",
    "analytics.enabled=false",
    "feedback.enabled=false",
    "shell_environment_policy.ignore_default_excludes=false",
    // Each of these acts without asking.
    "web_search=\"disabled\"",
    "agents.enabled=false",
    "features.multi_agent=false",
    "features.view_image=false",
    "features.image_generation=false",
    "features.plugins=false",
    "features.apps=false",
    "features.hooks=false",
    "features.skill_mcp_dependency_install=false",
    // An approved terminal would take further commands unasked.
    "features.unified_exec_tty=false",
    // Start-up files could change what an approved command means.
    "allow_login_shell=false",
    "features.shell_snapshot=false",
    // These start turns, or keep one going without end.
    "features.goals=false",
    "features.sleep_tool=false",
    "features.unbounded_connection_retries=false",
    // Editors show the plan.
    "tools.update_plan.enabled=true",
    // There is no terminal to ask on.
    "tools.experimental_request_user_input.enabled=false",
];

pub(crate) fn build(spec: &AgentSpec, settings: &CliSettings) -> Result<ChildSpec, Failure> {
    let mut child = ChildSpec::configured(settings, LOGIN.program);
    // A version that no longer knows one of the guards above then refuses to start.
    child.add_args(["app-server", "--strict-config"]);
    child.add_args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));

    // zsh reads a start-up file even for `-c`.
    child.set("ZDOTDIR", "/dev/null");

    let home = spec.state_dir.join("codex");
    child.set(LOGIN.home_variable, home.to_string_lossy());
    child.fresh(home.clone(), Fresh::Folder);
    for name in ["config.toml", "rules", "hooks.json", ".env", "AGENTS.override.md", LOGIN.token_file] {
        child.fresh(home.join(name), Fresh::Absent);
    }
    // Instructions given with the thread are frozen with it. Of this file, codex tells the model each change.
    child.fresh(home.join("AGENTS.md"), Fresh::File(spec.system_prompt.clone().into()));

    let Some(endpoint) = &spec.endpoint else {
        // codex follows the link to lock and replace the file, so every session sees a refreshed token.
        if let Some(account) = LOGIN.grant(spec, &mut child) {
            child.fresh(home.join(LOGIN.token_file), Fresh::Link(account.join(LOGIN.token_file)));
        }
        return Ok(child);
    };
    endpoint.require(Api::OpenaiResponses, "codex")?;
    let mut provider = vec![
        format!("name={}", quoted(PROVIDER)),
        format!("base_url={}", quoted(&endpoint.base_url)),
        "wire_api=\"responses\",request_max_retries=1,stream_max_retries=1".to_owned(),
    ];
    provider.extend(endpoint.timeout.map(|timeout| format!("stream_idle_timeout_ms={}", timeout.as_millis())));
    if let Some(key) = &endpoint.key {
        child.set(KEY_VARIABLE, key.clone());
        provider.push(format!("env_key={}", quoted(KEY_VARIABLE)));
    }
    // Arguments are public, so header values travel in variables, named so that commands do not inherit them.
    for (index, (name, value)) in endpoint.headers.iter().enumerate() {
        let variable = format!("{KEY_VARIABLE}_{index}");
        provider.push(format!("env_http_headers.{}={}", quoted(name), quoted(&variable)));
        child.set(&variable, value.clone());
    }
    child.add_args(["-c", &format!("model_provider={}", quoted(PROVIDER))]);
    child.add_args(["-c", &format!("model_providers.{PROVIDER}={{{}}}", provider.join(","))]);
    Ok(child)
}

/// A JSON string is also a TOML string.
fn quoted(text: &str) -> Value {
    text.into()
}
