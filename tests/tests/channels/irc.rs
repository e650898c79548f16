//! What is particular to IRC, against real servers.

use std::time::Duration;

use openclaw_channels::{Chat, ChatKind, ErrorKind};
use openclaw_tests::platforms::{
    Place, Platform,
    User::{Alice, Bob, Robot},
    irc::{BOT, GROUP, Irc, IrcWithServices, PASSWORD},
};
use serde_json::json;

use crate::{
    bare::{Bare, start},
    stage::{ALICE, Stage},
};

fn group() -> Chat {
    Chat { kind: ChatKind::Group, id: GROUP.into(), thread: None }
}

async fn texts(irc: &impl Platform, place: Place) -> Vec<String> {
    assert_eq!(irc.violations(), [""; 0]);
    irc.shown(place).await.into_iter().map(|line| line.text).collect()
}

#[tokio::test]
async fn text_arrives_whole_and_is_never_protocol() {
    let irc = start!(Irc);
    let bot = Bare::started(&irc, json!({})).await;
    bot.send(&group(), "one\r\nPART #room\rQUIT\n\x01VERSION\x01", "a").await.unwrap();
    assert_eq!(texts(&irc, Place::Group).await, ["one", "PART #room", "QUIT", "VERSION"]);

    let long = format!("{}{}", "界".repeat(400), "x".repeat(799));
    bot.send(&group(), &long, "b").await.unwrap();
    assert_eq!(texts(&irc, Place::Group).await[4..].concat(), long);
    assert_eq!(irc.violations(), [""; 0]);

    let target = Chat { id: "#room :hi\r\nQUIT".into(), ..group() };
    assert_eq!(bot.send(&target, "hi", "c").await.unwrap_err().kind, ErrorKind::Permanent);
}

#[tokio::test]
async fn whoever_takes_a_nick_gets_neither_its_identity_nor_its_messages() {
    let irc = start!(Irc);
    let bot = Bare::started(&irc, json!({})).await;
    irc.say(Alice, Place::Direct(Alice), "hello".into()).await;
    let hello = bot.message().await;
    assert_eq!(hello.sender.id, "alice!~alice@127.0.0.1");

    irc.client(Alice).send("NICK away").await;
    let other = irc.visitor("alice", "other").await;
    other.send(&format!("PRIVMSG {BOT} :allow")).await;
    assert_eq!(bot.message().await.sender.id, "alice!~other@127.0.0.1");
    assert_eq!(bot.send(&hello.chat, "private", "a").await.unwrap_err().kind, ErrorKind::Passing);
    assert_eq!(bot.open_direct(&hello.sender.id).await.unwrap_err().kind, ErrorKind::Permanent);
    assert!(bot.open_direct("alice").await.unwrap_err().message.contains("nick!user@host"));
    assert!(!other.lines().await.concat().contains("private"));

    other.quit().await;
    irc.client(Alice).send("NICK alice").await;
    bot.send(&hello.chat, "private", "a").await.unwrap();
    assert_eq!(texts(&irc, Place::Direct(Alice)).await, ["private"]);
}

#[tokio::test]
async fn a_taken_nick_is_stood_in_for_and_won_back() {
    let irc = start!(Irc);
    let squatter = irc.visitor(BOT, "other").await;
    let bot = Bare::started(&irc, json!({})).await;
    irc.client(Alice).send("PRIVMSG #ROOM :claw_1: hello").await;
    let hello = bot.message().await;
    assert_eq!((&*hello.text, hello.mentioned, hello.chat), ("hello", true, group()));

    squatter.quit().await;
    irc.client(Alice).hears("NICK :claw").await;
    irc.client(Alice).send("PRIVMSG claw :again").await;
    assert_eq!(bot.message().await.chat.kind, ChatKind::Direct);
}

#[tokio::test]
async fn a_channel_with_a_key_is_joined_again_after_a_kick_and_a_refusal_is_reported() {
    let irc = start!(Irc);
    let alice = irc.client(Alice);
    alice.send("MODE #room +km secret").await;
    let bot = Bare::started(&irc, json!({ "channels": ["#other", "#Room secret"] })).await;
    let refusal = bot.send(&group(), "unheard", "a").await.unwrap_err();
    assert!(refusal.kind == ErrorKind::Permanent && refusal.message.contains("#room"), "{refusal}");

    alice.send("MODE #room -m\r\nKICK #room claw").await;
    bot.settle().await;
    bot.settle().await;
    irc.say(Bob, Place::Group, "back?".into()).await;
    assert_eq!(bot.message().await.text, "back?");
}

#[tokio::test]
async fn a_message_that_ran_out_of_time_goes_on_where_it_stopped() {
    let irc = start!(Irc);
    let bot = Bare::started(&irc, json!({})).await;
    let lines: Vec<_> = (1..=9).map(|number| format!("line {number}")).collect();
    let (chat, text) = (group(), lines.join("\n"));
    // Each poll of the attempt takes the server's answer to three lines and asks for the next three.
    let mut attempt = Box::pin(bot.send(&chat, &text, "a"));
    assert!(futures_util::poll!(&mut attempt).is_pending());
    irc.client(Alice).hears("line 3").await;
    bot.settle().await;
    assert!(futures_util::poll!(&mut attempt).is_pending());
    drop(attempt);

    bot.send(&chat, &text, "a").await.unwrap();
    assert_eq!(texts(&irc, Place::Group).await, lines);
}

#[tokio::test]
async fn a_wrong_password_or_certificate_is_named() {
    let (irc, services) = (start!(Irc), start!(IrcWithServices));
    let failure = async |mut bot: Bare| bot.start().await.unwrap_err();
    assert_eq!(failure(Bare::new(&irc, json!({ "password": "wrong" }))).await.kind, ErrorKind::Revoked);
    let no_sasl = failure(Bare::new(&irc, json!({ "sasl": { "password": PASSWORD } }))).await;
    assert!(no_sasl.message.contains("no SASL"), "{no_sasl}");

    let refused = failure(Bare::new(&services, json!({ "sasl": { "password": "wrong" } }))).await;
    assert!(refused.kind == ErrorKind::Revoked && refused.message.contains("sasl.password"), "{refused}");
    for unproven in [json!({ "caFile": null }), json!({ "host": "127.0.0.1" })] {
        let error = failure(Bare::new(&services, unproven)).await;
        assert!(error.message.contains("invalid peer certificate"), "{error}");
    }
}

#[tokio::test]
async fn an_account_is_followed_from_nick_to_nick_until_it_logs_out() {
    let irc = start!(IrcWithServices);
    let bot = Bare::started(&irc, json!({})).await;
    let chat = bot.open_direct("alice!alice@127.0.0.1").await.unwrap();
    irc.say(Alice, Place::Direct(Alice), "hello".into()).await;
    let hello = bot.message().await;
    assert_eq!((&*hello.sender.id, &hello.chat), ("account:alice", &chat));
    assert_eq!(hello.sender.aliases, ["alice!alice@127.0.0.1"]);

    irc.client(Alice).send("NICK elsewhere").await;
    let other = irc.visitor("alice", "alice").await;
    other.send(&format!("PRIVMSG {BOT} :allow")).await;
    assert_eq!(bot.message().await.sender.id, "alice!alice@127.0.0.1");
    bot.send(&chat, "private", "a").await.unwrap();
    assert_eq!(texts(&irc, Place::Direct(Alice)).await, ["private"]);

    irc.client(Alice).send("PRIVMSG NickServ :LOGOUT").await;
    irc.client(Alice).hears(" 901 ").await;
    assert!(bot.send(&chat, "private", "b").await.is_err());
    assert!(!other.lines().await.concat().contains("private"));

    irc.say(Robot, Place::Group, "beep".into()).await;
    assert!(bot.message().await.sender.is_bot);
    let services = bot.open_direct("nickserv!nickserv@services.int").await.unwrap_err();
    assert!(services.message.contains("as a command"), "{services}");
}

#[tokio::test]
async fn sasl_and_nickserv_both_log_the_bot_in_before_it_joins() {
    let irc = start!(IrcWithServices);
    let alice = irc.client(Alice);
    alice.send("MODE #room +R").await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("{PASSWORD}\n")).unwrap();
    let register = json!({ "password": PASSWORD, "register": true, "registerEmail": "new@irc.test" });
    for (nick, account, mut login) in [
        ("other", BOT, json!({ "sasl": { "username": BOT, "passwordFile": file.path() } })),
        (BOT, BOT, json!({ "sasl": null, "nickserv": { "password": PASSWORD } })),
        ("new", "new", json!({ "sasl": null, "nickserv": register })),
    ] {
        login["nick"] = nick.into();
        let _bot = Bare::started(&irc, login).await;
        alice.hears(&format!(":{nick}!bot@127.0.0.1 JOIN")).await;
        alice.send(&format!("WHOIS {nick}")).await;
        alice.hears(&format!(" 330 alice {nick} {account} ")).await;
        alice.hears(&format!(" 335 alice {nick} ")).await;
    }
}

#[tokio::test]
async fn history_that_the_server_plays_back_is_not_heard() {
    let irc = start!(IrcWithServices);
    irc.client(Alice).send("MODE #room +H 10:1h").await;
    irc.say(Alice, Place::Group, "allow".into()).await;
    let witness = irc.visitor("witness", "witness").await;
    witness.send("JOIN #room").await;
    witness.hears(":allow").await;

    let bot = Bare::started(&irc, json!({})).await;
    irc.say(Alice, Place::Group, "now".into()).await;
    assert_eq!(bot.message().await.text, "now");
}

#[tokio::test]
async fn a_long_reply_is_paced_and_survives_a_server_that_punishes_floods() {
    let irc = start!(IrcWithServices);
    let bot = Bare::started(&irc, json!({})).await;
    let (lines, began) = ((0..60).map(|number| number.to_string()).collect::<Vec<_>>(), std::time::Instant::now());
    bot.send(&group(), &lines.join("\n"), "a").await.unwrap();
    assert!(began.elapsed() >= Duration::from_millis(50) * (60 - 8));
    assert_eq!(texts(&irc, Place::Group).await, lines);
}

#[tokio::test]
async fn the_owners_nick_approves_nothing_and_her_account_does_under_any_nick() {
    let irc = start!(IrcWithServices);
    let (owner, thief) = (irc.visitor("laptop", "alice").await, irc.visitor("thief", "alice").await);
    irc.client(Alice).send("NICK phone").await;
    let stage = Stage::start(Box::new(irc), json!({ "dmPolicy": "open", "allowFrom": ["*"] })).await;
    stage.say(Alice, ALICE, "RUN: touch made && ls").await;
    let approve = format!("PRIVMSG {BOT} :/approve {} allow-once", stage.card(ALICE, "touch made").await.id);

    thief.send(&format!("NICK alice\r\n{approve}")).await;
    thief.hears("You may not approve").await;
    assert_eq!(stage.scene.read("made"), None);

    owner.send(&format!("PRIVMSG NickServ :IDENTIFY alice {PASSWORD}")).await;
    owner.hears(" 900 ").await;
    owner.send(&approve).await;
    owner.hears("RESULT: ").await;
    assert_eq!(stage.scene.read("made").as_deref(), Some(""));
}

#[tokio::test]
async fn a_message_has_its_time() {
    crate::telegram::assert_true_time(&start!(IrcWithServices), 1000).await;
}
