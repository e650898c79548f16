//! What is particular to Google Chat, against its fake.

use openclaw_channels::{Action, ChatKind};
use openclaw_tests::platforms::googlechat::{GoogleChat, Mode, PRINCIPAL, PROJECT};
use openclaw_tests::platforms::{Place, Platform, User::Alice};
use openclaw_tests::{Backend, assert_has};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage, mention};
use crate::webhooks::outcome;

#[tokio::test]
async fn each_kind_of_app_refuses_forgeries_and_takes_a_press_in_a_thread() {
    let by_number = json!({"audienceType": "project-number", "audience": PROJECT});
    for (mode, keys) in [(Mode::AddOn, json!({"appPrincipal": PRINCIPAL})), (Mode::ProjectNumber, by_number)] {
        let chat = GoogleChat::start().await;
        chat.set_mode(mode);
        let stage = Stage::start(Box::new(chat), keys).await;
        for (flaw, forgery) in stage.platform.intercept(Alice, ALICE, "forged".into()).unwrap().forgeries {
            assert_eq!(outcome(&forgery).await, (401, false), "{flaw}");
        }
        stage.say(Alice, Place::Thread, mention("RUN: touch made")).await;
        let card = stage.card(Place::Thread, "touch made").await;
        stage.answer_and_learn(Alice, Place::Thread, &card, "Deny", "denied").await;
        stage.closed(Place::Thread, &card, "denied").await;
        assert_eq!(stage.texts(Place::Group).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_chat_of_two_people_is_a_group_and_nobody_is_pinged() {
    let chat = GoogleChat::start().await;
    let bot = Bare::started(&chat, json!({})).await;
    let message = json!({
        "name": "spaces/AAAAgroup/messages/1", "text": "/new now", "argumentText": " now", "slashCommand": {"commandId": "1"},
        "attachment": [{"contentName": "Plan", "source": "DRIVE_FILE", "driveDataRef": {"driveFileId": "1"}}],
    });
    let space = json!({"name": chat.group_id(), "spaceType": "DIRECT_MESSAGE"});
    chat.deliver(
        json!({"type": "MESSAGE", "space": space, "user": {"name": chat.sender_id(Alice)}, "message": message}),
    );
    let mut heard = bot.message().await;
    assert_eq!((heard.chat.kind, &*heard.text), (ChatKind::Group, "/new now"));
    let download = Action::Download { attachment: heard.attachments.remove(0), limit: 100 };
    assert_has(bot.perform(download).await.unwrap_err().message, "Google Drive");

    bot.send(&heard.chat, "hello <users/all>", "a").await.unwrap();
    assert_eq!((&*chat.shown(Place::Group).await[0].text, chat.violations()), ("hello <users/all>", vec![]));
}

#[tokio::test]
async fn the_key_file_is_read_as_saved_and_kept_from_agents() {
    let chat = GoogleChat::start().await;
    let key = format!("\u{feff}{:#}", chat.config()["serviceAccount"]).replace('\n', "\r\n");
    let keys = json!({"serviceAccount": null, "serviceAccountFile": "~/keys/chat.json"});
    let stage = Stage::prepare(Box::new(chat), Backend::Embedded, keys).await.unwrap();
    let file = stage.scene.write("home/keys/chat.json", "{}");
    assert_has(
        stage.scene.cli(&["config", "check"]).await.failure(),
        "serviceAccountFile: expected a service account's",
    );
    stage.scene.write(&file, key);
    let mut stage = stage.started().await;
    stage.chat(Alice, ALICE, "connected").await;

    stage.scene.configure(json!({"agents": {"defaults": {"sandbox": {"read": ["~/keys"]}}}}));
    let ran = stage.scene.cli(&["sandbox", "run", "--", "cat", file.to_str().unwrap()]).await;
    assert!(ran.code != Some(0) && !ran.stdout.contains("PRIVATE KEY"), "{:?}", ran.code);
}
