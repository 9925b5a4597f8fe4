//! Lets a wheel that needs torch use the OpenMP runtime that torch brings.
//!
//! A second runtime would have a thread pool of its own, which `torch.set_num_threads` does not
//! reach. torch's headers also put OpenMP loops in the extension that ask libtorch which thread
//! they are on, and with two runtimes every thread is told that it is the first.

use std::collections::HashSet;

use anyhow::Result;

use super::{Requester, Resolver};
use crate::loader::outside::{OutsideReason, framework_dir};
use crate::loader::{Binary, ExternalLibrary, LibraryHit, MemberBinary, file_name};
use crate::repair::link_graph::Provider;

const LIBGOMP: &str = "libgomp.so.1";
/// The library of torch's that uses OpenMP.
const LIBTORCH_CPU: &str = "libtorch_cpu.so";
const TORCH_LIBRARIES: [&str; 4] = [
    LIBTORCH_CPU,
    "libtorch.so",
    "libtorch_python.so",
    "libc10.so",
];

/// For each member, whether loading it loads torch.
pub fn members_that_need_torch(members: &[MemberBinary]) -> Vec<bool> {
    let mut leads_to_torch = HashSet::from(TORCH_LIBRARIES);
    let mut needs_torch = vec![false; members.len()];
    loop {
        let known = leads_to_torch.len();
        for (member, needs_torch) in members.iter().zip(&mut needs_torch) {
            let mut needed = member.binary.linking.needed.iter();
            if needed.any(|name| leads_to_torch.contains(file_name(name))) {
                leads_to_torch.insert(member.binary.library_name());
                *needs_torch = true;
            }
        }
        if leads_to_torch.len() == known {
            return needs_torch;
        }
    }
}

impl Resolver<'_> {
    /// torch's libgomp, if `name` asks for one, torch is loaded anyway, and its copy is new enough.
    pub(super) fn torch_as_provider(
        &mut self,
        name: &str,
        requester: &Requester,
    ) -> Result<Option<Provider>> {
        let is_wanted = name == LIBGOMP && self.root_needs_torch;
        let Some(libgomp) = self.torch_libgomp.clone().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let user = &self.file(requester.file).binary;
        if let Some(version) = missing_version(user, &libgomp.binary)? {
            self.result.warnings.push(format!(
                "{} needs {version}, which the libgomp of torch lacks, \
                 so it gets an OpenMP runtime of its own",
                user.path
            ));
            return Ok(None);
        }
        Ok(Some(Provider::Outside(
            OutsideReason::Framework,
            Some(libgomp),
        )))
    }

    /// The libgomp of the torch that `requester` finds. `None` unless torch's wheel holds it.
    pub(super) fn libgomp_of_torch(
        &self,
        requester: &Requester,
    ) -> Result<Option<ExternalLibrary>> {
        let Some(LibraryHit::External(torch)) = self.search.find(LIBTORCH_CPU, &requester.dirs)?
        else {
            return Ok(None);
        };
        let mut needed = torch.binary.linking.needed.iter();
        // Some releases have it under a name with a hash.
        let name = needed.find(|name| name.starts_with("libgomp"));
        let Some(name) = name.filter(|_| framework_dir(torch.dir()).is_some()) else {
            return Ok(None);
        };
        let dirs = [torch.dir().to_owned(), torch.dir().join("../../torch.libs")];
        Ok(match self.search.find_in(name, &dirs)? {
            Some(LibraryHit::External(libgomp)) => Some(libgomp),
            _ => None,
        })
    }
}

/// A symbol version that `user` needs of libgomp and that this `libgomp` lacks.
fn missing_version(user: &Binary, libgomp: &Binary) -> Result<Option<String>> {
    // A library exports each of its versions as a symbol too.
    let defined = libgomp.with_elf(|elf| elf.exports(|name| name.contains('.')))?;
    let needs = user.linking.version_needs.iter();
    let mut versions = needs
        .filter(|need| need.library == LIBGOMP)
        .map(|need| &need.version);
    Ok(versions.find(|it| !defined.contains(it)).cloned())
}
