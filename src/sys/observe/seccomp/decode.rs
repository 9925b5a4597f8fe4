//! Reads the paths of a paused system call from its process.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use libc::seccomp_notif;

use super::calls::{self, Meaning, Name};
use super::filter::NATIVE_ARCH;
use crate::sys::observe::{Access, Recorder};

/// A read of another process's memory stops at the first page that is not mapped.
const SMALLEST_PAGE: u64 = 4096;

/// The program of each thread that has made a call since it last ran a new one.
#[derive(Default)]
pub struct Programs(HashMap<u32, Option<PathBuf>>);

/// Tells `recorder` what `call` is about to do.
pub fn record(
    call: &seccomp_notif,
    programs: &mut Programs,
    recorder: &mut Recorder,
) -> io::Result<()> {
    let is_native = call.data.arch == NATIVE_ARCH;
    let Some(meaning) = calls::meaning_of(call.data.nr.into()).filter(|_| is_native) else {
        recorder.give_up("it runs a 32-bit program");
        return Ok(());
    };
    let program = programs.0.entry(call.pid).or_insert_with(|| {
        // The kernel opens a script's interpreter itself, so only this shows it.
        let program = std::fs::read_link(format!("/proc/{}/exe", call.pid)).ok()?;
        if std::env::current_exe().is_ok_and(|own| own != program) {
            recorder.record(program.clone(), Access::Read, None);
        }
        Some(program)
    });
    let program = program.clone();

    let mut touch = |name: Name, accesses: &[Access]| -> io::Result<()> {
        if let Some(path) = path_of(call, name)? {
            for access in accesses {
                recorder.record(path.clone(), *access, program.as_deref());
            }
        }
        Ok(())
    };
    let arguments = call.data.args;
    match meaning {
        Meaning::Touches(names) => names
            .iter()
            .try_for_each(|(name, access)| touch(*name, &[*access])),
        Meaning::Opens(name, flags) => {
            touch(name, calls::accesses_of_open(arguments[flags] as i32))
        }
        Meaning::OpensWithStruct(name, how) => {
            let bytes = read_memory(call.pid, arguments[how], size_of::<i32>())?;
            let flags = bytes.try_into().map_or(0, i32::from_ne_bytes);
            touch(name, calls::accesses_of_open(flags))
        }
        Meaning::StatsAt(_) => touch(Name::At(0), &[Access::Stat]),
        Meaning::Runs(name) => {
            programs.0.remove(&call.pid);
            touch(name, &[Access::Read])
        }
        Meaning::ChangesRoot | Meaning::Refused => {
            recorder.give_up("it starts a sandbox or a container");
            Ok(())
        }
    }
}

/// The absolute path that `call` names. `None` if it names no file, and so will fail or act on a
/// descriptor that is open already.
fn path_of(call: &seccomp_notif, name: Name) -> io::Result<Option<PathBuf>> {
    let arguments = call.data.args;
    let (start, text) = match name {
        Name::Path(path) => (libc::AT_FDCWD, read_string(call.pid, arguments[path])?),
        Name::At(dir) => (
            arguments[dir] as i32,
            read_string(call.pid, arguments[dir + 1])?,
        ),
        Name::Descriptor(file) => (arguments[file] as i32, b".".to_vec()),
        Name::SocketAddress(address) => (
            libc::AT_FDCWD,
            read_socket_path(call.pid, arguments[address])?,
        ),
    };
    let path = Path::new(OsStr::from_bytes(&text));
    let (start, path) = match path.strip_prefix("/proc/self/cwd") {
        Ok(below) => (libc::AT_FDCWD, below),
        Err(_) if text.is_empty() => return Ok(None),
        Err(_) if path.is_absolute() => return Ok(Some(path.to_owned())),
        Err(_) => (start, path),
    };

    let link = match start {
        libc::AT_FDCWD => format!("/proc/{}/cwd", call.pid),
        descriptor => format!("/proc/{}/fd/{descriptor}", call.pid),
    };
    match std::fs::read_link(link) {
        Ok(dir) => Ok(dir.is_absolute().then(|| dir.join(path))),
        Err(error) if error.kind() == io::ErrorKind::NotFound && start != libc::AT_FDCWD => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// The path of a Unix socket. It is empty for any other address.
fn read_socket_path(pid: u32, address: u64) -> io::Result<Vec<u8>> {
    let family = (libc::AF_UNIX as libc::sa_family_t).to_ne_bytes();
    if read_memory(pid, address, family.len())? != family {
        return Ok(Vec::new());
    }
    read_string(pid, address + family.len() as u64)
}

/// The bytes before the next zero. They are empty if the kernel could not read them either.
fn read_string(pid: u32, mut address: u64) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    while text.len() < libc::PATH_MAX as usize {
        // Most paths are short, and copying a whole page for each would show.
        let length = (SMALLEST_PAGE - address % SMALLEST_PAGE).min(256);
        let chunk = read_memory(pid, address, length as usize)?;
        if chunk.is_empty() {
            break;
        }
        if let Some(end) = memchr::memchr(0, &chunk) {
            text.extend(&chunk[..end]);
            return Ok(text);
        }
        text.extend(chunk);
        address += length;
    }
    Ok(Vec::new())
}

/// Up to `length` bytes of another process's memory. None if the address is not mapped there.
fn read_memory(pid: u32, address: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0u8; length];
    let range = |start| libc::iovec {
        iov_base: start,
        iov_len: length,
    };
    let (local, remote) = (range(bytes.as_mut_ptr().cast()), range(address as *mut _));
    // SAFETY: the kernel writes at most `length` bytes into `bytes`, and checks the other range.
    let count = unsafe { libc::process_vm_readv(pid as i32, &local, 1, &remote, 1, 0) };
    if count < 0 && io::Error::last_os_error().raw_os_error() != Some(libc::EFAULT) {
        return Err(io::Error::last_os_error());
    }
    bytes.truncate(count.max(0) as usize);
    Ok(bytes)
}
