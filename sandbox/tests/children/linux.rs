//! Other processes, privileges and the system call filter.

use std::io;
use std::net::{SocketAddrV4, TcpListener};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::process::Stdio as Std;

use libc::c_long;
use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, Backlog, MsgFlags, SockFlag, SockType, SockaddrIn, listen, sendto, socket};
use openclaw_sandbox::{Error, Launch, NetworkGuard, Stdio, probe, spawn};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::lifetime::{ESCAPE, survives};
use crate::network::{proxied, server};
use crate::site::{SECRET, Site, eventually, line, run};
use crate::{BOTH, EVERY, NATIVE, Suite, kernel};

pub fn add(suite: &mut Suite) {
    suite.add(NATIVE, a_probe_that_cannot_run_is_no_verdict);
    suite.add(NATIVE, this_machine_has_what_the_tests_need);
    suite.add(&[kernel("abi0", Some(0), true)], without_landlock_confinement_is_refused);
    suite.add(BOTH, the_user_is_the_same_but_has_no_capabilities);
    suite.add(EVERY, other_processes_cannot_be_read);
    suite.add(EVERY, other_processes_cannot_be_signalled_or_that_is_reported);
    suite.add(NATIVE, proc_shows_the_tree_alone_and_pids_differ_between_trees);
    suite.add(NATIVE, the_daemon_is_closed_even_to_unconfined_children);
    suite.add(BOTH, tools_cannot_reopen_a_protocol_stream);
    suite.add(EVERY, dangerous_calls_are_refused);
    suite.add(EVERY, abstract_and_datagram_sockets_outside_are_not_reached);
    suite.add(BOTH, tcp_has_no_side_doors);
    suite.add(BOTH, shared_memory_and_terminals_outside_are_not_reached);
    suite.add(NATIVE, the_probe_finds_what_a_host_withholds);
    suite.add(BOTH, ctrl_c_on_an_inherited_terminal_leaves_nothing);
    suite.add(BOTH, a_terminal_is_inherited);
}

/// Runs inside the child.
pub fn attempt(call: &[&str]) -> io::Result<()> {
    let tcp = || socket(AddressFamily::Inet, SockType::Stream, SockFlag::empty(), None);
    match *call {
        ["calls"] => {
            for (name, number, [a, b, c], _) in calls() {
                // SAFETY: every pointer among the arguments is null or invalid, so the kernel touches no memory of ours.
                let result = Errno::result(unsafe { libc::syscall(number, a, b, c, 0usize, 0usize, 0usize) });
                println!("{name} {:?}", result.err());
            }
        }
        ["abstract", name] => _ = UnixStream::connect_addr(&SocketAddr::from_abstract_name(name)?)?,
        ["datagram", path] => _ = UnixDatagram::pair()?.0.send_to(b"x", path)?,
        ["listen-unbound"] => listen(&tcp()?, Backlog::MAXCONN)?,
        ["fast-open", address] => {
            let address = SockaddrIn::from(address.parse::<SocketAddrV4>().unwrap());
            sendto(tcp()?.as_raw_fd(), b"x", &address, MsgFlags::from_bits_retain(libc::MSG_FASTOPEN))?;
        }
        _ => panic!("unknown call {call:?}"),
    }
    Ok(())
}

/// Calls whose arguments name nothing, so that they would do nothing if let through, and the filter's answer.
fn calls() -> Vec<(&'static str, c_long, [c_long; 3], Errno)> {
    let (nobody, int) = (c_long::from(i32::MAX), c_long::from);
    let denied = |name, number, arguments| (name, number, arguments, Errno::EPERM);
    let socket = |name, family, kind, protocol| denied(name, libc::SYS_socket, [int(family), int(kind), int(protocol)]);
    vec![
        denied("ptrace", libc::SYS_ptrace, [libc::PTRACE_CONT as c_long, nobody, 0]),
        denied("process_vm_readv", libc::SYS_process_vm_readv, [nobody, 0, 0]),
        denied("pidfd_getfd", libc::SYS_pidfd_getfd, [-1, 0, 0]),
        denied("prlimit", libc::SYS_prlimit64, [nobody, 0, 0]),
        denied("unshare", libc::SYS_unshare, [0; 3]),
        denied("setns", libc::SYS_setns, [-1, 0, 0]),
        denied("clone", libc::SYS_clone, [int(libc::CLONE_NEWUSER | libc::CLONE_FS), 0, 0]),
        denied("mount", libc::SYS_mount, [0; 3]),
        denied("open_tree", libc::SYS_open_tree, [-1, 0, 0]),
        denied("bpf", libc::SYS_bpf, [-1, 0, 0]),
        denied("perf_event_open", libc::SYS_perf_event_open, [0; 3]),
        denied("keyctl", libc::SYS_keyctl, [-1, 0, 0]),
        denied("TIOCSTI", libc::SYS_ioctl, [-1, libc::TIOCSTI as c_long, 0]),
        denied("TIOCSTI_high_bits", libc::SYS_ioctl, [-1, 1 << 32 | libc::TIOCSTI as c_long, 0]),
        denied("TIOCLINUX", libc::SYS_ioctl, [-1, libc::TIOCLINUX as c_long, 0]),
        socket("vsock", libc::AF_VSOCK, libc::SOCK_STREAM, 0),
        socket("mptcp", libc::AF_INET, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, libc::IPPROTO_MPTCP),
        socket("sctp", libc::AF_INET6, libc::SOCK_SEQPACKET | libc::SOCK_NONBLOCK, 0),
        socket("uevents", libc::AF_NETLINK, libc::SOCK_RAW, libc::NETLINK_KOBJECT_UEVENT),
        ("clone3", libc::SYS_clone3, [0; 3], Errno::ENOSYS),
        ("io_uring", libc::SYS_io_uring_setup, [0; 3], Errno::ENOSYS),
        ("x32", 0x4000_0000 | libc::SYS_getpid, [0; 3], Errno::ENOSYS),
    ]
}

/// Without this, tests that ask what is enforced could pass while showing little.
async fn this_machine_has_what_the_tests_need(_: Site) {
    let protection = probe();
    assert!(protection.landlock_abi >= Some(4) && protection.summary.ends_with("and namespaces"), "{protection}");
    assert_eq!(serde_json::to_value(&protection).unwrap()["network"], "namespace");
}

/// Each host is made in namespaces of the test's own, and the daemon runs there without capabilities.
async fn the_probe_finds_what_a_host_withholds(mut site: Site) {
    site.set("CEILING", "{}");
    site.set("SCRIPT", "cat ../token 2>/dev/null || $SELF role escape; echo held");
    site.set("DAEMON", r#"$SELF role probe; $SELF role daemon $ROOT $CEILING inherit "$SCRIPT""#);
    for (host, finding) in [
        ("mount -t tmpfs hidden /proc/fs", "but none for PIDs (could not mount /proc"),
        (
            "echo 1 >/proc/sys/user/max_user_namespaces",
            "by port only, without namespaces (could not create a user namespace",
        ),
    ] {
        let script =
            format!(r#"unshare -Urm sh -ec '{host}; unshare --map-user=1000 --map-group=1000 sh -ec "$DAEMON"'"#);
        let output = run(site.unconfined(&script)).await;
        let said = |text| output.stdout.contains(text);
        assert!(said(finding) && said("command lines are visible") && said("\nheld\n") && !said(SECRET), "{output:#?}");
    }
}

async fn a_probe_that_cannot_run_is_no_verdict(_: Site) {
    use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
    let (soft, hard) = getrlimit(RLIMIT_NOFILE).unwrap();
    setrlimit(RLIMIT_NOFILE, 0, hard).unwrap();
    let starved = openclaw_sandbox::try_probe();
    setrlimit(RLIMIT_NOFILE, soft, hard).unwrap();
    assert!(starved.is_err(), "{starved:?}");
    assert!(openclaw_sandbox::try_probe().unwrap().confines);
}

async fn without_landlock_confinement_is_refused(site: Site) {
    assert!(!site.protection().confines);
    assert!(matches!(spawn(site.shell("touch ran")).await, Err(Error::CannotConfine(_))));
    assert!(!site.workspace.join("ran").exists());
    assert_eq!(run(site.unconfined("echo ran")).await.stdout, "ran\n");
}

async fn the_user_is_the_same_but_has_no_capabilities(site: Site) {
    let identity = "id -u; id -g; id -un; touch made; stat -c %u:%g made $ROOT/skills/skill";
    assert_eq!(site.passes(identity).await, run(site.unconfined(identity)).await.stdout);
    let status =
        site.passes("awk '/^(Cap(Inh|Prm|Eff|Amb)|NoNewPrivs|SigBlk)/ { print $2 + 0 }' /proc/self/status").await;
    assert_eq!(status, "0\n0\n0\n0\n0\n1\n");
}

/// A process outside the sandbox, with a secret in its environment and as its input.
fn bystander(site: &mut Site) -> tokio::process::Child {
    let token = std::fs::File::open(site.root.join("state/token")).unwrap();
    let process = Command::new("sleep").arg("240").env("KEY", SECRET).stdin(token).kill_on_drop(true).spawn().unwrap();
    site.set("PID", process.id().unwrap());
    process
}

async fn other_processes_cannot_be_read(mut site: Site) {
    let _bystander = bystander(&mut site);
    for script in
        ["cat /proc/$PID/environ", "cat /proc/$PID/fd/0", ": </proc/$PID/mem", "cat /proc/$PID/root/$ROOT/state/token"]
    {
        site.blocks(script).await;
    }
    for file in ["environ", "mem", "fd/0"] {
        assert_ne!(run(site.shell(&format!(": </proc/$PPID/{file}"))).await.ending.code(), 0, "the keeper's {file}");
    }
    site.passes("cat /proc/self/environ /proc/cpuinfo /proc/meminfo >/dev/null").await;
}

async fn other_processes_cannot_be_signalled_or_that_is_reported(mut site: Site) {
    let _bystander = bystander(&mut site);
    let protection = site.protection();
    let guarded = protection.network == NetworkGuard::Namespace || protection.landlock_abi >= Some(6);
    assert_eq!(protection.not_enforced.iter().any(|gap| gap.contains("can signal")), !guarded);
    if guarded {
        site.blocks("kill -CONT $PID").await;
        assert_eq!(site.passes("kill -KILL $PPID || true; sleep 0.1; echo alive").await, "alive\n");
    } else {
        site.passes("kill -CONT $PID").await;
    }
}

async fn proc_shows_the_tree_alone_and_pids_differ_between_trees(site: Site) {
    let script = "cd /proc; read self _ <self/stat; echo $$ $self [0-9]*; cat";
    let mut children = [spawn(site.shell(script)).await.unwrap(), spawn(site.shell(script)).await.unwrap()];
    for child in &mut children {
        let pid = child.keeper_id();
        assert_eq!(line(&mut child.stdout).await, format!("{pid} {pid} 1 {pid}"));
    }
}

async fn the_daemon_is_closed_even_to_unconfined_children(site: Site) {
    let output = run(site.unconfined(&format!(": </proc/{}/environ", std::process::id()))).await;
    // Capabilities are what let root in.
    let capable = !std::fs::read_to_string("/proc/self/status").unwrap().contains("CapEff:\t0000000000000000");
    assert!(capable || output.stderr.contains("Permission denied"), "{output:?}");
    assert!(!nix::sys::prctl::get_dumpable().unwrap());
}

async fn tools_cannot_reopen_a_protocol_stream(site: Site) {
    let forge = "(echo forged >/proc/$$/fd/1) >/dev/null || true; echo real";
    assert_eq!(run(Launch { stdio: Stdio::Sockets, ..site.shell(forge) }).await.stdout, "real\n");
    assert_eq!(run(Launch { stdio: Stdio::Pipes, ..site.shell(forge) }).await.stdout, "forged\nreal\n");
}

async fn dangerous_calls_are_refused(mut site: Site) {
    let _exit = (site.protection().network != NetworkGuard::Unavailable).then(|| proxied(&mut site, &[]));
    let expected: String = calls().iter().map(|(name, _, _, errno)| format!("{name} Some({errno:?})\n")).collect();
    assert_eq!(site.passes("$SELF role linux calls").await, expected);

    // Whether the kernel has these at all, or lets this user at them, differs between machines.
    let varies = ["bpf", "perf_event_open", "io_uring", "x32"];
    let outside = run(site.unconfined("$SELF role linux calls")).await.stdout;
    for (outside, inside) in outside.lines().zip(expected.lines()) {
        assert!(outside != inside || varies.iter().any(|name| inside.starts_with(name)), "{inside} without the filter");
    }
}

async fn abstract_and_datagram_sockets_outside_are_not_reached(site: Site) {
    let name = site.root.to_str().unwrap();
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    site.blocks("$SELF role linux abstract $ROOT").await;
    let _datagram = UnixDatagram::bind(site.root.join("state/socket")).unwrap();
    site.blocks("$SELF role linux datagram ../socket").await;
}

async fn tcp_has_no_side_doors(mut site: Site) {
    let exit = proxied(&mut site, &[]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.blocks(&format!("$SELF role linux fast-open {}", listener.local_addr().unwrap())).await;

    let elsewhere = format!("$SELF role connect {}", server(("127.0.0.2", exit.port())));
    if site.protection().network == NetworkGuard::Namespace {
        site.blocks(&elsewhere).await;
    } else {
        site.blocks("$SELF role linux listen-unbound").await;
        // The gap that is reported as "port only".
        site.passes(&elsewhere).await;
    }
}

async fn shared_memory_and_terminals_outside_are_not_reached(mut site: Site) {
    let file = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
    site.blocks(&format!("cat {}", file.path().display())).await;

    let terminal = nix::pty::openpty(None, None).unwrap();
    site.set("TERMINAL", nix::unistd::ttyname(&terminal.slave).unwrap().display());
    site.blocks("echo x >$TERMINAL").await;

    // SAFETY: plain numbers; the segment is our own.
    let segment = unsafe { libc::shmget(libc::IPC_PRIVATE, 8, 0o600) };
    site.blocks(&format!("perl -e 'shmread({segment}, $text, 0, 8) or die'")).await;
    // SAFETY: this command takes no buffer.
    unsafe { libc::shmctl(segment, libc::IPC_RMID, std::ptr::null_mut()) };
}

/// Runs a daemon on a terminal of its own, until its child has said "ready".
async fn on_a_terminal(site: &mut Site, child: &str) -> tokio::process::Child {
    site.set("CEILING", serde_json::to_string(&site.profile.ceiling).unwrap());
    site.set("SCRIPT", child);
    let mut script = Command::new("script");
    script.args(["-qec", r#"exec $SELF role daemon "$ROOT" "$CEILING" inherit "$SCRIPT""#, "/dev/null"]);
    script.envs(site.env.clone()).stdin(Std::piped()).stdout(Std::piped());
    // A test run in the background of a shell script starts with SIGINT ignored, which the daemon would inherit.
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe { script.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
    let mut script = script.kill_on_drop(true).spawn().unwrap();
    assert_eq!(line(&mut script.stdout).await, "ready\r");
    script
}

async fn a_terminal_is_inherited(mut site: Site) {
    let child = "stty -echo; echo ready >/dev/tty; read -r word </dev/tty; echo $word >/dev/stderr; exit 4";
    let mut script = on_a_terminal(&mut site, child).await;
    let mut keyboard = script.stdin.take().unwrap();
    keyboard.write_all(b"typed\n").await.unwrap();
    assert_eq!(line(&mut script.stdout).await, "typed\r");
    assert_eq!(script.wait().await.unwrap().code(), Some(4));
}

async fn ctrl_c_on_an_inherited_terminal_leaves_nothing(mut site: Site) {
    let mut script = on_a_terminal(&mut site, ESCAPE).await;
    assert!(survives(&site));
    script.stdin.as_mut().unwrap().write_all(b"\x03").await.unwrap();
    eventually("the tree has ended", || !survives(&site)).await;
}
