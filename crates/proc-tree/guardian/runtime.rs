//! What libc would provide: the entry point and the command line.

use core::ffi::c_char;

use crate::sys::{self, Errno};

/// The kernel's `argv` and `envp`: each a null-terminated array of C strings on the stack.
pub(crate) struct Arguments {
    /// `argv` without the guardian's own name: the executable, then the leader's `argv`.
    command: *const *mut c_char,
    environment: *const *mut c_char,
}

impl Arguments {
    /// Replaces this process with the leader's program. It returns only on failure.
    pub(crate) fn execute(&self) -> Errno {
        // SAFETY: `start` checked that the executable and the leader's `argv[0]` are there.
        unsafe { sys::execve(*self.command, self.command.add(1), self.environment) }
    }

    /// Blanks the command in `/proc/PID/cmdline`.
    pub(crate) fn erase(self) {
        // SAFETY: the strings are writable, nothing else refers to them, and each loop stops at
        // its terminator. The writes are volatile because only the kernel reads them.
        unsafe {
            let mut argument = self.command;
            while !(*argument).is_null() {
                let mut byte = *argument;
                while *byte != 0 {
                    byte.write_volatile(0);
                    byte = byte.add(1);
                }
                argument = argument.add(1);
            }
        }
    }
}

/// # Safety
///
/// `stack` is the initial stack pointer, where the kernel puts `argc`, `argv` and `envp`.
unsafe extern "C" fn start(stack: *const usize) -> ! {
    // SAFETY: `argv` follows `argc`, and `envp` follows the null that ends `argv`.
    let (count, command, environment) =
        unsafe { (*stack, stack.add(2).cast(), stack.add(*stack + 2).cast()) };
    if count < 3 {
        sys::exit(2);
    }
    crate::guard::run(Arguments { command, environment })
}

#[cfg_attr(not(test), unsafe(no_mangle))]
#[unsafe(naked)]
unsafe extern "C" fn _start() -> ! {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!("mov rdi, rsp", "call {}", sym start);
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!("mov x0, sp", "b {}", sym start);
}

#[cfg_attr(not(test), panic_handler)]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::exit(101)
}

/// The compiler calls this to clear buffers.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memset(target: *mut u8, byte: i32, length: usize) -> *mut u8 {
    for offset in 0..length {
        // SAFETY: the caller owns `length` bytes. Volatile, or the loop would become `memset`.
        unsafe { target.add(offset).write_volatile(byte as u8) };
    }
    target
}

/// The compiler may call this to move values.
#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn memcpy(target: *mut u8, source: *const u8, length: usize) -> *mut u8 {
    for offset in 0..length {
        // SAFETY: both hold `length` bytes. Volatile, or the loop would become `memcpy`.
        unsafe { target.add(offset).write_volatile(*source.add(offset)) };
    }
    target
}
