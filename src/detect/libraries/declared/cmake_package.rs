//! A library that CMake's `find_package` finds. `find_package.cmake` is the project that asks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Search, prefix_holding};
use crate::detect::caching::ObservedProbe;
use crate::detect::prefix::{entries, file_name};
use crate::detect::{
    CompilerKind, Dependency, LooseVersion, Origin, Program, Tool, is_foreign, not_found,
    replaced_pkg_config_dirs,
};
use crate::manifest::CmakePackage;
use crate::sys::error::usage;
use crate::sys::process::shell_line;
use crate::target::Os;

const PROJECT: &str = include_str!("find_package.cmake");
/// The directory of the build tree that holds the file API's queries and replies.
const API_DIR: &str = "build/.cmake/api/v1";

/// What one run of CMake has found.
#[derive(Serialize, Deserialize)]
struct Answer {
    /// The directory of the package's config file. `None` if there is none, or a find module served.
    dir: Option<PathBuf>,
    outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Found {
        version: String,
        compile_flags: Vec<String>,
        c_flags: Vec<String>,
        link_flags: Vec<String>,
        needs_cxx_runtime: bool,
    },
    /// With the reason that the package gives, which may be empty.
    Missing(String),
    /// The table's `targets` are not all among these, or it has none and needs some.
    HasOtherTargets(Vec<String>),
}

impl Search<'_> {
    /// The first installation that is accepted. CMake stops at the first that it finds, so it is
    /// asked again without each one that is passed over.
    pub(super) fn by_cmake(&mut self, package: &CmakePackage) -> Result<Option<Dependency>> {
        let cmake = self.detector.program(Program::CMake, self.python);
        let cmake = cmake.with_context(|| format!("cannot look for `{}`", self.library.name))?;
        let mut ignored = Vec::new();
        loop {
            let Answer { dir, outcome } = self.ask_cmake(&cmake, package, &ignored)?;
            let source = (dir.clone()).unwrap_or(format!("Find{}.cmake", package.name).into());
            match outcome {
                Outcome::Found {
                    version,
                    compile_flags,
                    c_flags,
                    link_flags,
                    needs_cxx_runtime,
                } => {
                    let in_c = Dependency::from_flags(&c_flags, &[]);
                    let mut found = Dependency {
                        c_flags: Some(in_c.compile_flags),
                        needs_cxx_runtime,
                        ..dependency(&source, &version, &compile_flags, &link_flags)
                    };
                    found.include_dirs.extend(in_c.include_dirs);
                    if self.accepts(&found, &source)? {
                        return Ok(Some(found));
                    }
                }
                Outcome::Missing(_) if dir.is_none() => {}
                Outcome::Missing(why) if why.is_empty() => {
                    self.pass_over(&source, "it lacks a component, or what it needs".to_owned());
                }
                Outcome::Missing(why) => self.pass_over(&source, why),
                Outcome::HasOtherTargets(known) => return Err(wrong_targets(package, &known)),
            }
            match dir {
                Some(dir) if !ignored.contains(&dir) => ignored.push(dir),
                _ => return Ok(None),
            }
        }
    }

    fn ask_cmake(
        &self,
        cmake: &Tool,
        package: &CmakePackage,
        ignored: &[PathBuf],
    ) -> Result<Answer> {
        let detector = self.detector;
        let root = self.library.root.as_slice();
        let mut defines = vec![
            format!("XBUILD_PACKAGE={}", package.name),
            format!("XBUILD_COMPONENTS={}", package.components.join(";")),
            format!("XBUILD_TARGETS={}", package.targets.join(";")),
            format!("XBUILD_ROOT={}", path_list(root)),
            format!("CMAKE_PREFIX_PATH={}", path_list(&self.prefixes())),
            format!("CMAKE_IGNORE_PATH={}", path_list(ignored)),
            "CMAKE_BUILD_TYPE=Release".to_owned(),
            "CMAKE_FIND_PACKAGE_PREFER_CONFIG=ON".to_owned(),
            // It lists the build trees of the user's other projects.
            "CMAKE_FIND_USE_PACKAGE_REGISTRY=OFF".to_owned(),
            // CMake 4 would refuse the config files that an old one wrote.
            "CMAKE_POLICY_VERSION_MINIMUM=3.5".to_owned(),
        ];
        defines.extend(self.toolchain_defines()?);
        let generator = match detector.program(Program::Ninja, self.python) {
            Ok(ninja) => {
                defines.push(format!("CMAKE_MAKE_PROGRAM={}", ninja.path.display()));
                "Ninja"
            }
            Err(_) => "Unix Makefiles",
        };

        let question = ("find_package", PROJECT, cmake.argv(), &defines);
        detector.cached_by_observing(question, |probe| {
            fs_err::write(probe.dir().join("CMakeLists.txt"), PROJECT)?;
            let query_dir = probe.dir().join(API_DIR).join("query");
            fs_err::create_dir_all(&query_dir)?;
            fs_err::write(query_dir.join("codemodel-v2"), "")?;

            let mut command = cmake.command(&detector.env);
            command.args(["-S.", "-Bbuild", "-G", generator, "--no-warn-unused-cli"]);
            command.args(defines.iter().map(|it| format!("-D{it}")));
            command.env_remove("CMAKE_COLOR_DIAGNOSTICS");
            // A package may find what it needs with pkg-config.
            if let Some(dirs) = replaced_pkg_config_dirs(detector.platform, &detector.env) {
                let first = detector.variable_in_effect("PKG_CONFIG_PATH");
                let first = std::env::join_paths(detector.env.paths(&first))?;
                command.env("PKG_CONFIG_PATH", first);
                command.env("PKG_CONFIG_LIBDIR", std::env::join_paths(dirs)?);
            }
            probe.stdout_of(&mut command).map_err(|error| {
                let subject = format!("a usable CMake package {}", package.name);
                not_found(detector.qualified(&subject), cmakes_errors(&error))
            })?;
            read_answer(probe)
        })
    }

    /// The defines that make CMake use the build's compilers, and search for their platform.
    fn toolchain_defines(&self) -> Result<Vec<String>> {
        let (kind, main) = self.main_compiler()?;
        let mut compilers = vec![("C", (self.compiler)(CompilerKind::C)?)];
        let mut source = "probe.c";
        if kind == CompilerKind::Cxx {
            compilers.push(("CXX", main.clone()));
            source = "probe.cc";
        }

        let languages = Vec::from_iter(compilers.iter().map(|(language, _)| *language));
        let link_flags = shell_line(&main.link_flags);
        let mut defines = vec![
            format!("XBUILD_LANGUAGES={}", languages.join(";")),
            format!("XBUILD_SOURCE={source}"),
            format!("CMAKE_EXE_LINKER_FLAGS_INIT={link_flags}"),
        ];
        for (language, compiler) in compilers {
            let argv = compiler.tool.argv().join(";");
            let flags = shell_line(&compiler.compile_flags);
            defines.push(format!("CMAKE_{language}_COMPILER={argv}"));
            defines.push(format!("CMAKE_{language}_FLAGS_INIT={flags}"));
        }
        let platform = self.detector.platform;
        if platform.os == Os::Linux && is_foreign(platform) {
            defines.push("CMAKE_SYSTEM_NAME=Linux".to_owned());
            defines.push(format!("CMAKE_SYSTEM_PROCESSOR={}", platform.arch));
        }
        Ok(defines)
    }
}

fn path_list(paths: &[PathBuf]) -> String {
    Vec::from_iter(paths.iter().map(|it| it.display().to_string())).join(";")
}

/// What a failed CMake printed from its first error on, or else all of `error`.
fn cmakes_errors(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    text[text.find("CMake Error").unwrap_or(0)..].to_owned()
}

fn read_answer(probe: &ObservedProbe) -> Result<Answer> {
    let answer = |name| std::fs::read_to_string(probe.dir().join("build/answers").join(name)).ok();
    let outcome = if let Some(why) = answer("missing") {
        Outcome::Missing(why.trim().to_owned())
    } else if let Some(list) = answer("targets") {
        Outcome::HasOtherTargets(list.split_terminator(';').map(str::to_owned).collect())
    } else {
        let target = described_target(probe, "xbuild_probe")?;
        let in_c = described_target(probe, "xbuild_c_probe")?;
        Outcome::Found {
            version: answer("version").unwrap_or_default(),
            compile_flags: compile_flags_of(&target["compileGroups"][0])?,
            c_flags: compile_flags_of(&in_c["compileGroups"][0])?,
            link_flags: words_of(&target["link"]["commandFragments"])?,
            needs_cxx_runtime: in_c["link"]["language"] == "CXX",
        }
    };
    let dir = answer("dir").map(PathBuf::from);
    Ok(Answer { dir, outcome })
}

/// What the file API says of the target `name`.
fn described_target(probe: &ObservedProbe, name: &str) -> Result<Value> {
    let replies = entries(&probe.dir().join(API_DIR).join("reply"));
    let prefix = format!("target-{name}-");
    let reply = replies.iter().find(|it| file_name(it).starts_with(&prefix));
    let reply = reply.context("CMake did not describe the package")?;
    Ok(serde_json::from_slice(&fs_err::read(reply)?)?)
}

/// The flags of a compile group, as `cmake-file-api(7)` describes one.
fn compile_flags_of(group: &Value) -> Result<Vec<String>> {
    let mut flags = words_of(&group["compileCommandFragments"])?;
    flags.retain(|flag| flag != "-fPIC");
    flags.extend(texts_of(&group["includes"], "path").map(|dir| format!("-I{dir}")));
    flags.extend(texts_of(&group["defines"], "define").map(|it| format!("-D{it}")));
    Ok(flags)
}

/// The words of a list of fragments of a command line.
fn words_of(fragments: &Value) -> Result<Vec<String>> {
    let line = Vec::from_iter(texts_of(fragments, "fragment")).join(" ");
    shlex::split(&line).with_context(|| format!("CMake gives flags with an unclosed quote: {line}"))
}

fn texts_of<'v>(list: &'v Value, field: &'v str) -> impl Iterator<Item = &'v str> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(move |item| item[field].as_str())
}

/// `source` is the directory of the config file, or the name of the find module.
fn dependency(source: &Path, version: &str, compile: &[String], link: &[String]) -> Dependency {
    let mut found = Dependency::from_flags(compile, link);
    let files = found.link_args.iter().map(Path::new);
    let dirs = files.filter(|it| it.is_absolute()).filter_map(Path::parent);
    found.library_dirs.extend(dirs.map(Path::to_owned));

    let dirs = found.include_dirs.iter().chain(&found.library_dirs);
    let root = prefix_holding(source).or_else(|| dirs.clone().find_map(|it| prefix_holding(it)));
    Dependency {
        version: LooseVersion::new(version),
        root: root.unwrap_or_default(),
        origin: Origin::new(format!("CMake, {}", source.display())),
        ..found
    }
}

fn wrong_targets(package: &CmakePackage, known: &[String]) -> anyhow::Error {
    let name = &package.name;
    let message = match package.targets.iter().find(|it| !known.contains(it)) {
        Some(target) => format!("the CMake package {name} has no target `{target}`"),
        None => format!("it is not clear which targets of the CMake package {name} to link"),
    };
    let remedy = if known.is_empty() {
        "list in `targets` what its manual gives to target_link_libraries".to_owned()
    } else {
        format!("list some of these in `targets`: {}", known.join(", "))
    };
    usage(message, remedy)
}
