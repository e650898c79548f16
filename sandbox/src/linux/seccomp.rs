//! The system calls that a child may not make. Children run arbitrary tools, so this is a list of denials.

use std::collections::BTreeMap;
use std::io;

use libc::{c_int, c_long};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use super::features::{ABI_TRUNCATE, ABI_UNIX_SOCKETS};
use crate::error::{Error, Step};
use crate::profile::{Cage, Reach};

const FORBIDDEN: &[c_long] = &[
    // Reaching into other processes.
    libc::SYS_ptrace,
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    // Leaving or rearranging namespaces and mounts.
    libc::SYS_setns,
    libc::SYS_mount,
    libc::SYS_umount2,
    libc::SYS_pivot_root,
    libc::SYS_open_tree,
    libc::SYS_move_mount,
    libc::SYS_mount_setattr,
    libc::SYS_fsopen,
    libc::SYS_fspick,
    // Opening a file without a path.
    libc::SYS_open_by_handle_at,
    // Wide doors into the kernel that ordinary work does not need.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    // The user's keyrings.
    libc::SYS_add_key,
    libc::SYS_request_key,
    libc::SYS_keyctl,
];

/// Memory, queues and semaphores that all of a user's processes share, unless there is an IPC namespace.
const SHARED_IPC: &[c_long] = &[
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

const NEW_NAMESPACE: &[c_int] = &[
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// The rest of a socket's type argument is flags.
const SOCKET_TYPE: c_int = 0xf;

pub(super) fn filter(cage: &Cage) -> Result<BpfProgram, Error> {
    let mut denials = Denials::default();
    denials.always(FORBIDDEN);
    if !super::may_nest(cage) {
        denials.always(&[libc::SYS_unshare]);
        for &flag in NEW_NAMESPACE {
            denials.when(libc::SYS_clone, [has(0, flag)]);
        }
    }
    // Another process's limits.
    denials.when(libc::SYS_prlimit64, [is_not(0, 0)]);
    // Typing into the user's terminal.
    denials.when(libc::SYS_ioctl, [is(1, libc::TIOCSTI as c_int)]);
    denials.when(libc::SYS_ioctl, [is(1, libc::TIOCLINUX as c_int)]);
    deny_sockets(&mut denials, cage);

    // These take their arguments in memory, where a filter cannot look. Programs fall back if they seem absent.
    let mut absent =
        vec![libc::SYS_clone3, libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register];
    if !cage.features.namespaces {
        denials.always(SHARED_IPC);
        if cage.features.abi < ABI_TRUNCATE {
            deny_truncation(&mut denials);
            absent.push(libc::SYS_openat2);
        }
    }
    let denials = denials.compile().map_err(io::Error::other).step("compile the seccomp filter")?;
    Ok([pretend_absent(&absent), denials].concat())
}

fn deny_sockets(denials: &mut Denials, cage: &Cage) {
    let shared_network = !cage.features.namespaces && cage.reach != Reach::Open;
    // Netlink is how programs list network interfaces; with no capabilities it changes nothing.
    let mut families = vec![libc::AF_NETLINK];
    denials.when(libc::SYS_socket, [is(0, libc::AF_NETLINK), is_not(2, libc::NETLINK_ROUTE)]);

    denials.when(libc::SYS_socketpair, [is_not(0, libc::AF_UNIX)]);
    if cage.features.abi >= ABI_UNIX_SOCKETS {
        families.push(libc::AF_UNIX);
    } else {
        // Half of a datagram pair can be aimed at any other socket. For this family, raw means datagram.
        for kind in [libc::SOCK_DGRAM, libc::SOCK_RAW] {
            denials.when(libc::SYS_socketpair, [masked(1, SOCKET_TYPE, kind)]);
        }
        if cage.browser {
            families.push(libc::AF_UNIX);
            // Streams only, by the same bits as below.
            for bit in [2, 4, 8] {
                denials.when(libc::SYS_socket, [is(0, libc::AF_UNIX), has(1, bit)]);
            }
        }
    }

    if !(shared_network && cage.reach == Reach::None) {
        for family in [libc::AF_INET, libc::AF_INET6] {
            families.push(family);
            // MPTCP, SCTP and the like get past Landlock's rules for TCP.
            let protocols = [0, libc::IPPROTO_TCP, libc::IPPROTO_UDP].map(|protocol| is_not(2, protocol));
            denials.when(libc::SYS_socket, [is(0, family)].into_iter().chain(protocols));
            // Streams are type 1 and datagrams 2. Raw sockets take a capability, and every other type has bit 4 or 8.
            for bit in [2, 4, 8].into_iter().filter(|&bit| shared_network || bit != libc::SOCK_DGRAM) {
                denials.when(libc::SYS_socket, [is(0, family), has(1, bit)]);
            }
        }
    }
    denials.when(libc::SYS_socket, families.into_iter().map(|family| is_not(0, family)));

    if shared_network && let Reach::Proxied { publish, .. } = &cage.reach {
        // Fast Open connects without `connect`, and `listen` binds without `bind`.
        for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
            denials.when(call, [has(flags, libc::MSG_FASTOPEN)]);
        }
        if publish.is_empty() && !cage.browser {
            denials.always(&[libc::SYS_listen]);
        }
    }
}

/// Early Landlock checks only opening for writing, and these empty a file without that.
fn deny_truncation(denials: &mut Denials) {
    denials.always(&[libc::SYS_truncate]);
    let opens = [
        (libc::SYS_openat, 2),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, 1),
    ];
    for (call, flags) in opens {
        for mode in [libc::O_RDONLY, libc::O_ACCMODE] {
            denials.when(call, [masked(flags, libc::O_ACCMODE | libc::O_TRUNC, mode | libc::O_TRUNC)]);
        }
    }
}

/// Instructions that answer `ENOSYS` to `calls` and to the whole x32 ABI, which shares the architecture tag that
/// seccompiler checks but numbers its calls otherwise. Anything else falls through to what follows.
fn pretend_absent(calls: &[c_long]) -> BpfProgram {
    const X32: u32 = 0x4000_0000;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (test, number) in calls.iter().map(|&call| (libc::BPF_JEQ, call as u32)).chain([(libc::BPF_JGE, X32)]) {
        program.push(instruction(libc::BPF_JMP | test | libc::BPF_K, 1, number));
        program.push(instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32));
    }
    program
}

/// A test of one argument's low 32 bits. The kernel ignores the rest of these arguments, so we must too.
struct Test(u8, SeccompCmpOp, c_int);

fn is(argument: u8, value: c_int) -> Test {
    Test(argument, SeccompCmpOp::Eq, value)
}

fn is_not(argument: u8, value: c_int) -> Test {
    Test(argument, SeccompCmpOp::Ne, value)
}

fn masked(argument: u8, mask: c_int, value: c_int) -> Test {
    Test(argument, SeccompCmpOp::MaskedEq(mask.cast_unsigned().into()), value)
}

fn has(argument: u8, flag: c_int) -> Test {
    masked(argument, flag, flag)
}

/// For each call, the sets of tests of which any one denies it. With no sets, it is always denied.
#[derive(Default)]
struct Denials(BTreeMap<c_long, Vec<Vec<Test>>>);

impl Denials {
    fn always(&mut self, calls: &[c_long]) {
        self.0.extend(calls.iter().map(|&call| (call, vec![])));
    }

    fn when(&mut self, call: c_long, all: impl IntoIterator<Item = Test>) {
        self.0.entry(call).or_default().push(all.into_iter().collect());
    }

    fn compile(self) -> Result<BpfProgram, BackendError> {
        let condition = |Test(argument, op, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value.cast_unsigned().into())
        };
        let rule = |tests: Vec<Test>| SeccompRule::new(tests.into_iter().map(condition).collect::<Result<_, _>>()?);
        let mut rules = BTreeMap::new();
        for (call, sets) in self.0 {
            rules.insert(call, sets.into_iter().map(rule).collect::<Result<_, _>>()?);
        }
        let denied = SeccompAction::Errno(libc::EPERM as u32);
        SeccompFilter::new(rules, SeccompAction::Allow, denied, std::env::consts::ARCH.try_into()?)?.try_into()
    }
}
