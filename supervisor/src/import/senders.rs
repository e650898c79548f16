//! The people who were let in with a pairing code.

use anyhow::Result;
use openclaw_channels::ADAPTERS;
use openclaw_channels::config::{DEFAULT_ACCOUNT, sender_id};
use serde_json::Value;

use super::source::{Damage, id, members, names, read_object, strings};
use super::{Kind, Pass};
use crate::chats::AccountId;
use crate::store::{imports, pairings};

pub const FILE_ENDING: &str = "-allowFrom.json";

pub fn import(pass: &mut Pass) -> Result<()> {
    for (account, entry) in read(pass)? {
        let adapter = ADAPTERS.iter().find(|adapter| adapter.name == account.channel);
        let sender = match sender_id(&account.channel, adapter, &entry) {
            Ok(sender) if sender != "*" => sender,
            other => {
                let why = other.err().unwrap_or("a pairing is for one person".into());
                pass.report.leave_out(Kind::Sender, format!("{entry} on {account}"), why);
                continue;
            }
        };
        let name = format!("{sender} on {account}");
        if pass.has_come(Kind::Sender, &name)? || pairings::is_paired(pass.tx, &account, &sender)? {
            pass.report.was_here(Kind::Sender, name);
            continue;
        }
        imports::pair(pass.tx, &account, &sender)?;
        pass.set_mark(Kind::Sender, &name, "")?;
        pass.report.came(Kind::Sender, name, "");
    }
    Ok(())
}

fn read(pass: &mut Pass) -> Result<Vec<(AccountId, String)>> {
    let of_row = |row: &Value| {
        Some((AccountId { channel: id(&row["channelKey"])?, account: id(&row["accountId"])? }, id(&row["entry"])?))
    };
    let rows = pass.source.rows("channel_pairing_allow_entries")?;
    let mut senders: Vec<_> = rows.iter().flatten().filter_map(of_row).collect();
    let folder = pass.source.folder.join("credentials");
    for name in names(&folder)? {
        let (Some(stem), file) = (name.strip_suffix(FILE_ENDING), folder.join(&name)) else { continue };
        if rows.is_some() {
            pass.pass_over(&file);
            continue;
        }
        let list = read_object(&file)?.map(|mut it| it["allowFrom"].take()).filter(Value::is_array);
        let list = list.ok_or_else(|| Damage::new(&file, "expected a list under allowFrom"))?;
        let account = account(pass.theirs.written("channels"), stem);
        senders.extend(strings(&list).into_iter().map(|entry| (account.clone(), entry)));
    }
    Ok(senders)
}

/// From `CHANNEL` or `CHANNEL-ACCOUNT`, either of which may hold a dash.
fn account(channels: &Value, stem: &str) -> AccountId {
    let fits = |name: &&str| stem.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    let configured = members(channels).map(|(name, _)| name.as_str()).filter(fits).max_by_key(|name| name.len());
    let channel = configured.or(stem.split('-').next()).unwrap_or(stem);
    let account = stem[channel.len()..].strip_prefix('-').unwrap_or(DEFAULT_ACCOUNT);
    // The file's name is in lower case, and the config's may not be.
    let spelt =
        members(&channels[channel]["accounts"]).map(|(name, _)| name).find(|it| it.eq_ignore_ascii_case(account));
    AccountId { channel: channel.into(), account: spelt.map_or(account, String::as_str).into() }
}
