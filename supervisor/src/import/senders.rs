//! The people who were let in with a pairing code.

use anyhow::Result;
use serde_json::Value;

use super::names::account;
use super::source::{Damage, id, names, read_object, strings};
use super::{Kind, Pass};
use crate::chats::{AccountId, sender_id};
use crate::store::{imports, pairings};

pub const FILE_ENDING: &str = "-allowFrom.json";

pub fn import(pass: &mut Pass) -> Result<()> {
    for (account, entry) in read(pass)? {
        let sender = match sender_id(&account.channel, &entry) {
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
