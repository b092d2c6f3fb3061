//! The seccomp filter of a view without the network.
//!
//! A network namespace does not keep a command from a socket that has a path, such as Docker's.

use std::collections::BTreeMap;

use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The bits of a socket's type, without its flags.
const TYPE_BITS: u64 = 0xf;
/// On x86-64, each system call has a second number with this bit, for programs with 32-bit pointers.
const X32_BIT: i64 = 0x4000_0000;

/// The filter, as bubblewrap reads it. It allows the sockets of the view's own network, and pairs.
pub(super) fn without_unix_sockets() -> Result<Vec<u8>, BackendError> {
    let argument = |index, how, value: i32| {
        SeccompCondition::new(index, Dword, how, value.unsigned_abs().into())
    };
    let own = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let other_family = own.map(|family| argument(0, SeccompCmpOp::Ne, family));
    let other_family = SeccompRule::new(other_family.into_iter().collect::<Result<_, _>>()?)?;
    // A pair of datagram sockets can still send to any socket's path, so it is not allowed.
    let connected = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET];
    let other_types = (0..=TYPE_BITS as i32).filter(|kind| !connected.contains(kind));
    let other_types = other_types
        .map(|kind| SeccompRule::new(vec![argument(1, SeccompCmpOp::MaskedEq(TYPE_BITS), kind)?]));

    let mut refused = BTreeMap::from([
        (libc::SYS_socket, vec![other_family]),
        (libc::SYS_socketpair, other_types.collect::<Result<_, _>>()?),
        // io_uring can make sockets without the system calls that are filtered above.
        (libc::SYS_io_uring_setup, Vec::new()),
    ]);
    if cfg!(target_arch = "x86_64") {
        let numbers: Vec<_> = refused.keys().map(|number| number | X32_BIT).collect();
        refused.extend(numbers.into_iter().map(|number| (number, Vec::new())));
    }
    let refusal = SeccompAction::Errno(libc::EPERM.unsigned_abs());
    let architecture = std::env::consts::ARCH.try_into()?;
    let program: BpfProgram =
        SeccompFilter::new(refused, SeccompAction::Allow, refusal, architecture)?.try_into()?;

    let mut bytes = Vec::new();
    for step in program {
        bytes.extend(step.code.to_ne_bytes());
        bytes.extend([step.jt, step.jf]);
        bytes.extend(step.k.to_ne_bytes());
    }
    Ok(bytes)
}
