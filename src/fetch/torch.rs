//! Gives a Python the torch that `--torch` asks for, or the one that its user has.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Toolbox;
use super::constraints::Constraints;
use super::equal_files::share_equal_files;
use super::store::{LockedDir, finished_in};
use crate::detect::{
    Distribution, LooseVersion, Python, SiteDirs, TorchRequest, file_name, not_found,
};
use crate::spec::requirement::Requirement;
use crate::sys::digest::Digest;
use crate::target::{Arch, Gpu, PythonAbi};

/// The variables that say where installers look. PyTorch's indexes have other builds than PyPI.
const INDEX_VARIABLES: [&str; 8] = [
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "PIP_FIND_LINKS",
    "UV_INDEX",
    "UV_DEFAULT_INDEX",
    "UV_INDEX_URL",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
];
/// The distributions whose pinned version, among torch's requirements, is that of its CUDA.
const CUDA_DISTRIBUTIONS: [&str; 2] = ["cuda-toolkit", "nvidia-cuda-runtime"];

/// What a build does with torch.
#[derive(Clone, Copy, PartialEq)]
pub enum TorchUse {
    /// It needs none of torch's dependencies, which are gigabytes.
    ReadsFiles,
    Imports,
}

/// The part of `pip install --report` that is read.
#[derive(Deserialize)]
struct PipReport {
    install: [PipCandidate; 1],
}

#[derive(Deserialize)]
struct PipCandidate {
    metadata: TorchMetadata,
}

#[derive(Deserialize)]
struct TorchMetadata {
    version: String,
    #[serde(default)]
    requires_dist: Vec<String>,
}

impl Toolbox<'_> {
    /// The site directory that has to come first for `python` to have the requested torch. `None` if
    /// it has that one already.
    pub fn torch_site(
        &self,
        python: &Python,
        request: &TorchRequest,
        purpose: TorchUse,
    ) -> Result<Option<PathBuf>> {
        let installed = python.interpreter.site_dirs.installed_version("torch");
        if installed.as_ref().is_some_and(|it| request.accepts(it)) {
            return Ok(None);
        }
        let constraints = self.build_constraints(python);
        if let Some(dir) = self.fetched_torch(&python.abi, request, purpose, &constraints) {
            return Ok(Some(fs_err::canonicalize(dir)?));
        }
        let what = format!("torch {request} for Python {}", python.abi.as_request());
        if !self.may_fetch {
            let instead = installed
                .map(|it| format!(", which has {it}"))
                .unwrap_or_default();
            return Err(not_found(
                format!(
                    "torch {request} for {}{instead}",
                    python.interpreter.executable.display()
                ),
                "pass --fetch once, to install it in xbuild's cache",
            ));
        }

        let group = self.torch_group();
        let dir = group.join(format!("{}{request}", dir_prefix(&python.abi, purpose)));
        let dir = constraints.dir_for(&dir);
        self.provide(&dir, &what, |locked| {
            let mut pip = self.pip_install(&python.interpreter, None, locked.dir);
            pip.args((purpose == TorchUse::ReadsFiles).then_some("--no-deps"));
            constraints.install(
                locked,
                pip.args(["--only-binary", "torch", &request.requirement()]),
            )?;
            share_equal_files(locked.dir, &finished_in(&group))
        })?;
        Ok(Some(fs_err::canonicalize(dir)?))
    }

    /// What `add_requirements` makes of `python`, with the torch in `site` first before and after it.
    /// Requirements count that torch as installed, and one of them may still bring another.
    pub fn with_torch_before(
        &self,
        python: &Arc<Python>,
        site: Option<&Path>,
        add_requirements: impl FnOnce(&Arc<Python>) -> Result<Arc<Python>>,
    ) -> Result<Arc<Python>> {
        let Some(site) = site else {
            return add_requirements(python);
        };
        let with_all = add_requirements(&self.with_site_first(python, site.to_owned())?)?;
        self.with_site_first(&with_all, site.to_owned())
    }

    fn fetched_torch(
        &self,
        abi: &PythonAbi,
        request: &TorchRequest,
        purpose: TorchUse,
        constraints: &Constraints,
    ) -> Option<PathBuf> {
        let suits = |dir: &PathBuf| {
            let mut uses = [purpose, TorchUse::Imports].into_iter();
            uses.any(|it| file_name(dir).starts_with(&dir_prefix(abi, it)))
                && torch_version_in(dir).is_some_and(|it| request.accepts(&it))
                && constraints.allow_reuse_of(dir)
// A build that was asked for by its label is not the one that the index would choose.
&& (request.names_build() || !file_name(dir).contains('+'))
        };
        let mut dirs = finished_in(&self.torch_group());
        dirs.retain(suits);
        dirs.into_iter()
            .max_by_key(|dir| torch_version_in(dir).map(|it| LooseVersion::new(&it).numbers()))
    }

    /// The directory of all that was fetched from the present indexes.
    fn torch_group(&self) -> PathBuf {
        let indexes = INDEX_VARIABLES.map(|name| self.detector.env().get(name));
        let digest = Digest::of_value(&indexes).to_string();
        self.tools_dir.join("torch").join(format!("{digest:.12}"))
    }

    /// The GPU toolkit that a torch was built with, without fetching that torch. `python` is any of
    /// this machine's, and `abi` is the one that the torch is for.
    pub fn gpu_of_torch(
        &self,
        python: &Python,
        abi: &PythonAbi,
        arch: Arch,
        request: &TorchRequest,
    ) -> Result<Option<Gpu>> {
        let as_gpu = |version: LooseVersion| Gpu::Cuda(version.major(), version.minor());
        let constraints = self.build_constraints(python);
        if arch == Arch::HOST {
            let sites = python
                .site_dirs
                .paths()
                .filter(|_| python.abi == *abi)
                .map(Path::to_owned);
            let own = sites.filter(|it| it.join("torch").is_dir()).take(1);
            let mut at_hand =
                own.chain(self.fetched_torch(abi, request, TorchUse::ReadsFiles, &constraints));
            if let Some(site) =
                at_hand.find(|it| torch_version_in(it).is_some_and(|it| request.accepts(&it)))
            {
                let with_it = self.with_site_first(python, site)?;
                return Ok(self.detector.torch_cuda_version(&with_it).map(as_gpu));
            }
        }

        // The directory holds no distribution, by which to tell what constraints concern it.
        let under = constraints
            .on("torch")
            .map(|it| format!("-{:.12}", it.to_string()));
        let name = format!(
            "{}-{arch}-{request}{}",
            abi.tag(),
            under.unwrap_or_default()
        );
        let dir = self.torch_group().join("metadata").join(name);
        let what = format!(
            "the metadata of torch {request} for Python {} on {arch}",
            abi.as_request()
        );
        if !self.can_provide(&dir) {
            return Err(not_found(
                what,
                "pass --fetch, which downloads it to tell that torch's CUDA",
            ));
        }
        let report = dir.join("report.json");
        self.provide(&dir, &what, |locked| {
            fs_err::create_dir_all(locked.dir)?;
            let mut pip = self.pip_resolve(
                &python.interpreter,
                &self.resolving_pip(python)?,
                abi,
                arch,
                &report,
            );
            constraints.install(locked, pip.arg(request.requirement()))
        })?;
        let PipReport { install: [found] } = serde_json::from_slice(&fs_err::read(&report)?)
            .with_context(|| format!("cannot read {}", report.display()))?;
        Ok(found.metadata.gpu(arch))
    }

    /// The site directory of a pip whose dry run downloads no wheel.
    fn resolving_pip(&self, python: &Python) -> Result<PathBuf> {
        // That release dropped Python 3.8.
        let requirement = "pip>=25.3; python_version >= '3.9'";
        let dir = self
            .tools_dir
            .join(format!("python/{}-resolving-pip", python.abi.tag()));
        self.provide(&dir, "a recent pip", |locked| {
            locked.run(
                self.pip_install(&python.interpreter, None, locked.dir)
                    .arg(requirement),
            )
        })?;
        Ok(dir)
    }

    /// The same Python, with the torch in `site`, and with nothing else of that directory before its
    /// own packages.
    pub fn with_torch_of(&self, python: &Python, site: &Path) -> Result<Arc<Python>> {
        let site = fs_err::canonicalize(site)?;
        let metadata = Distribution::all_in(&site)
            .find(|it| it.name == "torch")
            .map(|it| it.metadata_dir);
        let entries = Vec::from_iter([site.join("torch")].into_iter().chain(metadata));
        let digest = Digest::of_value(&entries).to_string();
        let dir = self
            .tools_dir
            .join("torch")
            .join(format!("links-{digest:.12}"));
        LockedDir::lock(&dir, || ())?.fill(|locked| {
            fs_err::create_dir_all(locked.dir)?;
            for entry in &entries {
                fs_err::os::unix::fs::symlink(entry, locked.dir.join(file_name(entry)))?;
            }
            Ok(())
        })?;

        let mut python = Python::clone(&*self.with_site_first(python, fs_err::canonicalize(dir)?)?);
        // Its real place has to be a site directory too, for run paths to reach it from `$ORIGIN`.
        python.site_dirs.append(site.clone());
        python.interpreter.site_dirs.append(site);
        Ok(Arc::new(python))
    }
}

impl TorchMetadata {
    fn gpu(&self, arch: Arch) -> Option<Gpu> {
        if let Some((_, label)) = self.version.split_once('+') {
            return Gpu::from_label(label);
        }
        let mut requirements = self
            .requires_dist
            .iter()
            .flat_map(|it| Requirement::parse(it));
        let cuda = requirements.find(|it| {
            let marker = it.marker.as_deref().unwrap_or_default();
            let applies = !marker.contains("platform_machine") || marker.contains(arch.name());
            applies
                && CUDA_DISTRIBUTIONS
                    .iter()
                    .any(|name| it.name.normalized().starts_with(name))
        })?;
        let version = LooseVersion::new(&cuda.specifiers.first()?.version().to_string());
        Some(Gpu::Cuda(version.major(), version.minor()))
    }
}

fn dir_prefix(abi: &PythonAbi, purpose: TorchUse) -> String {
    let content = match purpose {
        TorchUse::ReadsFiles => "alone",
        TorchUse::Imports => "whole",
    };
    format!("{}-{content}-", abi.tag())
}

/// The version of the torch in one site directory, with any label.
pub fn torch_version_in(site: &Path) -> Option<String> {
    let mut sites = SiteDirs::default();
    sites.append(site.to_owned());
    sites.installed_version("torch")
}
