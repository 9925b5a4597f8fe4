//! Repair's options, each declared once: as a flag of `xbuild repair`, as a key of
//! `[tool.xbuild.repair]`, and as the value that repair reads.
//!
//! The declaration is here, below `repair` and `cli`, because the schema needs the keys.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::field::{choice, table};

use super::path_resolver::PathResolver;
use super::paths::wheel_dir;
use super::place::{Located, Place};

use super::values::non_empty;
use crate::sys::env::Env;
use crate::sys::error::usage;

/// Makes `RepairOptions`, `RepairFlags` and `RepairTable` from one entry for each option.
///
/// An entry gives the value's type, then its `flag` and, unless the build decides the option, its
/// `key`. Each of the two has its own help text, its type as written, and after `=>` the function
/// that turns that into the value. Keys are listed in the order of the entries, and flags by
/// `display_order`.
macro_rules! repair_options {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident: $type:ty {
            $(#[$flag_attribute:meta])+
            flag: $flag_type:ty => $from_flag:path,
            $(
                $(#[doc = $key_doc:literal])+
                key: $key_type:ty => $from_key:path,
            )?
        }
    )*) => {
        /// What the user asks of a repair. Each field is the flag of the same name.
        #[derive(Debug, Clone, Default)]
        pub struct RepairOptions {
            $($(#[doc = $doc])* pub $name: $type,)*
        }

        #[derive(clap::Args)]
        pub struct RepairFlags {
            $($(#[$flag_attribute])+ $name: $flag_type,)*
        }

        table! {
            "repair": struct RepairTable {
                $($($(#[doc = $key_doc])+ $name: $key_type,)?)*
            }
        }

        impl RepairOptions {
            pub fn from_flags(flags: RepairFlags, env: &Env) -> Result<Self> {
                Ok(Self { $($name: $from_flag(flags.$name, env)?,)* })
            }

            pub(super) fn from_table(table: RepairTable, paths: &PathResolver) -> Result<Self> {
                let context = TableContext { place: &table.place, paths };
                let mut options = Self::default();
                $($(options.$name = $from_key(table.$name, &context)?;)?)*
                Ok(options)
            }
        }
    };
}

repair_options! {
    /// The tag to reach. `None` and `auto` take the best tag that is true.
    plat: Option<Unparsed> {
        /// The tag to reach, such as manylinux_2_28_x86_64 [env: AUDITWHEEL_PLAT] [default: auto]
        #[arg(long, display_order = 1, value_name = "PLATFORM")]
        flag: Option<String> => flag::plat,
        /// The platform tag to reach, such as `"manylinux_2_28_x86_64"`. Default: the best that is true.
        key: Option<Located> => key::plat,
    }
    only_plat: bool {
        /// Do not add a better tag than --plat
        #[arg(long, display_order = 2)]
        flag: bool => as_given,
        /// Claim only `plat`, even if an older tag is true as well.
        key: bool => as_given,
    }
    exclude: Vec<String> {
        /// Leave these libraries outside, and trust users to have them
        #[arg(long, display_order = 4, value_name = "GLOB")]
        flag: Vec<String> => as_given,
        /// Libraries to leave outside the wheel, as names or globs.
        key: Vec<String> => key::list,
    }
    /// Names of libraries, or absolute paths.
    include: Vec<String> {
        /// Also copy this library, by path or name, where it can be opened by that name
        #[arg(long, display_order = 5, value_name = "LIB")]
        flag: Vec<String> => flag::libraries,
        /// More libraries to copy, unrenamed, as names or paths.
        key: Vec<String> => key::libraries,
    }
    only: Vec<String> {
        /// Copy just these libraries
        #[arg(long, display_order = 6, value_name = "GLOB")]
        flag: Vec<String> => as_given,
        /// Copy just the libraries that match these globs.
        key: Vec<String> => key::list,
    }
    lib_dir: Option<String> {
        /// Where copies go, from the wheel's root [default: <name>.libs]
        #[arg(long, display_order = 9, value_name = "DIR", conflicts_with = "lib_sdir")]
        flag: Option<String> => as_given,
        /// The directory in the wheel for the copies. Default: `<name>.libs`.
        key: Option<Located> => key::directory_in_wheel,
    }
    lib_sdir: Option<String> {
        /// What follows the name in the directory of copies [default: .libs]
        #[arg(short = 'L', long, display_order = 10, value_name = "SUFFIX")]
        flag: Option<String> => as_given,
        /// What follows `<name>` in the default directory.
        key: Option<String> => as_given,
    }
    nvidia: NvidiaLibraries {
        /// Copy NVIDIA's libraries, or require the wheels that hold them
        #[arg(long, display_order = 7, value_name = "HOW", default_value = "bundle")]
        flag: NvidiaLibraries => as_given,
        /// Copy NVIDIA's libraries, or depend on NVIDIA's wheels. Default: `"bundle"`.
        key: NvidiaLibraries => as_given,
    }
    /// Settles NVIDIA's wheels where the libraries' names fit several versions of CUDA.
    cuda_major: Option<u32> {
        /// The CUDA whose wheels to require, where the libraries do not tell
        #[arg(long, display_order = 8, value_name = "N")]
        #[arg(value_parser = clap::value_parser!(u32).range(11..=13))]
        flag: Option<u32> => as_given,
    }
    add_rpath: Vec<String> {
        /// Add this to the search path of every binary
        #[arg(long, display_order = 11, value_name = "ENTRY")]
        flag: Vec<String> => as_given,
        /// More run-time search path entries.
        key: Vec<String> => key::list,
    }
    prefix: Option<PathBuf> {
        /// Leave the libraries of this conda prefix there, and reach them through $ORIGIN
        #[arg(long, display_order = 12, value_name = "DIR")]
        flag: Option<PathBuf> => flag::directory,
        /// A conda prefix whose libraries stay where they are.
        key: Option<Located> => key::directory,
    }
    /// Directories to search in place of `LD_LIBRARY_PATH` and the system's.
    ldpaths: Option<Vec<PathBuf>> {
        /// Search these instead of LD_LIBRARY_PATH and the system's directories
        #[arg(long, display_order = 13, value_name = "DIR:DIR")]
        flag: Option<String> => flag::directories,
        /// The directories to search for libraries, in place of the loader's.
        key: Option<Vec<Located>> => key::directories,
    }
    local_version: Option<Unparsed> {
        /// Add a label to the version, such as cu130
        #[arg(long, display_order = 14, value_name = "LABEL")]
        flag: Option<String> => flag::local_version,
        /// A label to add to the repaired wheel's version.
        key: Option<String> => key::local_version,
    }
    strip: bool {
        /// Remove symbol tables and debugging data
        #[arg(long, display_order = 15)]
        flag: bool => as_given,
        /// Remove symbol tables and debugging data.
        key: bool => as_given,
    }
    no_update_tags: bool {
        /// Keep the tags that the wheel has
        #[arg(long, display_order = 3)]
        flag: bool => as_given,
        /// Keep the platform tag as it is.
        key: bool => as_given,
    }
    disable_isa_ext_check: bool {
        /// Accept files that need x86-64-v2 or later
        #[arg(long, display_order = 17)]
        flag: bool => as_given,
        /// Accept binaries that need a newer instruction set than the tag promises.
        key: bool => as_given,
    }
    allow_pure_python_wheel: bool {
        /// Let a wheel without native code through
        #[arg(long, display_order = 18)]
        flag: bool => as_given,
        /// Changes nothing: `wheel --repair` always accepts a wheel with no native code.
        key: bool => as_given,
    }
    zip_compression_level: Option<u8> {
        /// Compress every member again, at a level from 0 to 9
        /// [env: AUDITWHEEL_ZIP_COMPRESSION_LEVEL]
        #[arg(short, long, display_order = 16, value_name = "LEVEL")]
        flag: Option<String> => flag::compression_level,
        /// From 0 to 9.
        key: Option<Located<u32>> => key::compression_level,
    }
    patcher: PatcherChoice {
        /// `none` fails if a file needs an edit; auditwheel's other values change nothing
        /// [env: AUDITWHEEL_PATCHER]
        #[arg(long, display_order = 19, value_name = "NAME")]
        flag: Option<String> => flag::patcher,
    }
}

/// Whether NVIDIA's libraries are copied into the wheel, or their wheels are required.
#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum NvidiaLibraries {
    #[default]
    Bundle,
    Depend,
}
choice!(NvidiaLibraries { "bundle" => Bundle, "depend" => Depend });

/// What edits binaries.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum PatcherChoice {
    #[default]
    BuiltIn,
    /// `--patcher none`: the repair fails if a file needs an edit.
    Forbidden,
}

/// An option's text, left for repair to parse: a build that is not repaired must not fail over it.
#[derive(Debug, Clone)]
pub enum Unparsed {
    Flag(String),
    Variable { name: &'static str, text: String },
    Key(Located),
}

impl Unparsed {
    /// The value of a flag, or else that of the variable that stands in for it.
    fn from_flag_or(flag: Option<String>, name: &'static str, env: &Env) -> Option<Self> {
        if let Some(text) = flag {
            return Some(Self::Flag(text));
        }
        let text = env.get(name)?.to_owned();
        Some(Self::Variable { name, text })
    }

    /// Parses the text. An error says where the text came from.
    pub fn parse<T>(&self, parser: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        match self {
            Self::Flag(text) => parser(text),
            Self::Variable { name, text } => parser(text).context(*name),
            Self::Key(written) => written.parse(parser),
        }
    }
}

/// What the conversion of a key may look at.
struct TableContext<'a> {
    /// Where `[tool.xbuild.repair]` is written.
    place: &'a Place,
    paths: &'a PathResolver<'a>,
}

fn as_given<T, C>(value: T, _context: &C) -> Result<T> {
    Ok(value)
}

/// `libraries`, with those that are paths rather than names made absolute.
fn with_absolute_paths(libraries: Vec<String>, absolute: impl Fn(&str) -> PathBuf) -> Vec<String> {
    let resolve = |library: String| {
        if library.contains('/') {
            absolute(&library).to_string_lossy().into_owned()
        } else {
            library
        }
    };
    libraries.into_iter().map(resolve).collect()
}

/// Conversions from flags. Paths start in the current directory.
mod flag {
    use super::*;

    pub fn plat(flag: Option<String>, env: &Env) -> Result<Option<Unparsed>> {
        Ok(Unparsed::from_flag_or(flag, "AUDITWHEEL_PLAT", env))
    }

    pub fn local_version(flag: Option<String>, _: &Env) -> Result<Option<Unparsed>> {
        Ok(flag.map(Unparsed::Flag))
    }

    pub fn libraries(flags: Vec<String>, env: &Env) -> Result<Vec<String>> {
        Ok(with_absolute_paths(flags, |path| env.absolute(path)))
    }

    pub fn directory(flag: Option<PathBuf>, env: &Env) -> Result<Option<PathBuf>> {
        Ok(flag.map(|dir| env.absolute(dir)))
    }

    pub fn directories(flag: Option<String>, env: &Env) -> Result<Option<Vec<PathBuf>>> {
        Ok(flag.map(|list| RepairOptions::split_ldpaths(&list, env)))
    }

    pub fn compression_level(flag: Option<String>, env: &Env) -> Result<Option<u8>> {
        let parse = |text: &str| match text.trim().parse() {
            Ok(level @ 0..=9) => Ok(level),
            _ => Err(usage(
                format!("`{text}` is not a compression level"),
                "give a number from 0 to 9",
            )),
        };
        let given = Unparsed::from_flag_or(flag, "AUDITWHEEL_ZIP_COMPRESSION_LEVEL", env);
        given.map(|given| given.parse(parse)).transpose()
    }

    pub fn patcher(flag: Option<String>, env: &Env) -> Result<PatcherChoice> {
        let Some(given) = Unparsed::from_flag_or(flag, "AUDITWHEEL_PATCHER", env) else {
            return Ok(PatcherChoice::BuiltIn);
        };
        given.parse(|name| match name {
            "none" => Ok(PatcherChoice::Forbidden),
            "patchelf" | "lief-patchelf" => Ok(PatcherChoice::BuiltIn),
            _ => Err(usage(
                format!("`{name}` is not a known patcher"),
                "give none, patchelf or lief-patchelf",
            )),
        })
    }
}

impl RepairOptions {
    /// The absolute directories in a value of `--ldpaths`.
    pub fn split_ldpaths(list: &str, env: &Env) -> Vec<PathBuf> {
        let dirs = list.split(':').filter(|dir| !dir.is_empty());
        dirs.map(|dir| env.absolute(dir)).collect()
    }
}

/// Conversions from keys. Paths start in the project's directory. An empty string, which an
/// expression may yield, mostly counts as absent.
mod key {
    use super::*;

    pub fn plat(key: Option<Located>, _: &TableContext) -> Result<Option<Unparsed>> {
        Ok(key.filter(|text| !text.is_empty()).map(Unparsed::Key))
    }

    pub fn local_version(key: Option<String>, table: &TableContext) -> Result<Option<Unparsed>> {
        let label = key.filter(|text| !text.is_empty());
        Ok(label.map(|text| Unparsed::Key(table.place.holding(text))))
    }

    pub fn list(key: Vec<String>, _: &TableContext) -> Result<Vec<String>> {
        Ok(non_empty(key))
    }

    pub fn libraries(key: Vec<String>, table: &TableContext) -> Result<Vec<String>> {
        let absolute = |path: &str| table.paths.absolute(path);
        Ok(with_absolute_paths(non_empty(key), absolute))
    }

    pub fn directory_in_wheel(key: Option<Located>, _: &TableContext) -> Result<Option<String>> {
        key.map(|dir| Ok(wheel_dir(&dir)?.value)).transpose()
    }

    pub fn directory(key: Option<Located>, table: &TableContext) -> Result<Option<PathBuf>> {
        let dir = key.filter(|dir| !dir.is_empty());
        Ok(dir.map(|dir| table.paths.absolute(&dir)))
    }

    pub fn directories(
        key: Option<Vec<Located>>,
        table: &TableContext,
    ) -> Result<Option<Vec<PathBuf>>> {
        Ok(key.map(|dirs| dirs.iter().map(|dir| table.paths.absolute(dir)).collect()))
    }

    pub fn compression_level(key: Option<Located<u32>>, _: &TableContext) -> Result<Option<u8>> {
        let Some(level) = key else {
            return Ok(None);
        };
        match u8::try_from(level.value) {
            Ok(level @ 0..=9) => Ok(Some(level)),
            _ => Err(level.error(
                format!("there is no compression level {level}"),
                "choose one from 0 to 9",
            )),
        }
    }
}
