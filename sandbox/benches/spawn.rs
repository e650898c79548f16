//! What a keeper and confinement add to running `true`, from the call until its end is known.

use std::error::Error;
use std::time::{Duration, Instant};

use openclaw_sandbox::{Confinement, Exit, Launch, Network, Profile, keeper, prepare_daemon, probe, spawn};

const ROUNDS: usize = 300;
const BUDGET: Duration = Duration::from_millis(5);
const TRUE: &str = "/usr/bin/true";

fn main() -> Result<(), Box<dyn Error>> {
    keeper::enter();
    prepare_daemon()?;
    println!("{}", probe().summary);
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(compare())
}

async fn compare() -> Result<(), Box<dyn Error>> {
    let (state, exit) = (tempfile::tempdir()?, Exit::open()?);
    let write = ["workspace", "home", "tmp"].map(|name| state.path().join(name));
    write.iter().try_for_each(std::fs::create_dir)?;
    let network = Network::Proxied { door: exit.door(), publish: vec![] };
    let full = Profile { write: write.to_vec(), protected: vec![state.path().into()], network, ..Profile::default() };
    let mut port_only = full.clone();
    port_only.ceiling.namespaces = false;

    let mut cases = [
        ("bare spawn", None, vec![]),
        ("keeper, unconfined", Some(Confinement::Unconfined), vec![]),
        ("confined, no namespaces", Some(Confinement::Confined(port_only)), vec![]),
        ("confined", Some(Confinement::Confined(full)), vec![]),
    ];
    // Taking turns, so that other load on the machine falls on all alike.
    for _ in 0..ROUNDS {
        for (_, confinement, times) in &mut cases {
            let start = Instant::now();
            let status = match confinement.clone() {
                Some(confinement) => spawn(Launch::new(TRUE, &write[0], confinement)).await?.wait().await.status,
                None => tokio::process::Command::new(TRUE).env_clear().status().await?,
            };
            times.push(start.elapsed());
            assert!(status.success());
            // The kernel takes namespaces apart in the background, which would be charged to the next case.
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    cases.iter_mut().for_each(|(_, _, times)| times.sort());
    let bare = cases[0].2[ROUNDS / 2];
    for (name, _, times) in &cases {
        let (fastest, median, slow) = (times[0], times[ROUNDS / 2], times[ROUNDS * 9 / 10]);
        println!(
            "{name:24} fastest {fastest:>8.2?}  median {median:>8.2?}  p90 {slow:>8.2?}  added {:>8.2?}",
            median.saturating_sub(bare)
        );
    }
    let added = cases[3].2[ROUNDS / 2].saturating_sub(bare);
    println!(
        "Confinement adds {added:.2?}: {} the budget of {BUDGET:?}.",
        if added <= BUDGET { "within" } else { "OVER" }
    );
    Ok(())
}
