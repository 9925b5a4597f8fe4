//! The system calls that name files, and where each has its path.

use libc::c_long;

use crate::sys::observe::Access;

/// The position of an argument.
pub type Argument = usize;

/// Where a call names a file.
#[derive(Clone, Copy)]
pub enum Name {
    Path(Argument),
    /// A descriptor of a directory, followed by a path that starts there.
    At(Argument),
    Descriptor(Argument),
    SocketAddress(Argument),
}

#[derive(Clone, Copy)]
pub enum Meaning {
    Touches(&'static [(Name, Access)]),
    /// Opens the file, with the flags in this argument.
    Opens(Name, Argument),
    /// The same, with a pointer to a struct that starts with the flags.
    OpensWithStruct(Name, Argument),
    /// A `stat` that is of a descriptor if the flags in this argument have `AT_EMPTY_PATH`.
    StatsAt(Argument),
    /// Replaces the caller's program.
    Runs(Name),
    /// After it, the caller's paths are not ours.
    ChangesRoot,
    /// It would touch files unseen. The call fails as on an older kernel, so programs do without.
    Refused,
}

use Access::{Connect, List, LookUp, MakeDir, MoveHere, Read, Stat, Write};
use Meaning::{ChangesRoot, Opens, OpensWithStruct, Refused, Runs, StatsAt, Touches};
use Name::{At, Descriptor, Path, SocketAddress};

/// It has this number on every processor, and the `libc` crate lacks it for some.
const SYS_FCHMODAT2: c_long = 452;
#[cfg(target_arch = "x86_64")]
const SYS_RENAMEAT: c_long = libc::SYS_renameat;
#[cfg(target_arch = "aarch64")]
const SYS_RENAMEAT: c_long = 38;

/// Renaming or linking a file passes its content on, and changes its signature.
const MOVES_AT: Meaning = Touches(&[(At(0), Read), (At(0), Write), (At(2), MoveHere)]);
const WRITES_AT: Meaning = Touches(&[(At(0), Write)]);
const LOOKS_UP_AT: Meaning = Touches(&[(At(0), LookUp)]);

const ON_EVERY_PROCESSOR: &[(c_long, Meaning)] = &[
    (libc::SYS_openat, Opens(At(0), 2)),
    (libc::SYS_openat2, OpensWithStruct(At(0), 2)),
    (libc::SYS_newfstatat, StatsAt(3)),
    (libc::SYS_statx, StatsAt(2)),
    (libc::SYS_faccessat, LOOKS_UP_AT),
    (libc::SYS_faccessat2, LOOKS_UP_AT),
    (libc::SYS_readlinkat, LOOKS_UP_AT),
    (libc::SYS_getdents64, Touches(&[(Descriptor(0), List)])),
    (libc::SYS_chdir, Touches(&[(Path(0), Read)])),
    (libc::SYS_execve, Runs(Path(0))),
    (libc::SYS_execveat, Runs(At(0))),
    (libc::SYS_mkdirat, Touches(&[(At(0), MakeDir)])),
    (libc::SYS_mknodat, WRITES_AT),
    (libc::SYS_unlinkat, WRITES_AT),
    (libc::SYS_fchmodat, WRITES_AT),
    (SYS_FCHMODAT2, WRITES_AT),
    (libc::SYS_fchownat, WRITES_AT),
    (libc::SYS_utimensat, WRITES_AT),
    (libc::SYS_truncate, Touches(&[(Path(0), Write)])),
    (libc::SYS_symlinkat, Touches(&[(At(1), Write)])),
    (SYS_RENAMEAT, MOVES_AT),
    (libc::SYS_renameat2, MOVES_AT),
    (libc::SYS_linkat, MOVES_AT),
    (libc::SYS_connect, Touches(&[(SocketAddress(1), Connect)])),
    (libc::SYS_chroot, ChangesRoot),
    (libc::SYS_pivot_root, ChangesRoot),
    (libc::SYS_mount, ChangesRoot),
    (libc::SYS_move_mount, ChangesRoot),
    (libc::SYS_setns, ChangesRoot),
    (libc::SYS_io_uring_setup, Refused),
];

/// The older forms, which take no directory.
#[cfg(target_arch = "x86_64")]
const ON_THIS_PROCESSOR: &[(c_long, Meaning)] = {
    const MOVES: Meaning = Touches(&[(Path(0), Read), (Path(0), Write), (Path(1), MoveHere)]);
    const WRITES: Meaning = Touches(&[(Path(0), Write)]);
    &[
        (libc::SYS_open, Opens(Path(0), 1)),
        (libc::SYS_stat, Touches(&[(Path(0), Stat)])),
        (libc::SYS_lstat, Touches(&[(Path(0), Stat)])),
        (libc::SYS_access, Touches(&[(Path(0), LookUp)])),
        (libc::SYS_readlink, Touches(&[(Path(0), LookUp)])),
        (libc::SYS_getdents, Touches(&[(Descriptor(0), List)])),
        (libc::SYS_mkdir, Touches(&[(Path(0), MakeDir)])),
        (libc::SYS_symlink, Touches(&[(Path(1), Write)])),
        (libc::SYS_creat, WRITES),
        (libc::SYS_mknod, WRITES),
        (libc::SYS_unlink, WRITES),
        (libc::SYS_rmdir, WRITES),
        (libc::SYS_chmod, WRITES),
        (libc::SYS_chown, WRITES),
        (libc::SYS_lchown, WRITES),
        (libc::SYS_utime, WRITES),
        (libc::SYS_utimes, WRITES),
        (libc::SYS_rename, MOVES),
        (libc::SYS_link, MOVES),
    ]
};
#[cfg(target_arch = "aarch64")]
const ON_THIS_PROCESSOR: &[(c_long, Meaning)] = &[];

pub fn all() -> impl Iterator<Item = (c_long, Meaning)> {
    ON_EVERY_PROCESSOR.iter().chain(ON_THIS_PROCESSOR).copied()
}

pub fn meaning_of(number: c_long) -> Option<Meaning> {
    all()
        .find(|(known, _)| *known == number)
        .map(|(_, meaning)| meaning)
}

/// What opening a file with these flags does to it.
pub fn accesses_of_open(flags: i32) -> &'static [Access] {
    let has = |flag| flags & flag == flag;
    match flags & libc::O_ACCMODE {
        // The path is only the directory of a file that has no name.
        _ if has(libc::O_TMPFILE) => &[LookUp],
        _ if has(libc::O_TRUNC) || has(libc::O_CREAT | libc::O_EXCL) => &[Write],
        libc::O_WRONLY if has(libc::O_APPEND) => &[Access::Append],
        libc::O_RDONLY if !has(libc::O_CREAT) => &[Read],
        _ => &[Read, Write],
    }
}
