//! The stage of `wheel --test`: a wheel reaches the output directory only after it has worked.
//!
//! While a variant is planned, `tester` settles how its Python can run here, so that a target that
//! cannot is refused before anything compiles. `pack` then writes each wheel into its variant's
//! build directory. For every Python that the wheel serves, `environment` makes a virtual
//! environment, `install` unpacks the wheel into it, `borrow` links the distributions that
//! `requirements` finds beside it, and `run` imports the modules and runs the test command. `scripts`
//! writes the commands of that environment, and `guard.py` keeps the source tree from answering an
//! import.

mod borrow;
mod environment;
mod install;
mod requirements;
mod run;
mod scripts;
mod tester;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;

pub use self::run::TestReport;
pub use self::tester::Tester;
use super::{Failure, Grid, Packed, Variant};
use crate::exec::{self, Slots};
use crate::package::Wheel;
use crate::sys::atomic::AtomicFile;
use crate::sys::digest::Digest;

/// The directory of a variant's build directory in which its wheel waits for its tests.
const UNTESTED_DIR: &str = "untested";

impl Grid<'_> {
    /// The directory that `pack` writes a variant's wheel to.
    pub(super) fn packing_dir(&self, variant: &Variant) -> PathBuf {
        if self.request.test {
            variant.dirs.build.join(UNTESTED_DIR)
        } else {
            self.out.clone()
        }
    }

    /// Tests what `pack` wrote, and moves the wheels that pass to the output directory. The variants
    /// of the others are added to `failures`.
    pub fn test(&mut self, untested: Vec<Packed>, slots: &mut Slots) -> Result<Vec<Packed>> {
        // Variants that give one and the same wheel have each packed a copy.
        let mut copies_by_destination = IndexMap::<PathBuf, Vec<Packed>>::new();
        for wheel in untested {
            let destination = self.destination_of(&wheel.path);
            copies_by_destination
                .entry(destination)
                .or_default()
                .push(wheel);
        }

        let mut passed = Vec::new();
        for (destination, mut copies) in copies_by_destination {
            let (tests, failures) = self.test_in_each_python(&copies, slots);
            let wheel = copies.swap_remove(0);
            if failures.is_empty() {
                passed.push(self.publish(Packed { tests, ..wheel })?);
            } else {
                if destination.exists() {
                    self.context.progress.warn(&format!(
                        "{} is from an earlier run, and is left as it was",
                        destination.display()
                    ));
                }
                self.failures.extend(failures);
            }
        }

        for variant in &self.variants {
            exec::remove(&self.packing_dir(variant))?;
        }
        Ok(passed)
    }

    fn destination_of(&self, untested: &Path) -> PathBuf {
        self.out.join(untested.file_name().unwrap_or_default())
    }

    /// Puts a wheel that has passed, and its debug archive, into the output directory.
    fn publish(&self, mut wheel: Packed) -> Result<Packed> {
        let publish_file = |path: &mut PathBuf| {
            let untested = std::mem::replace(path, self.destination_of(path));
            copy_if_changed(&untested, path)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        wheel.up_to_date = !publish_file(&mut wheel.path)?;
        if let Some(archive) = &mut wheel.debug_archive {
            publish_file(archive)?;
        }
        Ok(wheel)
    }

    fn test_in_each_python(
        &self,
        copies: &[Packed],
        slots: &mut Slots,
    ) -> (Vec<TestReport>, Vec<Failure>) {
        let mut reports = Vec::new();
        let mut failures = Vec::new();
        for copy in copies {
            let variants = self.variants.iter().filter(|it| it.name == copy.variant);
            for tester in variants.flat_map(|variant| &variant.testers) {
                let stage = format!("test {}", tester.variant);
                let outcome = self.context.timings.stage(&stage, || {
                    let wheel = Wheel::read(&copy.path, slots.hold(usize::MAX))?;
                    self.test_wheel(&wheel, tester, slots)
                });
                slots.hold(1);
                match outcome {
                    Ok(report) => reports.push(report),
                    Err(error) => failures.push(Failure {
                        variant: copy.variant.clone(),
                        error,
                    }),
                }
            }
        }
        (reports, failures)
    }
}

/// Copies a file whole or not at all. Returns false if `destination` held the same bytes already.
fn copy_if_changed(source: &Path, destination: &Path) -> Result<bool> {
    if Digest::of_file(destination).ok() == Some(Digest::of_file(source)?) {
        return Ok(false);
    }
    let mut file = AtomicFile::create(destination)?;
    io::copy(
        fs_err::File::open(source)?.file_mut(),
        file.file().file_mut(),
    )?;
    file.commit()?;
    Ok(true)
}
