//! Real children under real keepers. A test's name ends with the kernel that it pretends to have and the user.
//!
//! Every guard is tried on files, servers and processes that the test made.

#![allow(unsafe_code, reason = "the filter is tested with raw system calls")]
#![allow(clippy::unwrap_used, reason = "without the standard harness, clippy does not know these for tests")]

mod files;
mod launch;
mod lifetime;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod network;
mod roles;
mod site;
mod work;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};
use openclaw_sandbox::{Ceiling, keeper, prepare_daemon};

use site::Site;

const ORDINARY_USER: u32 = 65534;
/// Set for a process that was started to run one test.
const ALONE: &str = "TEST_ALONE";

type Kernel = (&'static str, Ceiling);

const fn kernel(name: &'static str, landlock_abi: Option<u32>, namespaces: bool) -> Kernel {
    (name, Ceiling { landlock_abi, namespaces })
}

const NATIVE: &[Kernel] = &[kernel("native", None, true)];
/// With namespaces and without.
const BOTH: &[Kernel] = &[NATIVE[0], kernel("no_namespaces", None, false)];
/// Each version at which the rules change.
const EVERY: &[Kernel] = &[
    BOTH[0],
    BOTH[1],
    kernel("abi1", Some(1), true),
    kernel("abi4", Some(4), true),
    kernel("abi8", Some(8), true),
    kernel("abi1_no_namespaces", Some(1), false),
    kernel("abi3_no_namespaces", Some(3), false),
    kernel("abi4_no_namespaces", Some(4), false),
    kernel("abi6_no_namespaces", Some(6), false),
];

struct Suite {
    trials: Vec<Trial>,
    alone: bool,
    /// A copy of this binary that an ordinary user can run, if we are root.
    public_copy: Option<PathBuf>,
}

impl Suite {
    fn add<F: Future<Output = ()> + 'static>(
        &mut self,
        kernels: &[Kernel],
        test: impl Fn(Site) -> F + Copy + Send + 'static,
    ) {
        self.add_needing(kernels, &[], test);
    }

    /// For a test that runs something from `tools`. It is ignored for a user who cannot get there, and outside CI if
    /// that is missing.
    fn add_needing<F: Future<Output = ()> + 'static>(
        &mut self,
        kernels: &[Kernel],
        tools: &[Option<PathBuf>],
        test: impl Fn(Site) -> F + Copy + Send + 'static,
    ) {
        let function = std::any::type_name_of_val(&test).trim_start_matches("children::");
        let all = |holds: &dyn Fn(&Path) -> bool| tools.iter().all(|tool| tool.as_deref().is_some_and(holds));
        let missing = !all(&Path::exists) && std::env::var_os("CI").is_none_or(|ci| ci.is_empty());
        let open = |folder: &Path| folder.metadata().is_ok_and(|meta| meta.permissions().mode() & 1 == 1);
        let public = all(&|tool| tool.ancestors().all(open));
        for &(kernel, ceiling) in if cfg!(target_os = "linux") { kernels } else { NATIVE } {
            let user = if nix::unistd::geteuid().is_root() { "root" } else { "user" };
            let (own, ordinary) = (format!("{function}::{kernel}::{user}"), format!("{function}::{kernel}::user"));
            let trial = match self.alone {
                true => Trial::test(own, move || run_here(test(Site::new(ceiling)))),
                false => Trial::test(own.clone(), move || run_apart(Command::new(site::own_binary()), &own)),
            };
            self.trials.push(trial.with_ignored_flag(missing));
            if let Some(copy) = &self.public_copy {
                let mut command = Command::new(copy);
                command.uid(ORDINARY_USER).gid(ORDINARY_USER).current_dir("/");
                let trial = Trial::test(ordinary.clone(), move || run_apart(command, &ordinary));
                self.trials.push(trial.with_ignored_flag(!public));
            }
        }
    }
}

fn run_here(test: impl Future<Output = ()>) -> Result<(), Failed> {
    prepare_daemon()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(runtime.block_on(async { tokio::time::timeout(site::PATIENCE * 3, test).await })?)
}

/// Each test is a daemon of its own. In one process, a sweep for strays would meet another test's orphans.
fn run_apart(mut command: Command, test: &str) -> Result<(), Failed> {
    let output = command.args(["--exact", test]).env(ALONE, "1").output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() && text.contains(" 1 passed") { Ok(()) } else { Err(text.into()) }
}

fn main() -> ExitCode {
    keeper::enter();
    roles::play_if_asked();
    let alone = std::env::var_os(ALONE).is_some();

    // The checkout may be somewhere that an ordinary user cannot get to.
    let public = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir_in("/tmp").unwrap();
    let public_copy = (cfg!(target_os = "linux") && !alone && nix::unistd::geteuid().is_root())
        .then(|| public.path().join("children"));
    public_copy.iter().for_each(|copy| site::copy_binary(copy));

    let mut suite = Suite { trials: vec![], alone, public_copy };
    for add in [launch::add, lifetime::add, files::add, network::add, limits::add, work::add] {
        add(&mut suite);
    }
    #[cfg(target_os = "linux")]
    linux::add(&mut suite);
    libtest_mimic::run(&Arguments::from_args(), suite.trials).exit_code()
}
