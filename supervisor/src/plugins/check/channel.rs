//! A channel is always tried sealed off, with example settings: on a real account it would take up real messages.

use anyhow::{Result, bail, ensure};
use openclaw_channels::plugin::{Failure, METHOD_NOT_FOUND, Peer, Request, Update, decode, initialize_channel};
use openclaw_channels::{Action, Chat, ChatKind, Done, Error, ErrorKind, Event, Outgoing, Setup, Text};
use serde_json::json;
use tokio::sync::mpsc;

use super::{Suite, exchange, in_time};
use crate::config::KeyPath;
use crate::plugins::manifest::ChannelRole;
use crate::plugins::process::{Job, Started};

const ROLE: &str = "channel";

pub(super) async fn run(suite: &mut Suite<'_>, role: &ChannelRole) {
    let (id, scratch) = (suite.plugin.id(), suite.scratch);
    let job = |folder: &str| Job {
        name: id.to_owned(),
        config: role.config_schema.example(),
        schema: &role.config_schema,
        config_path: KeyPath::dotted("channel.configSchema.examples.0"),
        state_dir: scratch.join(folder).join("data"),
        folder: scratch.join(folder),
        is_sealed: true,
    };
    let started = suite.start(job("channel")).await;
    let Some(Started { process, peer, mut requests, config, state_dir }) = suite.note("channel: starts", started)
    else {
        return;
    };
    let mut setup = Setup { account: "default".into(), config, state_dir, ping_seconds: 1, unknown: Vec::new() };
    let hello = in_time(initialize_channel(&peer, &mut setup)).await;
    let hello = hello.and_then(|capabilities| {
        ensure!(capabilities.limit.length > 0, "no message fits its limit");
        Ok(())
    });
    if suite.note("channel: answers initialize", hello).is_none() {
        return;
    }
    suite.note("channel: listen reports alive, or fails", in_time(listen(&peer, &mut requests)).await);

    let chat = Chat { kind: ChatKind::Direct, id: "check".into(), thread: None };
    let text = Text { plain: "This is a conformance check.".into(), formatted: None };
    let actions = async {
        let send = Action::Send(Outgoing { chat, text, key: "check".into(), ..Outgoing::default() });
        let sent = perform(&peer, send, |done| matches!(done, Done::Sent { .. })).await;
        suite.note("channel: answers send", sent);
        let open = Action::OpenDirect { user: "check".into() };
        let opened = perform(&peer, open, |done| matches!(done, Done::Chat { .. })).await;
        suite.note("channel: answers openDirect", opened);
        suite.basics(ROLE, &peer).await;
    };
    let mut misspoken = Ok(());
    let hear = async {
        while let Some(request) = requests.recv().await {
            if let Err(error) = hear(&peer, request).await {
                misspoken = Err(error);
            }
        }
        std::future::pending().await
    };
    tokio::select! {
        () = actions => {}
        () = hear => {}
    }
    suite.note("channel: makes only calls of the protocol", misspoken);
    suite.ending(ROLE, peer, process).await;
    suite.other_version(ROLE, job("channel-version")).await;
}

async fn listen(peer: &Peer, requests: &mut mpsc::Receiver<Request>) -> Result<()> {
    let mut call = peer.ask("listen", json!({"cursor": null})).await?;
    // It goes on listening through the other checks, as it would in use.
    call.keep_open();
    loop {
        tokio::select! {
            Some(request) = requests.recv() => if hear(peer, request).await? { return Ok(()) },
            update = call.next() => match update? {
                Update::Progress(_) => {}
                Update::Done(_) => bail!("it has a result, and should end only in an error"),
                Update::Failed(Failure { code: METHOD_NOT_FOUND, .. }) => bail!("it does not have the method"),
                Update::Failed(failure) => return classified(failure),
            },
        }
    }
}

/// Whether it said `alive`. Nothing is stored here, so nothing is acknowledged.
async fn hear(peer: &Peer, Request { id, method, params }: Request) -> Result<bool> {
    peer.answer(id, Err::<(), _>(Error::passing("a check stores nothing"))).await;
    match method.as_str() {
        "deliver" => drop(decode::<Event>(params["event"].clone())?),
        "advance" => drop(decode::<String>(params["cursor"].clone())?),
        "alive" => return Ok(true),
        other => bail!("it called {other:?}, which the supervisor does not have"),
    }
    Ok(false)
}

async fn perform(peer: &Peer, action: Action, fits: impl Fn(&Done) -> bool) -> Result<()> {
    match exchange(peer, "perform", json!(action)).await? {
        Ok(result) if fits(&decode(result.clone())?) => Ok(()),
        Ok(result) => bail!("the type {} is not that of this action's result", result["type"]),
        Err(failure) => classified(failure),
    }
}

/// In use, an error of a type that is misspelt would count as permanent.
fn classified(Failure { data, .. }: Failure) -> Result<()> {
    decode::<Option<ErrorKind>>(data)?;
    Ok(())
}
