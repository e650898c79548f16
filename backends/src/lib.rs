//! Turns a prompt into a stream of [`TurnEvent`]s, whoever does the thinking: claude, codex, any
//! plain command-line program, or the embedded model loop.
//!
//! It knows nothing of channels, storage, policy or where a child runs. The caller supplies a
//! [`Launcher`], starts an [`Agent`], and answers the events of each [`Turn`].

mod acp;
mod agent;
mod child;
mod claude;
mod codex;
mod config;
mod embedded;
mod events;
mod failure;
mod json;
mod launch;
mod login;
mod message;
mod plain;
mod recorder;
mod schema;
mod spec;
mod tool;
mod turn;

pub use agent::{Agent, Runtime};
pub use config::{
    Api, CliSettings, Compat, Dialect, Endpoint, ImageMode, InputMode, MaxTokensField, ModelSettings, OutputFormat,
    Price, ProviderSettings, Secret, SessionMode, SystemPromptWhen, Thinking,
};
pub use embedded::{
    ModelSource, Piece, Token, ask_once, estimate_tokens, exchange_copilot_token, list_models, refresh_oauth_token,
    retry_after,
};
pub use failure::{Failure, FailureKind};
pub use json::{check_value_count, json_depth, parse_json};
pub use launch::{ChildIo, ChildSpec, Exit, Fresh, FreshFile, LaunchError, Launcher, Process};
pub use login::{is_signed_in, login_command, login_token_file};
pub use message::{AssistantMessage, Block, Image, Message, StopReason, ToolResultMessage, Usage, UserMessage};
pub use schema::{Argument, Schema};
pub use spec::{AgentSpec, LoopOptions};
pub use tool::{Action, Permission, ToolCall, ToolOutput, ToolSpec};
pub use turn::{Prompt, Turn, TurnEnd, TurnEvent};
