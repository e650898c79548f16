//! Chat commands. They never wait behind a turn, and take effect in the commit that accepts them.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use openclaw_channels::ChatKind;
use openclaw_protocol::WireError;
use serde::de::DeserializeOwned;

use super::{Envelope, Origin, Outcome, Profile};
use crate::agents::choice;
use crate::app::App;
use crate::approvals::{self, Answer};
use crate::config::Settings;
use crate::lanes::QueueSettings;
use crate::store::sessions::{self as stored, Session};
use crate::store::{self, Tx};
use crate::turns::ahead::{self, Cause};
use crate::{plugins, sessions};

pub struct ChatCommand {
    /// Without the slash.
    pub name: &'static str,
    pub arguments: &'static str,
    pub about: &'static str,
    /// Gets the text after the name. A [`refusal`] is the sender's answer.
    pub run: fn(&mut Command, &str) -> Result<Reply>,
}

pub enum Reply {
    Text(String),
    /// The message goes on to a turn, with this as its text.
    Turn(String),
    /// The same, for a turn that only compacts the conversation.
    Compact(String),
    /// The same, for a turn in which the plugin `id` answers.
    Plugin {
        id: String,
        line: String,
    },
}

const BASIC: &[ChatCommand] = &[
    ChatCommand {
        name: "new",
        arguments: "",
        about: "start a fresh conversation",
        run: |it, rest| it.start_afresh(rest),
    },
    ChatCommand { name: "reset", arguments: "", about: "the same as /new", run: |it, rest| it.start_afresh(rest) },
    ChatCommand {
        name: "stop",
        arguments: "",
        about: "end the running turn and drop what waits",
        run: |it, _| it.stop().map(Reply::Text),
    },
    ChatCommand {
        name: "status",
        arguments: "",
        about: "show the model, the queue and what waits for approval",
        run: |it, _| it.status().map(Reply::Text),
    },
    ChatCommand {
        name: "model",
        arguments: " [NAME | default]",
        about: "show or switch this session's model",
        run: |it, name| it.model(name).map(Reply::Text),
    },
    ChatCommand {
        name: "queue",
        arguments: " [MODE] [debounce:2s] [cap:20] [drop:old]",
        about: "steer, steer-backlog, followup, collect, interrupt or default",
        run: |it, options| it.queue(options).map(Reply::Text),
    },
    ChatCommand {
        name: "approve",
        arguments: " ID allow-once | allow-always | deny",
        about: "answer an approval",
        run: |it, words| it.approve(words).map(Reply::Text),
    },
    ChatCommand {
        name: "whoami",
        arguments: "",
        about: "show who you are here",
        run: |it, _| Ok(Reply::Text(it.whoami())),
    },
    ChatCommand {
        name: "help",
        arguments: "",
        about: "show this list",
        run: |it, _| Ok(Reply::Text(help(&it.app.settings()))),
    },
];

pub fn all() -> impl Iterator<Item = &'static ChatCommand> {
    use crate::{budgets, editors, models, skills, tasks};
    [BASIC, models::COMMANDS, budgets::COMMANDS, skills::COMMANDS, tasks::COMMANDS, editors::COMMANDS]
        .into_iter()
        .flatten()
}

fn find(word: &str) -> Option<&'static ChatCommand> {
    all().find(|command| word.strip_prefix('/').is_some_and(|name| name.eq_ignore_ascii_case(command.name)))
}

/// For the platforms that have a command menu.
pub fn menu(settings: &Settings) -> Vec<openclaw_channels::Command> {
    let own = all().map(|it| openclaw_channels::Command { name: it.name.into(), description: it.about.into() });
    own.chain(plugins::commands::menu(settings)).collect()
}

/// Whether `text` is one of our own commands, and so is answered with no turn.
pub fn is_command(text: &str) -> bool {
    text.split_whitespace().next().and_then(find).is_some()
}

fn help(settings: &Settings) -> String {
    let mut lines: String = all().map(|it| format!("/{}{}: {}\n", it.name, it.arguments, it.about)).collect();
    lines.extend(plugins::commands::menu(settings).iter().map(|it| format!("/{}: {}\n", it.name, it.description)));
    lines + "! COMMAND: run a shell command in the sandbox, with no model"
}

/// The answer, if `envelope` is a command. Otherwise it goes to a turn, less a `!` or `/new` that opened it.
pub fn carry_out(app: &Arc<App>, tx: &Tx, session: &mut Session, envelope: &mut Envelope) -> Result<Option<Outcome>> {
    // What an agent or a webhook wrote is never a command.
    if envelope.origin.as_delegate().is_some() {
        return Ok(None);
    }
    if let Origin::Chat { route, sender, .. } = &envelope.origin
        && !app.settings().config.commands.are_open_to(&route.channel, sender)
    {
        return Ok(None);
    }
    let whole = envelope.text.trim().to_owned();
    let mut command = Command { app, tx, session, origin: &envelope.origin };
    if let Some(line) = shell_line(&whole) {
        let refusal = command.may_use_shell().err();
        if refusal.is_none() {
            (envelope.text, envelope.is_shell) = (line.to_owned(), true);
        }
        return Ok(refusal.map(|refusal| Outcome::error(refusal.to_string())));
    }

    let (name, rest) = whole.split_once(char::is_whitespace).unwrap_or((&whole, ""));
    let (name, rest) = (name.trim_end_matches(':').to_ascii_lowercase(), rest.trim());
    let resets = app.settings().config.session.reset_triggers.iter().any(|word| word.eq_ignore_ascii_case(&name));
    let name = match name.as_str() {
        _ if resets => "/new",
        "/id" => "/whoami",
        "/commands" => "/help",
        name => name,
    };
    let reply = match find(name) {
        Some(found) => Some((found.run)(&mut command, rest)),
        None if name.starts_with('/') => plugins::commands::accept(&command, name, rest)
            .or_else(|| crate::skills::by_name(&mut command, name, rest).transpose()),
        None => None,
    };
    let Some(reply) = reply else { return Ok(None) };
    if reply.is_ok() {
        crate::hooks::command(app, tx, command.session, command.origin, &name[1..]);
    }
    if matches!((name, &reply), ("/new" | "/reset" | "/stop" | "/model" | "/think", Ok(Reply::Text(_)))) {
        ahead::expect(app, tx, &command.session.key, command.origin, Cause::Changed);
    }
    match reply {
        Ok(Reply::Text(text)) => Ok(Some(Outcome::ok(text))),
        Ok(Reply::Turn(text)) => {
            envelope.text = text;
            Ok(None)
        }
        Ok(Reply::Compact(text)) => {
            (envelope.text, envelope.options.compact) = (text, true);
            Ok(None)
        }
        Ok(Reply::Plugin { id, line }) => {
            (envelope.text, envelope.options.plugin) = (line, Some(id));
            Ok(None)
        }
        Err(error) => Ok(Some(Outcome::error(error.downcast::<WireError>()?.message))),
    }
}

/// "!!!" and "!?" are just text.
pub fn shell_line(text: &str) -> Option<&str> {
    let starts_command = |first: char| first.is_whitespace() || first.is_ascii_alphabetic() || "./~".contains(first);
    text.strip_prefix('!').filter(|line| line.starts_with(starts_command)).map(str::trim_start)
}

/// An error that is the sender's answer, as opposed to a fault of ours.
pub fn refusal(message: impl Into<String>) -> anyhow::Error {
    anyhow!(WireError::invalid(message))
}

pub struct Command<'a> {
    pub app: &'a Arc<App>,
    pub tx: &'a Tx<'a>,
    pub session: &'a mut Session,
    pub origin: &'a Origin,
}

impl Command<'_> {
    pub fn owners_only(&self) -> Result<()> {
        let who = self.origin.who();
        let refused = || {
            refusal(format!(
                "Only an owner can do that. To become one, have \"{who}\" added to commands.ownerAllowFrom."
            ))
        };
        self.origin.is_owner().then_some(()).ok_or_else(refused)
    }

    /// Anyone may stop or reset a session that is theirs alone.
    pub fn own_session_only(&self) -> Result<()> {
        let direct = self.origin.route().is_some_and(|route| route.chat.kind == ChatKind::Direct);
        let key = &self.session.key;
        if direct && !key.parent().as_ref().unwrap_or(key).is_main() { Ok(()) } else { self.owners_only() }
    }

    fn may_use_shell(&self) -> Result<()> {
        self.owners_only()?;
        let enabled = self.app.settings().config.commands.bash != Some(false);
        enabled.then_some(()).ok_or_else(|| refusal("Shell commands are switched off by commands.bash."))
    }

    /// `rest` is nothing, a model, or the new conversation's first message.
    fn start_afresh(&mut self, rest: &str) -> Result<Reply> {
        self.own_session_only()?;
        sessions::reset(self.app, self.tx, self.session, "new")?;
        if rest.is_empty() {
            return Ok(Reply::Text("New conversation.".to_owned()));
        }
        let switched = (!rest.contains(char::is_whitespace)).then(|| self.model(rest).ok()).flatten();
        Ok(switched
            .map_or_else(|| Reply::Turn(rest.to_owned()), |model| Reply::Text(format!("New conversation. {model}"))))
    }

    fn stop(&self) -> Result<String> {
        self.own_session_only()?;
        Ok(match super::stop(self.app, self.tx, &self.session.key, None)?.len() {
            0 => "Nothing was running.".to_owned(),
            1 => "Stopped.".to_owned(),
            messages => format!("Stopped work on {messages} messages."),
        })
    }

    fn status(&self) -> Result<String> {
        let Session { key, input_tokens, output_tokens, .. } = &*self.session;
        let (running, waiting) = self.app.lanes.load(key);
        let mut lines = vec![
            format!("Session: {key}"),
            format!("Model: {}", self.current_model()),
            format!("Tokens: {input_tokens} in, {output_tokens} out"),
            format!("Turn: {}, {waiting} waiting", if running { "running" } else { "idle" }),
            self.current_queue(),
        ];
        if self.origin.may_approve() {
            let mut pending = store::approvals::pending(self.tx)?;
            pending.retain(|approval| approval.card.session_key.as_deref() == Some(key.as_str()));
            lines.extend(
                pending.iter().map(|approval| format!("Awaiting approval {}: {}", approval.id, approval.card.brief())),
            );
        }
        Ok(lines.join("\n"))
    }

    fn current_model(&self) -> String {
        let chosen = choice::for_session(&self.app.settings(), &self.app.machine, self.session);
        chosen.map_or_else(|problem| format!("none. {problem}"), |choice| choice.to_string())
    }

    fn model(&mut self, name: &str) -> Result<String> {
        if matches!(name, "" | "status") {
            return Ok(format!("Model: {}", self.current_model()));
        }
        if name == "list" {
            return Ok(choice::catalogue(&self.app.settings()).join("\n"));
        }
        self.owners_only()?;
        sessions::set_model(self.app, self.tx, self.session, (!matches!(name, "default" | "reset")).then_some(name))?;
        Ok(format!("Model: {}.", self.current_model()))
    }

    fn current_queue(&self) -> String {
        let policy = self.app.settings().config.messages.queue.policy(self.origin.channel(), &self.session.queue);
        let word = |value| serde_json::Value::as_str(&value).unwrap_or_default().to_owned();
        let (mode, drop) = (word(serde_json::json!(policy.mode)), word(serde_json::json!(policy.drop)));
        format!("Queue: {mode}, debounce {} ms, cap {}, drop {drop}", policy.debounce.as_millis(), policy.cap)
    }

    fn queue(&mut self, options: &str) -> Result<String> {
        if !options.is_empty() {
            self.owners_only()?;
            let options = options.to_ascii_lowercase();
            self.session.queue = options.split_whitespace().try_fold(self.session.queue.clone(), |queue, option| {
                with_option(queue, option).ok_or_else(|| {
                    refusal(format!(
                        "\"{option}\" is no queue setting. Use steer, steer-backlog, followup, collect, interrupt or default, \
                         and debounce:2s, cap:20 or drop:summarize|old|new."
                    ))
                })
            })?;
            stored::save_choices(self.tx, self.session)?;
        }
        Ok(self.current_queue())
    }

    fn approve(&self, words: &str) -> Result<String> {
        if !self.origin.may_approve() {
            return Err(refusal(
                "You may not approve: that takes an owner, an approver, or the scope operator.approvals.",
            ));
        }
        let usage = || refusal("Usage: /approve ID allow-once | allow-always | deny");
        let (id, answer) = Answer::with_id(words).ok_or_else(usage)?;
        Ok(approvals::answer(self.app, self.tx, id, answer, &self.origin.who())?.to_string())
    }

    fn whoami(&self) -> String {
        let role = match (self.origin.is_owner(), self.origin.may_approve()) {
            (true, true) => "an owner, and may approve",
            (true, false) => "an owner",
            (false, true) => "an approver",
            (false, false) => "a guest",
        };
        let reach = if self.origin.profile() == Profile::Owner { "the agent's workspace" } else { "a scratch folder" };
        format!(
            "You are {}, {role}. The session is {}, and its turns work in {reach}.",
            self.origin.who(),
            self.session.key
        )
    }
}

fn with_option(mut queue: QueueSettings, option: &str) -> Option<QueueSettings> {
    fn word<T: DeserializeOwned>(text: &str) -> Option<T> {
        serde_json::from_value(text.into()).ok()
    }
    match option.split_once([':', '=']) {
        None if matches!(option, "default" | "reset") => queue = QueueSettings::default(),
        None => queue.mode = Some(word(option)?),
        Some(("cap", cap)) => queue.cap = Some(cap.parse().ok()?),
        Some(("drop", rule)) => queue.drop = Some(word(rule)?),
        Some(("debounce", span)) => {
            let spelled = || humantime::parse_duration(span).ok()?.as_millis().try_into().ok();
            queue.debounce_ms = Some(span.parse().ok().or_else(spelled)?);
        }
        Some(_) => return None,
    }
    Some(queue)
}
