//! The example of the manual: a whole conversation, and what its faults cannot do.

use std::fs;
use std::path::PathBuf;

use openclaw_tests::platforms::User;
use openclaw_tests::stage::{ALICE, Stage, telegram};
use openclaw_tests::{Backend, Scene, assert_has, assert_lacks, eventually, processes};
use serde_json::{Value, json};

use crate::{EXAMPLE, MANIFEST, PIN, add, entry, listed, noted, notes_file};

/// Ann's end of the chat.
struct Pager(PathBuf);

impl Pager {
    async fn set_up(scene: &mut Scene, source: &str) -> Self {
        scene.cli(&["plugins", "install", source]).await.ok();
        let mut owners = scene.config["commands"]["ownerAllowFrom"].as_array().cloned().unwrap_or_default();
        owners.push(json!("pager:ann"));
        scene.configure(json!({
            "plugins": {"entries": {"pager": {"enabled": true}}},
            "channels": {"pager": {"folder": "~/pager", "allowFrom": ["ann"], "pingSeconds": 2}},
            "commands": {"ownerAllowFrom": owners},
            "messages": {"queue": {"mode": "followup"}},
        }));
        fs::create_dir_all(scene.home.join("pager/ann/in")).unwrap();
        Self(scene.home.join("pager"))
    }

    /// The example's own code and manifest, started through `faulty.py`.
    async fn faulty(scene: &mut Scene) -> Self {
        let read = |name| fs::read_to_string(format!("{EXAMPLE}/{name}")).unwrap();
        scene.write("faulty/pager.py", read("pager.py"));
        scene.write("faulty/faulty.py", include_str!("faulty.py"));
        let manifest = scene.write(format!("faulty/{MANIFEST}"), read(MANIFEST).replace("./pager.py", "./faulty.py"));
        Self::set_up(scene, manifest.parent().unwrap().to_str().unwrap()).await
    }

    fn put(&self, name: &str, text: &str) {
        fs::write(self.0.join("draft"), text).unwrap();
        fs::rename(self.0.join("draft"), self.0.join(name)).unwrap();
    }

    fn say(&self, text: &str) {
        self.put(&format!("ann/in/{}.txt", uuid::Uuid::new_v4()), text);
    }

    fn replies(&self, part: &str) -> Vec<String> {
        let files = fs::read_dir(self.0.join("ann/out")).into_iter().flatten().flatten().map(|file| file.path());
        let texts = files.filter(|file| file.extension().is_some()).filter_map(|file| fs::read_to_string(file).ok());
        texts.filter(|text| text.contains(part)).collect()
    }

    async fn sees(&self, part: &str) -> String {
        eventually(part, async || self.replies(part).pop()).await
    }

    async fn approve(&self, subject: &str, decision: &str) {
        let is_card = |text: &String| text.contains("/approve ");
        let card = eventually("a card", async || self.replies(subject).into_iter().find(is_card)).await;
        let id = card.split_once("/approve ").unwrap().1.split(' ').next().unwrap();
        self.say(&format!("/approve {id} {decision}"));
    }
}

#[tokio::test]
async fn it_carries_a_conversation_with_approvals() {
    let mut scene = Scene::new(json!({})).await;
    let pager = Pager::set_up(&mut scene, EXAMPLE).await;
    let supervisor = scene.start().await;
    pager.say("\u{feff}héllo\r\n");
    pager.sees("ECHO: héllo").await;

    pager.say("RUN: touch refused");
    pager.approve("touch refused", "deny").await;
    pager.sees("RESULT:").await;
    pager.say("RUN: touch made && echo well-$((1 + 1))");
    pager.approve("touch made", "allow-once").await;
    pager.sees("well-2").await;
    assert_eq!((scene.read("made"), scene.read("refused")), (Some(String::new()), None));

    pager.say(r#"CALL: plugin_pager_count_words {"text": "one two three"}"#);
    pager.approve("one two three", "allow-once").await;
    scene.model.hears("3 words").await;
    assert_eq!(listed(&scene, "pager").await["state"], "running");

    let tree = processes::descendants(supervisor.id);
    assert!(tree.iter().any(|process| process.command.contains("pager.py")));
    supervisor.kill().await;
    processes::wait_until_gone(&tree).await;
}

/// The fault strikes around the handing over of a message, and around the sending of its reply.
async fn loses_nothing_and_disturbs_nobody(fault: &str, cause: &str) {
    let mut stage = Stage::prepare(telegram().await, Backend::Embedded, json!({})).await.unwrap();
    let pager = Pager::faulty(&mut stage.scene).await;
    let stage = stage.started().await;
    let moments = ["before-deliver", "after-deliver", "before-send", "after-send"];
    for moment in moments {
        let starts = || stage.scene.log().matches("pager/default is connected").count();
        eventually("the channel", async || (starts() > 0).then_some(())).await;
        let before = starts();
        pager.put(moment, fault);
        pager.say(moment);
        eventually("the fault", async || (!pager.0.join(moment).exists()).then_some(())).await;
        stage.chat(User::Alice, ALICE, &format!("still there at {moment}")).await;
        eventually("the restart", async || (starts() > before).then_some(())).await;
        pager.sees(&format!("ECHO: {moment}")).await;
        let mut operator = stage.supervisor().operator().await;
        let is_drained = async || {
            let status = operator.call("channels.status", Value::Null).await;
            status["accounts"].as_array()?.iter().all(|account| account["queued"] == 0).then_some(())
        };
        eventually("the outbox to empty", is_drained).await;
    }

    let mut operator = stage.supervisor().operator().await;
    let said = operator.history("main", "user").await;
    for moment in moments {
        assert_eq!(pager.replies(moment).len(), 1, "replies to {moment}");
        let turns = said.iter().filter(|text| text.lines().last() == Some(moment)).count();
        assert_eq!(turns, 1, "turns for {moment} in {said:?}");
    }
    assert_has(stage.scene.log(), cause);
    assert_eq!(stage.health("Telegram's health", |_| true).await["restarts"], 0);
}

#[tokio::test]
async fn killing_it_loses_nothing() {
    loses_nothing_and_disturbs_nobody("kill", "the plugin ended").await;
}

#[tokio::test]
async fn its_hanging_loses_nothing() {
    loses_nothing_and_disturbs_nobody("hang", "stale").await;
}

#[tokio::test]
async fn its_garbage_loses_nothing() {
    loses_nothing_and_disturbs_nobody("garbage", "cannot read a line").await;
}

#[tokio::test]
async fn it_cannot_read_the_secret_of_another_plugin() {
    let mut scene = Scene::new(json!({})).await;
    add(&mut scene, json!({"hooks": ["gateway:startup"], "env": {"COPY": PIN}})).await;
    let pager = Pager::faulty(&mut scene).await;
    scene.env.push(("OTHERS_PIN".into(), PIN.into()));
    scene.configure(entry(json!({"config": {"pin": "${OTHERS_PIN}", "copy": PIN}})));
    let supervisor = scene.start().await;
    noted(&scene, PIN).await;

    let tree = processes::descendants(supervisor.id);
    let other = tree.iter().rfind(|process| process.command.contains("run.py")).unwrap().id;
    let mut closed =
        vec![scene.config_file(), notes_file(&scene), scene.state.join("extensions/everything").join(MANIFEST)];
    if cfg!(target_os = "linux") {
        closed.extend([other, supervisor.id].map(|id| PathBuf::from(format!("/proc/{id}/environ"))));
    }
    for file in &closed[..3] {
        assert_has(fs::read_to_string(file).unwrap(), PIN);
    }
    let own = scene.state.join("extensions/pager").join(MANIFEST);
    pager.put("probes", &closed.iter().chain([&own]).map(|file| format!("{}\n", file.display())).collect::<String>());
    pager.say("look");
    pager.sees("ECHO: look").await;

    let seen = fs::read_to_string(pager.0.join("seen")).unwrap();
    assert_lacks(&seen, PIN);
    assert_has(&seen, &format!("READ {}", own.display()));
    closed[..3].iter().for_each(|file| assert_has(&seen, &format!("CLOSED {}", file.display())));
}

#[tokio::test]
async fn its_channel_follows_the_switch_and_a_new_installation() {
    let mut scene = Scene::new(json!({})).await;
    let pager = Pager::set_up(&mut scene, EXAMPLE).await;
    let supervisor = scene.start().await;
    pager.say("one");
    pager.sees("ECHO: one").await;
    let running = || {
        let mut tree = processes::descendants(supervisor.id);
        tree.retain(|process| process.command.contains("pager.py"));
        assert!(!tree.is_empty());
        tree
    };

    let old = running();
    scene.cli(&["plugins", "install", "--force", EXAMPLE]).await.ok();
    processes::wait_until_gone(&old).await;
    pager.say("two");
    pager.sees("ECHO: two").await;

    let old = running();
    scene.cli(&["plugins", "disable", "pager"]).await.ok();
    processes::wait_until_gone(&old).await;
    assert_has(scene.cli(&["config", "check"]).await.stderr, "stays off with its plugin: it is disabled");
    pager.say("three");
    scene.cli(&["plugins", "enable", "pager"]).await.ok();
    pager.sees("ECHO: three").await;
}
