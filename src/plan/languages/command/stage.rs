//! The step that lays the packages out with what a command `uses`, so that it can import them.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::UsedTables;
use super::stage_job::{StageJob, StagedPart};
use crate::manifest::{CustomCommand, Scheme};
use crate::plan::edges::Edges;
use crate::plan::{
    Artifact, Cost, DATA_DIR, DIST_INFO_DIR, Discovery, JOBS_DIR, Kind, Planner, Role, Step,
};
use crate::spec::wheel_name::release_stem;

/// Adds the step that fills the command's `dirs.staged`. Every other step must be there already.
pub fn add_step(planner: &mut Planner, command: &CustomCommand, used: &UsedTables) -> Result<()> {
    let settings = planner.inputs.settings;
    let python = planner.inputs.python;
    let availability = Availability::new(planner, command, used);
    let mut parts = Vec::new();
    let mut after = Vec::new();

    for artifact in &planner.plan.artifacts {
        if is_importable(artifact) && availability.has(&artifact.from) {
            let (from, to) = (artifact.from.clone(), artifact.to.clone());
            after.push(from.clone());
            parts.push(match artifact.role {
                Role::Tree => StagedPart::Files {
                    from,
                    glob: None,
                    dest: to,
                },
                _ => StagedPart::File { from, to },
            });
        }
    }

    let sets = settings.files.iter();
    let sets = sets.filter(|it| it.scheme == Scheme::Packages);
    for entry in sets.flat_map(|it| &it.entries) {
        let pattern = entry.pattern();
        let writers = settings.commands_writing(&pattern);
        let awaited = Vec::from_iter(writers.flat_map(CustomCommand::all_outputs).cloned());
        if awaited.iter().all(|output| availability.has(output)) {
            after.extend(awaited);
            parts.push(StagedPart::Files {
                from: entry.from.to_path_buf(),
                glob: entry.glob.as_ref().map(ToString::to_string),
                dest: entry.dest.clone(),
            });
        }
    }

    let stem = release_stem(&settings.metadata.name, &settings.metadata.version);
    let job = serde_json::to_string_pretty(&StageJob {
        tree: command.staged_dir.clone(),
        packages: settings.packages.clone(),
        parts,
        metadata: (
            format!("{stem}{DIST_INFO_DIR}/METADATA"),
            settings.metadata.render(),
        ),
        exclude: settings.exclude.lines().map(str::to_owned).collect(),
        own_dirs: own_dirs_in_reach(planner),
        ext_suffixes: (
            python.interpreter.ext_suffix.clone(),
            python.ext_suffix.clone(),
        ),
    })?;
    let roots = &planner.roots;
    let number = command.staged_dir.file_name().unwrap_or_default().display();
    let job_file = roots.build.join(format!("{JOBS_DIR}/stage/{number}.json"));
    let key = job.lines().map(|line| roots.portable_text(line.trim()));
    let step = Step {
        description: format!("the packages for {}", command.description),
        owner: super::OWNER.to_owned(),
        command: vec![
            planner.inputs.xbuild.display().to_string(),
            "__stage".to_owned(),
            roots.spell(&job_file),
        ],
        key: key.collect(),
        after,
        trees: vec![command.staged_dir.clone()],
        discovery: Discovery::Observed,
        prints_failing_command: true,
        cost: Cost::guess(0.1, 50),
        ..Step::default()
    };
    planner.add(step);
    planner.plan.texts.push((job_file, job));
    Ok(())
}

/// xbuild's own directories, without an output directory that no walk would come across. The step
/// looks each one up, and would run again when the first wheel creates it.
fn own_dirs_in_reach(planner: &Planner) -> Vec<PathBuf> {
    let settings = planner.inputs.settings;
    let shipped = settings.files.iter().flat_map(|it| &it.entries);
    let shipped = shipped.map(|it| &it.from.value);
    let walked = Vec::from_iter(settings.packages.iter().chain(shipped));
    let mut dirs = planner.inputs.backend.own_dirs.clone();
    dirs.retain(|dir| {
        planner.roots.build.starts_with(dir) || walked.iter().any(|it| dir.starts_with(it))
    });
    dirs
}

fn is_importable(artifact: &Artifact) -> bool {
    let to = Path::new(&artifact.to);
    !to.starts_with(DATA_DIR) && !to.starts_with(DIST_INFO_DIR)
}

/// Tells which of the build's files a command can be given. That must not depend on timing.
struct Availability<'p> {
    edges: Edges<'p>,
    steps: HashSet<usize>,
}

impl<'p> Availability<'p> {
    /// The command gets all that belongs to the tables that it uses, what it waits for anyway, and
    /// what generators write before any target is built.
    fn new(planner: &'p Planner, command: &CustomCommand, used: &UsedTables) -> Self {
        let all = &planner.plan.graph.steps;
        let edges = Edges::of(all);
        let settings = planner.inputs.settings;
        let ids = |fits: &dyn Fn(&Step) -> bool| {
            Vec::from_iter((0..all.len()).filter(|&id| fits(&all[id])))
        };

        let mut wanted = ids(&|step| used.names.contains(&step.owner));
        wanted.extend(command.after.iter().filter_map(|it| edges.producer(it)));
        let mut steps = edges.with_all_before(wanted);

        let mut of_targets = ids(&|step| {
            step.kind != Kind::Generate || settings.targets.iter().any(|it| *it.name == step.owner)
        });
        let users = settings.commands.iter().filter(|it| !it.uses.is_empty());
        let users_outputs = users.flat_map(CustomCommand::all_outputs);
        of_targets.extend(users_outputs.filter_map(|it| edges.producer(it)));
        let later = edges.with_all_after(of_targets);
        steps.extend((0..all.len()).filter(|id| !later.contains(id)));
        Self { edges, steps }
    }

    fn has(&self, path: &Path) -> bool {
        let producer = self.edges.producer(path);
        producer.is_none_or(|id| self.steps.contains(&id))
    }
}
