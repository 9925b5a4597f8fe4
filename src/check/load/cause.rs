//! Why a symbol is undefined, worded as a finding's hint.

use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// `definer` has it under the other `std::string` ABI.
    OtherStringAbi {
        definer: String,
        has_new_abi: bool,
    },
    DefinedAsC {
        definer: String,
    },
    DefinedAsCxx {
        definer: String,
    },
    OtherSignature {
        definer: String,
        signature: String,
    },
    OtherVersion {
        definer: String,
    },
    Hidden {
        source: String,
        library: String,
    },
    /// A source or a binary of the project has it, and is not linked in.
    NotLinked {
        definer: String,
    },
    LibraryNotLinked {
        library: PathBuf,
    },
    /// Importing that distribution may put the symbol into the process.
    InRequiredDistribution {
        library: String,
    },
    /// The module `opener` may open `library` with `RTLD_GLOBAL`.
    MayBeOpened {
        library: String,
        opener: String,
    },
    InSanitizerRuntime,
    SourceNotCompiled {
        source: String,
    },
    CudaIsOff {
        source: String,
    },
    ForOtherArchs {
        source: String,
    },
    NoKeyFunction,
    NotInThisPython,
    Unknown,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherStringAbi { definer, has_new_abi } => write!(
                f,
                "{definer} has it for the other C++ string ABI; compile with -D_GLIBCXX_USE_CXX11_ABI={}",
                u8::from(*has_new_abi)
            ),
            Self::DefinedAsC { definer } => write!(f, "{definer} defines it as a C function; declare it `extern \"C\"` where C++ uses it"),
            Self::DefinedAsCxx { definer } => write!(f, "{definer} defines it as a C++ function; declare it `extern \"C\"` there"),
            Self::OtherSignature { definer, signature } => write!(
                f,
                "{definer} has `{signature}`; make the declaration agree, or build against the headers of that version"
            ),
            Self::OtherVersion { definer } => write!(f, "{definer} has it under another symbol version; link with the library that is loaded"),
            Self::Hidden { source, library } => write!(
                f,
                "{source} defines it, and {library} does not export it; give it `__attribute__((visibility(\"default\")))`"
            ),
            Self::NotLinked { definer } => write!(f, "{definer} defines it, and is not linked in; add it to `sources`, or its target to `libraries`"),
            Self::LibraryNotLinked { library } => write!(
                f,
                "{} has it; add \"{}\" to `libraries`",
                library.display(),
                link_name(library)
            ),
            Self::InRequiredDistribution { library } => write!(
                f,
                "{library} has it; link that, or list the symbol in `allow-undefined` if importing that package supplies it"
            ),
            Self::MayBeOpened { library, opener } => write!(
                f,
                "{library} has it; link that, or list the symbol in `allow-undefined` if {opener} opens it with RTLD_GLOBAL first"
            ),
            Self::InSanitizerRuntime => f.write_str("it was compiled with -fsanitize, so import it with that sanitizer's runtime in LD_PRELOAD"),
            Self::SourceNotCompiled { source } => write!(
                f,
                "{source} seems to define it; add that to `sources`, or see which condition leaves it out"
            ),
            Self::CudaIsOff { source } => write!(
                f,
                "{source} seems to define it, and is left out because CUDA is off; pass --cuda, or guard the use with a define under `if.cuda`"
            ),
            Self::ForOtherArchs { source } => write!(
                f,
                "{source} seems to define it, and is left out because its `only-archs` names none of the wheel's architectures; add one with --cuda-archs, or guard the use with a define that depends on `deps.cuda.archs`"
            ),
            Self::NoKeyFunction => f.write_str(
                "the class's first virtual function is defined nowhere, or in code that was compiled with -fno-rtti",
            ),
            Self::NotInThisPython => f.write_str(
                "this Python has no such symbol; the code is for another version, or was compiled with another's headers",
            ),
            Self::Unknown => f.write_str(
                "link the library or add the source that defines it; if the process supplies it, list it in `allow-undefined`",
            ),
        }
    }
}

/// What `-l` takes for a library: `z` for `libz.so.1`.
pub fn link_name(library: &Path) -> String {
    let name = library.file_name().unwrap_or_default().to_string_lossy();
    let stem = name
        .split_once(".so")
        .map_or(name.trim_end_matches(".a"), |(stem, _)| stem);
    stem.strip_prefix("lib").unwrap_or(stem).to_owned()
}
