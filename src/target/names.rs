//! Every spelling of a target: wheel tags, extension suffixes, version labels and variant names.
//!
//! Users' scripts and indexes depend on these, so a released spelling never changes.

use super::{Arch, Gpu, Libc, Manylinux, MinorRelease, Platform, PythonAbi, Target};
use crate::spec::tags::Tags;

/// How far the members of a wheel tie it to its target.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NativeCode {
    Absent,
    /// Libraries or executables, which serve every Python.
    Binaries,
    ExtensionModules,
}

/// The parts of a variant's name after the Python and the GPU. Each appears only if its flag was
/// given, so that a new axis renames no existing variant.
#[derive(Debug, Clone, Copy, Default)]
pub struct VariantParts {
    pub torch: Option<MinorRelease>,
    /// Counts the environments of one Python in a grid, from the second on.
    pub environment: Option<usize>,
    pub manylinux: Option<Manylinux>,
    pub arch: Option<Arch>,
    pub debug: bool,
    pub editable: bool,
}

impl Target {
    /// The widest tags that are true of a wheel that has not been repaired. `abi3` is the oldest
    /// Python of a stable-ABI wheel.
    pub fn tags(&self, code: NativeCode, abi3: Option<(u32, u32)>) -> Tags {
        let platform = self.platform_tag();
        match (code, abi3) {
            (NativeCode::Absent, _) => Tags::pure(),
            (NativeCode::Binaries, _) => Tags::new("py3", "none", &platform),
            (NativeCode::ExtensionModules, Some(oldest)) => {
                Tags::new(&interpreter_tag(oldest), "abi3", &platform)
            }
            (NativeCode::ExtensionModules, None) => Tags::new(
                &self.python.interpreter_tag(),
                &self.python.tag(),
                &platform,
            ),
        }
    }

    fn platform_tag(&self) -> String {
        let Some((major, minor)) = self.macos_deployment_target() else {
            return self.platform.arch.linux_tag();
        };
        // From macOS 11 on, installers know only major versions, so a later minor rounds up.
        let (major, minor) = match major {
            11.. => (major + u32::from(minor > 0), 0),
            _ => (major, minor),
        };
        format!("macosx_{major}_{minor}_{}", self.platform.arch.apple_name())
    }

    /// The local version label that the wheel gets unless the user chooses one, such as `cu130`
    /// or `cputorch2.11`.
    pub fn default_label(&self) -> Option<String> {
        let torch = self
            .torch()
            .filter(|it| it.is_chosen && it.stable_abi.is_none());
        match torch.and_then(|it| MinorRelease::of(&it.version)) {
            Some(release) => Some(format!("{}torch{release}", Gpu::label_of(self.gpu))),
            None => self.gpu.map(Gpu::label),
        }
    }

    /// The name of the variant in messages and of its build directory, such as `cp312-cu130`.
    pub fn variant_name(&self, parts: VariantParts) -> String {
        parts.name(&self.python, &Gpu::label_of(self.gpu))
    }
}

impl VariantParts {
    /// Joins a variant's name. `gpu` is a label, or the request for a GPU that could not be met.
    pub fn name(self, python: &PythonAbi, gpu: &str) -> String {
        let mut parts = vec![python.tag(), gpu.to_owned()];
        parts.extend(self.torch.map(|release| format!("torch{release}")));
        parts.extend(self.environment.map(|number| format!("env{number}")));
        parts.extend(self.manylinux.map(Manylinux::policy_name));
        parts.extend(self.arch.map(|arch| arch.to_string()));
        parts.extend(self.debug.then(|| "debug".to_owned()));
        parts.extend(self.editable.then(|| "editable".to_owned()));
        parts.join("-")
    }
}

impl Libc {
    /// The C library of the Pythons that import a module with this file name, if the suffix tells.
    pub fn of_extension_suffix(file_name: &str) -> Option<Self> {
        let (stem, environment) = file_name.strip_suffix(".so")?.rsplit_once("-linux-")?;
        match environment {
            "musl" | "musleabihf" => Some(Self::Musl),
            // Before 3.11, CPython on musl names its modules as on glibc.
            "gnu" | "gnueabihf" if cpython_minor(stem)? >= 11 => Some(Self::Glibc),
            _ => None,
        }
    }
}

/// 13 for `_core.cpython-313t-x86_64`.
fn cpython_minor(stem: &str) -> Option<u32> {
    let (_, rest) = stem.rsplit_once(".cpython-3")?;
    let digits = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

impl PythonAbi {
    /// The Python tag, such as `cp313`.
    pub fn interpreter_tag(&self) -> String {
        interpreter_tag(self.version)
    }

    /// The ABI tag, such as `cp313t`.
    pub fn tag(&self) -> String {
        format!("{}{}", self.interpreter_tag(), self.flags)
    }

    /// The start of the tag in an extension's file name, such as `cpython-313t`.
    pub fn module_tag(&self) -> String {
        let (major, minor) = self.version;
        format!("cpython-{major}{minor}{}", self.flags)
    }

    /// The suffix of extension modules on a platform, such as `.cpython-313-aarch64-linux-gnu.so`.
    pub fn extension_suffix(&self, platform: Platform) -> String {
        // Before 3.11, CPython on musl names its modules as on glibc.
        let named = match platform.libc {
            Some(Libc::Musl) if self.version < (3, 11) => {
                Platform::linux(platform.arch, Libc::Glibc)
            }
            _ => platform,
        };
        format!(".{}-{}.so", self.module_tag(), named.multiarch())
    }
}

fn interpreter_tag((major, minor): (u32, u32)) -> String {
    format!("cp{major}{minor}")
}

impl Gpu {
    /// What stands in the place of a GPU's label for a CPU build.
    pub const NONE_LABEL: &str = "cpu";

    /// What names a build for `gpu`, or for none.
    pub fn label_of(gpu: Option<Self>) -> String {
        gpu.map_or_else(|| Self::NONE_LABEL.to_owned(), Self::label)
    }

    /// The label as PyTorch spells it: `cu130` for CUDA 13.0.
    pub fn label(self) -> String {
        match self {
            Self::Cuda(major, minor) => Self::cuda_label(major, Some(minor)),
        }
    }

    /// The label for a version of CUDA whose minor number may be open: `cu129` or `cu12`.
    pub fn cuda_label(major: u32, minor: Option<u32>) -> String {
        let minor = minor.map(|minor| minor.to_string()).unwrap_or_default();
        format!("cu{major}{minor}")
    }

    /// The major version of CUDA in any project's local version label: 13 for `cu130`, and 12 for
    /// `cu12`, `cuda12.8` and `git1a2b.cu128torch2.9`.
    pub fn cuda_major_in_label(label: &str) -> Option<u32> {
        label.split('.').find_map(|part| {
            let version = part.strip_prefix("cuda").or(part.strip_prefix("cu"))?;
            version.get(..2)?.parse().ok()
        })
    }

    /// Reads what `label` writes. The last digit is the minor version.
    pub fn from_label(label: &str) -> Option<Self> {
        let number: u32 = label.strip_prefix("cu")?.parse().ok()?;
        (90..1000)
            .contains(&number)
            .then_some(Self::Cuda(number / 10, number % 10))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::target::MinimumOs;

    fn python(minor: u32, flags: &str) -> PythonAbi {
        PythonAbi {
            version: (3, minor),
            flags: flags.to_owned(),
        }
    }

    fn arm_target() -> Target {
        Target {
            platform: Platform::linux(Arch::Aarch64, Libc::Glibc),
            minimum_os: Some(MinimumOs::Manylinux(Manylinux::Glibc2_28)),
            python: python(13, "t"),
            gpu: Some(Gpu::Cuda(13, 0)),
            frameworks: Vec::new(),
        }
    }

    #[test]
    fn a_variant_name_has_only_the_parts_whose_flags_were_given() {
        let all = VariantParts {
            torch: Some(MinorRelease(2, 11)),
            environment: None,
            manylinux: Some(Manylinux::Glibc2_28),
            arch: Some(Arch::Aarch64),
            debug: true,
            editable: false,
        };
        assert_eq!(
            arm_target().variant_name(VariantParts::default()),
            "cp313t-cu130"
        );
        assert_eq!(
            arm_target().variant_name(all),
            "cp313t-cu130-torch2.11-manylinux_2_28-aarch64-debug"
        );
    }

    #[test]
    fn tags_are_as_wide_as_the_members_allow() {
        let tags = |code, abi3| arm_target().tags(code, abi3).to_string();
        assert_eq!(tags(NativeCode::Absent, None), "py3-none-any");
        assert_eq!(
            tags(NativeCode::Binaries, Some((3, 9))),
            "py3-none-linux_aarch64"
        );
        assert_eq!(
            tags(NativeCode::ExtensionModules, Some((3, 9))),
            "cp39-abi3-linux_aarch64"
        );
        assert_eq!(
            tags(NativeCode::ExtensionModules, None),
            "cp313-cp313t-linux_aarch64"
        );
    }

    #[test]
    fn extension_suffixes_are_those_of_cpython() {
        let musl = Platform::linux(Arch::X86_64, Libc::Musl);
        let suffixes = [
            (python(10, ""), musl, ".cpython-310-x86_64-linux-gnu.so"),
            (python(11, ""), musl, ".cpython-311-x86_64-linux-musl.so"),
            (
                python(12, ""),
                Platform::linux(Arch::I686, Libc::Glibc),
                ".cpython-312-i386-linux-gnu.so",
            ),
            (
                python(13, "t"),
                Platform::macos(Arch::Aarch64),
                ".cpython-313t-darwin.so",
            ),
        ];
        for (abi, platform, suffix) in suffixes {
            assert_eq!(abi.extension_suffix(platform), suffix);
        }
    }

    #[test]
    fn a_label_reads_back_as_its_gpu() {
        for gpu in [Gpu::Cuda(9, 2), Gpu::Cuda(12, 9), Gpu::Cuda(13, 0)] {
            assert_eq!(Gpu::from_label(&gpu.label()), Some(gpu));
        }
        assert_eq!(Gpu::from_label("cu12"), None);
        assert_eq!(Gpu::from_label("custom"), None);
    }

    #[test]
    fn a_suffix_names_glibc_only_from_python_3_11() {
        let suffixes = [
            ("m.cpython-310-x86_64-linux-musl.so", Some(Libc::Musl)),
            ("m.cpython-312-arm-linux-musleabihf.so", Some(Libc::Musl)),
            ("m.cpython-313t-aarch64-linux-gnu.so", Some(Libc::Glibc)),
            ("m.cpython-310-x86_64-linux-gnu.so", None),
            ("m.cpython-37m-x86_64-linux-gnu.so", None),
            ("m.abi3.so", None),
        ];
        for (name, libc) in suffixes {
            assert_eq!(Libc::of_extension_suffix(name), libc, "{name}");
        }
    }

    #[test]
    fn other_projects_labels_name_a_cuda() {
        let labels = ["cu130", "cu12", "cuda12.8", "git1a.cu118torch2", "custom"];
        assert_eq!(
            labels.map(Gpu::cuda_major_in_label),
            [Some(13), Some(12), Some(12), Some(11), None]
        );
    }
}
