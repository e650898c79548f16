//! A turn with an approval and a command, again and again, with one mishap at each of its commits in turn.

use std::io::Write;

use openclaw_tests::Ran;
use serde_json::json;
use tokio::process::Command;

use crate::checker::acquit;
use crate::evidence::Evidence;
use crate::work::{Answer, Kind};
use crate::world::World;

/// The message, the turn's start, the question, its ruling, the permit and the outcome.
const FEWEST_COMMITS: usize = 6;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mishap {
    /// The supervisor dies just before the commit, and in the next turn just after it.
    Kill,
    /// The commit finds no room.
    FullDisk,
}

async fn at_each_commit(kind: Kind, mishap: Mishap) {
    let mut world = World::new(json!({})).await;
    world.has_node = kind == Kind::NodeCommand;
    let (library, countdown) = (world.scene.root.join("crash_points.so"), world.scene.root.join("countdown"));
    let source = world.scene.write("crash_points.c", include_str!("crash_points.c"));
    Ran::of(Command::new("cc").args(["-shared", "-fPIC", "-Wall", "-o"]).args([&library, &source])).await.ok();
    world.supervisor.preload(library, countdown.clone(), &format!("{mishap:?}"));

    let mut points = 0;
    let survivor = loop {
        // A node that keeps losing its link dials ever more slowly.
        if world.node.kill() {
            world.expect("the node", async |world| world.node.is_up()).await;
        }
        world.come_to_rest().await.unwrap();
        let draft = world.scene.write("draft", vec![0; points + 1]);
        std::fs::rename(draft, &countdown).unwrap();
        world.people.look_at_chat().await;
        let name = world.people.ask(kind, Answer::Allow).await.expect("the work before has ended");
        world.come_to_rest().await.unwrap_or_else(|unrest| panic!("at moment {}: {unrest}", points + 1));
        if std::fs::remove_file(&countdown).is_ok() {
            break name;
        }
        points += 1;
    };

    let evidence = Evidence::gather(&mut world).await;
    let ran = evidence.marks.len();
    let run = format!("{kind:?} with {mishap:?}");
    let _ = writeln!(std::io::stderr(), "{run}: {points} points; {ran} of {} commands ran", points + 1);
    acquit(&world, &evidence, &format!("{run}, where work N met it at moment N + 1"));
    let commits = if mishap == Mishap::Kill { points / 2 } else { points };
    assert!(commits >= FEWEST_COMMITS, "the library saw only {commits} commits");
    assert!(evidence.marks.contains_key(&survivor), "the turn without a mishap ran no command");
    assert!(mishap != Mishap::Kill || ran > points / 2, "most turns should go on to their command after one crash");
    assert_eq!(evidence.unconfirmed_sends, 0, "one mishap excuses no reply");
}

#[tokio::test]
async fn a_kill_in_a_chat() {
    at_each_commit(Kind::ChatCommand, Mishap::Kill).await;
}

#[tokio::test]
async fn a_full_disk_for_a_subagent_and_its_parent() {
    at_each_commit(Kind::Subagent, Mishap::FullDisk).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_kill_with_a_command_on_a_node() {
    at_each_commit(Kind::NodeCommand, Mishap::Kill).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_kill_with_an_agent_process() {
    at_each_commit(Kind::AgentCommand, Mishap::Kill).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_kill_for_a_subagent_and_its_parent() {
    at_each_commit(Kind::Subagent, Mishap::Kill).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_kill_in_a_job() {
    at_each_commit(Kind::JobTurn, Mishap::Kill).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_full_disk_in_a_chat() {
    at_each_commit(Kind::ChatCommand, Mishap::FullDisk).await;
}

#[tokio::test]
#[ignore = "slow tier"]
async fn a_full_disk_with_a_command_on_a_node() {
    at_each_commit(Kind::NodeCommand, Mishap::FullDisk).await;
}
