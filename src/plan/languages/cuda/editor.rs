//! How `compile_commands.json` describes a CUDA source. Editors parse with clang, which refuses nvcc's flags.

use anyhow::Result;

use crate::detect::{Compiler, Toolkit};
use crate::manifest::Source;
use crate::plan::Planner;
use crate::plan::build_target::BuildTargetContext;

/// clang's own CUDA headers work only with the toolkits that it knows, so it is shown those that nvcc would see.
/// It does not report what it fails to parse in them, but would count it. The SDK version picks the modern `<<<>>>`.
const AS_NVCC: &str = "-xcuda --cuda-host-only -nocudainc -nocudalib -ferror-limit=0 -D__CUDACC__ \
                       -include cuda_runtime.h -Xclang -target-sdk-version=11.0";

impl Planner<'_> {
    pub(super) fn cuda_for_editors(
        &self,
        context: &BuildTargetContext,
        source: &Source,
        toolkit: &Toolkit,
        host: &Compiler,
    ) -> Result<Vec<String>> {
        let mut words = host.tool.argv();
        words.extend(AS_NVCC.split_whitespace().map(String::from));
        let (major, minor) = toolkit.version.pair();
        words.extend([
            format!("-D__CUDACC_VER_MAJOR__={major}"),
            format!("-D__CUDACC_VER_MINOR__={minor}"),
        ]);
        words.push(format!(
            "-std={}",
            context.cxx_standard().as_deref().unwrap_or("gnu++17")
        ));
        words.extend(
            self.searched_dirs(context, host)
                .iter()
                .map(|dir| format!("-I{}", self.roots.spell(dir))),
        );
        words.extend(
            context
                .usage
                .outside()
                .flat_map(|found| found.compile_flags.clone()),
        );
        words.extend(
            self.defines(context, source)
                .iter()
                .map(|define| format!("-D{define}")),
        );
        words.extend(self.inputs.env.words("CPPFLAGS")?);
        let for_nvcc = context
            .usage
            .outside()
            .flat_map(|found| found.nvcc_flags.clone());
        let is_shared = |flag: &String| {
            flag.len() > 2
                && ["-D", "-U", "-I", "-std="]
                    .iter()
                    .any(|start| flag.starts_with(start))
        };
        words.extend(
            for_nvcc
                .chain(self.own_nvcc_flags(context.build_target, source)?)
                .filter(is_shared),
        );
        words.extend(["-c".to_owned(), self.roots.spell(&source.path)]);
        Ok(words)
    }
}
