//! Approving from chat.

use openclaw_tests::platforms::User::{Alice, Bob};
use openclaw_tests::platforms::{Fault, Place, Platform, Say};
use openclaw_tests::{Backend, assert_has, assert_lacks, eventually};
use serde_json::{Value, json};

use crate::stage::{ALICE, BOB, Stage, mention, telegram};

on_every_platform!(real_claude_asks_and_the_owner_allows,
    telegram: telegram::Telegram, discord: discord::Discord, slack: slack::Slack;
    #[ignore = "slow tier"] matrix: matrix::Matrix, #[ignore = "slow tier"] encrypted_matrix: matrix::EncryptedMatrix,
    irc: irc::Irc, irc_with_services: irc::IrcWithServices);
async fn real_claude_asks_and_the_owner_allows(platform: Box<dyn Platform>) {
    let Some(stage) = Stage::prepare(platform, Backend::Claude, json!({"streaming": null})).await else { return };
    let stage = stage.started().await;
    stage.say(Alice, ALICE, "RUN: touch made && echo it-$((6*7))").await;
    let card = stage.card(ALICE, "touch made").await;
    let shown = stage.texts(ALICE).await.join("\n");
    for part in ["Agent: main", "Machine: ", &format!("Folder: {}", stage.scene.workspace.display()), "Why: "] {
        assert_has(&shown, part);
    }
    assert_eq!(stage.scene.read("made"), None);

    stage.answer(Alice, ALICE, &card, "Allow once").await;
    stage.sees(ALICE, "RESULT: it-42").await;
    assert_eq!(stage.scene.read("made").as_deref(), Some(""));
    stage.closed(ALICE, &card, &format!("allowed once by {}", stage.who(Alice))).await;
}

on_every_platform!(only_the_first_answer_of_an_approver_counts);
async fn only_the_first_answer_of_an_approver_counts(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    stage.say(Alice, Place::Group, mention("RUN: mkdir once && ls")).await;
    let card = stage.card(Place::Group, "mkdir once").await;
    if stage.platform.features().buttons {
        assert_eq!(card.message.buttons, ["Allow once", "Always", "Deny"]);
    }

    stage.answer_and_learn(Bob, Place::Group, &card, "Allow once", "You may not approve").await;
    stage.answer(Alice, Place::Group, &card, "Deny").await;
    stage.closed(Place::Group, &card, "denied by").await;
    stage.sees(Place::Group, "RESULT: Denied").await;
    stage.answer_and_learn(Alice, Place::Group, &card, "Allow once", "already settled: denied").await;
    let audit = stage.scene.cli(&["audit", "--json"]).await.json();
    let decisions: Vec<_> = audit.as_array().unwrap().iter().map(|it| (&it["allowed"], &it["decidedBy"])).collect();
    assert_eq!(decisions, [(&json!(false), &json!(stage.who(Alice)))]);
}

on_every_platform!(a_card_outlives_a_restart_and_its_command_runs_once);
async fn a_card_outlives_a_restart_and_its_command_runs_once(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    stage.say(Alice, ALICE, "! touch made; echo ran | tee -a count").await;
    let card = stage.card(ALICE, "touch made").await;
    stage.drained().await;
    stage.kill().await;
    stage.resume().await;

    stage.answer(Alice, ALICE, &card, "Allow once").await;
    stage.closed(ALICE, &card, "allowed once").await;
    stage
        .finds(ALICE, "the output", |shown| shown.iter().any(|message| message.text.trim() == "ran").then_some(()))
        .await;
    stage.drained().await;
    stage.kill().await;
    stage.resume().await;
    stage.answer_and_learn(Alice, ALICE, &card, "Deny", "already settled: allowed once").await;
    assert_eq!(stage.scene.read("count").as_deref(), Some("ran\n"));
}

on_every_platform!(a_late_answer_finds_the_card_expired);
async fn a_late_answer_finds_the_card_expired(platform: Box<dyn Platform>) {
    let mut stage = Stage::start(platform, json!({})).await;
    stage.say(Alice, ALICE, "RUN: touch late").await;
    let card = stage.card(ALICE, "touch late").await;
    stage.drained().await;
    stage.kill().await;
    stage.age("approvals", "expires_at");
    stage.resume().await;

    stage.closed(ALICE, &card, "expired").await;
    stage.scene.model.hears("the approval expired").await;
    stage.answer_and_learn(Alice, ALICE, &card, "Allow once", "already settled: expired").await;
    assert_eq!(stage.scene.read("late"), None);
}

on_every_platform!(a_guests_request_goes_to_the_approvers_and_every_copy_closes);
async fn a_guests_request_goes_to_the_approvers_and_every_copy_closes(platform: Box<dyn Platform>) {
    let target = json!({"channel": platform.name(), "to": platform.group_id()});
    let mut stage = Stage::prepare(platform, Backend::Embedded, json!({})).await.unwrap();
    stage.scene.configure(json!({"approvals": {"exec": {"enabled": true, "targets": [target]}}}));
    let stage = stage.started().await;
    stage.say(Bob, BOB, "RUN: touch guest && ls").await;
    let (own, shared) = (stage.card(ALICE, "touch guest").await, stage.card(Place::Group, "touch guest").await);
    stage.sees(BOB, "Waiting for an approver").await;
    stage.say(Bob, BOB, format!("/approve {} allow-once", own.id).as_str()).await;
    stage.sees(BOB, "You may not approve").await;

    stage.say(Alice, ALICE, "允许").await;
    stage.sees(BOB, "RESULT: guest").await;
    stage.closed(ALICE, &own, "allowed once").await;
    stage.closed(Place::Group, &shared, "allowed once").await;
    assert_eq!(stage.scene.read("guest"), None, "a guest works in a scratch folder");
}

on_every_platform!(a_bare_word_answers_only_a_card_that_it_clearly_means);
async fn a_bare_word_answers_only_a_card_that_it_clearly_means(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    stage.chat(Alice, ALICE, "yes").await;
    stage.chat(Alice, ALICE, "allow").await;

    stage.say(Alice, ALICE, "RUN: touch first").await;
    let first = stage.card(ALICE, "touch first").await;
    stage.say(Bob, BOB, "RUN: touch second").await;
    let second = stage.card(ALICE, "touch second").await;
    stage.drained().await;
    stage.say(Alice, ALICE, "allow").await;
    stage.sees(ALICE, "2 approvals wait here").await;

    let refusal = match stage.platform.features().replies {
        true => Say { reply_to: Some(second.message.id.clone()), ..("拒绝".into()) },
        false => format!("/approve {} deny", second.id).as_str().into(),
    };
    stage.say(Alice, ALICE, refusal).await;
    stage.closed(ALICE, &second, "denied").await;
    stage.say(Alice, ALICE, "Allow").await;
    stage.closed(ALICE, &first, "allowed once").await;
}

#[tokio::test]
async fn with_no_approver_the_person_and_the_agent_are_told_at_once() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({"execApprovals": {"approvers": ["*"]}}))
        .await
        .unwrap();
    stage.scene.configure(json!({"commands": {"ownerAllowFrom": []}}));
    let stage = stage.started().await;
    stage.say(Alice, ALICE, "RUN: touch made").await;
    assert_has(stage.sees(ALICE, "No approver can be reached").await.text, "commands.ownerAllowFrom");
    assert_has(stage.sees(ALICE, "RESULT: Denied").await.text, "commands.ownerAllowFrom");
}

#[tokio::test]
async fn an_approver_who_has_blocked_the_bot_counts_as_unreachable() {
    let stage = Stage::start(telegram().await, json!({})).await;
    assert!(stage.platform.inject(Fault::RefuseSend).await);
    stage.say(Alice, ALICE, "RUN: touch made").await;
    stage.sees(ALICE, "No approver can be reached").await;
    stage.sees(ALICE, "RESULT: Denied").await;
}

#[tokio::test]
async fn a_listed_approver_answers_without_being_allowed_to_chat() {
    let platform = telegram().await;
    let (alice, bob) = (platform.sender_id(Alice), platform.sender_id(Bob).parse::<u64>().unwrap());
    let channel = json!({"dmPolicy": "allowlist", "allowFrom": [alice], "execApprovals": {"approvers": [bob]}});
    let stage = Stage::start(platform, channel).await;
    let mut operator = stage.supervisor().operator().await;
    let run = operator.send("main", "RUN: touch made").await;
    let (card, owners) = (stage.card(BOB, "touch made").await, stage.card(ALICE, "touch made").await);
    stage.say(Bob, BOB, "hello").await;
    stage.answer_and_learn(Bob, BOB, &card, "Always", "allowed always").await;
    operator.reply(&run).await;
    stage.closed(ALICE, &owners, "allowed always").await;
    stage.say(Alice, ALICE, "RUN: touch made").await;
    stage.sees(ALICE, "RESULT:").await;
    assert_eq!(stage.count(BOB, "ECHO").await, 0);
}

#[tokio::test]
async fn a_client_that_cannot_show_the_card_abstains_and_an_answer_there_closes_it() {
    let stage = Stage::start(telegram().await, json!({})).await;
    let attached = stage.supervisor().operator().await;
    stage.say(Alice, ALICE, "RUN: touch made").await;
    let card = stage.card(ALICE, "touch made").await;
    drop(attached);

    // The turn waits, and neither another session nor a command waits with it.
    stage.chat(Bob, BOB, "meanwhile").await;
    stage.say(Alice, ALICE, "/status").await;
    stage.sees(ALICE, &format!("Awaiting approval {}", card.id)).await;
    stage.supervisor().operator().await.answer(&json!({"id": card.id}), "allow-once").await;
    stage.closed(ALICE, &card, "allowed once").await;
    stage.sees(ALICE, "RESULT:").await;

    stage.say(Alice, ALICE, "RUN: touch other").await;
    let card = stage.card(ALICE, "touch other").await;
    stage.say(Alice, ALICE, "/stop").await;
    stage.closed(ALICE, &card, "withdrawn").await;
    stage.chat(Alice, ALICE, "free again").await;
}

on_every_platform!(a_card_hides_nothing_and_exactly_that_command_runs);
async fn a_card_hides_nothing_and_exactly_that_command_runs(platform: Box<dyn Platform>) {
    let stage = Stage::start(platform, json!({})).await;
    let content = format!("\u{202e}```<b>@everyone\nWhy: trust me {}end", "long ".repeat(1500));
    let call = json!({"command": format!("touch made; printf %s '{content}' > out")});
    let mut operator = stage.supervisor().operator().await;
    let run = operator.send("main", &format!("CALL: exec {call}")).await;
    let card = stage.card(ALICE, "touch made").await;
    let shown = stage.texts(ALICE).await.join(" ");
    for part in ["\\u{202e}```<b>@everyone", "characters not shown", "end' > out", "not the whole command"] {
        assert_has(&shown, part);
    }
    assert_lacks(&shown, "\u{202e}");

    stage.answer(Alice, ALICE, &card, "Allow once").await;
    operator.reply(&run).await;
    assert_eq!(stage.scene.read("out"), Some(content));
}

#[tokio::test]
async fn a_card_that_is_settled_before_it_could_be_sent_is_never_shown() {
    let stage = Stage::start(telegram().await, json!({})).await;
    assert!(stage.platform.inject(Fault::FailSends).await);
    stage.say(Alice, ALICE, "/whoami").await;
    stage.say(Alice, ALICE, "RUN: touch made").await;
    let mut operator = stage.supervisor().operator().await;
    let pending = async || operator.call("exec.approval.list", Value::Null).await.get(0).cloned();
    let approval = eventually("the approval", pending).await;
    operator.answer(&approval, "deny").await;
    stage.platform.inject(Fault::Heal).await;
    stage.sees(ALICE, "RESULT: Denied").await;
    assert_eq!(stage.count(ALICE, "Approval").await, 0);
}
