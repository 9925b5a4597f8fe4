//! C and C++ compilers.
//!
//! `choose` settles which program to use and holds it against the platform. `describe` asks that
//! program about itself, `platform` reads what it builds for, and `cc_crate` asks the `cc` crate.
//! `standard` reads the values of `-std=`.

mod cc_crate;
mod choose;
pub(super) mod describe;
mod platform;
mod standard;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub use self::describe::part_named_in as compiler_part_named_in;
pub use self::standard::Standard;
use super::Tool;
use crate::target::Platform;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CompilerKind {
    C,
    Cxx,
}

/// Whose compiler it is, which decides the flags and macros that it knows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CompilerFamily {
    #[default]
    Gcc,
    /// zig counts as this.
    Clang,
    AppleClang,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Compiler {
    /// The compiler itself, without any launcher. Its files include the assembler and the linker.
    pub tool: Tool,
    /// `ccache`, when `CC` is `ccache gcc`.
    pub launcher: Vec<String>,
    pub family: CompilerFamily,
    /// What its output runs on.
    #[serde(rename = "target")]
    pub platform: Platform,
    /// Where it looks for `#include <...>` unasked, in order.
    pub include_dirs: Vec<PathBuf>,
    /// Where it looks for `-l` unasked, in order.
    pub library_dirs: Vec<PathBuf>,
    /// What the toolchain itself needs in every compile.
    pub compile_flags: Vec<String>,
    /// What the toolchain itself needs in every link.
    pub link_flags: Vec<String>,
    /// Set if `link_flags` give each binary a C++ runtime of its own.
    #[serde(skip)]
    pub shared_cxx_runtime: Option<SharedCxxRuntime>,
    /// Whether it takes `-ffile-prefix-map`, which keeps directories out of `__FILE__`.
    pub maps_file_names: bool,
    pub ar: Option<Tool>,
    pub strip: Option<Tool>,
}

/// How binaries are linked so that they have one C++ runtime between them.
#[derive(Debug, Clone, PartialEq)]
pub struct SharedCxxRuntime {
    /// These take the place of the compiler's `link_flags`.
    pub link_flags: Vec<String>,
    /// The directory of a part of the runtime that has to ship in the wheel.
    pub library_dir: Option<PathBuf>,
}

impl CompilerKind {
    /// The variable that chooses its compiler.
    pub fn variable(self) -> &'static str {
        match self {
            Self::C => "CC",
            Self::Cxx => "CXX",
        }
    }

    /// As `-x` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::C => "c",
            Self::Cxx => "c++",
        }
    }
}

impl CompilerFamily {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gcc => "gcc",
            Self::Clang => "clang",
            Self::AppleClang => "Apple clang",
        }
    }
}
