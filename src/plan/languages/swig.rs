//! SWIG interfaces.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;

use super::{Language, Produces};
use crate::detect::Program;
use crate::manifest::{Source, SourceKind, WrapperLanguage};
use crate::plan::build_target::{BuildTargetContext, module_name};
use crate::plan::{
    Cost, Discovery, ImplicitInputs, InputScanner, Planner, Role, ScanRequest, Step,
};

pub struct Swig;

impl Language for Swig {
    fn produces(&self) -> Produces {
        Produces::Source
    }

    fn add_steps(
        &self,
        planner: &mut Planner,
        context: &mut BuildTargetContext,
        source: &Source,
    ) -> Result<PathBuf> {
        planner.swig(context, source)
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

impl Planner<'_> {
    /// Returns the wrapper's source. The proxy module, whose name only the interface knows, ships beside the extension.
    fn swig(&mut self, context: &BuildTargetContext, source: &Source) -> Result<PathBuf> {
        let build_target = context.build_target;
        let swig = self.program(Program::Swig, &build_target.place)?;
        let dir = self.intermediate("swig", &build_target.name, &source.path);
        let (code, proxy, depfile) = (dir.join("code"), dir.join("proxy"), dir.join("read.d"));
        let is_cxx = build_target.language == WrapperLanguage::Cxx;
        let stem = source
            .path
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let wrapper = code.join(format!("{stem}_wrap.{}", if is_cxx { "cc" } else { "c" }));
        let mut builder = self.command_for(&swig);
        builder
            .arg("-python")
            .args(is_cxx.then_some("-c++"))
            .args(["-interface", &module_name(build_target)]);
        for dir in context
            .include_dirs
            .iter()
            .filter(|dir| !self.inputs.python.include_dirs.contains(dir))
            .chain(&swig.include_dirs)
        {
            builder
                .unkeyed(format!("-I{}", self.roots.spell(dir)))
                .step
                .search
                .push(dir.clone());
        }
        builder.args(
            self.defines(context, source)
                .iter()
                .map(|define| format!("-D{define}")),
        );
        builder
            .flags(&build_target.flags.swigflags)
            .flags(&source.flags.swigflags);
        builder
            .unkeyed("-MD")
            .unkeyed_path("-MF", &depfile)
            .arg("-outdir")
            .path("", &proxy)
            .arg("-o")
            .path("", &wrapper);
        // Even a file that is included from elsewhere looks beside the interface, and then in the working directory.
        let unasked = source
            .path
            .parent()
            .into_iter()
            .chain([self.roots.source.as_path()]);
        builder
            .input(&source.path)
            .step
            .search
            .splice(0..0, unasked.map(PathBuf::from));
        builder
            .step
            .env
            .extend(self.variables(&["SWIG_LIB", "SWIG_FEATURES"]));
        let quoted = builder
            .step
            .search
            .iter()
            .map(|dir| self.roots.spell(dir))
            .find(|dir| dir.contains('"'));
        let step = Step {
            description: self.roots.spell(&source.path),
            owner: build_target.name.to_string(),
            after: context.after.clone(),
            trees: vec![code, proxy.clone()],
            discovery: Discovery::Depfile(depfile),
            scanner: Some(&InsertionScanner),
            cost: Cost::guess(1.0, 300),
            ..builder.step
        };
        self.add(step);
        if let Some(dir) = quoted {
            self.warn(format!(
                "SWIG reports a syntax error for any file in {dir}, because of the double quote"
            ));
        }
        self.ship(
            &proxy,
            build_target.dest.iter().map(|dest| dest.as_str()).collect(),
            Role::Tree,
            &build_target.place,
        );
        Ok(wrapper)
    }
}

/// Finds the files whose text an interface inserts.
struct InsertionScanner;

impl InputScanner for InsertionScanner {
    fn scan(&self, request: &ScanRequest) -> Result<ImplicitInputs> {
        let names = inserted_names(request.step.inputs.iter().chain(request.reported))?;
        let mut found = ImplicitInputs::default();
        for dir in &request.step.search {
            found.files.extend(names.iter().map(|name| dir.join(name)));
        }
        Ok(found)
    }
}

/// The names in `%pythoncode "more.py"` and the like, which SWIG leaves out of its dependency file.
fn inserted_names<'a>(interfaces: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<String>> {
    static INSERTION: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"%(?:insert\s*\([^)]*\)|python(?:code|begin)|shadow|begin|runtime|header|wrapper|init)\s*"(.+?)""#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let mut names = Vec::new();
    // Of the rest, most are headers and SWIG's own library.
    for path in interfaces.filter(|path| SourceKind::of(path) == Some(SourceKind::Swig)) {
        let text = fs_err::read(path)?;
        names.extend(
            INSERTION
                .captures_iter(&String::from_utf8_lossy(&text))
                .map(|found| found[1].to_owned()),
        );
    }
    Ok(names)
}
