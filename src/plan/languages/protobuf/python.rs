//! The `_pb2` modules and their type stubs, which ship in the wheel.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;

use super::imports::{Packages, qualify_modules};
use super::{protoc_step, references, release, runtime};
use crate::detect::Tool;
use crate::manifest::Proto;
use crate::plan::{Planner, Role, Step};
use crate::sys::paths::member_path;

/// The first release of protoc that has `--pyi_out`.
const FIRST_RELEASE_WITH_STUBS: u64 = 20;

/// Adds the steps that generate a table's modules, and ships those in the dotted `package`.
pub fn add_steps(planner: &mut Planner, proto: &Proto, protoc: &Tool, package: &str) -> Result<()> {
    runtime::check_protobuf(planner, proto, protoc)?;
    refuse_quote_in_names(proto)?;
    references::check_python_imports(planner, proto)?;
    references::warn_of_shared_names(planner, proto);

    let mut formats = vec!["python"];
    let mut extensions = vec!["py"];
    if release(protoc) >= FIRST_RELEASE_WITH_STUBS {
        formats.push("pyi");
        extensions.push("pyi");
    }
    let modules = Modules::of(planner, proto, package);
    for source in &proto.sources {
        let step = protoc_step(planner, proto, protoc, source, &formats, &modules.dir);
        let stem = pb2_module(proto, source).replace('.', "/");
        let names = extensions.iter().map(|it| format!("{stem}.{it}"));
        modules.add(planner, step, names);
    }
    Ok(())
}

/// Where the Python modules of one table are written, and where they ship.
pub struct Modules<'p> {
    proto: &'p Proto,
    /// The directory that protoc writes to.
    pub dir: PathBuf,
    /// The package's directory in the wheel.
    dest: String,
    importable: Arc<Packages>,
}

impl<'p> Modules<'p> {
    pub fn of(planner: &Planner, proto: &'p Proto, package: &str) -> Self {
        Self {
            proto,
            dir: planner.roots.build.join("proto").join(proto.name.as_str()),
            dest: package.replace('.', "/"),
            importable: Arc::new(importable_modules(planner, proto)),
        }
    }

    /// Adds a run of protoc, and ships its `files`, which are paths below `dir`.
    pub fn add(
        &self,
        planner: &mut Planner,
        mut step: Step,
        files: impl IntoIterator<Item = String>,
    ) {
        for file in files {
            let output = self.dir.join(&file);
            let member = member_path(&self.dest, &file);
            planner.ship(&output, member, Role::File, &self.proto.place);
            step.outputs.push(output);
        }

        // The rewritten text is what gets cached, so the key must hold what the rewrite goes by.
        for (module, package) in self.importable.iter() {
            step.key.push(format!("{module} in {package}"));
        }
        let packages = Arc::clone(&self.importable);
        step.rewrite_output = Some(Arc::new(move |text| qualify_modules(text, &packages)));
        planner.add(step);
    }
}

fn refuse_quote_in_names(proto: &Proto) -> Result<()> {
    for source in &proto.sources {
        let name = pb2_module(proto, source);
        if name.contains('\'') {
            let message = format!(
                "protoc writes invalid Python for `{name}`, because it does not escape the quote"
            );
            return Err(proto.place.error(message, "rename the file"));
        }
    }
    Ok(())
}

/// The package of each module that the files of `proto` can import: those that any table generates
/// from one of its roots. If two tables generate one module, `proto`'s own wins.
fn importable_modules(planner: &Planner, proto: &Proto) -> Packages {
    let mut packages = Packages::new();
    for table in planner.inputs.settings.protos.iter().chain([proto]) {
        let Some(package) = &table.python else {
            continue;
        };
        for source in &table.sources {
            if table
                .root_of(source)
                .is_some_and(|it| proto.roots.contains(it))
            {
                packages.insert(pb2_module(table, source), package.clone());
            }
        }
    }
    packages
}

/// The dotted name that protoc gives the module for `source`.
pub fn pb2_module(proto: &Proto, source: &Path) -> String {
    let stem = proto.below_root(source).with_extension("");
    let dotted = stem.to_string_lossy().replace('-', "_").replace('/', ".");
    format!("{dotted}_pb2")
}
