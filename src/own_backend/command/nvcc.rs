//! The real command for one that a backend gave to nvcc's wrapper.

use std::path::Path;

use super::{
    Purpose, WrapperSettings, cuda_search_flags, prefix_maps, purpose_of, sources, value_of,
};
use crate::plan::backend_job::WrappedNvcc;
use crate::plan::for_host_compiler;
use crate::sys::env::Env;

const WRITES_OBJECT: [&str; 6] = ["-c", "--compile", "-dc", "--device-c", "-dw", "--device-w"];
/// With one of these nvcc writes something else, for one architecture or for none.
const WRITES_OTHER: [&str; 12] = [
    "-E",
    "--preprocess",
    "-M",
    "-MM",
    "-ptx",
    "--ptx",
    "-cubin",
    "--cubin",
    "-cuda",
    "--cuda",
    "-optix-ir",
    "--optix-ir",
];
const HOST_COMPILER_OPTIONS: [&str; 2] = ["-ccbin", "--compiler-bindir"];
const ARCH_OPTIONS: [&str; 6] = [
    "-arch",
    "--gpu-architecture",
    "-gencode",
    "--generate-code",
    "-code",
    "--gpu-code",
];

pub(super) fn command(
    nvcc: &WrappedNvcc,
    args: &[String],
    settings: &WrapperSettings,
    env: &Env,
) -> (Vec<String>, Purpose) {
    let compiler = &nvcc.compiler;
    let purpose = purpose_of(args, &[&WRITES_OBJECT[..], &WRITES_OTHER].concat());
    if purpose == Purpose::Query {
        return ([&compiler.command, args].concat(), purpose);
    }
    let has_any = |switches: &[&str]| args.iter().any(|arg| switches.contains(&arg.as_str()));

    // `native` would be this machine's GPU, and a wrapper as the host compiler cannot be cached.
    let mut args = without(args, &ARCH_OPTIONS, |value| {
        value == "native" && !has_any(&WRITES_OTHER)
    });
    args = without(&args, &HOST_COMPILER_OPTIONS, |value| {
        is_wrapper(value, settings, env)
    });

    let from_variables =
        ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"].map(|name| env.words(name).unwrap_or_default());
    let all = [&args[..], &from_variables.concat()].concat();
    let has_option =
        |options: &[&str]| all.iter().any(|arg| options.contains(&split_option(arg).0));

    let mut words = Vec::new();
    if purpose == Purpose::Compile {
        words.extend(compiler.launcher.iter().cloned());
    }
    words.extend(compiler.command.iter().cloned());
    if !has_option(&HOST_COMPILER_OPTIONS) {
        words.extend([
            "-ccbin".to_owned(),
            nvcc.host_compiler.display().to_string(),
        ]);
    }
    if purpose == Purpose::Link {
        words.extend(compiler.link_flags.iter().cloned());
    }
    words.extend(args.iter().cloned());

    if !has_option(&ARCH_OPTIONS) && !has_any(&WRITES_OTHER) {
        words.extend(nvcc.arch_flags.iter().cloned());
    }
    words.extend(
        settings
            .cuda_include_dir
            .iter()
            .map(|dir| format!("-I{}", dir.display())),
    );
    if purpose == Purpose::Link {
        words.extend(cuda_search_flags(settings));
    }
    words.extend(
        prefix_maps(compiler, settings)
            .iter()
            .map(|it| for_host_compiler(it)),
    );
    words.extend(compiler.compile_flags.iter().cloned());
    if has_any(&WRITES_OBJECT)
        && !has_option(&[
            "-keep",
            "--keep",
            "-save-temps",
            "--save-temps",
            "--frandom-seed",
        ])
    {
        words.extend(reproducibility_flags(nvcc, &args, settings, env));
    }
    (words, purpose)
}

/// The flags that keep the source's real path, temporary names and random numbers out of an object.
fn reproducibility_flags(
    nvcc: &WrappedNvcc,
    args: &[String],
    settings: &WrapperSettings,
    env: &Env,
) -> Vec<String> {
    let [source] = Vec::from_iter(sources(args))[..] else {
        return Vec::new();
    };
    let portable = settings.roots.portable(&env.absolute(source));
    let name = portable.replace(|c: char| !c.is_ascii_alphanumeric(), "_");

    let mut flags = Vec::new();
    for front_end in ["-Xcudafe", "-Xcicc"] {
        flags.extend([front_end.to_owned(), format!("--orig_src_path_name={name}")]);
    }
    let uses_sccache = nvcc
        .compiler
        .launcher
        .iter()
        .any(|it| it.ends_with("sccache"));
    if value_of("-o", args).is_some() && !uses_sccache {
        flags.push("--objdir-as-tempdir".to_owned());
    }
    if nvcc.takes_random_seed {
        flags.push(format!("--frandom-seed={name}"));
    }
    flags
}

fn is_wrapper(program: &str, settings: &WrapperSettings, env: &Env) -> bool {
    let path = env.which(program).unwrap_or(program.into());
    settings
        .wrapper_dirs
        .iter()
        .any(|dir| path == *dir || path.parent() == Some(Path::new(dir)))
}

/// `args` without each use of one of `options` whose value `is_dropped`.
fn without(args: &[String], options: &[&str], is_dropped: impl Fn(&str) -> bool) -> Vec<String> {
    let mut kept = Vec::new();
    let mut rest = args.iter().peekable();
    while let Some(arg) = rest.next() {
        let (option, value) = split_option(arg);
        let is_gone = options.contains(&option)
            && match value {
                Some(value) => is_dropped(value),
                None => rest.next_if(|next| is_dropped(next)).is_some(),
            };
        if !is_gone {
            kept.push(arg.clone());
        }
    }
    kept
}

fn split_option(arg: &str) -> (&str, Option<&str>) {
    arg.split_once('=')
        .map_or((arg, None), |(option, value)| (option, Some(value)))
}
