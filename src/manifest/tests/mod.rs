//! Manifests resolved against a project that exists only in memory.

mod build_targets;
mod conditions;
mod declared_libraries;
mod each;
mod features;
mod functions;
mod generators;
mod keys;
mod metadata;
mod presets;
mod reference;
mod versions;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::*;
use crate::sys::error::{Problem, failure};
use crate::sys::glob::{self, Glob, Wildcards};

/// Glob characters in the project's own path must mean nothing.
pub const ROOT: &str = "/home/a [b]*/demo";
const PROJECT: &str = "[project]\nname = 'demo'\nversion = '1.2'\n";

/// A manifest with the files, environment, flags and installed libraries to resolve it against.
#[derive(Default)]
pub struct Sample {
    text: String,
    files: BTreeMap<PathBuf, String>,
    env: Env,
    flags: FeatureFlags,
    version_flags: VersionFlags,
    editable: bool,
    /// The description of the commit, whose tag is the only one.
    git: Option<GitDescription>,
    /// Each installed library with its version, and each program with what it prints.
    installed: BTreeMap<String, String>,
    /// The libraries that were looked for, and `git` if it ran.
    asked: RefCell<Vec<String>>,
}

/// A project with a static version and a package, whose manifest goes on with `text`.
fn sample(text: &str) -> Sample {
    whole(&format!("{PROJECT}{text}"))
}

/// A project with a package, whose whole manifest is `text`.
pub fn whole(text: &str) -> Sample {
    Sample {
        text: text.to_owned(),
        ..Sample::default()
    }
    .files(&["demo/__init__.py", "a.c"])
    .has("cuda", "13.0.88")
}

/// A project whose extension compiles `a.c` and has these keys too.
fn extension(keys: &str) -> Sample {
    sample(&format!(
        "[[tool.xbuild.extension]]\nname = 'demo._core'\nsources = ['a.c']\n{keys}"
    ))
}

impl Sample {
    fn file(mut self, path: &str, text: &str) -> Self {
        self.files
            .insert(Path::new(ROOT).join(path), text.to_owned());
        self
    }

    pub fn files(self, paths: &[&str]) -> Self {
        paths
            .iter()
            .fold(self, |sample, path| sample.file(path, ""))
    }

    pub fn var(self, name: &str, value: &str) -> Self {
        Self {
            env: self.env.with(name, value),
            ..self
        }
    }

    fn has(mut self, library: &str, version: &str) -> Self {
        self.installed
            .insert(library.to_owned(), version.to_owned());
        self
    }

    fn on(mut self, feature: &str) -> Self {
        self.flags.on.push(feature.to_owned());
        self
    }

    fn off(mut self, feature: &str) -> Self {
        self.flags.off.push(feature.to_owned());
        self
    }

    fn manifest(&self) -> Result<Manifest> {
        Manifest::parse(&Path::new(ROOT).join("pyproject.toml"), &self.text)
    }

    fn resolve(&self) -> Result<(Features, Settings)> {
        let python = PythonFacts {
            version: "3.11.9".into(),
            major: 3,
            minor: 11,
            ..Default::default()
        };
        let platform = PlatformFacts {
            os: "linux".into(),
            arch: "x86_64".into(),
        };
        let facts = Facts {
            env: &self.env,
            python: &python,
            platform: &platform,
            editable: self.editable,
            files: self,
            dependencies: self,
        };
        let dirs = Dirs {
            build: Path::new(ROOT).join("build"),
            generated: Path::new(ROOT).join("build/generated"),
        };
        let manifest = self.manifest()?;
        manifest.declared_libraries(&facts)?;
        let features = manifest.features(&facts, &self.flags)?;
        let target = crate::target::Target {
            platform: crate::target::Platform::HOST,
            minimum_os: None,
            python: crate::target::PythonAbi {
                version: (python.major, python.minor),
                flags: String::new(),
            },
            gpu: features.cuda.then_some(crate::target::Gpu::Cuda(13, 0)),
            frameworks: Vec::new(),
        };
        let settings = manifest.resolve(&facts, &features, &target, &dirs, &self.version_flags)?;
        Ok((features, settings))
    }

    #[track_caller]
    pub fn settings(&self) -> Settings {
        self.resolve().unwrap().1
    }

    #[track_caller]
    fn build_target(&self) -> BuildTarget {
        self.settings().targets.remove(0)
    }

    #[track_caller]
    fn sdist(&self) -> SdistSettings {
        self.manifest()
            .unwrap()
            .resolve_sdist(&self.env, self)
            .unwrap()
    }

    /// Resolving is refused as bad usage, with each of these in the message or the hint.
    #[track_caller]
    fn refused(&self, expected: &[&str]) {
        let error = self
            .resolve()
            .err()
            .unwrap_or_else(|| panic!("accepted:\n{}", self.text));
        let problem = Problem::of(&error).unwrap();
        let shown = format!("{error:#}\nhint: {}", problem.hint);
        assert!(
            problem.is_usage && expected.iter().all(|part| shown.contains(part)),
            "{expected:?} not in:\n{shown}"
        );
    }
}

fn relative<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<&'a str> {
    paths
        .into_iter()
        .map(|path| path.strip_prefix(ROOT).unwrap().to_str().unwrap())
        .collect()
}

fn texts<T: ToString>(items: &[T]) -> Vec<String> {
    items.iter().map(T::to_string).collect()
}

impl ProjectFiles for Sample {
    fn read_text(&self, path: &Path) -> Result<String> {
        Ok(self.files[path].clone())
    }

    fn read_bytes(&self, path: &Path) -> Result<Vec<u8>> {
        Ok(self.files[path].clone().into())
    }

    fn kind(&self, path: &Path) -> Option<FileKind> {
        let file = self.files.keys().find(|file| file.starts_with(path))?;
        Some(if file == path {
            FileKind::File
        } else {
            FileKind::Directory
        })
    }

    fn glob(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        let matches = |below: &Path| glob::matches(pattern, below, Wildcards::SkipHidden);
        Ok(self
            .files
            .keys()
            .rev()
            .filter(|file| file.strip_prefix(base).is_ok_and(matches))
            .cloned()
            .collect())
    }

    fn glob_outputs(&self, base: &Path, pattern: &Glob) -> Result<Vec<PathBuf>> {
        self.glob(base, pattern)
    }

    fn git_tags(&self) -> Result<Option<GitTags>> {
        self.asked.borrow_mut().push("git".to_owned());
        Ok(self.git.as_ref().map(|description| GitTags {
            tags: vec![GitTag {
                name: description.tag.clone(),
                ..GitTag::default()
            }],
            ..GitTags::default()
        }))
    }

    fn git_description(&self, _: &[String]) -> Result<GitDescription> {
        Ok(self.git.clone().unwrap())
    }

    fn git_hash(&self) -> Result<Option<String>> {
        Ok(self.git_tags()?.map(|_| "abc123def4567".to_owned()))
    }

    fn output_of(&self, invocation: &Invocation) -> Result<String> {
        let name = invocation.program.to_str().unwrap();
        let line = format!("{name} {:?}", invocation.args);
        self.asked.borrow_mut().push(line);
        Ok(self.installed[name].clone())
    }
}

impl DependencyLookup for Sample {
    fn describe(&self, name: &str) -> Result<DependencyFacts> {
        self.asked.borrow_mut().push(name.to_owned());
        let version = self
            .installed
            .get(name)
            .ok_or_else(|| failure(format!("no {name}"), "install it"))?;
        let cxxflags = vec![format!("-I/{name}"), "-pthread".to_owned()];
        Ok(DependencyFacts {
            version: Some(version.clone()),
            cxxflags,
            ..DependencyFacts::default()
        })
    }

    fn describe_early(&self, name: &str, _: bool) -> Result<DependencyFacts> {
        self.describe(name)
    }

    fn why_missing(&self, name: &str) -> Result<Option<String>> {
        Ok(self.describe(name).err().map(|error| error.to_string()))
    }

    fn program(&self, name: &str, _: OutputIsAbout) -> Result<Invocation> {
        if !self.installed.contains_key(name) {
            return Err(failure(format!("no {name}"), "install it"));
        }
        Ok(Invocation {
            program: name.into(),
            ..Invocation::default()
        })
    }

    fn wheel_archs(&self, in_manifest: &[Located]) -> Result<WheelArchs> {
        use crate::spec::cuda_archs::{ArchList, Spelling, Support};
        let (cuda, numbers) = ((13, 0), &[75, 80, 86, 90, 100, 120]);
        let text = texts(in_manifest).join(";");
        let list = ArchList::parse(&text, Spelling::Torch, Support { cuda, numbers }, Vec::new)
            .map_err(|error| failure(format!("{error:?}"), ""))?;
        Ok(WheelArchs { list, cuda })
    }
}
