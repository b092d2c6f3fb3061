//! Safe wrappers for the Linux system calls that the guardian makes.
//!
//! All signals are blocked and none has a handler, so no call fails with `EINTR`.

use core::ffi::{CStr, c_char};

pub(crate) type Errno = i32;
pub(crate) type Fd = i32;
pub(crate) type Pid = i32;

/// Declares constants as `NAME = COMMON` or `NAME = X86_64 | AARCH64`. The test build compares
/// each with the `libc` crate's.
macro_rules! constants {
    ($type:ty: $($name:ident = $x86_64:literal $(| $aarch64:literal)?),+ $(,)?) => {$(
        #[allow(non_upper_case_globals, reason = "named as in libc")]
        pub(crate) const $name: $type =
            $(if cfg!(target_arch = "aarch64") { $aarch64 } else)? { $x86_64 };
        #[cfg(test)]
        const _: () = assert!($name as i64 == libc::$name as i64);
    )+};
}

constants! { usize:
    SYS_clone = 56 | 220, SYS_close_range = 436, SYS_dup3 = 292 | 24, SYS_execve = 59 | 221,
    SYS_exit_group = 231 | 94, SYS_getpid = 39 | 172, SYS_getppid = 110 | 173, SYS_kill = 62 | 129,
    SYS_openat = 257 | 56, SYS_ppoll = 271 | 73, SYS_prctl = 157 | 167, SYS_pread64 = 17 | 67,
    SYS_read = 0 | 63, SYS_readlinkat = 267 | 78, SYS_recvmsg = 47 | 212,
    SYS_rt_sigaction = 13 | 134, SYS_rt_sigprocmask = 14 | 135, SYS_setsid = 112 | 157,
    SYS_signalfd4 = 289 | 74, SYS_wait4 = 61 | 260, SYS_write = 1 | 64,

    CLONE_VFORK = 0x4000, O_CLOEXEC = 0x8_0000, O_NONBLOCK = 0x800,
    PR_SET_CHILD_SUBREAPER = 36, PR_SET_NAME = 15, PR_SET_PDEATHSIG = 1,
    SIGCHLD = 17, SIGCONT = 18, SIGKILL = 9, SIG_SETMASK = 2,
    WNOHANG = 1, WUNTRACED = 2, __WALL = 0x4000_0000,
}
constants! { i32: AT_FDCWD = -100, ESRCH = 3 }
constants! { i16: POLLIN = 1, POLLRDHUP = 0x2000 }

/// The size of the kernel's signal set.
const SIGSET_SIZE: usize = size_of::<u64>();

/// # Safety
///
/// Each argument that the call treats as a pointer must be valid for what the call does with it.
unsafe fn syscall<const N: usize>(number: usize, arguments: [usize; N]) -> Result<usize, Errno> {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result: isize;
    #[cfg(target_arch = "x86_64")]
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        core::arch::asm!(
            "syscall", inlateout("rax") number => result,
            in("rdi") argument(0), in("rsi") argument(1), in("rdx") argument(2),
            in("r10") argument(3), in("r8") argument(4),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: this is the kernel's calling convention, and the caller vouches for the arguments.
    unsafe {
        core::arch::asm!(
            "svc 0", in("x8") number, inlateout("x0") argument(0) => result,
            in("x1") argument(1), in("x2") argument(2), in("x3") argument(3), in("x4") argument(4),
            options(nostack),
        );
    }
    usize::try_from(result).map_err(|_| -result as Errno)
}

fn input<T: ?Sized>(value: &T) -> usize {
    core::ptr::from_ref(value).expose_provenance()
}

fn output<T: ?Sized>(value: &mut T) -> usize {
    core::ptr::from_mut(value).expose_provenance()
}

// Processes

pub(crate) fn getpid() -> Pid {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_getpid, []) }.unwrap_or(0) as Pid
}

pub(crate) fn getppid() -> Pid {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_getppid, []) }.unwrap_or(0) as Pid
}

pub(crate) fn setsid() -> Result<(), Errno> {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_setsid, []) }.map(drop)
}

pub(crate) fn become_subreaper() -> Result<(), Errno> {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_prctl, [PR_SET_CHILD_SUBREAPER, 1]) }.map(drop)
}

pub(crate) fn set_name(name: &CStr) -> Result<(), Errno> {
    // SAFETY: the kernel reads `name` up to its terminator.
    unsafe { syscall(SYS_prctl, [PR_SET_NAME, input(name)]) }.map(drop)
}

/// Returns the child's id in the parent, and `None` in the child.
pub(crate) fn fork() -> Result<Option<Pid>, Errno> {
    // SAFETY: there is one thread, and the child gets its own copy of memory.
    unsafe { syscall(SYS_clone, [SIGCHLD]) }.map(nonzero)
}

/// Like [`fork`], but the parent sleeps until the child has executed a program or exited.
pub(crate) fn fork_until_exec() -> Result<Option<Pid>, Errno> {
    // SAFETY: as for `fork`. Without `CLONE_VM`, memory is still copied.
    unsafe { syscall(SYS_clone, [SIGCHLD | CLONE_VFORK]) }.map(nonzero)
}

fn nonzero(pid: usize) -> Option<Pid> {
    (pid != 0).then_some(pid as Pid)
}

/// # Safety
///
/// `path` is a C string, and the others are null-terminated arrays of them.
pub(crate) unsafe fn execve(
    path: *const c_char,
    argv: *const *mut c_char,
    envp: *const *mut c_char,
) -> Errno {
    // SAFETY: the caller vouches for the pointers.
    unsafe { syscall(SYS_execve, [path as usize, argv as usize, envp as usize]) }.err().unwrap_or(0)
}

pub(crate) fn exit(code: usize) -> ! {
    loop {
        // SAFETY: no pointers.
        let _ = unsafe { syscall(SYS_exit_group, [code]) };
    }
}

/// The id and wait status of a child that has stopped or ended, if any has. Fails if there is no
/// child at all.
pub(crate) fn next_child_change() -> Result<Option<(Pid, i32)>, Errno> {
    let (any_child, mut status) = (usize::MAX, 0_i32);
    // SAFETY: the kernel writes one `int` to `status`.
    let pid = unsafe {
        syscall(SYS_wait4, [any_child, output(&mut status), WNOHANG | WUNTRACED | __WALL])
    }?;
    Ok(nonzero(pid).map(|pid| (pid, status)))
}

pub(crate) fn is_stopped(status: i32) -> bool {
    status & 0xff == 0x7f
}

// Signals

/// A failure has no remedy here. The host notices a tree that does not empty.
pub(crate) fn kill(pid: Pid, signal: usize) {
    // SAFETY: no pointers.
    let _ = unsafe { syscall(SYS_kill, [pid as usize, signal]) };
}

pub(crate) fn set_parent_death_signal(signal: usize) -> Result<(), Errno> {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_prctl, [PR_SET_PDEATHSIG, signal]) }.map(drop)
}

pub(crate) fn set_blocked_signals(set: u64) -> Result<(), Errno> {
    // SAFETY: the kernel reads `SIGSET_SIZE` bytes of `set`.
    unsafe { syscall(SYS_rt_sigprocmask, [SIG_SETMASK, input(&set), 0, SIGSET_SIZE]) }.map(drop)
}

pub(crate) fn reset_signal_actions() {
    let default_action = [0_usize; 4];
    for signal in 1..=64 {
        // SAFETY: the kernel reads a `sigaction` of four words. It refuses SIGKILL and SIGSTOP.
        let _ =
            unsafe { syscall(SYS_rt_sigaction, [signal, input(&default_action), 0, SIGSET_SIZE]) };
    }
}

pub(crate) fn signalfd(signals: &[usize]) -> Result<Fd, Errno> {
    let set = signals.iter().fold(0_u64, |set, signal| set | 1 << (signal - 1));
    let (new, flags) = (usize::MAX, O_CLOEXEC | O_NONBLOCK);
    // SAFETY: the kernel reads `SIGSET_SIZE` bytes of `set`.
    unsafe { syscall(SYS_signalfd4, [new, input(&set), SIGSET_SIZE, flags]) }.map(|fd| fd as Fd)
}

/// Sleeps until `signals` has a signal, which is consumed, or the peer of `socket` hangs up.
/// Returns whether it did hang up.
pub(crate) fn await_signal_or_hangup(signals: Fd, socket: Option<Fd>) -> bool {
    #[repr(C)]
    struct PollFd {
        fd: Fd,
        events: i16,
        revents: i16,
    }
    let mut watched = [(signals, POLLIN), (socket.unwrap_or(-1), POLLRDHUP)]
        .map(|(fd, events)| PollFd { fd, events, revents: 0 });
    let mut signal = [0_u8; 128];
    // SAFETY: each buffer is passed with its own length.
    unsafe {
        let _ = syscall(SYS_ppoll, [output(&mut watched), watched.len()]);
        let _ = syscall(SYS_read, [signals as usize, output(&mut signal), signal.len()]);
    }
    watched[1].revents != 0
}

// Descriptors

pub(crate) fn open(path: &CStr) -> Result<Fd, Errno> {
    // SAFETY: the kernel reads `path` up to its terminator.
    unsafe { syscall(SYS_openat, [AT_FDCWD as usize, input(path), O_CLOEXEC]) }.map(|fd| fd as Fd)
}

pub(crate) fn duplicate(from: Fd, to: Fd, flags: usize) -> Result<(), Errno> {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_dup3, [from as usize, to as usize, flags]) }.map(drop)
}

pub(crate) fn close_range(first: Fd, last: Fd) -> Result<(), Errno> {
    // SAFETY: no pointers.
    unsafe { syscall(SYS_close_range, [first as usize, last as usize]) }.map(drop)
}

pub(crate) fn write(fd: Fd, bytes: &[u8]) -> Result<usize, Errno> {
    // SAFETY: the buffer is passed with its own length.
    unsafe { syscall(SYS_write, [fd as usize, input(bytes), bytes.len()]) }
}

pub(crate) fn read_from_start(fd: Fd, buffer: &mut [u8]) -> Result<&[u8], Errno> {
    // SAFETY: the buffer is passed with its own length.
    let length = unsafe { syscall(SYS_pread64, [fd as usize, output(buffer), buffer.len(), 0]) }?;
    Ok(&buffer[..length])
}

pub(crate) fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> Result<&'a [u8], Errno> {
    let arguments = [AT_FDCWD as usize, input(path), output(buffer), buffer.len()];
    // SAFETY: `path` is terminated, and the buffer is passed with its own length.
    let length = unsafe { syscall(SYS_readlinkat, arguments) }?;
    Ok(&buffer[..length])
}

/// Receives a packet of one byte with one descriptor attached.
pub(crate) fn receive_descriptor(socket: Fd) -> Result<(), Errno> {
    #[repr(C)]
    struct Slice {
        address: usize,
        length: usize,
    }
    #[repr(C)]
    struct MessageHeader {
        name: Slice,
        buffers: Slice,
        control: Slice,
        flags: usize,
    }
    let (mut byte, mut control) = (0_u8, [0_usize; 3]);
    let buffer = Slice { address: output(&mut byte), length: 1 };
    let mut header = MessageHeader {
        name: Slice { address: 0, length: 0 },
        buffers: Slice { address: input(&buffer), length: 1 },
        control: Slice { length: size_of_val(&control), address: output(&mut control) },
        flags: 0,
    };
    // SAFETY: `header` is a `msghdr` whose buffers are passed with their own lengths.
    unsafe { syscall(SYS_recvmsg, [socket as usize, output(&mut header)]) }.map(drop)
}
