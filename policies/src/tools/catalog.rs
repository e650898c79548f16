//! OpenClaw's tool names, groups and profiles.

use super::Profile;
use crate::glob;

#[rustfmt::skip]
const GROUPS: &[(&str, &[&str])] = &[
    ("group:fs", &["read", "write", "edit", "apply_patch"]),
    ("group:runtime", &["exec", "process", "code_execution"]),
    ("group:web", &["web_search", "x_search", "web_fetch"]),
    ("group:memory", &["memory_search", "memory_get"]),
    ("group:sessions", &[
        "sessions", "sessions_list", "sessions_history", "sessions_search", "sessions_send", "sessions_spawn",
        "sessions_yield", "conversations_list", "conversations_send", "conversations_turn", "subagents",
        "session_status", "suggest_task", "dismiss_task",
    ]),
    ("group:messaging", &["message"]),
    ("group:automation", &["cron", "heartbeat_respond", "gateway", "plugins", "openclaw"]),
    ("group:nodes", &["nodes", "computer"]),
    ("group:ui", &["browser", "screen", "theme", "dashboard", "terminal", "portal", "canvas", "show_widget"]),
    ("group:agents", &[
        "agents_list", "get_goal", "create_goal", "update_goal", "update_plan", "progress_card", "ask_user",
        "skill_workshop",
    ]),
    ("group:media", &["view_image", "image_generate", "music_generate", "video_generate", "tts", "pdf"]),
];

const ALIASES: &[(&str, &str)] =
    &[("bash", "exec"), ("apply-patch", "apply_patch"), ("automations", "cron"), ("image", "view_image")];

#[rustfmt::skip]
pub(super) const OWNER_ONLY: &[&str] = &[
    "cron", "gateway", "plugins", "openclaw", "nodes", "computer", "screen", "terminal", "portal", "sessions",
    "conversations_list", "conversations_send", "conversations_turn",
];

/// A subagent reports to its parent, and neither speaks nor administers for it.
#[rustfmt::skip]
pub(super) const NOT_FOR_SUBAGENTS: &[&str] = &[
    "gateway", "plugins", "openclaw", "cron", "agents_list", "session_status", "message", "sessions_send",
    "conversations_*", "progress_card",
];

/// A subagent at the greatest depth has no children to start or manage.
pub(super) const NOT_FOR_LEAVES: &[&str] =
    &["sessions_spawn", "subagents", "sessions", "sessions_list", "sessions_history", "sessions_search"];

pub(super) fn profile_tools(profile: Profile) -> &'static [&'static str] {
    match profile {
        Profile::Minimal => &["session_status"],
        #[rustfmt::skip]
        Profile::Coding => &[
            "group:fs", "group:runtime", "group:web", "group:sessions", "group:memory", "group:plugins", "cron",
            "*_goal", "update_plan", "progress_card", "ask_user", "skill_workshop", "view_image", "*_generate", "theme",
        ],
        #[rustfmt::skip]
        Profile::Messaging => &[
            "message", "sessions", "sessions_*", "conversations_*", "subagents", "session_status", "ask_user", "theme",
            "group:plugins",
        ],
        Profile::Full => &["*"],
    }
}

pub(super) fn canonical(name: &str) -> String {
    let name = name.trim().to_ascii_lowercase();
    ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, tool)| (*tool).to_owned())
}

pub(super) fn is_known(tool: &str) -> bool {
    GROUPS.iter().any(|(_, tools)| tools.contains(&tool))
}

/// Whether a list entry covers the tool with this canonical name.
pub(super) fn covers(entry: &str, tool: &str) -> bool {
    match canonical(entry).as_str() {
        "group:plugins" | "bundle-mcp" => !is_known(tool),
        "group:openclaw" => {
            is_known(tool) && !covers("group:fs", tool) && !matches!(tool, "exec" | "process" | "canvas")
        }
        entry => {
            glob::matches(entry, tool) || GROUPS.iter().any(|(group, tools)| *group == entry && tools.contains(&tool))
        }
    }
}
