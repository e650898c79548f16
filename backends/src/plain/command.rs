//! A plain CLI's command line for one turn.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{
    AgentSpec, Api, ChildSpec, CliSettings, Endpoint, Failure, FailureKind, Fresh, ImageMode, InputMode, Message,
    SystemPromptWhen, Turn,
};

/// Linux refuses a single argument of 128 KiB.
const ARGUMENT_LIMIT: usize = 100_000;

/// The child, and the text for its stdin.
pub(super) fn build(
    spec: &AgentSpec,
    settings: &CliSettings,
    session: Option<&str>,
    turn: &Turn,
) -> Result<(ChildSpec, String), Failure> {
    let mut child = ChildSpec::configured(settings, "");
    if let Some(endpoint) = &spec.endpoint {
        set_provider_variables(&mut child, endpoint);
    }
    let is_resumed = spec.resume.is_some();
    let uses_resume_args = is_resumed && !settings.resume_args.is_empty();
    let with_session = |arg: &String| arg.replace("{sessionId}", session.unwrap_or_default());
    child.add_args(if uses_resume_args { &settings.resume_args } else { &settings.args }.iter().map(with_session));
    // Only the configured arguments are searched for `{prompt}`, never text that is added below.
    let configured = child.args.len();

    if let Some((flag, model)) = settings.model_arg.as_deref().zip(settings.resolve_model(spec.model.as_deref())) {
        child.add_args([flag, model]);
    }
    if let Some(id) = session.filter(|_| !uses_resume_args) {
        match &settings.session_arg {
            Some(flag) if settings.session_args.is_empty() => child.add_args([flag, id]),
            _ => child.add_args(settings.session_args.iter().map(with_session)),
        }
    }

    let mut parts = Vec::new();
    let wants_system_prompt = match settings.system_prompt_when {
        SystemPromptWhen::First => !is_resumed,
        SystemPromptWhen::Always => true,
        SystemPromptWhen::Never => false,
    };
    if wants_system_prompt && !spec.system_prompt.is_empty() {
        match settings.system_prompt_arg.clone().zip(as_argument(&spec.system_prompt)) {
            Some((flag, text)) => child.add_args([flag, text]),
            None => parts.push(spec.system_prompt.clone()),
        }
    }
    if !settings.keeps_conversation() {
        parts.extend(recap(&turn.history));
    }
    parts.push(turn.prompt.text.clone());

    let images = stage_images(&mut child, spec, turn)?;
    match (&settings.image_arg, settings.image_mode) {
        _ if images.is_empty() => {}
        (Some(flag), ImageMode::Repeat) => child.add_args(images.iter().flat_map(|path| [flag, path])),
        (Some(flag), ImageMode::List) => child.add_args([flag, &images.join(",")]),
        (None, _) => parts.push(images.join("\n")),
    }

    let prompt = parts.join("\n\n");
    let is_short = settings.max_prompt_arg_chars.is_none_or(|limit| prompt.chars().count() <= limit);
    let argument = as_argument(&prompt).filter(|_| settings.input == InputMode::Arg && is_short);
    let mut is_placed = false;
    for arg in child.args[..configured].iter_mut().filter(|arg| arg.contains("{prompt}")) {
        *arg = arg.replace("{prompt}", argument.as_deref().unwrap_or_default());
        is_placed = true;
    }
    let stdin = if argument.is_some() { String::new() } else { prompt };
    child.add_args(argument.filter(|_| !is_placed));
    Ok((child, stdin))
}

/// `text` as one argument that no program takes for an option, if it can be one.
fn as_argument(text: &str) -> Option<String> {
    let guard = if text.starts_with('-') { " " } else { "" };
    (text.len() < ARGUMENT_LIMIT && !text.contains('\0')).then(|| format!("{guard}{text}"))
}

pub(crate) fn recap(history: &[Message]) -> Option<String> {
    let lines = history.iter().filter_map(|message| match (message, message.text()) {
        (_, text) if text.is_empty() => None,
        (Message::User(_), text) => Some(format!("User: {text}\n")),
        (Message::Assistant(_), text) => Some(format!("Assistant: {text}\n")),
        (Message::ToolResult(_), _) => None,
    });
    let lines: String = lines.collect();
    (!lines.is_empty()).then(|| format!("The conversation so far:\n{lines}\nThe user's new message:"))
}

/// Asks for the turn's images as files, in place of the last turn's, and returns their paths.
fn stage_images(child: &mut ChildSpec, spec: &AgentSpec, turn: &Turn) -> Result<Vec<String>, Failure> {
    let folder = spec.state_dir.join("images");
    child.fresh(folder.clone(), Fresh::Absent);
    child.fresh(folder.clone(), Fresh::Folder);
    let mut paths = Vec::new();
    for (index, image) in turn.prompt.images.iter().filter(|image| image.is_picture()).enumerate() {
        let bytes = STANDARD.decode(&image.data).map_err(|error| {
            Failure::new(FailureKind::Other, format!("An attached image is not valid base64: {error}"))
        })?;
        let subtype = image.mime_type.trim_start_matches("image/");
        let extension: String = subtype.chars().take_while(char::is_ascii_alphanumeric).take(8).collect();
        let path = folder.join(format!("{index}.{extension}"));
        paths.push(path.to_string_lossy().into_owned());
        child.fresh(path, Fresh::File(bytes));
    }
    Ok(paths)
}

pub(crate) fn set_provider_variables(child: &mut ChildSpec, endpoint: &Endpoint) {
    let (url_variable, url, key_variable) = match endpoint.api {
        Api::AnthropicMessages => ("ANTHROPIC_BASE_URL", endpoint.anthropic_base_url(), "ANTHROPIC_API_KEY"),
        Api::GoogleGenerativeAi => {
            ("GOOGLE_GEMINI_BASE_URL", endpoint.base_url.trim_end_matches("/v1beta"), "GEMINI_API_KEY")
        }
        _ => ("OPENAI_BASE_URL", endpoint.base_url.as_str(), "OPENAI_API_KEY"),
    };
    child.set(url_variable, url);
    if let Some(key) = &endpoint.key {
        child.set(key_variable, key.clone());
    }
}
