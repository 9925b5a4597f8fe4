//! Keeps chance and the working directory out of the objects that gcc writes for `-flto`.

use std::path::Path;

use crate::detect::{Compiler, CompilerFamily};
use crate::manifest::{BuildTargetKind, Linkage};
use crate::plan::Planner;
use crate::plan::build_target::BuildTargetContext;
use crate::plan::command_builder::CommandBuilder;

/// A name for the working directory that is the same everywhere. gcc takes it from `PWD`.
const ANY_WORKING_DIR: &str = "/proc/self/cwd";

pub fn make_reproducible(
    builder: &mut CommandBuilder,
    planner: &Planner,
    context: &BuildTargetContext,
    compiler: &Compiler,
    source: &Path,
) {
    let command = &builder.step().command;
    let has = |start: &str| command.iter().any(|word| word.starts_with(start));
    if compiler.family != CompilerFamily::Gcc || !has("-flto") {
        return;
    }
    let has_seed = has("-frandom-seed");
    let has_debug_info = has("-g");

    // Each section's name ends in a number that is otherwise random.
    if !has_seed {
        builder.arg(format!("-frandom-seed={}", planner.roots.portable(source)));
    }

    // The object holds the working directory, compressed and whatever the prefix maps say. The link
    // needs the true one for debug information and messages, so only an object that ships has another.
    let build_target = context.build_target;
    let is_archive = build_target.kind == BuildTargetKind::Library(Linkage::Static);
    if has_debug_info {
        builder.key_only(planner.roots.source.display().to_string());
    } else if is_archive && build_target.dest.is_some() {
        builder.env(&[("PWD".to_owned(), ANY_WORKING_DIR.to_owned())]);
    }
}
