//! The parts of the stages that only a project's own backend needs.
//!
//! Its wheel comes with metadata and tags, so packing starts from that: it is labelled, held against
//! the target, and given a `verdict` on whether it is what was asked for. From there on it is like any
//! other wheel.

mod verdict;

use anyhow::Result;

use self::verdict::{Binaries, Objection};
use super::members::with_target_suffix;
use super::pack::add_variant_record;
use super::{Grid, LoadCheck, Variant};
use crate::check::{self, CtypesModules, Expectation};
use crate::manifest::LabelChoice;
use crate::own_backend::BackendReport;
use crate::package::{Members, Wheel};
use crate::plan::backend_job::BackendDirs;
use crate::spec::tags::Tags;
use crate::spec::version::{Label, Version, parse_specifiers};
use crate::spec::wheel_name::{BuildTag, WheelName};
use crate::sys::error::{failure, usage};
use crate::target::{Gpu, NativeCode, Target};

impl Variant {
    /// Learns what the backend's step has left, if the variant has one.
    pub(super) fn read_backend_report(&mut self) -> Result<()> {
        if self.settings.own_backend.is_none() {
            return Ok(());
        }
        let report = BackendReport::read(&self.dirs.build)?;
        let roots = &self.planned.plan.graph.roots;
        let linked = Vec::from_iter(
            report
                .library_dirs
                .iter()
                .filter_map(|it| roots.resolve(it)),
        );
        self.planned.library_dirs.extend(linked);
        self.backend_report = Some(report);
        Ok(())
    }

    /// Whether a backend's wheel for an older Python stands for this variant's, given that it has the
    /// same name. The backend has then tagged it for both.
    pub(super) fn is_served_by_wheel_of(&self, earlier: &Variant) -> bool {
        self.backend_report.is_some()
            && self.target.python != earlier.target.python
            && self.target.gpu == earlier.target.gpu
            && self.target.frameworks == earlier.target.frameworks
    }
}

impl Grid<'_> {
    /// Backends list the project's directory, so one that appeared after the build would be a change.
    pub(super) fn make_out_dir_for_backend(&self) -> Result<()> {
        let has_backend = self
            .variants
            .iter()
            .any(|it| it.settings.own_backend.is_some());
        if has_backend && self.request.out.is_some() && self.out.starts_with(&self.source) {
            fs_err::create_dir_all(&self.out)?;
        }
        Ok(())
    }

    /// The variants in the order of their wheels. Of several abi3 wheels from a backend the first is
    /// kept, and only the oldest Python's headers are sure to give one that runs on all.
    pub(super) fn in_packing_order(&self) -> Vec<&Variant> {
        let mut variants = Vec::from_iter(&self.variants);
        variants.sort_by_key(|it| it.backend_report.as_ref().map(|_| it.target.python.version));
        variants
    }

    /// The backend's wheel, with the variant's label and tags. `None` if it is left out of the grid.
    pub(super) fn backend_wheel(
        &self,
        variant: &Variant,
        report: &BackendReport,
    ) -> Result<Option<Wheel>> {
        let name = WheelName::parse(&report.wheel_name)?;
        let mut wheel = Wheel::unpacked(name, &BackendDirs(&variant.dirs.build).members())?;
        if !self.suits_python(variant, &wheel)? {
            return Ok(None);
        }
        let mut members = Members::default();
        members.extend(
            wheel
                .members
                .iter()
                .map(|it| with_target_suffix(it.clone(), &variant.python)),
        )?;
        wheel.members = members;

        let own_tags = wheel.name().tags.clone();
        let expected = Expectation {
            target: &variant.target,
            ext_suffix: &variant.python.ext_suffix,
            is_abi3: own_tags.abis.contains("abi3"),
            build_dir: &variant.dirs.build,
            is_from_backend: true,
            ctypes_modules: &CtypesModules::default(),
        };
        let code = check::members(&wheel.members, &expected)?;
        let cuda = check::CudaUse::of(&wheel.members, &self.context.cache)?;
        let binaries = Binaries { code, cuda };
        self.heed(
            variant,
            verdict::objections(self, variant, report, &binaries),
        )?;

        let tags = true_tags(own_tags, code, &variant.target);
        if !tags.is_pure() && wheel.name().tags.is_pure() {
            wheel.edit_headers("WHEEL", |headers| headers.set("Root-Is-Purelib", "false"))?;
        }
        wheel.set_tags(tags)?;
        self.label(variant, &mut wheel)?;
        add_variant_record(&mut wheel, variant, binaries.arch_list())?;
        Ok(Some(wheel))
    }

    /// A `setup.py` tells its range of Pythons only by way of the wheel.
    fn suits_python(&self, variant: &Variant, wheel: &Wheel) -> Result<bool> {
        let Some(wanted) = wheel.headers("METADATA")?.get("Requires-Python") else {
            return Ok(true);
        };
        let python = &variant.python.version;
        let version = Version::new(python.numbers().into_iter().map(u64::from));
        // Installers pass over a range that they cannot read.
        if parse_specifiers(&wanted)
            .ok()
            .is_none_or(|it| it.contains(&version))
        {
            return Ok(true);
        }
        let message = format!("the project requires Python {wanted}, and this is {python}");
        if !self.request.axes.takes_all_pythons() {
            return Err(usage(message, "choose another with --python"));
        }
        self.context
            .progress
            .note(&format!("Leaving out {}: {message}", variant.name));
        Ok(false)
    }

    /// Warns of each objection, or fails for the first that is grave.
    fn heed(&self, variant: &Variant, objections: Vec<Objection>) -> Result<()> {
        for Objection {
            message,
            remedy,
            is_grave,
        } in objections
        {
            if is_grave && self.request.load_check != LoadCheck::Skip {
                return Err(failure(
                    message,
                    format!("{remedy}; --no-check writes the wheel all the same"),
                ));
            }
            self.context
                .progress
                .warn(&format!("{}: {message}; {remedy}", variant.name));
        }
        Ok(())
    }

    fn label(&self, variant: &Variant, wheel: &mut Wheel) -> Result<()> {
        let settings = &variant.settings;
        let version = wheel.name().version.clone();
        // Many scripts label their wheels themselves, as `1.0+cu12torch2.9`.
        let own_cuda = Label::of(&version).and_then(|it| Gpu::cuda_major_in_label(&it.to_string()));
        let is_labelled = own_cuda.is_some()
            && self.request.version.label == LabelChoice::Auto
            && self.request.axes.cuda.len() < 2
            && (self.request.axes.torch.is_empty() || version.to_string().contains("torch"));
        let label = settings
            .own_backend
            .as_ref()
            .and_then(|it| it.label.as_ref());
        if let Some(label) = label.filter(|_| !is_labelled) {
            wheel.set_version(label.join_to(&version))?;
        }
        match &settings.build_number {
            Some(number) => wheel.set_build_tag(BuildTag::parse(number)?),
            None => Ok(()),
        }
    }
}

/// The backend's tags, corrected where the members contradict them. It knows which Pythons its wheel
/// serves, but takes the platform from the interpreter.
fn true_tags(own: Tags, code: NativeCode, target: &Target) -> Tags {
    let for_this_python = target.tags(NativeCode::ExtensionModules, None);
    match code {
        NativeCode::Absent if own.is_pure() => own,
        NativeCode::ExtensionModules if own.is_pure() => for_this_python,
        _ => own.with_platforms(for_this_python.platforms),
    }
}
