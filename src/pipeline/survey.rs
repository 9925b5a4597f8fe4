//! What the flags and the project ask of `xbuild detect`.

use std::sync::Arc;

use anyhow::Result;

use super::configure::read_manifest;
use super::project_files::DiskFiles;
use super::tools::Tools;
use super::variant::python_facts;
use super::{Context, Request};
use crate::detect::{CudaRequest, CudaRuntime, Python, Toolkit};
use crate::fetch::{DetectQuery, DetectReport};
use crate::manifest::{Facts, Manifest, PlatformFacts};
use crate::sys::error::usage;

pub fn survey(context: &Context, request: &Request) -> Result<DetectReport> {
    let project = &request.project;
    if !project.is_dir() {
        return Err(usage(
            format!("{} is not a directory", project.display()),
            "give a project's directory, or none",
        ));
    }
    // Someone else's pyproject.toml, or a broken one, should not stand between the user and the report.
    let leave_out = |error| {
        context
            .progress
            .warn(&format!("the project is left out of the report: {error:#}"))
    };
    let has_manifest = project.join("pyproject.toml").is_file();
    let manifest = if has_manifest {
        read_manifest(project).map_err(leave_out).ok()
    } else {
        None
    };
    Ok(context.toolbox.survey(&DetectQuery {
        pythons: &request.pythons,
        cuda: &request.cuda,
        cpu: request.cpu,
        cuda_archs: request.cuda_archs.as_deref(),
        build_requires: manifest.as_ref().map_or(&[], Manifest::build_requires),
        uses: manifest
            .as_ref()
            .map(Manifest::outside_uses)
            .unwrap_or_default(),
        manifest_archs: &|python, toolkit| match &manifest {
            Some(manifest) => archs_of(manifest, context, request, python, toolkit),
            None => Ok(Vec::new()),
        },
    }))
}

fn archs_of(
    manifest: &Manifest,
    context: &Context,
    request: &Request,
    python: &Python,
    toolkit: &Arc<Toolkit>,
) -> Result<Vec<String>> {
    let tools = Tools {
        context,
        python,
        cuda_request: Some(&CudaRequest::Path(toolkit.root.clone())),
        toolkit: Some(toolkit.clone()),
        runtime: CudaRuntime::Either,
        archs_flag: None,
        manifest_archs: Vec::new(),
        choices: Default::default(),
    };
    let facts = Facts {
        env: context.env,
        python: &python_facts(python),
        platform: &PlatformFacts {
            os: python.platform.os.name().to_owned(),
            arch: python.platform.arch.to_string(),
        },
        editable: false,
        files: &DiskFiles::new(manifest.root(), context.env, Vec::new()),
        dependencies: &tools,
    };
    Ok(manifest
        .cuda_archs(&facts, &request.features)?
        .into_iter()
        .map(|arch| arch.value)
        .collect())
}
