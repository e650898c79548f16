//! Limits on processes, memory and files.

use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use openclaw_sandbox::{Limit, spawn};

use crate::site::{Site, finish, line, run};
use crate::{BOTH, NATIVE, Suite};

pub fn add(suite: &mut Suite) {
    suite.add(BOTH, too_many_processes_end_the_tree);
    suite.add(BOTH, too_much_memory_ends_the_tree);
    suite.add(NATIVE, files_stop_at_their_limit);
    if cfg!(target_os = "linux") {
        suite.add(NATIVE, memory_shared_by_forks_counts_once);
    }
}

async fn too_many_processes_end_the_tree(mut site: Site) {
    site.profile.limits.processes = NonZeroU32::new(20);
    site.passes("for i in {1..10}; do sleep 0.6 & done; wait").await;
    let ending = run(site.shell("for i in {1..15}; do (sleep 240 &); sleep 240 & done; wait")).await.ending;
    assert_eq!((ending.exceeded, ending.confirmed), (site.profile.limits.processes.map(Limit::Processes), true));
}

async fn too_much_memory_ends_the_tree(mut site: Site) {
    site.profile.limits.memory_mb = NonZeroU64::new(64);
    // Neither is over the limit alone.
    let child = spawn(site.shell("$SELF role hold 40 0 <&0 & $SELF role hold 40 0")).await.unwrap();
    let ending = child.wait().await;
    assert_eq!((ending.code(), ending.confirmed), (128 + libc::SIGKILL, true));
    assert_eq!(ending.exceeded.unwrap().to_string(), "the limit of 64 MiB of memory (`memoryMb`)");
}

async fn memory_shared_by_forks_counts_once(mut site: Site) {
    site.profile.limits.memory_mb = NonZeroU64::new(100);
    let mut child = spawn(site.shell("$SELF role hold 30 5")).await.unwrap();
    assert_eq!(line(&mut child.stdout).await, "holding");
    // Time for the keeper to look.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let ending = finish(child).await.ending;
    assert_eq!((ending.code(), ending.exceeded), (0, None));
}

async fn files_stop_at_their_limit(mut site: Site) {
    site.profile.limits.file_mb = NonZeroU64::new(1);
    let ending = run(site.shell("exec head -c 3000000 /dev/zero >large")).await.ending;
    assert_eq!((ending.code(), site.workspace.join("large").metadata().unwrap().len()), (128 + libc::SIGXFSZ, 1 << 20));
}
