//! A Python in which a wheel is to be tested, and how that Python runs on this machine.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use crate::detect::{Python, is_foreign, this_machine};
use crate::fetch::{EmulatedPython, EmulationUse, Toolbox};
use crate::manifest::{Settings, TestSettings};
use crate::sys::error::usage;
use crate::target::{Libc, Os, Target};

pub struct Tester {
    /// The name of the variant that asked for this Python, even if another one's wheel serves it.
    pub(super) variant: String,
    pub(super) target: Target,
    pub(super) python: Arc<Python>,
    /// `None` if the Python's own interpreter can load the wheel.
    pub(super) emulated: Option<EmulatedPython>,
    pub(super) settings: TestSettings,
    /// The directories of the source tree from which the wheel's packages could be imported.
    pub(super) package_parents: Vec<PathBuf>,
}

impl Tester {
    /// Fails if nothing on this machine can run a Python for `target`.
    pub fn new(
        variant: &str,
        target: &Target,
        python: &Arc<Python>,
        settings: &Settings,
        toolbox: &Toolbox,
    ) -> Result<Self> {
        let parents = settings.packages.iter().filter_map(|it| it.parent());
        Ok(Self {
            variant: variant.to_owned(),
            target: target.clone(),
            python: python.clone(),
            emulated: emulated_python(target, python, toolbox)?,
            settings: settings.test.clone(),
            package_parents: parents.map(PathBuf::from).collect(),
        })
    }

    /// The Python as messages name it, such as `Python 3.12 for aarch64`.
    pub(super) fn description(&self) -> String {
        let version = self.target.python.as_request();
        let arch = self
            .emulated
            .as_ref()
            .map(|_| format!(" for {}", self.target.platform.arch));
        let torch = self
            .target
            .torch()
            .filter(|it| it.is_chosen)
            .map(|it| format!(" with torch {}", it.version));
        format!(
            "Python {version}{}{}",
            arch.unwrap_or_default(),
            torch.unwrap_or_default()
        )
    }
}

fn emulated_python(
    target: &Target,
    python: &Python,
    toolbox: &Toolbox,
) -> Result<Option<EmulatedPython>> {
    let (platform, here) = (target.platform, this_machine());
    if !is_foreign(platform) {
        return Ok(None);
    }
    if platform.os == Os::Linux
        && platform.libc == Some(Libc::Glibc)
        && here.os == Os::Linux
        && platform.arch != here.arch
    {
        return toolbox
            .emulated_python(&target.python, EmulationUse::TEST)
            .map(Some);
    }
    // `--python` may name one that brings its own C library, or that Rosetta runs.
    let interpreter = &python.interpreter.executable;
    if toolbox
        .detector()
        .python_at(interpreter, "--python")?
        .platform
        == platform
    {
        return Ok(None);
    }
    Err(usage(
        format!("--test cannot run a wheel for {platform} on this machine, which is {here}"),
        format!(
            "give --python a Python for {platform}, test on such a machine, or leave out --test"
        ),
    ))
}
