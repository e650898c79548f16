//! The checker can fail: each test breaks a promise behind the supervisor's back, and expects just that verdict.

use std::collections::BTreeSet;
use std::fs::File;
use std::time::Duration;

use serde_json::json;

use crate::checker::Breach::{self, *};
use crate::checker::{gaps, judge};
use crate::evidence::{Evidence, database};
use crate::link::State;
use crate::work::{Answer, Kind, STRAGGLER};
use crate::world::World;

async fn world() -> World {
    let mut world = World::new(json!({})).await;
    world.come_to_rest().await.unwrap();
    world
}

fn wal(world: &World) -> File {
    File::options().write(true).open(world.scene.state.join("state.db-wal")).unwrap()
}

fn wal_length(world: &World) -> u64 {
    wal(world).metadata().unwrap().len()
}

/// As after a power cut on a disk that only claims to have synced.
fn lose_commits_since(world: &mut World, length: u64) {
    world.supervisor.kill();
    assert!(wal_length(world) > length);
    wal(world).set_len(length).unwrap();
}

async fn finish(world: &mut World, name: &str) {
    world.expect("the outcome", async |world| world.people.notes().announced.contains_key(name)).await;
    world.come_to_rest().await.unwrap();
}

async fn expect_verdict<const N: usize>(world: &mut World, expected: [Breach; N]) -> Evidence {
    let evidence = Evidence::gather(world).await;
    let verdict = judge(&evidence);
    assert_eq!(verdict.iter().map(|(breach, _)| *breach).collect::<BTreeSet<_>>(), expected.into(), "{verdict:#?}");
    evidence
}

#[tokio::test]
async fn commits_that_are_cut_off_show_as_lost_messages_and_a_command_without_a_permit() {
    let mut world = world().await;
    let before = wal_length(&world);
    world.people.ask(Kind::ChatTalk, Answer::Allow).await.unwrap();
    let name = world.people.ask(Kind::Command, Answer::Allow).await.unwrap();
    finish(&mut world, &name).await;
    lose_commits_since(&mut world, before);
    world.come_to_rest().await.unwrap();

    // These two are acknowledged and get no further.
    let before = wal_length(&world);
    world.model_link.set(State::Stalled);
    world.people.ask(Kind::ChatTalk, Answer::Allow).await.unwrap();
    let job = world.people.ask(Kind::JobTurn, Answer::Allow).await.unwrap();
    world.expect("the receipt", async |world| world.people.notes().work[&job].receipt.is_some()).await;
    world.telegram.drained().await;
    lose_commits_since(&mut world, before);
    world.model_link.set(State::Open);

    let evidence = expect_verdict(&mut world, [Lost, RanWithoutPermit]).await;
    assert_eq!(judge(&evidence).iter().filter(|(breach, _)| *breach == Lost).count(), 3);
    let missing = gaps(&evidence.notes, &evidence.marks);
    let is_missing = |what: &str| missing.iter().any(|gap| gap == what);
    assert_eq!(
        ["ChatTalk", "Command", "allow-once", "Subagent", "deny"].map(is_missing),
        [false, false, false, true, true]
    );
}

#[tokio::test]
async fn a_permit_that_is_cut_off_shows_as_a_command_that_ran_twice() {
    let mut world = world().await;
    world.model_link.set(State::Stalled);
    let name = world.people.ask(Kind::Command, Answer::Allow).await.unwrap();
    world.expect("the model's call", async |world| world.model_link.hits() > 0).await;
    let before = wal_length(&world);
    world.model_link.set(State::Open);
    finish(&mut world, &name).await;
    lose_commits_since(&mut world, before);
    // The second turn waits for its approval, so the operator is there to see its outcome.
    world.expect("a second outcome", async |world| world.people.notes().announced[&name].len() == 2).await;
    expect_verdict(&mut world, [RanTwice, RanWithoutPermit, TwoOutcomes]).await;
}

#[tokio::test]
async fn a_forged_ruling_shows_as_a_command_without_leave() {
    let mut world = world().await;
    world.people.ask(Kind::Command, Answer::Silence).await.unwrap();
    world.expect("the question", async |world| world.supervisor.log_from(0).contains(" waits: ")).await;
    world.supervisor.kill();
    database(&world).execute("UPDATE approvals SET ruling = 'allow-once', ruled_by = 'forger'", []).unwrap();
    expect_verdict(&mut world, [RanWithoutLeave]).await;
}

#[tokio::test]
async fn a_result_that_is_handed_over_again_or_never_shows() {
    let mut world = world().await;
    for _ in 0..2 {
        let name = world.people.ask(Kind::Subagent, Answer::Allow).await.unwrap();
        finish(&mut world, &name).await;
    }
    world.supervisor.kill();
    let sql = "UPDATE transcript SET body = replace(body, 'taskResult', 'nothing')
        WHERE id = (SELECT min(id) FROM transcript WHERE body LIKE '%taskResult%');
        INSERT INTO inbox (run_id, session_key, received_at, envelope) SELECT 'again', session_key, received_at, envelope
        FROM inbox WHERE run_id LIKE 'task-result:%' ORDER BY id DESC LIMIT 1";
    database(&world).execute_batch(sql).unwrap();
    expect_verdict(&mut world, [ResultLost, ResultTwice]).await;
}

#[tokio::test]
async fn an_orphan_a_broken_database_and_an_unordered_death_show() {
    let mut world = world().await;
    let name = world.people.ask(Kind::Talk, Answer::Allow).await.unwrap();
    finish(&mut world, &name).await;
    world.supervisor.kill();
    let sql = "PRAGMA foreign_keys = OFF; INSERT INTO outbox_files VALUES (404, x'00');
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, 'updated_at', 'epoch') WHERE name = 'sessions_by_age'";
    database(&world).execute_batch(sql).unwrap();
    let orphan = format!("setsid {STRAGGLER} >/dev/null 2>&1 &");
    assert!(std::process::Command::new("sh").args(["-c", &orphan]).status().unwrap().success());
    let node = nix::unistd::Pid::from_raw(world.node.id().unwrap().cast_signed());
    nix::sys::signal::kill(node, nix::sys::signal::SIGKILL).unwrap();
    world.come_to_rest().await.unwrap();

    world.patience = Duration::from_secs(2);
    let mut evidence = Evidence::gather(&mut world).await;
    // That patience is for the orphan, and may be too little for anything else.
    evidence.unrest = None;
    let breaches: BTreeSet<_> = judge(&evidence).into_iter().map(|(breach, _)| breach).collect();
    assert_eq!(breaches, [ProcessLeft, DatabaseDamaged, Died].into());
    assert!(evidence.processes_left.contains(&STRAGGLER.to_owned()));
    openclaw_tests::assert_has(evidence.damage.concat(), "sessions_by_age");
    openclaw_tests::assert_has(evidence.damage.concat(), "outbox_files refers to a missing row");
}
