//! The flags of `CFLAGS` and its like, without those that would undo what the sources need.
//!
//! These flags come last, where they win. But a variable is set for every project alike, by conda
//! or a distribution, and knows nothing of this one.

use anyhow::Result;

use super::Planner;
use super::build_target::BuildTargetContext;
use super::compile::LIMITED_API_MACRO;
use crate::detect::Standard;
use crate::manifest::BuildTargetKind;
use crate::sys::env::Env;

/// The options that choose which instructions a source may use.
const PROCESSOR_OPTIONS: [&str; 2] = ["-march=", "-mcpu="];

/// The flags that cancel `-fPIC`, without which code cannot go into a shared object.
const CANCEL_PIC: [&str; 4] = ["-fPIE", "-fpie", "-fno-PIC", "-fno-pic"];

/// The options that hand the next word to the compiler, and that must go if that word does.
const FORWARD_TO_COMPILER: [&str; 3] = ["-Xcompiler", "--compiler-options", "-Xpreprocessor"];

/// Reads the environment's flags for one source.
pub struct EnvFlags<'e> {
    env: &'e Env,
    /// The oldest language standard that the source compiles with, if anything says so.
    standard: Option<Standard>,
    manifest_flags: &'e [String],
    needs_pic: bool,
    /// The macros that decide an ABI, each with its value.
    abi_macros: Vec<(&'static str, String)>,
    /// One message for each flag that has been left out.
    pub warnings: Vec<String>,
}

impl<'e> EnvFlags<'e> {
    /// `standard` is what `std` and `uses` ask for. A `-std=` in `manifest_flags` overrides it.
    pub fn new(
        planner: &'e Planner,
        context: &BuildTargetContext,
        standard: Option<Standard>,
        manifest_flags: &'e [String],
    ) -> Self {
        let mut abi_macros = Vec::new();
        if let Some(version) = planner.limited_api(context) {
            abi_macros.push((LIMITED_API_MACRO, version));
        }
        if let Some(abi) = context.usage.outside().find_map(|it| it.cxx11_abi) {
            abi_macros.push(("_GLIBCXX_USE_CXX11_ABI", u8::from(abi).to_string()));
        }
        let plain = Self::beside(planner.inputs.env, manifest_flags);
        Self {
            standard: plain.standard.or(standard),
            needs_pic: !matches!(
                context.build_target.kind,
                BuildTargetKind::Executable { .. }
            ),
            abi_macros,
            ..plain
        }
    }

    /// For sources of which nothing is known but the manifest's flags, as with CMake's.
    pub fn beside(env: &'e Env, manifest_flags: &'e [String]) -> Self {
        let mut last_first = manifest_flags.iter().rev();
        Self {
            env,
            standard: last_first.find_map(|flag| Standard::in_flag(flag)),
            manifest_flags,
            needs_pic: false,
            abi_macros: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The flags of `variable` that the source can be compiled with.
    pub fn read(&mut self, variable: &str) -> Result<Vec<String>> {
        let mut kept: Vec<String> = Vec::new();
        for flag in with_values_joined(self.env.words(variable)?) {
            let previous = kept.last().map_or("", String::as_str);
            let is_forwarded = FORWARD_TO_COMPILER.contains(&previous);
            if !is_forwarded && previous.starts_with("-X") && !previous.contains('=') {
                // The flag is for another tool, such as the assembler.
                kept.push(flag);
            } else if let Some(needed) = self.undone_by(&flag) {
                kept.pop_if(|_| is_forwarded);
                self.warnings.push(format!(
                    "{flag} in {variable} is left out for the sources that need {needed}"
                ));
            } else {
                kept.push(self.with_needed_dialect(flag));
            }
        }
        Ok(kept)
    }

    /// The flag that the source needs, and that `flag` would undo.
    fn undone_by(&self, flag: &str) -> Option<String> {
        if let Some((needed, given)) = self.standards(flag) {
            return (given.year < needed.year).then(|| format!("-std={needed}"));
        }
        if self.needs_pic && CANCEL_PIC.contains(&flag) {
            return Some("-fPIC".to_owned());
        }
        self.processor_undone_by(flag)
            .or_else(|| self.macro_undone_by(flag))
    }

    /// The standard that is needed and the one that `flag` chooses, if both are of one language.
    fn standards(&self, flag: &str) -> Option<(&Standard, Standard)> {
        let needed = self.standard.as_ref()?;
        let given = match flag {
            "-ansi" => Standard::parse(if needed.is_cxx { "c++98" } else { "c90" })?,
            _ => Standard::in_flag(flag)?,
        };
        (given.is_cxx == needed.is_cxx).then_some((needed, given))
    }

    /// `flag`, except that a later standard keeps GNU's extensions if the source asks for them.
    fn with_needed_dialect(&self, flag: String) -> String {
        match self.standards(&flag) {
            Some((needed, given)) if needed.is_gnu => format!("-std={}", given.with_gnu(true)),
            _ => flag,
        }
    }

    /// `native` is no need of a source, and whoever asks for it knows the machine. So it can
    /// override, and be overridden.
    fn processor_undone_by(&self, flag: &str) -> Option<String> {
        let option = PROCESSOR_OPTIONS.iter().find(|it| flag.starts_with(**it))?;
        let mut flags = self.manifest_flags.iter();
        let needed = flags.rfind(|it| it.starts_with(option))?;
        let is_native = flag.ends_with("=native") || needed.ends_with("=native");
        (flag != needed && !is_native).then(|| needed.clone())
    }

    fn macro_undone_by(&self, flag: &str) -> Option<String> {
        let definition = flag.strip_prefix("-D").or(flag.strip_prefix("-U"))?;
        let name = definition.split('=').next()?;
        let (_, value) = self.abi_macros.iter().find(|(known, _)| *known == name)?;
        let needed = format!("-D{name}={value}");
        (!flag.eq_ignore_ascii_case(&needed)).then_some(needed)
    }
}

/// `flags` with `-D NAME`, `-U NAME` and `--std NAME` each made one word.
fn with_values_joined(flags: Vec<String>) -> Vec<String> {
    let mut joined = Vec::new();
    let mut words = flags.into_iter().peekable();
    while let Some(mut flag) = words.next() {
        let separator = match flag.as_str() {
            "-D" | "-U" => Some(""),
            "-std" | "--std" => Some("="),
            _ => None,
        };
        // In `-Xpreprocessor -D -Xpreprocessor NAME`, the next word is not the value.
        if let Some(separator) = separator
            && let Some(value) = words.next_if(|next| !next.starts_with('-'))
        {
            flag = format!("{flag}{separator}{value}");
        }
        joined.push(flag);
    }
    joined
}
