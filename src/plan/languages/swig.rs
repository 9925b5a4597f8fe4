//! SWIG interfaces, each of which becomes a C or C++ wrapper and a proxy module in Python.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::{Language, Produces};
use crate::detect::{Program, Tool};
use crate::manifest::{BuildTarget, SourceFile, SourceKind, WrapperLanguage};
use crate::plan::build_target::{BuildTargetContext, module_name};
use crate::plan::{Cost, ImplicitInputs, InputScanner, Planner, Role, ScanRequest, Step, unique};

/// Variables that change what SWIG makes of the same command.
const SWIG_VARIABLES: [&str; 2] = ["SWIG_LIB", "SWIG_FEATURES"];

pub struct Swig;

impl Language for Swig {
    fn produces(&self) -> Produces {
        Produces::Source
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &SourceFile,
    ) -> Result<PathBuf> {
        let build_target = context.build_target;
        let swig = planner.program(Program::Swig, &build_target.place)?;
        let outputs = SwigOutputs::new(planner, build_target, source);
        let step = swig_step(planner, context, source, &swig, &outputs);
        warn_of_double_quote(planner, &step.search);
        planner.add(step);

        let package = build_target.dest_dir().to_owned();
        planner.ship(&outputs.proxy_dir, package, Role::Tree, &build_target.place);
        Ok(outputs.wrapper)
    }

    /// SWIG may get `-c++` in other ways than through `language`.
    fn writes_cxx(
        &self,
        planner: &Planner,
        build_target: &BuildTarget,
        source: &SourceFile,
    ) -> bool {
        let features = planner.inputs.env.get("SWIG_FEATURES").unwrap_or_default();
        let flags = [&build_target.flags.swigflags, &source.flags.swigflags];
        build_target.language == WrapperLanguage::Cxx
            || flags.into_iter().flatten().any(|flag| flag == "-c++")
            || features.split_whitespace().any(|flag| flag == "-c++")
    }

    /// The proxy module takes the plain name, so the binary gets an underscore.
    fn module_name(&self, declared: &str) -> Option<String> {
        (!declared.starts_with('_')).then(|| format!("_{declared}"))
    }

    fn searches_project_root(&self) -> bool {
        true
    }

    fn is_includable(&self) -> bool {
        true
    }
}

/// Where SWIG writes for one interface.
struct SwigOutputs {
    /// The directory of `wrapper`, in which SWIG may write a header too.
    code_dir: PathBuf,
    wrapper: PathBuf,
    /// The directory of the proxy module, whose name only the interface knows.
    proxy_dir: PathBuf,
    depfile: PathBuf,
}

impl SwigOutputs {
    fn new(planner: &Planner, build_target: &BuildTarget, source: &SourceFile) -> Self {
        let interface = &source.path;
        let dir = planner.intermediate_path("swig", &build_target.name, interface);
        let code_dir = dir.join("code");
        let stem = interface.file_stem().unwrap_or_default().to_string_lossy();
        let extension = if Swig.writes_cxx(planner, build_target, source) {
            "cc"
        } else {
            "c"
        };
        Self {
            wrapper: code_dir.join(format!("{stem}_wrap.{extension}")),
            code_dir,
            proxy_dir: dir.join("proxy"),
            depfile: dir.join("read.d"),
        }
    }
}

fn swig_step(
    planner: &Planner,
    context: &BuildTargetContext,
    source: &SourceFile,
    swig: &Tool,
    outputs: &SwigOutputs,
) -> Step {
    let build_target = context.build_target;
    let mut builder = planner.command_for(swig);
    builder.arg("-python");
    if build_target.language == WrapperLanguage::Cxx {
        builder.arg("-c++");
    }
    builder.arg("-interface").arg(module_name(build_target));
    for dir in planner.translator_include_dirs(context) {
        builder.include_dir(dir);
    }
    for dir in &swig.include_dirs {
        builder.include_dir(dir);
    }
    builder.args(planner.define_flags(context, source));
    builder.flags(&build_target.flags.swigflags);
    builder.flags(&source.flags.swigflags);
    builder.depfile(outputs.depfile.clone());
    builder.path_option("-outdir", &outputs.proxy_dir);
    builder.path_option("-o", &outputs.wrapper);
    builder.input(&source.path);

    // Even for an include in another file, SWIG looks beside the interface first, and then in the
    // working directory.
    let project_root = &planner.roots.source;
    let interface_dir = source.path.parent().unwrap_or(project_root);
    builder.implicit_search_dirs_first(vec![interface_dir.to_owned(), project_root.clone()]);
    builder.inherited_env(&SWIG_VARIABLES);
    Step {
        description: planner.roots.spell(&source.path),
        owner: build_target.name.to_string(),
        after: context.after.clone(),
        trees: vec![outputs.code_dir.clone(), outputs.proxy_dir.clone()],
        scanner: Some(&InsertionScanner),
        cost: Cost::guess(1.0, 300),
        ..builder.finish()
    }
}

fn warn_of_double_quote(planner: &mut Planner, search_dirs: &[PathBuf]) {
    let mut spelled = search_dirs.iter().map(|dir| planner.roots.spell(dir));
    if let Some(dir) = spelled.find(|dir| dir.contains('"')) {
        planner.warn(format!(
            "SWIG reports a syntax error for any file in {dir}, because of the double quote"
        ));
    }
}

/// Finds the files whose text an interface inserts, which SWIG leaves out of its depfile.
struct InsertionScanner;

impl InputScanner for InsertionScanner {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs> {
        let mut names = Vec::new();
        let mut dirs: Vec<_> = request.step.search.iter().map(PathBuf::as_path).collect();
        for path in request.step.inputs.iter().chain(request.reported) {
            // SWIG's own library inserts its runtime from the directories that it lies in.
            let is_of_library = path.extension().is_some_and(|it| it == "swg");
            dirs.extend(path.parent().filter(|_| is_of_library));
            // Most other files that SWIG reads are headers.
            if is_of_library || SourceKind::of(path) == Some(SourceKind::Swig) {
                names.extend(inserted_names(path)?);
            }
        }

        let mut found = ImplicitInputs::default();
        for dir in unique(dirs) {
            found.files.extend(names.iter().map(|name| dir.join(name)));
        }
        Ok(found)
    }
}

/// The file names in an interface's `%pythoncode "more.py"` and the like.
fn inserted_names(interface: &Path) -> Result<Vec<String>> {
    static INSERTION: LazyLock<Regex> = LazyLock::new(|| {
        let directive =
            r"insert\s*\([^)]*\)|python(?:code|begin)|shadow|begin|runtime|header|wrapper|init";
        Regex::new(&format!(r#"%(?:{directive})\s*"(.+?)""#)).expect("the pattern is valid")
    });
    let bytes = fs_err::read(interface)?;
    let text = String::from_utf8_lossy(&bytes);
    let insertions = INSERTION.captures_iter(&text);
    Ok(insertions.map(|found| found[1].to_owned()).collect())
}
