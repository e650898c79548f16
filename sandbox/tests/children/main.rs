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

use libtest_mimic::{Arguments, Trial};
use openclaw_sandbox::{Ceiling, keeper, prepare_daemon};

use site::Site;

const ORDINARY_USER: u32 = 65534;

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
    /// A copy of this binary that an ordinary user can run, if we are root.
    public_copy: Option<PathBuf>,
}

impl Suite {
    fn add<F: Future<Output = ()> + 'static>(
        &mut self,
        kernels: &[Kernel],
        test: impl Fn(Site) -> F + Copy + Send + 'static,
    ) {
        self.add_needing(kernels, Some("/".as_ref()), test);
    }

    /// For a test that runs something from `tools`. It is ignored for a user who cannot get there, and outside CI if
    /// that is missing.
    fn add_needing<F: Future<Output = ()> + 'static>(
        &mut self,
        kernels: &[Kernel],
        tools: Option<&Path>,
        test: impl Fn(Site) -> F + Copy + Send + 'static,
    ) {
        let function = std::any::type_name_of_val(&test).trim_start_matches("children::");
        let missing = !tools.is_some_and(Path::exists) && std::env::var_os("CI").is_none_or(|ci| ci.is_empty());
        let open = |folder: &Path| folder.metadata().is_ok_and(|meta| meta.permissions().mode() & 1 == 1);
        let public = tools.is_some_and(|tools| tools.ancestors().all(open));
        for &(kernel, ceiling) in if cfg!(target_os = "linux") { kernels } else { NATIVE } {
            let name = |user| format!("{function}::{kernel}::{user}");
            let run = move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
                Ok(runtime
                    .block_on(async { tokio::time::timeout(site::PATIENCE * 3, test(Site::new(ceiling))).await })?)
            };
            let own = if nix::unistd::geteuid().is_root() { "root" } else { "user" };
            self.trials.push(Trial::test(name(own), run).with_ignored_flag(missing));
            if let Some(copy) = self.public_copy.clone() {
                let exact = name("user");
                self.trials.push(
                    Trial::test(exact.clone(), move || as_ordinary_user(&copy, &exact)).with_ignored_flag(!public),
                );
            }
        }
    }
}

fn as_ordinary_user(binary: &Path, test: &str) -> Result<(), libtest_mimic::Failed> {
    let mut command = Command::new(binary);
    command.args(["--exact", test]).uid(ORDINARY_USER).gid(ORDINARY_USER).current_dir("/");
    let output = command.output()?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() && text.contains(" 1 passed") { Ok(()) } else { Err(text.into()) }
}

fn main() -> ExitCode {
    keeper::enter();
    roles::play_if_asked();
    prepare_daemon().unwrap();

    // The checkout may be somewhere that an ordinary user cannot get to.
    let public = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o755)).tempdir_in("/tmp").unwrap();
    let public_copy =
        (cfg!(target_os = "linux") && nix::unistd::geteuid().is_root()).then(|| public.path().join("children"));
    public_copy.iter().for_each(|copy| site::copy_binary(copy));

    let mut suite = Suite { trials: vec![], public_copy };
    for add in [launch::add, lifetime::add, files::add, network::add, limits::add, work::add] {
        add(&mut suite);
    }
    #[cfg(target_os = "linux")]
    linux::add(&mut suite);
    libtest_mimic::run(&Arguments::from_args(), suite.trials).exit_code()
}
