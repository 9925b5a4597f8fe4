//! Programs that are put in front of a compiler: ccache, sccache, distcc.

use std::path::Path;

use super::Planner;
use crate::detect::Compiler;

#[derive(Default)]
pub struct Launcher {
    pub words: Vec<String>,
    /// Settings without which the launcher could answer with a stale object.
    pub env: Vec<(String, String)>,
}

impl Launcher {
    pub fn has(&self, program: &str) -> bool {
        self.words
            .iter()
            .any(|word| Path::new(word).ends_with(program))
    }

    /// CMake runs every compiler in one environment, so the settings go in the command.
    pub fn as_cmake_list(&self) -> String {
        let settings = self
            .env
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        let start = (!self.env.is_empty()).then(|| "env".to_owned());
        start
            .into_iter()
            .chain(settings)
            .chain(self.words.iter().cloned())
            .collect::<Vec<_>>()
            .join(";")
    }

    fn setting(mut self, program: &str, name: &str, value: &str) -> Self {
        if self.has(program) {
            self.env.push((name.to_owned(), value.to_owned()));
        }
        self
    }
}

impl Planner<'_> {
    fn given_launcher(&self, compiler: &Compiler) -> Launcher {
        let words = if self.inputs.launcher.is_empty() {
            &compiler.launcher
        } else {
            self.inputs.launcher
        };
        Launcher {
            words: words.to_vec(),
            env: Vec::new(),
        }
        .setting("sccache", "SCCACHE_DIRECT", "false")
    }

    /// In their direct mode, the caches miss a new header that hides another.
    pub(super) fn launcher(&self, compiler: &Compiler) -> Launcher {
        self.given_launcher(compiler)
            .setting("ccache", "CCACHE_NODIRECT", "1")
    }

    /// distcc and its like know only host compilers. ccache must go by the list of headers, since `nvcc -E`
    /// shows it only the device's half of the code.
    pub(super) fn nvcc_launcher(&self, host: &Compiler) -> Launcher {
        let launcher = self
            .given_launcher(host)
            .setting("ccache", "CCACHE_DEPEND", "1");
        if launcher.has("distcc") || launcher.has("icecc") {
            Launcher::default()
        } else {
            launcher
        }
    }
}
