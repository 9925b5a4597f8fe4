//! The BPF program that picks the system calls to pause, and its installation.

use std::io;
use std::mem::offset_of;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter,
};

use super::calls::{self, Meaning};

/// `AUDIT_ARCH_*` of this processor.
#[cfg(target_arch = "x86_64")]
pub const NATIVE_ARCH: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const NATIVE_ARCH: u32 = 0xc000_00b7;
/// Calls from this number on belong to x32, an ABI with a table of its own.
const FIRST_X32_CALL: u32 = 0x4000_0000;

/// Puts the filter on this thread and all that it starts. Returns the descriptor on which the
/// paused calls arrive.
pub fn install(instructions: &[sock_filter]) -> io::Result<OwnedFd> {
    let program = libc::sock_fprog {
        len: instructions.len() as u16,
        filter: instructions.as_ptr().cast_mut(),
    };
    // Without `SPEC_ALLOW`, kernels before 5.16 slow the compilers down to guard against Spectre.
    let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    // SAFETY: `program` and its instructions outlive the calls, and the kernel copies them.
    let with_flags = |flags: libc::c_ulong| unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &program,
        )
    };
    // SAFETY: this option takes no pointer.
    if unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) } < 0 {
        return Err(io::Error::last_os_error());
    }

    // From Linux 5.19 on, a signal need not interrupt a call that is being looked at.
    let mut listener = with_flags(flags | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
    if listener < 0 && io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL) {
        listener = with_flags(flags);
    }
    if listener < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the call has just returned this descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as i32) })
}

pub fn program() -> Vec<sock_filter> {
    let pause = answer(libc::SECCOMP_RET_USER_NOTIF);
    let allow = answer(libc::SECCOMP_RET_ALLOW);
    // The calls of other ABIs are paused only so that the supervisor learns of them.
    let mut program = vec![
        load(offset_of!(seccomp_data, arch)),
        jump(BPF_JEQ, NATIVE_ARCH, 1, 0),
        pause,
        load(offset_of!(seccomp_data, nr)),
        jump(BPF_JGE, FIRST_X32_CALL, 0, 1),
        pause,
    ];
    for (number, meaning) in calls::all() {
        let body = match meaning {
            Meaning::Refused => vec![answer(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32)],
            Meaning::StatsAt(flags) => vec![
                load(offset_of!(seccomp_data, args) + flags * size_of::<u64>()),
                jump(BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1),
                allow,
                pause,
            ],
            _ => vec![pause],
        };
        program.push(jump(BPF_JEQ, number as u32, 0, body.len() as u8));
        program.extend(body);
    }
    program.push(allow);
    program
}

/// Loads 32 bits of `seccomp_data`. On these processors that is the lower half of an argument.
fn load(offset: usize) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0, 0)
}

/// Compares with `value`, and skips one of two numbers of instructions.
fn jump(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    instruction(BPF_JMP | comparison, value, if_true, if_false)
}

fn answer(action: u32) -> sock_filter {
    instruction(BPF_RET, action, 0, 0)
}

fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    }
}
