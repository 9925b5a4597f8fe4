//! Everything in which linking for macOS differs from linking for Linux.

use anyhow::Result;

use crate::detect::{Compiler, Os, Platform, Python};
use crate::manifest::BuildTargetKind;
use crate::sys::env::Env;
use crate::sys::error::usage;

/// The directory of the binary itself, in a run-time search path.
pub fn origin(os: Os) -> &'static str {
    match os {
        Os::Linux => "$ORIGIN",
        Os::Macos => "@loader_path",
    }
}

pub fn shared_library_suffix(os: Os) -> &'static str {
    match os {
        Os::Linux => ".so",
        Os::Macos => ".dylib",
    }
}

pub fn extension_suffix(platform: &Platform, python: &Python, is_abi3: bool) -> String {
    match platform.os {
        _ if is_abi3 => ".abi3.so".to_owned(),
        _ if *platform == python.platform => python.ext_suffix.clone(),
        Os::Macos => format!(
            ".cpython-{}-darwin.so",
            python.abi_tag.trim_start_matches("cp")
        ),
        Os::Linux => python
            .ext_suffix
            .replace(&python.platform.arch, &platform.arch),
    }
}

/// What makes the link give this kind of file.
pub fn kind_flags(os: Os, kind: BuildTargetKind, file_name: &str) -> Vec<String> {
    let flags = match (os, kind) {
        (_, BuildTargetKind::Executable { .. }) => vec![],
        (Os::Linux, BuildTargetKind::Extension) => vec!["-shared".to_owned()],
        (Os::Linux, BuildTargetKind::Library(_)) => {
            vec!["-shared".to_owned(), format!("-Wl,-soname,{file_name}")]
        }
        (Os::Macos, _) => vec![
            "-dynamiclib".to_owned(),
            format!("-Wl,-install_name,@rpath/{file_name}"),
        ],
    };
    // Python's own symbols come from the interpreter that loads the module.
    let late_binding = (os == Os::Macos && kind == BuildTargetKind::Extension)
        .then(|| "-Wl,-undefined,dynamic_lookup".to_owned());
    flags.into_iter().chain(late_binding).collect()
}

pub fn strip_link_flags(os: Os) -> &'static [&'static str] {
    match os {
        Os::Linux => &["-Wl,-s"],
        Os::Macos => &["-Wl,-S", "-Wl,-x"],
    }
}

pub fn strip_tool_flags(os: Os) -> &'static [&'static str] {
    match os {
        Os::Linux => &["--strip-unneeded"],
        Os::Macos => &["-S", "-x"],
    }
}

/// The mode for `ar`, and the variables that keep times out of the archive.
pub fn archiver_mode(os: Os) -> (&'static str, Vec<(String, String)>) {
    match os {
        Os::Linux => ("qcsD", Vec::new()),
        Os::Macos => ("qcs", vec![("ZERO_AR_DATE".to_owned(), "1".to_owned())]),
    }
}

/// The oldest macOS that the wheel is for: `MACOSX_DEPLOYMENT_TARGET`, else what the Python was built for.
pub fn deployment_target(
    platform: &Platform,
    python: &Python,
    env: &Env,
) -> Result<Option<(u32, u32)>> {
    if platform.os != Os::Macos {
        return Ok(None);
    }
    let pair = |text: &str, separator: char| {
        let mut numbers = text.split(separator).map(str::parse::<u32>);
        Some((numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?))
    };
    let wanted = match env.get("MACOSX_DEPLOYMENT_TARGET") {
        Some(text) => pair(text, '.').ok_or_else(|| {
            usage(
                format!("MACOSX_DEPLOYMENT_TARGET is `{text}`"),
                "give a version such as 11.0",
            )
        })?,
        None => python
            .platform_tag
            .strip_prefix("macosx_")
            .and_then(|rest| pair(rest, '_'))
            .unwrap_or((11, 0)),
    };
    Ok(Some(if platform.arch == "aarch64" {
        wanted.max((11, 0))
    } else {
        wanted
    }))
}

/// Flags that every compile and link for the platform needs.
pub fn target_flags(compiler: &Compiler, python: &Python, env: &Env) -> Result<Vec<String>> {
    let Some((major, minor)) = deployment_target(&compiler.target, python, env)? else {
        return Ok(Vec::new());
    };
    let mut flags = vec![format!("-mmacosx-version-min={major}.{minor}")];
    // zig ignores that flag, and reads the version from its target.
    flags.extend(
        is_zig(compiler)
            .then(|| format!("--target={}-macos.{major}.{minor}", compiler.target.arch)),
    );
    Ok(flags)
}

/// What CMake must be told of the platform, for a project that `installs` or one that is collected.
pub fn cmake_defines(
    platform: &Platform,
    python: &Python,
    env: &Env,
    installs: bool,
) -> Result<Vec<(&'static str, String)>> {
    let mut defines = match deployment_target(platform, python, env)? {
        None => vec![("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON".to_owned())],
        // Mach-O files are not edited afterwards, so they must be linked with the paths that they will need.
        Some((major, minor)) => vec![
            ("CMAKE_OSX_DEPLOYMENT_TARGET", format!("{major}.{minor}")),
            ("CMAKE_OSX_ARCHITECTURES", apple_arch(platform)),
            (
                "CMAKE_INSTALL_RPATH",
                "@loader_path;@loader_path/lib;@loader_path/../lib".to_owned(),
            ),
            (
                "CMAKE_BUILD_WITH_INSTALL_RPATH",
                if installs { "OFF" } else { "ON" }.to_owned(),
            ),
        ],
    };
    if platform.os != python.platform.os {
        defines.push((
            "CMAKE_SYSTEM_NAME",
            if platform.os == Os::Macos {
                "Darwin"
            } else {
                "Linux"
            }
            .to_owned(),
        ));
    }
    Ok(defines)
}

fn apple_arch(platform: &Platform) -> String {
    platform.arch.replace("aarch64", "arm64")
}

pub fn refuse_cuda(os: Os) -> Result<()> {
    match os {
        Os::Linux => Ok(()),
        Os::Macos => Err(usage("there is no CUDA for macOS", "pass --cpu")),
    }
}

/// The platform tag of a wheel that has not been repaired.
pub fn platform_tag(platform: &Platform, python: &Python, env: &Env) -> Result<String> {
    Ok(match deployment_target(platform, python, env)? {
        Some((major, minor)) => {
            // From macOS 11 on, installers know only major versions, so a later minor rounds up.
            let (major, minor) = if major >= 11 {
                (major + u32::from(minor > 0), 0)
            } else {
                (major, minor)
            };
            format!("macosx_{major}_{minor}_{}", apple_arch(platform))
        }
        None if *platform == python.platform => python.platform_tag.clone(),
        None => format!("linux_{}", platform.arch),
    })
}

/// Whether the linker lists the files that it reads when given `-t`. zig's does not.
pub fn traces_links(compiler: &Compiler) -> bool {
    !is_zig(compiler)
}

fn is_zig(compiler: &Compiler) -> bool {
    compiler.tool.argv().iter().any(|word| {
        word.rsplit('/')
            .next()
            .is_some_and(|name| name.contains("zig"))
    })
}
