//! The `_pb2` modules and their type stubs, which ship in the wheel.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::imports::{Packages, qualify_modules};
use super::{below_root, protoc_step, release, runtime};
use crate::detect::Tool;
use crate::manifest::Proto;
use crate::plan::{Planner, Role};
use crate::sys::paths::member_path;

/// The first release of protoc that has `--pyi_out`.
const FIRST_RELEASE_WITH_STUBS: u64 = 20;

/// Adds the steps that generate a table's modules, and ships those in the dotted `package`.
pub fn add_steps(planner: &mut Planner, proto: &Proto, protoc: &Tool, package: &str) -> Result<()> {
    runtime::check_requirement(planner, proto, protoc)?;
    refuse_quote_in_names(proto)?;

    let mut formats = vec!["python"];
    let mut extensions = vec!["py"];
    if release(protoc) >= FIRST_RELEASE_WITH_STUBS {
        formats.push("pyi");
        extensions.push("pyi");
    }
    let output_dir = planner.roots.build.join("proto").join(proto.name.as_str());
    let package_dir = package.replace('.', "/");
    let packages = Arc::new(importable_modules(planner, proto));

    for source in &proto.sources {
        let mut step = protoc_step(planner, proto, protoc, source, &formats, &output_dir);
        let stem = pb2_module(proto, source).replace('.', "/");
        for extension in &extensions {
            let name = format!("{stem}.{extension}");
            let output = output_dir.join(&name);
            let member = member_path(&package_dir, &name);
            planner.ship(&output, member, Role::File, &proto.place);
            step.outputs.push(output);
        }

        // The rewritten text is what gets cached, so the key must hold what the rewrite goes by.
        for (module, package) in packages.iter() {
            step.key.push(format!("{module} in {package}"));
        }
        let packages = Arc::clone(&packages);
        step.rewrite_output = Some(Arc::new(move |text| qualify_modules(text, &packages)));
        planner.add(step);
    }
    Ok(())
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

/// The package of each module that the files of `proto` can import: those of every table with the
/// same root. If two tables generate one module, `proto`'s own wins.
fn importable_modules(planner: &Planner, proto: &Proto) -> Packages {
    let tables = planner.inputs.settings.protos.iter();
    let with_same_root = tables.filter(|table| table.root == proto.root);

    let mut packages = Packages::new();
    for table in with_same_root.chain([proto]) {
        if let Some(package) = &table.python {
            for source in &table.sources {
                packages.insert(pb2_module(table, source), package.clone());
            }
        }
    }
    packages
}

/// The dotted name that protoc gives the module for `source`.
fn pb2_module(proto: &Proto, source: &Path) -> String {
    let stem = below_root(proto, source).with_extension("");
    let dotted = stem.to_string_lossy().replace('-', "_").replace('/', ".");
    format!("{dotted}_pb2")
}
