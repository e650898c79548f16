//! The system prompt. It holds only trusted, stable text, so it is the same to the byte from turn to turn.

use std::fmt::Write;

use openclaw_node::{head_and_tail, read_beneath};

use crate::config::{Agent, ContextInjection};
use crate::gate::Asker;
use crate::inbox::Profile;
use crate::turns::untrusted;

const FILE_CHARS: usize = 20_000;
const USER_FILE_CHARS: usize = 4000;
const TOTAL_CHARS: usize = 60_000;
const MAX_FILE_BYTES: usize = 2 << 20;

/// In order, each with whether guests may see it. Of the names in one row, those with the same text count once.
const FILES: [(&[&str], bool); 7] = [
    (&["AGENTS.md", "CLAUDE.md"], true),
    (&["SOUL.md"], true),
    (&["TOOLS.md"], false),
    (&["IDENTITY.md"], true),
    (&["USER.md"], false),
    (&["BOOTSTRAP.md"], false),
    (&["MEMORY.md", "memory.md"], false),
];

const COMMON: &str = "\
You work for a person who may be away, and who reads your replies as chat messages. \
Your commands run in a sandbox, and some wait for that person's approval. \
If one is denied, do not look for another way to do the same thing.";

const OWNER: &str = "\
You can write to your working folder, your private home and $TMPDIR, and reach the network through a proxy that may ask the person. \
When a command needs more, run it with the supervisor's `exec` tool and give `readPaths` or `writePaths`, \
or `elevated: true` to run it as the user with their credentials, as `git push` needs. These always ask. \
The person can widen the sandbox for good with the settings `sandbox.read`, `sandbox.write`, `sandbox.hosts` and `sandbox.ports`.";

const GUEST: &str = "\
You are talking in a group, or with someone who is not your owner. You have a scratch folder and no network.";

/// Changes when a warm agent's prompt has gone out of date.
pub async fn fingerprint(asker: &Asker, _agent: &Agent) -> u64 {
    asker.options.light_context.into()
}

/// Reads files, so it blocks.
pub fn build(asker: &Asker, agent: &Agent) -> String {
    let (settings, profile) = (asker.app.settings(), &asker.origin.profile());
    let is_owner = *profile == Profile::Owner;
    let mut prompt = format!("{COMMON}\n{}\n{}", if is_owner { OWNER } else { GUEST }, untrusted::EXPLANATION);
    let defaults = &settings.config.agents.defaults;
    if defaults.context_injection == ContextInjection::Never || asker.options.light_context {
        return prompt;
    }

    let mut budget = defaults.bootstrap_total_max_chars.unwrap_or(TOTAL_CHARS);
    for (names, _) in FILES.iter().filter(|(_, public)| is_owner || *public) {
        let mut previous = None;
        for &name in *names {
            let text = match read_beneath(&agent.workspace, name, MAX_FILE_BYTES) {
                Ok(text) => {
                    text.map(|text| text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned())
                }
                Err(error) => Some(format!("[not included: {error}]")),
            };
            let Some(text) = text.filter(|text| !text.is_empty() && previous.as_ref() != Some(text)) else { continue };
            let cap =
                defaults.bootstrap_max_chars.unwrap_or(if name == "USER.md" { USER_FILE_CHARS } else { FILE_CHARS });
            let kept = head_and_tail(&text, cap.min(budget));
            budget -= kept.chars().count();
            let cut = if kept == text { "" } else { " (cut to fit; read the file for the rest)" };
            let _ = write!(prompt, "\n\n# {name}{cut}\n\n{kept}");
            previous = Some(text);
        }
    }
    prompt
}
