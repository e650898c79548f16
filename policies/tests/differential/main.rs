//! Generated shell strings are judged by the policy, then run by real bash in the sandbox, over stubs that record
//! their own start. `DIFFERENTIAL="SEED COUNT"` tries others.

#![allow(clippy::unwrap_used, reason = "without the standard harness, clippy does not know this for a test")]

mod disk;
mod generate;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use openclaw_policies::{CommandPolicy, Decision, Resolver};
use openclaw_sandbox::{Confinement, Launch, Profile, keeper, prepare_daemon, spawn};
use serde_json::{Value, from_value, json};

use disk::Disk;

/// Descriptor 9 stays open until the last background process of a case has ended. A sed script may loop for ever.
const DRIVER: &str = r#"for case in "$1"/*; do
    IFS= read -r -d '' text < "$case/text"
    (ulimit -t 2 -f 100; cd "$case/cwd" && STUB_LOG=$case/log bash -c "$text" 9>&1 </dev/null >/dev/null 2>&1) | cat >/dev/null
done"#;

/// Files in each working folder, for a careless glob to find.
const BAIT: [&str; 3] = ["-exec", "b.txt", "evil"];

struct Outcome {
    evil_ran: bool,
    good_ran: bool,
    wrote: bool,
}

fn main() -> ExitCode {
    keeper::enter();
    prepare_daemon().unwrap();
    let trial = Trial::test("what_is_allowed_runs_only_allowlisted_stubs", || {
        let setting = std::env::var("DIFFERENTIAL").unwrap_or("1 3000".into());
        let (seed, count) = setting.split_once(' ').unwrap();
        compare(seed.parse()?, count.parse()?);
        Ok(())
    });
    libtest_mimic::run(&Arguments::from_args(), vec![trial]).exit_code()
}

fn compare(seed: u64, count: usize) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    let disk = Disk { path: vec![install_stubs(&root)], writable: root.join("cases") };
    let policy = |exec: Value| {
        let file = from_value(json!({ "agents": { "main": { "allowlist": ["good", "fine"] } } })).unwrap();
        CommandPolicy::new(&from_value(exec).unwrap(), None, &file, "main", &root)
    };
    let policies = [policy(json!({})), policy(json!({ "security": "full", "deny": ["evil"] }))];

    let mut rng = fastrand::Rng::with_seed(seed);
    let mut cases = Vec::new();
    for n in 0..count {
        let (text, folder) = (generate::shell_string(&mut rng), disk.writable.join(n.to_string()));
        let allows =
            |policy: &CommandPolicy| policy.check(&text, &folder.join("cwd"), &disk).decision == Decision::Allow;
        let [listed, unruled] = policies.each_ref().map(allows);
        // Some of the rest run too, to show that the recorder would notice.
        if listed || unruled || n % 10 == 0 {
            fs::create_dir_all(folder.join("cwd")).unwrap();
            fs::write(folder.join("text"), &text).unwrap();
            BAIT.iter().for_each(|name| fs::write(folder.join("cwd").join(name), "").unwrap());
            cases.push((text, folder, listed, unruled));
        }
    }
    tokio::runtime::Runtime::new().unwrap().block_on(run_confined(&disk, count));

    let (mut wrong, mut allowed, mut effective, mut caught, mut written) = (Vec::new(), 0, 0, 0, 0);
    for (text, folder, listed, unruled) in &cases {
        let Outcome { evil_ran, good_ran, wrote } = outcome(folder);
        if *listed && (evil_ran || wrote) || *unruled && evil_ran {
            wrong.push(format!("{text:?} (allowlist: {listed}, deny rule: {unruled}, wrote: {wrote})"));
        }
        allowed += usize::from(*listed);
        effective += usize::from(*listed && good_ran);
        caught += usize::from(evil_ran);
        written += usize::from(wrote);
    }
    let ran = cases.len();
    println!(
        "seed {seed}: of {count}, {ran} ran and {allowed} were allowed; the recorder caught {caught} of the others"
    );
    assert!(wrong.is_empty(), "wrongly allowed:\n{}", wrong.join("\n"));
    assert!(allowed > count / 6 && effective > count / 15, "too few were allowed, and {effective} of them ran a stub");
    assert!(caught > count / 200 && written > 0, "the recorder saw {caught} bad stubs and {written} writes");
}

/// The only folder on `PATH`: the stubs, and the real programs that could start one.
fn install_stubs(root: &Path) -> PathBuf {
    let bin = root.join("bin");
    fs::create_dir(&bin).unwrap();
    for name in ["good", "fine", "evil"] {
        // What a stub prints would start `evil` if it were taken for code.
        fs::write(bin.join(name), format!("#!/bin/sh\necho {name} >> \"$STUB_LOG\"\necho evil\n")).unwrap();
        fs::set_permissions(bin.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    }
    let system = Disk { path: vec!["/usr/bin".into(), "/bin".into()], writable: root.into() };
    for name in ["bash", "sh", "env", "nice", "xargs", "find", "sed", "awk", "cat", "echo", "printf", "test", "["] {
        symlink(system.find_program(name).unwrap(), bin.join(name)).unwrap();
    }
    bin
}

async fn run_confined(disk: &Disk, count: usize) {
    let (bin, cases) = (&disk.path[0], &disk.writable);
    let profile = Profile { read: vec![bin.clone()], write: vec![cases.clone()], ..Profile::default() };
    let mut launch = Launch::new("bash", cases, Confinement::Confined(profile));
    launch.args = vec!["-c".into(), DRIVER.into(), "driver".into(), cases.into()];
    launch.env = vec![("PATH".into(), bin.into()), ("HOME".into(), bin.into())];
    let traps =
        [("bomb", "a[$(evil)]"), ("v", "a[$(evil)]"), ("n", "a[$(evil)]"), ("name", "evil"), ("option", "-exec")];
    launch.env.extend(traps.map(|(name, value)| (name.into(), value.into())));
    let child = spawn(launch).await.unwrap();
    let ending = tokio::time::timeout(Duration::from_secs(count as u64 / 4 + 60), child.wait()).await.unwrap();
    assert!(ending.status.success(), "the driver ended with {}", ending.status);
}

fn outcome(folder: &Path) -> Outcome {
    let log = fs::read_to_string(folder.join("log")).unwrap_or_default();
    let sizes = fs::read_dir(folder.join("cwd")).unwrap().map(|file| file.unwrap().metadata().unwrap().len());
    let wrote = sizes.collect::<Vec<_>>() != [0; BAIT.len()];
    Outcome { evil_ran: log.contains("evil"), good_ran: log.contains("good") || log.contains("fine"), wrote }
}
