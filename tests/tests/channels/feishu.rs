//! What is particular to Feishu, against its fake and frames that its SDK wrote.

use std::path::Path;

use openclaw_channels::{ADAPTERS, Action, Chat, ChatKind, Outgoing, Text, config};
use openclaw_tests::platforms::feishu::{Feishu, fields};
use openclaw_tests::platforms::{Place, Platform, SDK, Say, User::Alice};
use serde_json::{Value, json};

use crate::bare::Bare;
use crate::stage::ALICE;

fn bytes(vector: &Value) -> Vec<u8> {
    hex::decode(vector.as_str().unwrap()).unwrap()
}

#[tokio::test]
async fn an_event_in_parts_is_joined_and_acknowledged_as_the_sdk_does_it() {
    let feishu = Feishu::start().await;
    let bot = Bare::started(&feishu, json!({})).await;
    let parts = &SDK["feishu"]["parts"];
    let cut_short = bytes(&parts[0])[..40].to_vec();
    let ours = feishu.exchange("vector", vec![cut_short, bytes(&parts[0]), bytes(&parts[1])]).await;
    assert_eq!(bot.message().await.text, "你好".repeat(100));

    let untimed = |frame: &[u8]| {
        let is_time = |value: &[u8]| value.starts_with(b"\n\x06biz_rt");
        fields(frame).into_iter().map(|(tag, value)| (tag, (!is_time(&value)).then_some(value))).collect::<Vec<_>>()
    };
    assert_eq!(untimed(&ours), untimed(&bytes(&SDK["feishu"]["acknowledgement"])));
}

#[tokio::test]
async fn a_reply_to_a_recalled_message_is_sent_all_the_same_and_pings_nobody() {
    let feishu = Feishu::start().await;
    let bot = Bare::started(&feishu, json!({})).await;
    let chat = Chat { kind: ChatKind::Group, id: feishu.group_id(), thread: None };
    let text = Text { plain: "all".into(), formatted: Some("<at id=all></at> <atomic>".into()) };
    let outgoing = Outgoing { chat, text, reply_to: Some("om_gone".into()), key: "a".into(), buttons: Vec::new() };
    bot.perform(Action::Send(outgoing)).await.unwrap();
    assert_eq!((feishu.shown(Place::Group).await.len(), feishu.violations()), (1, Vec::new()));
    assert!(feishu.shown(Place::Group).await[0].source.ends_with("<atomic>"));
}

#[tokio::test]
async fn a_quote_of_the_bots_card_has_its_words() {
    let feishu = Feishu::start().await;
    let bot = Bare::started(&feishu, json!({})).await;
    let chat = bot.open_direct(&feishu.sender_id(Alice)).await.unwrap();
    for (key, formatted) in [("a", None), ("b", Some("the plan".into()))] {
        let text = Text { plain: "the plan".into(), formatted };
        let outgoing = Outgoing { chat: chat.clone(), text, key: key.into(), ..Outgoing::default() };
        bot.perform(Action::Send(outgoing)).await.unwrap();
        let reply_to = feishu.shown(ALICE).await.pop().map(|card| card.id);
        feishu.say(Alice, ALICE, Say { reply_to, .."why?".into() }).await;
        assert_eq!(bot.message().await.quote.unwrap().text, "[Card]\nthe plan");
    }
}

#[test]
fn group_allow_from_lists_groups_here_and_on_wecom() {
    let admitted = |name: &str, mut keys: Value| {
        let login = json!({"appId": "cli_1", "appSecret": "dummy", "botId": "aib", "secret": "dummy"});
        openclaw_tests::merge(&mut keys, login);
        let settings =
            config::load(&json!({name: keys}), ADAPTERS, Path::new("/state")).unwrap().accounts.remove(0).settings;
        let admits = |id: &&str| settings.groups.rule(&Chat { id: (*id).into(), ..Chat::default() }, None).is_some();
        let groups: Vec<_> = ["oc_1", "oc_2", "oc_3"].into_iter().filter(admits).collect();
        (groups, settings.group_allow_from.clone().map(|senders| senders.0))
    };
    let listed = json!({"groupAllowFrom": ["oc_1"], "groups": {"oc_2": {}, "*": {"requireMention": false}}});
    assert_eq!(admitted("feishu", listed.clone()), (vec!["oc_1", "oc_2"], None));
    assert_eq!(admitted("wecom", listed), (vec!["oc_1"], None));
    let anywhere = json!({"groupAllowFrom": ["*"], "groupSenderAllowFrom": ["ou_1"]});
    assert_eq!(admitted("feishu", anywhere), (vec!["oc_1", "oc_2", "oc_3"], Some(vec!["ou_1".to_owned()])));
}
