//! Everything in which linking for macOS differs from linking for Linux.

use crate::detect::{Compiler, Python};
use crate::manifest::BuildTargetKind;
use crate::target::Target;
use crate::target::{Os, Platform};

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

pub fn extension_suffix(python: &Python, is_abi3: bool) -> String {
    if is_abi3 {
        ".abi3.so".to_owned()
    } else {
        python.ext_suffix.clone()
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

/// Flags that every compile and link for the platform needs.
pub fn target_flags(compiler: &Compiler, target: &Target) -> Vec<String> {
    let Some((major, minor)) = target.macos_deployment_target() else {
        return Vec::new();
    };
    let mut flags = vec![format!("-mmacosx-version-min={major}.{minor}")];
    // zig ignores that flag, and reads the version from its target.
    flags.extend(
        is_zig(compiler)
            .then(|| format!("--target={}-macos.{major}.{minor}", compiler.platform.arch)),
    );
    flags
}

/// What CMake must be told of the platform, for a project that `installs` or one that is collected.
pub fn cmake_defines(target: &Target, installs: bool) -> Vec<(&'static str, String)> {
    let platform = target.platform;
    let mut defines = match target.macos_deployment_target() {
        None => vec![("CMAKE_BUILD_RPATH_USE_ORIGIN", "ON".to_owned())],
        // Mach-O files are not edited afterwards, so they must be linked with the paths that they will need.
        Some((major, minor)) => vec![
            ("CMAKE_OSX_DEPLOYMENT_TARGET", format!("{major}.{minor}")),
            (
                "CMAKE_OSX_ARCHITECTURES",
                platform.arch.apple_name().to_owned(),
            ),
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
    if platform.os != Platform::HOST.os {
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
    defines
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
