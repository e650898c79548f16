//! Approved senders, and conversations that go on in the chat where they were held.

use openclaw_tests::platforms::slack::Slack;
use openclaw_tests::platforms::{Place, Platform, User};
use openclaw_tests::stage::{ALICE, BOB, Stage, telegram};
use openclaw_tests::{Backend, assert_has, assert_lacks};
use serde_json::{Value, json};

use crate::fixture::{agent, person};
use crate::{detail, import, names, sent_with};

/// A transcript of one exchange for each key.
fn write_sessions(stage: &Stage, sessions: &[(String, &str)]) {
    let mut index = json!({});
    for (at, (key, said)) in sessions.iter().enumerate() {
        index[key.to_lowercase()] = json!({"sessionId": at});
        let lines = format!("{}\n{}\n", person(said), agent("Noted."));
        stage.scene.write(format!("home/.openclaw/agents/main/sessions/{at}.jsonl"), lines);
    }
    stage.scene.write("home/.openclaw/agents/main/sessions/sessions.json", index.to_string());
}

#[tokio::test]
async fn an_approved_sender_goes_on_and_an_owner_is_never_guessed() {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({"allowFrom": null})).await.unwrap();
    let owners = stage.scene.config["commands"].clone();
    stage.scene.configure(json!({"commands": null, "session": {"dmScope": "per-channel-peer"}}));
    stage.scene.write("home/.openclaw/openclaw.json", stage.scene.config.to_string());
    let [alice, bob] = [User::Alice, User::Bob].map(|user| stage.platform.sender_id(user));
    let approved = json!({"version": 1, "allowFrom": [bob.parse::<Value>().unwrap(), "*"]});
    stage.scene.write("home/.openclaw/credentials/telegram-default-allowFrom.json", approved.to_string());
    let key = |id| format!("agent:main:telegram:direct:{id}");
    write_sessions(&stage, &[(key(&alice), "my bike is green"), (key(&bob), "my boat is red")]);

    let report = import(&stage.scene).await;
    assert_eq!(names(&report, "imported", "sender"), [format!("{bob} on telegram/default")]);
    assert_has(detail(&report, "attention", "commands.ownerAllowFrom"), "telegram:YOUR_ID");
    stage.scene.configure(json!({"commands": owners}));
    assert_eq!(names(&import(&stage.scene).await, "imported", "session"), [key(&alice)]);

    let stage = stage.started().await;
    for (user, place, own, others) in
        [(User::Alice, ALICE, "is green", "is red"), (User::Bob, BOB, "is red", "is green")]
    {
        let text = format!("{user:?} is back");
        stage.chat(user, place, &text).await;
        let sent = sent_with(&stage.scene, &text).await;
        assert_has(&sent, own);
        assert_lacks(&sent, others);
    }
}

#[tokio::test]
async fn a_room_goes_on_though_its_key_has_lost_the_capitals_of_its_id() {
    let stage = Stage::prepare(Box::new(Slack::start().await), Backend::Embedded, json!({})).await.unwrap();
    write_sessions(&stage, &[(format!("agent:main:slack:channel:{}", stage.platform.group_id()), "we ship on Friday")]);
    import(&stage.scene).await;
    let stage = stage.started().await;
    stage.chat(User::Bob, Place::Group, "when was it?").await;
    assert_has(sent_with(&stage.scene, "when was it?").await, "we ship on Friday");
}
