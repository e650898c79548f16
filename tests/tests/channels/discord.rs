//! What is particular to Discord, against its fake.

use openclaw_channels::{Action, Attachment, Chat, ChatKind, Done, ErrorKind, File};
use openclaw_tests::Backend;
use openclaw_tests::platforms::{
    Fault, Place, Platform, Say, SharedFile,
    User::{Alice, Bob},
    discord::{BOT_ROLE, Discord, GUILD, ROLE, THREAD},
};
use serde_json::json;

use crate::{
    bare::{Bare, plain},
    stage::{ALICE, Stage, mention},
};

fn channel(discord: &Discord) -> Chat {
    Chat { kind: ChatKind::Channel, id: discord.group_id(), thread: None }
}

#[tokio::test]
async fn a_session_is_resumed_from_the_last_stored_event() {
    let discord = Discord::start().await;
    let mut bot = Bare::started(&discord, json!({})).await;
    discord.say(Alice, Place::Group, "before".into()).await;
    assert_eq!(bot.message().await.text, "before");

    discord.ask_to_reconnect();
    discord.say(Alice, Place::Group, "between connections".into()).await;
    assert_eq!(bot.message().await.text, "between connections");

    bot.heard.log().refuse = true;
    discord.say(Alice, Place::Group, "not stored".into()).await;
    bot.ended().await;
    discord.say(Alice, Place::Group, "while away".into()).await;
    bot.start().await.unwrap();
    assert_eq!([bot.message().await.text, bot.message().await.text], ["not stored", "while away"]);
    assert_eq!((discord.logins(), discord.connections(), discord.violations()), (1, 3, vec![]));
}

#[tokio::test]
async fn an_expired_session_is_replaced() {
    let discord = Discord::start().await;
    let mut bot = Bare::started(&discord, json!({})).await;
    bot.kill().await;
    discord.expire_session();
    bot.start().await.unwrap();
    discord.say(Alice, Place::Group, "hello".into()).await;
    assert_eq!(bot.message().await.text, "hello");
    assert_eq!((discord.logins(), discord.violations()), (2, vec![]));
}

#[tokio::test]
async fn a_missing_intent_and_a_revoked_token_are_named() {
    for (fault, kind, fix) in [
        (Fault::MissingIntent, ErrorKind::MissingIntent, "Message Content Intent"),
        (Fault::Revoke, ErrorKind::Revoked, "reset it"),
    ] {
        let discord = Discord::start().await;
        discord.inject(fault).await;
        let error = Bare::new(&discord, json!({})).start().await.unwrap_err();
        assert_eq!((error.kind, error.message.contains(fix)), (kind, true), "{error}");
    }
}

#[tokio::test]
async fn a_message_has_its_server_roles_and_thread() {
    let discord = Discord::start().await;
    let bot = Bare::started(&discord, json!({})).await;
    discord.say(Alice, Place::Thread, format!("<@&{BOT_ROLE}> hello").as_str().into()).await;
    let heard = bot.message().await;
    assert_eq!((&*heard.text, heard.mentioned, heard.guild.as_deref()), ("hello", true, Some(GUILD)));
    assert_eq!(heard.sender.roles, [ROLE]);
    assert_eq!(heard.chat, Chat { thread: Some(THREAD.into()), ..channel(&discord) });
    bot.send(&heard.chat, "in the thread", "a").await.unwrap();
    assert_eq!(discord.shown(Place::Thread).await[0].text, "in the thread");

    discord.say(Bob, Place::Group, format!("<@&{ROLE}> hello").as_str().into()).await;
    let heard = bot.message().await;
    assert_eq!((heard.chat, heard.mentioned, heard.sender.roles), (channel(&discord), false, vec![]));
}

#[tokio::test]
async fn plain_text_stays_as_it_is_and_pings_nobody() {
    let discord = Discord::start().await;
    let bot = Bare::started(&discord, json!({})).await;
    let (chat, long) = (channel(&discord), "*a_".repeat(666));
    let short = format!("@everyone <@&{ROLE}> **a** `b` [c](d) \\ https://a.example/_e_");
    let message = bot.send(&chat, &short, "a").await.unwrap();
    assert_eq!(discord.shown(Place::Group).await[0].text, short);
    for text in [long, short] {
        bot.perform(Action::Edit { chat: chat.clone(), message: message.clone(), text: plain(&text) }).await.unwrap();
        assert_eq!(discord.shown(Place::Group).await[0].text, text);
    }
    assert_eq!(discord.violations(), [""; 0]);
}

#[tokio::test]
async fn sends_keep_to_the_bucket_and_are_not_repeated() {
    let discord = Discord::start().await;
    let bot = Bare::started(&discord, json!({})).await;
    for number in (0..6).chain(0..6) {
        bot.send(&channel(&discord), "part", &format!("key{number}")).await.unwrap();
    }
    assert_eq!((discord.shown(Place::Group).await.len(), discord.overflows()), (6, 0));
}

#[tokio::test]
async fn history_is_read_across_pages() {
    let discord = Discord::start().await;
    for number in 0..130 {
        discord.say(Alice, Place::Group, number.to_string().as_str().into()).await;
    }
    let bot = Bare::started(&discord, json!({})).await;
    for (limit, first) in [(120, 10), (500, 0)] {
        let Ok(Done::History { messages }) = bot.perform(Action::History { chat: channel(&discord), limit }).await
        else {
            panic!("no history");
        };
        assert!(messages.into_iter().map(|message| message.text).eq((first..130).map(|n| n.to_string())));
    }
}

#[tokio::test]
async fn files_come_only_from_discord_and_without_the_token() {
    let (discord, stranger) = (Discord::start().await, Discord::start().await);
    let bot = Bare::started(&discord, json!({})).await;
    let file = Some(SharedFile { name: "a.txt".into(), mime: "text/plain".into(), bytes: b"abc".into() });
    discord.say(Alice, Place::Direct(Alice), Say { file, ..Say::default() }).await;
    let heard = bot.message().await;
    let download = |attachment| bot.perform(Action::Download { attachment, limit: 3 });
    assert!(matches!(download(heard.attachments[0].clone()).await, Ok(Done::File { file }) if file.bytes == b"abc"));
    let handle = stranger.config()["apiRoot"].as_str().unwrap().into();
    let error = download(Attachment { handle, ..Attachment::default() }).await.unwrap_err();
    assert_eq!(error.message, "the file is not on Discord's servers");

    let file = File { name: "big".into(), mime: "application/zip".into(), bytes: vec![0; (10 << 20) + 1] };
    let error = bot.perform(Action::Upload { chat: heard.chat.clone(), file, key: "a".into() }).await.unwrap_err();
    assert_eq!((error.kind, error.message.contains("10 MiB")), (ErrorKind::Permanent, true));
    assert_eq!((discord.violations(), stranger.violations()), (vec![], vec![]));
}

#[tokio::test]
async fn bindings_choose_the_agent_by_server_and_role() {
    let discord = Box::new(Discord::start().await);
    let mut stage = Stage::prepare(discord, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(json!({
        "agents": { "entries": { "main": {}, "server": {}, "ops": {} } },
        "bindings": [
            { "agentId": "server", "match": { "channel": "discord", "guildId": GUILD } },
            { "agentId": "ops", "match": { "channel": "discord", "guildId": GUILD, "roles": [ROLE] } },
        ],
    }));
    let stage = stage.started().await;
    for (user, place, session) in [
        (Alice, Place::Group, "agent:ops:discord:channel:"),
        (Bob, Place::Group, "agent:server:discord:channel:"),
        (Alice, Place::Thread, &format!(":thread:{THREAD}")),
        (Alice, ALICE, "agent:main:main"),
    ] {
        stage.say(user, place, mention("/whoami")).await;
        stage.sees(place, session).await;
    }
}

#[tokio::test]
async fn a_slash_command_answers_a_card_in_a_thread() {
    let discord = Discord::start().await;
    let stage = Stage::start(Box::new(discord.clone()), json!({})).await;
    stage.say(Alice, Place::Thread, mention("RUN: touch made")).await;
    let card = stage.card(Place::Thread, "touch made").await;
    let arguments = format!("{} deny", card.id);
    assert_eq!(discord.command(Bob, Place::Thread, "approve", &arguments).await, "/approve");
    stage.sees(Place::Thread, "You may not approve").await;
    discord.command(Alice, Place::Thread, "approve", &arguments).await;
    stage.closed(Place::Thread, &card, &format!("denied by {}", stage.who(Alice))).await;
}

#[tokio::test]
async fn neither_a_reconnect_nor_a_restart_costs_a_login() {
    let discord = Discord::start().await;
    let mut stage = Stage::start(Box::new(discord.clone()), json!({})).await;
    discord.ask_to_reconnect();
    stage.chat(Alice, ALICE, "one").await;
    assert_eq!(stage.health("its health", |_| true).await["restarts"], 0);
    stage.drained().await;
    stage.kill().await;
    stage.resume().await;
    stage.chat(Alice, ALICE, "two").await;
    assert_eq!((discord.logins(), stage.count(ALICE, "ECHO").await), (1, 2));
}

#[tokio::test]
async fn a_message_has_its_time() {
    crate::telegram::assert_true_time(&Discord::start().await, 1).await;
}

#[tokio::test]
async fn no_message_is_lost_to_a_failed_look_up() {
    for status in [403, 404, 429, 500] {
        let discord = Discord::start().await;
        discord.fail_look_ups(status);
        let mut bot = Bare::started(&discord, json!({})).await;
        let by_role = format!("<@&{BOT_ROLE}> hello");
        discord.say(Alice, Place::Thread, by_role.as_str().into()).await;
        let heard = bot.message().await;
        assert_eq!((heard.chat, heard.mentioned), (Chat { thread: Some(THREAD.into()), ..channel(&discord) }, true));

        // A resumed session is not told about the server again.
        bot.start().await.unwrap();
        discord.say(Alice, ALICE, "hello".into()).await;
        assert_eq!(bot.message().await.chat.kind, ChatKind::Direct);
        discord.say(Alice, Place::Thread, by_role.as_str().into()).await;
        let heard = bot.message().await;
        bot.send(&heard.chat, "in the thread", "a").await.unwrap();
        assert_eq!((heard.text, discord.shown(Place::Thread).await.len(), discord.connections()), (by_role, 1, 2));
    }
}

#[tokio::test]
async fn an_interaction_needs_only_its_channels_id() {
    let discord = Discord::start().await;
    discord.omit_channel_from_interactions();
    let stage = Stage::start(Box::new(discord.clone()), json!({})).await;
    for (place, session) in
        [(ALICE, "agent:main:main".into()), (Place::Thread, format!("{}:thread:{THREAD}", discord.group_id()))]
    {
        discord.command(Alice, place, "whoami", "").await;
        stage.sees(place, &session).await;
    }
}
