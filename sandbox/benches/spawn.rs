//! What a keeper and confinement add to `true`: until it is running, and until its end is known.

use std::error::Error;
use std::path::Path;
use std::time::{Duration, Instant};

use openclaw_sandbox::{Confinement, Exit, Launch, Network, Profile, keeper, prepare_daemon, probe, spawn};

const ROUNDS: usize = 300;
const BUDGET: Duration = Duration::from_millis(5);
/// Within 15 s of another start there is a keeper waiting. This case has none.
const COLD: &str = "confined, after a pause";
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
        ("confined", Some(Confinement::Confined(full.clone())), vec![]),
        (COLD, Some(Confinement::Confined(full)), vec![]),
    ];
    // Taking turns, so that other load on the machine falls on all alike.
    for _ in 0..ROUNDS {
        for (name, confinement, times) in &mut cases {
            if *name == COLD {
                dismiss_the_waiting_keeper(&write[0]).await?;
            }
            // The kernel takes namespaces apart in the background, which would be charged to this case.
            tokio::time::sleep(Duration::from_millis(10)).await;
            times.push(time(confinement.clone(), &write[0]).await?);
        }
    }

    let medians = cases.map(|(name, _, mut times)| {
        let [running, ended] = [0, 1].map(|moment| {
            times.sort_by_key(|time| time[moment]);
            times[ROUNDS / 2][moment]
        });
        println!("{name:24} median: running after {running:>8.2?}, ended after {ended:>8.2?}");
        [running, ended]
    });
    for (case, when) in [(3, "in a run of commands"), (4, "after a pause")] {
        let [running, ended] = [0, 1].map(|moment| medians[case][moment].saturating_sub(medians[0][moment]));
        let verdict = if running <= BUDGET { "within" } else { "OVER" };
        println!("Added {when}: {running:.2?} to the start ({verdict} {BUDGET:?}), and {ended:.2?} in all.");
    }
    Ok(())
}

/// Stopping a tree does that.
async fn dismiss_the_waiting_keeper(cwd: &Path) -> Result<(), Box<dyn Error>> {
    spawn(Launch::new("/bin/cat", cwd, Confinement::Unconfined)).await?.stop().await;
    Ok(())
}

async fn time(confinement: Option<Confinement>, cwd: &Path) -> Result<[Duration; 2], Box<dyn Error>> {
    let start = Instant::now();
    let (running, status) = match confinement {
        Some(confinement) => {
            let child = spawn(Launch::new(TRUE, cwd, confinement)).await?;
            (start.elapsed(), child.wait().await.status)
        }
        None => {
            let mut child = tokio::process::Command::new(TRUE).env_clear().spawn()?;
            (start.elapsed(), child.wait().await?)
        }
    };
    assert!(status.success());
    Ok([running, start.elapsed()])
}
