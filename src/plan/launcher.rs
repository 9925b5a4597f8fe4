//! Programs that are put in front of a compiler: ccache, sccache, distcc.

use std::path::Path;

use super::Planner;
use crate::detect::Compiler;

/// The launchers of one compile. The default is none.
#[derive(Default)]
pub struct Launcher {
    /// The words that go in front of the compiler.
    pub words: Vec<String>,
    /// Variables without which a launcher could answer with a stale object.
    pub env: Vec<(String, String)>,
}

impl Launcher {
    /// `words` in front of a C or C++ compiler.
    pub fn for_compiler(words: Vec<String>) -> Self {
        let mut launcher = Self::new(words);
        // In its direct mode, ccache misses a new header that hides another.
        if launcher.has("ccache") {
            launcher.set_variable("CCACHE_NODIRECT", "1");
        }
        launcher
    }

    /// `words` in front of nvcc.
    pub fn for_nvcc(words: Vec<String>) -> Self {
        let mut launcher = Self::new(words);
        // distcc and icecc know only host compilers.
        if launcher.has("distcc") || launcher.has("icecc") {
            return Self::default();
        }
        // ccache must go by the depfile, since `nvcc -E` shows only the device's half of the code.
        if launcher.has("ccache") {
            launcher.set_variable("CCACHE_DEPEND", "1");
        }
        launcher
    }

    fn new(words: Vec<String>) -> Self {
        let mut launcher = Self {
            words,
            env: Vec::new(),
        };
        // In its direct mode, sccache misses a new header that hides another.
        if launcher.has("sccache") {
            launcher.set_variable("SCCACHE_DIRECT", "false");
        }
        launcher
    }

    /// Whether one of the launchers is the program with this file name.
    pub fn has(&self, program: &str) -> bool {
        self.words
            .iter()
            .any(|word| Path::new(word).ends_with(program))
    }

    /// The end of `CMAKE_<LANG>_COMPILER_LAUNCHER`. It follows `xbuild cc`, which sets the variables.
    pub fn as_cmake_list(&self) -> String {
        self.words.join(";")
    }

    fn set_variable(&mut self, name: &str, value: &str) {
        self.env.push((name.to_owned(), value.to_owned()));
    }
}

impl Planner<'_> {
    /// The launcher for a C or C++ compiler.
    pub(super) fn launcher(&self, compiler: &Compiler) -> Launcher {
        Launcher::for_compiler(self.requested_launcher(compiler))
    }

    /// The launcher for nvcc, whose host compiler is `host`.
    pub(super) fn nvcc_launcher(&self, host: &Compiler) -> Launcher {
        Launcher::for_nvcc(self.requested_launcher(host))
    }

    /// The launcher that `--launcher` names, or else the one in front of the compiler in `CC`.
    fn requested_launcher(&self, compiler: &Compiler) -> Vec<String> {
        if self.inputs.launcher.is_empty() {
            compiler.launcher.clone()
        } else {
            self.inputs.launcher.to_vec()
        }
    }
}
