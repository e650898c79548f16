//! What is particular to Microsoft Teams, against its fake.

use openclaw_channels::{Action, ChatKind, ErrorKind};
use openclaw_tests::platforms::msteams::{BOT, CHANNEL, TEAM, Teams};
use openclaw_tests::platforms::{Place, Platform, User::Alice};
use openclaw_tests::{assert_has, assert_lacks};
use serde_json::json;

use crate::bare::Bare;
use crate::stage::{ALICE, Stage, mention};

#[tokio::test]
async fn a_channels_thread_an_older_quote_and_a_forward_are_understood() {
    let teams = Teams::start().await;
    let bot = Bare::started(&teams, json!({})).await;
    teams.say(Alice, Place::Thread, mention("ask&nbsp;<at>Bob</at>")).await;
    let heard = bot.message().await;
    assert_eq!((&*heard.text, heard.mentioned, heard.guild.as_deref()), ("ask @Bob", true, Some(TEAM)));
    assert_eq!(
        (heard.chat.kind, &*heard.chat.id, heard.chat.thread.as_deref()),
        (ChatKind::Channel, CHANNEL, Some("77"))
    );

    let with_html =
        |html: String| json!({"text": "allow", "attachments": [{"contentType": "text/html", "content": html}]});
    let reply = format!(
        r#"<blockquote itemtype="http://schema.skype.com/Reply" itemid="5"><strong itemid="{BOT}"></blockquote>"#
    );
    teams.deliver_changed(ALICE, with_html(reply));
    let heard = bot.message().await;
    assert_eq!((heard.quote.map(|it| (it.id, it.from_self)), heard.attachments), (Some(("5".into(), true)), vec![]));
    teams.deliver_changed(ALICE, with_html(r#"<blockquote itemtype="http://schema.skype.com/Forward">"#.into()));
    assert_eq!(bot.message().await.text, "[Forwarded message]\nallow");
}

#[tokio::test]
async fn a_file_is_fetched_only_from_microsoft() {
    let (teams, elsewhere) = (Teams::start().await, Teams::start().await);
    let bot = Bare::started(&teams, json!({})).await;
    let url = format!("{}/v3/attachments/1/views/original", elsewhere.config()["apiRoot"].as_str().unwrap());
    teams.deliver_changed(ALICE, json!({"attachments": [{"contentType": "image/*", "contentUrl": url}]}));
    let attachment = bot.message().await.attachments.remove(0);
    let error = bot.perform(Action::Download { attachment, limit: 100 }).await.unwrap_err();
    assert_eq!((error.kind, elsewhere.violations()), (ErrorKind::Permanent, vec![]));
    assert_has(error.message, "not on a server of Microsoft's");
}

#[tokio::test]
async fn openclaws_keys_load_and_a_teams_list_shuts_out_other_channels() {
    let teams = Teams::start().await;
    let webhook = json!({"port": teams.config()["webhookPort"], "path": "/api/messages"});
    let channels = json!({CHANNEL: null, "19:other@thread.tacv2": {}});
    let keys =
        json!({"webhookPort": null, "webhookUrl": null, "webhook": webhook, "teams": {TEAM: {"channels": channels}}});
    let stage = Stage::start(Box::new(teams), keys).await;
    stage.say(Alice, Place::Thread, mention("not listed")).await;
    stage.chat(Alice, Place::Group, "listed").await;
    assert_lacks(json!(stage.scene.model.requests().await), "not listed");
    assert_lacks(stage.scene.log(), "not supported");
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let teams = Teams::start().await;
    for (extra, cause) in [
        (json!({"tenantId": "example.onmicrosoft.com"}), "tenantId: expected the GUID"),
        (json!({"appPassword": "dummy-wrong"}), "check appId, tenantId and appPassword"),
        (json!({"authType": "federated"}), "authType: only"),
        (json!({"cloud": "USGov"}), "cloud: only"),
    ] {
        let error = Bare::new(&teams, extra).start().await.unwrap_err().message;
        assert!(error.contains(cause) && !error.contains("dummy"), "{error}");
    }
}

#[tokio::test]
async fn a_large_picture_goes_as_a_link() {
    let teams = Teams::start().await;
    let bot = Bare::started(&teams, json!({})).await;
    let chat = bot.open_direct(&teams.sender_id(Alice)).await.unwrap();
    for (size, shown) in [(1 << 20, "contentUrl"), ((1 << 20) + 1, "<a href=")] {
        bot.upload(&chat, "a.png", "image/png", &vec![1; size]).await.unwrap();
        assert_has(teams.shown(ALICE).await.pop().unwrap().source, shown);
    }
}
