//! Decides which files of one release the index of variants offers, and under which names.

use serde_json::Value;

use super::properties::Properties;
use crate::package::index::distribution::DistributionFile;
use crate::spec::version::{Version, parse_version};
use crate::spec::wheel_name::WheelName;
use crate::target::Gpu;

/// The files of one version of one project.
pub struct Release<'a> {
    pub offers: Vec<Offer<'a>>,
    /// Each variant's label, and what it stands for.
    pub variants: Vec<(String, Properties)>,
    pub warnings: Vec<String>,
}

/// A file, as the index offers it.
pub struct Offer<'a> {
    pub source: &'a DistributionFile,
    pub file_name: String,
    /// `None` for a plain wheel or an sdist.
    pub variant: Option<(String, Properties)>,
}

impl<'a> Release<'a> {
    /// `files` all have `version`, but for their labels.
    pub fn of(version: &Version, mut files: Vec<&'a DistributionFile>) -> Self {
        let mut release = Self {
            offers: Vec::new(),
            variants: Vec::new(),
            warnings: Vec::new(),
        };
        release.keep_newest_torch(&mut files);
        // Of two wheels that an installer cannot tell apart, the one with the plainer label wins.
        files.sort_by_key(|file| file.version.to_string().len());
        for file in files {
            if let Err(why) = release.offer(file, version) {
                release.leave_out(&file.file_name, &why);
            }
        }
        release
    }

    /// No installer chooses a variant by torch's version. With wheels for one torch only, their
    /// requirement makes the installer choose that torch.
    fn keep_newest_torch(&mut self, files: &mut Vec<&DistributionFile>) {
        let Some((major, minor)) = files.iter().filter_map(|it| required_torch(it)).max() else {
            return;
        };
        let is_older = |file: &mut &DistributionFile| {
            required_torch(file).is_some_and(|it| it < (major, minor))
        };
        let older: Vec<_> = files.extract_if(.., is_older).collect();
        if let Some(example) = older.first() {
            self.leave_out(
                &format!(
                    "the wheels for older torches, such as {}",
                    example.file_name
                ),
                &format!("installers cannot choose by torch, so it offers {major}.{minor} alone"),
            );
        }
    }

    fn leave_out(&mut self, what: &str, why: &str) {
        let warning = format!("the index of variants leaves out {what}: {why}");
        self.warnings.push(warning);
    }

    /// Adds `source`, or says why that cannot be done.
    fn offer(&mut self, source: &'a DistributionFile, version: &Version) -> Result<(), String> {
        let mut offer = Offer {
            source,
            file_name: source.file_name.clone(),
            variant: None,
        };
        let is_labelled = source.version != *version;
        if let Ok(mut name) = WheelName::parse(&source.file_name) {
            if source.record.is_none() && is_labelled {
                return Err("it has no xbuild.json to say what it needs".to_owned());
            }
            if recorded(source, "/debug") == Some(&Value::Bool(true)) {
                return Err("it is a debug build".to_owned());
            }
            name.version = version.clone();
            offer.file_name = name.to_string();
            offer.variant = self.variant_of(source);
        } else if is_labelled {
            return Err("an sdist cannot lose its label".to_owned());
        }
        if let Some((label, _)) = &offer.variant {
            let stem = offer.file_name.trim_end_matches(".whl");
            offer.file_name = format!("{stem}-{label}.whl");
        }

        if let Some(first) = self
            .offers
            .iter()
            .find(|it| it.file_name == offer.file_name)
        {
            return Err(format!(
                "{} serves the same machines",
                first.source.file_name
            ));
        }
        let is_new = |variant: &_| !self.variants.contains(variant);
        self.variants.extend(offer.variant.clone().filter(is_new));
        self.offers.push(offer);
        Ok(())
    }

    /// A label has one meaning in a release. So where one CUDA comes with several lists of
    /// architectures, as for two processors, the labels are `cu130`, `cu130_2` and so on.
    fn variant_of(&self, file: &DistributionFile) -> Option<(String, Properties)> {
        let (major, minor) = major_and_minor(recorded(file, "/cuda")?)?;
        let archs = recorded(file, "/cuda_archs").and_then(Value::as_str);
        let properties = Properties::new(Gpu::Cuda(major, minor), archs.unwrap_or_default());
        if let Some(known) = self.variants.iter().find(|(_, it)| *it == properties) {
            return Some(known.clone());
        }
        let cuda = Gpu::cuda_label(major, Some(minor));
        let labels = std::iter::once(cuda.clone()).chain((2..).map(|n| format!("{cuda}_{n}")));
        let mut unused = labels.filter(|label| self.variants.iter().all(|(it, _)| it != label));
        Some((unused.next()?, properties))
    }
}

/// The one version of torch in which a wheel loads. `None` without torch, or with its stable ABI.
pub fn required_torch(file: &DistributionFile) -> Option<(u32, u32)> {
    match recorded(file, "/torch/stable_abi") {
        Some(_) => None,
        None => major_and_minor(recorded(file, "/torch/version")?),
    }
}

/// The value at a JSON pointer in the wheel's `xbuild.json`, unless that is null.
fn recorded<'a>(file: &'a DistributionFile, pointer: &str) -> Option<&'a Value> {
    let value = file.record.as_ref()?.pointer(pointer);
    value.filter(|value| !value.is_null())
}

fn major_and_minor(version: &Value) -> Option<(u32, u32)> {
    match parse_version(version.as_str()?).ok()?.release() {
        [major, minor, ..] => Some((u32::try_from(*major).ok()?, u32::try_from(*minor).ok()?)),
        _ => None,
    }
}
