//! Making the person the owner: by their id, or by the code that the bot gives them.

use std::fmt;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use super::{Changes, Live, Onboarding, Terminal, say};
use crate::chats;
use crate::config::Settings;

const MATRIX: &str = "matrix";

pub struct Owner {
    pub channel: String,
    pub id: String,
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.channel, self.id)
    }
}

impl Onboarding<'_> {
    /// The owner, if one is named before the bot runs.
    pub(super) async fn owner(&mut self, channel: Option<&str>) -> Result<Option<Owner>> {
        let settings = self.changes.preview().await?;
        let owner = match (&self.options.owner, self.terminal) {
            (Some(entry), _) => Owner::parse(&settings, channel, entry).context("--owner")?,
            // There the bot takes no invitation from a stranger, so it could give no code.
            (None, Some(terminal)) if channel == Some(MATRIX) && !has_owner(&settings, MATRIX) => loop {
                match Owner::parse(&settings, channel, &terminal.text("Your own id, as @NAME:HOST", None)?) {
                    Ok(owner) => break owner,
                    Err(error) => say(format!("{error:#}")),
                }
            },
            _ => return Ok(None),
        };
        self.keep(owner.add(self.changes.clone(), &settings))?;
        Ok(Some(owner))
    }
}

/// A code proves that whoever sits here is the one who wrote to the bot.
pub async fn pair(terminal: Terminal, live: &Live, changes: &Changes, channel: &str) -> Result<Option<Owner>> {
    let settings = changes.preview().await?;
    if has_owner(&settings, channel) {
        return Ok(None);
    }
    say("\nThe owner approves commands, and works in your workspace. To become it, send the bot a direct message.");
    say(format!("It answers with a pairing code. If it knows you already, type {channel}:YOUR_ID."));
    loop {
        let answer = terminal.text("Pairing code, or Enter to skip", Some(""))?;
        if answer.is_empty() {
            return Ok(None);
        }
        let paired = async {
            if answer.starts_with(&format!("{channel}:")) {
                let owner = Owner::parse(&settings, Some(channel), &answer)?;
                owner.add(changes.clone(), &settings).save()?;
                return live.reload().await.map(|()| owner);
            }
            let approval = json!({"channel": channel, "code": answer, "makeOwner": true});
            let approved = live.call("channels.pairing.approve", approval).await?;
            let id = approved["paired"]["senderId"].as_str().unwrap_or_default().to_owned();
            Ok(Owner { channel: channel.to_owned(), id })
        };
        match paired.await {
            Ok(owner) => {
                say(format!("{owner} is the owner."));
                return Ok(Some(owner));
            }
            Err(error) => say(format!("That did not work: {error:#}")),
        }
    }
}

fn has_owner(settings: &Settings, channel: &str) -> bool {
    chats::owners(settings, channel).0.iter().any(|id| id != "*")
}

impl Owner {
    /// Of the channel that `entry` names, else of `channel`, else of the only one.
    fn parse(settings: &Settings, channel: Option<&str>, entry: &str) -> Result<Self> {
        let mut channels: Vec<_> = settings.chats.accounts.keys().map(|id| id.channel.as_str()).collect();
        channels.dedup();
        let named = channels.iter().copied().find(|name| entry.trim().starts_with(&format!("{name}:")));
        let channel = named.or(channel).or(channels.first().copied().filter(|_| channels.len() == 1));
        let channel = channel.context("say on which channel, with --channel or as CHANNEL:ID of one that is set up")?;
        let id = chats::sender_id(channel, entry).map_err(|problem| anyhow!(problem))?;
        ensure!(id != "*" && !id.contains("${"), "expected the id of one person");
        ensure!(channel != MATRIX || id.starts_with('@') && id.contains(':'), "expected a whole id, as @NAME:HOST");
        Ok(Self { channel: channel.to_owned(), id })
    }

    fn add(&self, mut changes: Changes, settings: &Settings) -> Changes {
        if !chats::owners(settings, &self.channel).0.contains(&self.id) {
            changes.append("commands.ownerAllowFrom", json!(self.to_string()));
        }
        let (joins, list) = ("channels.matrix.autoJoin", "channels.matrix.autoJoinAllowlist");
        let is_listed = settings.written(list).as_array().is_some_and(|ids| ids.contains(&json!(self.id)));
        if self.channel == MATRIX && settings.written(joins).as_str().is_none_or(|mode| mode == "allowlist") {
            changes.set(joins, json!("allowlist"));
            if !is_listed {
                changes.append(list, json!(self.id));
            }
        }
        changes
    }
}
