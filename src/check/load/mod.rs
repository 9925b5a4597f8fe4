//! The load check: whether every binary of a wheel will load, decided without running any.
//!
//! `promise` reads from the tags which platform and Pythons the wheel is for. `members` finds the
//! binaries that are for that platform, and `modules` the extension modules that Python would
//! import. Each module and program is a *root*: something that a user loads by itself. So is a
//! library that none of them needs.
//!
//! `process` follows the loader from each root, which gives the root's *scope*: the files in which
//! its symbols are looked up. `locate` finds each needed library for it, among `distributions` too.
//! Then `libraries` and `versions` judge what is needed, `segments` what is mapped, and `symbols`
//! the imports. That asks `lookup` for definitions, `stable_abi` for an abi3 wheel, and `allowed`
//! for what the project exempts. `symbol_findings` words the result. `diagnosis` looks for the
//! `cause` of a missing symbol among `near_misses`, and in a build `build_facts` lets both name sources.
//!
//! A `finding` is an error only if loading is sure to fail. Where the package's Python code may put
//! things right, as `python_code` tells, or one of `suppliers` may, it is a warning.

mod allowed;
mod build_facts;
mod cause;
mod diagnosis;
mod distributions;
mod finding;
mod libraries;
mod locate;
mod lookup;
mod members;
mod modules;
mod near_misses;
mod process;
mod promise;
mod python_code;
mod segments;
mod stable_abi;
mod suppliers;
mod symbol_findings;
mod symbols;
mod versions;

use anyhow::Result;

pub use self::allowed::{AllowedSymbols, RECORD_KEY as ALLOWED_SYMBOLS_KEY};
pub use self::build_facts::BuildFacts;
use self::distributions::Distributions;
pub use self::finding::{Finding, Severity, Verdict};
use self::locate::Locator;
use self::lookup::SymbolIndex;
use self::members::WheelBinaries;
use self::process::Process;
pub use self::promise::wanted_python;
use self::promise::{Promise, Pythons};
use self::python_code::PythonCode;
use crate::detect::{Python, SiteDirs};
use crate::loader::InstallLayout;
use crate::package::Wheel;
use crate::sys::cache::Cache;
use crate::sys::digest::Digest;
use crate::sys::env::Env;
use crate::sys::fingerprints::Fingerprints;
use crate::sys::watched::Watched;

const CACHE_KIND: &str = "load-check";

/// What the check may know besides the wheel.
#[derive(Clone, Copy)]
pub struct LoadContext<'a> {
    pub env: &'a Env,
    /// The Python whose symbols the modules get, if there is one to read.
    pub python: Option<&'a Python>,
    /// Where other distributions are installed.
    pub site_dirs: &'a SiteDirs,
    /// More patterns for `allow-undefined`, beside those that the wheel records.
    pub allow_undefined: &'a [String],
    /// `None` unless xbuild has just built the wheel.
    pub build: Option<&'a BuildFacts<'a>>,
}

/// What the judging parts of the check work from.
struct Evidence<'a> {
    process: &'a Process<'a>,
    promise: &'a Promise,
    code: &'a PythonCode<'a>,
    python: Option<&'a Python>,
    build: Option<&'a BuildFacts<'a>>,
}

impl Evidence<'_> {
    /// Whether the interpreter that was read is of the one kind that the wheel is for.
    fn knows_python(&self) -> bool {
        let is_wanted = |python: &Python| self.promise.pythons == Pythons::One(python.abi.clone());
        !self.process.python.is_empty() && self.python.is_some_and(is_wanted)
    }
}

/// What stands in the way of loading the wheel's binaries, worst first.
pub fn check_wheel(wheel: &Wheel, context: LoadContext) -> Result<Vec<Finding>> {
    find_all(wheel, context, &mut Watched::default())
}

/// [`check_wheel`], unless neither the binaries nor the files that they were held against have
/// changed since a check that they passed.
pub fn check_wheel_cached(
    wheel: &Wheel,
    context: LoadContext,
    cache: &Cache,
    fingerprints: &Fingerprints,
) -> Result<Vec<Finding>> {
    let mut members = Vec::new();
    for member in wheel.members.iter() {
        // A check that reads Python code is not cached, so of that only the names count.
        let content = if python_code::is_python_code(&member.path) {
            None
        } else {
            Some(member.content.identity(fingerprints)?)
        };
        members.push((&member.path, content));
    }
    let key = Digest::of_value(&(
        env!("CARGO_PKG_VERSION"),
        members,
        context.env.paths("LD_LIBRARY_PATH"),
        context.python.map(|python| &python.interpreter.executable),
        context.site_dirs,
        context.allow_undefined,
        context.build.map(BuildFacts::identity),
    ));
    cache.get_or_probe(CACHE_KIND, key, |watched| find_all(wheel, context, watched))
}

fn find_all(wheel: &Wheel, context: LoadContext, watched: &mut Watched) -> Result<Vec<Finding>> {
    let code = PythonCode::of(wheel);
    let mut findings = if promise::may_be_for_linux(&wheel.name().tags) {
        find_on_linux(wheel, context, &code, watched)?
    } else {
        vec![Finding::of_other_system(wheel)]
    };
    findings.sort();
    findings.dedup();

    // The cause of a missing symbol is read from sources and objects, which are not watched.
    let has_causes = findings
        .iter()
        .any(|it| !it.symbols.is_empty() && it.is_fault());
    if has_causes || code.was_read() {
        watched.do_not_cache();
    }
    Ok(findings)
}

fn find_on_linux(
    wheel: &Wheel,
    context: LoadContext,
    code: &PythonCode,
    watched: &mut Watched,
) -> Result<Vec<Finding>> {
    let allowed = AllowedSymbols::of_wheel(wheel, context.allow_undefined)?;
    let elf = members::read(wheel, context)?;
    let promise = Promise::of(&wheel.name().tags, &elf.binaries, context)?;
    let site_paths: Vec<_> = context.site_dirs.paths().map(Into::into).collect();
    let layout = InstallLayout::of_wheel(wheel.name().data_dir(), &site_paths, None);

    let mut findings = Vec::new();
    let binaries = WheelBinaries::sort(wheel, elf, &layout, &promise, &mut findings)?;
    let modules = modules::find(&binaries, &layout, &promise, code, &mut findings)?;
    if binaries.usable.is_empty() {
        return Ok(findings);
    }

    let distributions = Distributions::new(wheel, context.site_dirs)?;
    let locator = Locator::new(&binaries, &layout, &promise, &distributions, context);
    let process = Process::load(locator, &modules)?;
    let evidence = Evidence {
        process: &process,
        promise: &promise,
        code,
        python: context.python,
        build: context.build,
    };
    findings.extend(libraries::findings(&evidence)?);
    findings.extend(versions::findings(&evidence)?);
    findings.extend(segments::findings(&evidence)?);
    let index = SymbolIndex::new(&process, &promise)?;
    let unresolved = symbols::unresolved(&evidence, &index, &allowed)?;
    findings.extend(symbol_findings::findings(&evidence, unresolved)?);
    if matches!(promise.pythons, Pythons::One(_))
        && !modules.imported.is_empty()
        && !evidence.knows_python()
    {
        findings.push(Finding::of_unread_python(wheel, &promise.pythons));
    }

    watched.watch_all(process.locator.paths_consulted());
    watched.watch_all(site_paths);
    Ok(findings)
}
