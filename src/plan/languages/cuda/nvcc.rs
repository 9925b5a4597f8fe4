//! The start of every nvcc command.

use anyhow::Result;

use super::quoting::quote_host_flag;
use crate::detect::{Compiler, Tool, Toolkit};
use crate::manifest::Place;
use crate::plan::Planner;
use crate::plan::command_builder::CommandBuilder;
use crate::plan::safe_flags::NVCC_PROFILE_VARIABLES;
use crate::sys::error::failure;

/// The variables whose words nvcc adds to its command line.
pub const EXTRA_FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];

/// nvcc, and the toolkit that it belongs to.
pub struct Nvcc<'a> {
    pub toolkit: &'a Toolkit,
    tool: &'a Tool,
}

impl<'a> Nvcc<'a> {
    /// The nvcc that the table at `place` needs. If there is none, the error points there.
    pub fn needed_by(planner: &Planner<'a>, place: &Place) -> Result<Self> {
        if let Some(toolkit) = planner.inputs.toolchain.toolkit()
            && let Some(tool) = &toolkit.nvcc
        {
            return Ok(Self { toolkit, tool });
        }
        Err(place.annotate_error(failure(
            "the CUDA toolkit has no nvcc",
            "choose another with --cuda=PATH, or add --fetch",
        )))
    }

    /// Starts a command that runs nvcc with `host` as its host compiler.
    pub fn command<'p>(&self, planner: &'p Planner, host: &Compiler) -> CommandBuilder<'p> {
        let mut builder = planner.command_for(self.tool);
        builder.inherited_env(&EXTRA_FLAG_VARIABLES);
        builder.inherited_env(&NVCC_PROFILE_VARIABLES);

        // The host compiler is keyed by its content, not by its path.
        builder.unkeyed(format!("-ccbin={}", host.tool.path.display()));
        builder.tool_files(&host.tool.files).env(&host.tool.env);

        let mut host_flags = host.tool.args.clone();
        host_flags.extend_from_slice(&host.compile_flags);
        host_flags.push("-fPIC".to_owned());
        builder.flags_quoted(&host_flags, quote_host_flag);
        builder
    }
}
