//! Judges what a wheel's binaries ask the loader to map: their segments, the stack, and
//! thread-local storage (TLS).

use std::collections::BTreeMap;

use anyhow::Result;

use super::Evidence;
use super::finding::{Finding, FindingKind, Severity};
use super::locate::FileId;
use super::process::{Load, Process, RootKind};
use crate::target::Libc;

/// glibc keeps about 1,700 bytes of static TLS for all the files that a process opens later.
const MAX_STATIC_TLS: u64 = 2048;

pub fn findings(evidence: &Evidence) -> Result<Vec<Finding>> {
    let mut findings = misaligned_segments(evidence.process)?;
    if evidence.promise.platform.libc == Some(Libc::Glibc) {
        findings.extend(executable_stacks(evidence)?);
        findings.extend(oversized_static_tls(evidence.process)?);
    }
    Ok(findings)
}

fn misaligned_segments(process: &Process) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (id, is_essential) in loaded_files(process, |_| true) {
        let binary = process.binary(id);
        if binary.with_elf(|elf| Ok(elf.has_misaligned_segment()))? {
            findings.push(Finding::new(
                Severity::error_if(is_essential),
                FindingKind::Malformed,
                &binary.path,
                format!(
                    "{} has a segment that is not aligned to a page",
                    binary.path
                ),
                "build it again, and strip it before any tool patches it",
            ));
        }
    }
    Ok(findings)
}

/// From glibc 2.41 on, `dlopen` refuses a file that asks for an executable stack.
fn executable_stacks(evidence: &Evidence) -> Result<Vec<Finding>> {
    let Evidence {
        process,
        promise,
        build,
        ..
    } = evidence;
    // Such a wheel works on the older glibc that it may have been built for.
    let may_be_meant =
        build.is_some_and(|it| promise.baseline.is_none() || it.asks_for_executable_stack());

    let mut findings = Vec::new();
    for (id, is_essential) in loaded_files(process, Load::is_in_python) {
        let binary = process.binary(id);
        if binary.is_dynamic && binary.with_elf(|elf| Ok(elf.wants_executable_stack()))? {
            findings.push(Finding::new(
                Severity::error_if(is_essential && !may_be_meant),
                FindingKind::ExecutableStack,
                &binary.path,
                format!("{} asks for an executable stack, so glibc 2.41 and later will not load it", binary.path),
                "link it with -Wl,-z,noexecstack; an assembly file without a .note.GNU-stack section is the usual cause",
            ));
        }
    }
    Ok(findings)
}

fn oversized_static_tls(process: &Process) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for id in loaded_files(process, |load| load.kind == RootKind::Module).into_keys() {
        let binary = process.binary(id);
        let size = binary.with_elf(|elf| elf.static_tls_size())?;
        if size > MAX_STATIC_TLS {
            // Allocators and the sanitizers' runtimes are like that, and are meant for LD_PRELOAD.
            let is_module = process
                .loads
                .iter()
                .any(|it| it.root == id && it.kind == RootKind::Module);
            findings.push(Finding::new(
                Severity::error_if(is_module),
                FindingKind::StaticTls,
                &binary.path,
                format!("{} needs {size} bytes of static thread-local storage, more than glibc has left for an import", binary.path),
                "compile it without the initial-exec TLS model, or name it in LD_PRELOAD",
            ));
        }
    }
    Ok(findings)
}

/// The judged files of the loads that `counts` accepts, each with whether an essential root loads it.
fn loaded_files(process: &Process, counts: impl Fn(&Load) -> bool) -> BTreeMap<FileId, bool> {
    let mut is_essential = BTreeMap::<_, bool>::new();
    for load in process.loads.iter().filter(|load| counts(load)) {
        for id in process.judged_files(load) {
            *is_essential.entry(id).or_default() |= load.is_essential();
        }
    }
    is_essential
}
