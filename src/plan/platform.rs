//! Everything in which linking for macOS differs from linking for Linux.

use crate::detect::{Compiler, Python};
use crate::manifest::BuildTargetKind;
use crate::target::{Os, Target};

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

/// The flags that make a link give an extension, a shared library or an executable.
pub fn kind_flags(os: Os, kind: BuildTargetKind, file_name: &str) -> Vec<String> {
    let mut flags = match (os, kind) {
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
    if os == Os::Macos && kind == BuildTargetKind::Extension {
        flags.push("-Wl,-undefined,dynamic_lookup".to_owned());
    }
    flags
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
    if is_zig(compiler) {
        flags.push(format!(
            "--target={}-macos.{major}.{minor}",
            compiler.platform.arch
        ));
    }
    flags
}

pub fn is_zig(compiler: &Compiler) -> bool {
    compiler.tool.argv().iter().any(|word| {
        word.rsplit('/')
            .next()
            .is_some_and(|name| name.contains("zig"))
    })
}
