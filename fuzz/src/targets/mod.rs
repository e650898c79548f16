//! The targets. Each panics if its parser does, or breaks a promise.

mod addresses;
mod agents;
mod browser;
mod chats;
mod commands;
mod config;
mod credentials;
mod documents;
mod events;
mod excerpts;
mod migration;
mod names;
mod policies;
mod replies;
mod tools;
mod wire;

use Target::{Bytes, Text};

#[derive(Clone, Copy)]
pub enum Target {
    Bytes(fn(&[u8])),
    Text(fn(&str)),
}

pub const ALL: &[(&str, Target)] = &[
    ("browser_address", Text(addresses::browser_address)),
    ("file_address", Text(addresses::file_address)),
    ("server_address", Text(addresses::server_address)),
    ("agent_lines", Bytes(agents::agent_lines)),
    ("model_stream", Bytes(agents::model_stream)),
    ("transcript", Bytes(agents::transcript)),
    ("json_values", Bytes(agents::json_values)),
    ("error_text", Text(agents::error_text)),
    ("browser_key", Text(browser::key)),
    ("devtools", Text(browser::devtools)),
    ("page_outline", Text(browser::outline)),
    ("chat_markdown", Text(chats::markdown)),
    ("chat_text", Text(chats::text)),
    ("feishu_frame", Bytes(chats::feishu_frame)),
    ("irc", Text(chats::irc)),
    ("mail", Bytes(chats::mail)),
    ("smtp", Bytes(chats::smtp)),
    ("teams_card", Text(chats::teams_card)),
    ("wecom_file", Bytes(chats::wecom_file)),
    ("chat_command", Text(commands::chat_command)),
    ("time", Text(commands::time)),
    ("repository", Text(commands::repository)),
    ("editor", Text(commands::editor)),
    ("config_edit", Text(config::edit)),
    ("config_hiding", Text(config::hiding)),
    ("config_variables", Text(config::variables)),
    ("cron", Text(config::cron)),
    ("template", Text(config::template)),
    ("config_value", Text(config::typed_value)),
    ("user_file", Text(config::user_file)),
    ("file_pattern", Text(config::file_pattern)),
    ("jwt", Text(credentials::jwt)),
    ("proxy_password", Text(credentials::proxy_password)),
    ("service_account", Text(credentials::service_account)),
    ("server_arguments", Text(credentials::server_arguments)),
    ("file_type", Bytes(documents::file_type)),
    ("html", Text(documents::html)),
    ("memory", Text(documents::memory)),
    ("patch", Text(documents::patch)),
    ("skill", Text(documents::skill)),
    ("archive", Bytes(documents::archive)),
    ("charset", Bytes(documents::charset)),
    ("pdf_page", Bytes(documents::pdf_page)),
    ("chat_event", Text(events::chat_event)),
    ("chat_words", Text(events::chat_words)),
    ("mail_event", Bytes(events::mail_event)),
    ("mail_hook", Bytes(events::mail_hook)),
    ("paging", Text(excerpts::paging)),
    ("log_tail", Text(excerpts::log_tail)),
    ("token_cut", Text(excerpts::token_cut)),
    ("import_path", Text(migration::import_path)),
    ("import_name", Text(migration::import_name)),
    ("backup", Text(migration::backup)),
    ("sender_id", Text(names::sender_id)),
    ("delivery_target", Text(names::delivery_target)),
    ("node_name", Text(names::node_name)),
    ("tool_names", Text(names::tool_names)),
    ("model_name", Text(names::model_name)),
    ("card_text", Text(policies::card_text)),
    ("codex_shell", Text(policies::codex_shell)),
    ("command", Text(policies::command)),
    ("host", Text(policies::host)),
    ("rule", Text(policies::rule)),
    ("safe_bin", Text(policies::safe_bin)),
    ("grant", Text(policies::grant)),
    ("sender_key", Text(policies::sender_key)),
    ("markers", Text(replies::markers)),
    ("output", Bytes(replies::output)),
    ("redaction", Text(replies::redaction)),
    ("terminal", Text(replies::terminal)),
    ("untrusted", Text(replies::untrusted)),
    ("verdict_words", Text(replies::verdict_words)),
    ("speech", Text(replies::speech)),
    ("complaint", Text(tools::complaint)),
    ("tool_call", Text(tools::tool_call)),
    ("tool_schema", Text(tools::tool_schema)),
    ("search_results", Text(tools::search_results)),
    ("model_route", Text(wire::model_route)),
    ("peer", Text(wire::peer)),
    ("frame", Text(wire::frame)),
    ("mux", Bytes(wire::mux)),
    ("session_key", Text(wire::session_key)),
];

impl Target {
    pub fn run(self, input: &[u8]) {
        match self {
            Bytes(target) => target(input),
            Text(target) => target(&String::from_utf8_lossy(input)),
        }
    }
}

/// For a target with two inputs.
fn first_line(input: &str) -> (&str, &str) {
    input.split_once('\n').unwrap_or((input, ""))
}

/// The choice that the input's first byte makes, and the rest of it.
fn choose<'a, T: Copy>(choices: &[T], input: &'a [u8]) -> (T, &'a [u8]) {
    let (first, rest) = input.split_first().unwrap_or((&b'0', &[]));
    (choices[usize::from(first.wrapping_sub(b'0')) % choices.len()], rest)
}
