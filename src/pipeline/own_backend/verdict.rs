//! Whether a backend's wheel is what was asked for. Scripts fall back on less without failing.

use std::collections::BTreeSet;
use std::path::Path;

use regex_lite::Regex;

use crate::binary::elf::{GpuCode, GpuCodeKind};
use crate::check::CudaUse;
use crate::own_backend::BackendReport;
use crate::pipeline::project::setup_script;
use crate::pipeline::{Grid, Variant};
use crate::plan::backend_job::BackendDirs;
use crate::spec::wheel_name::WheelName;
use crate::sys::lists::{abbreviate, unique};
use crate::target::NativeCode;

/// How many files or variables a message lists.
const MOST_LISTED: usize = 4;
/// What a script that downloads has in it.
const DOWNLOADING: [&str; 5] = [
    "urlretrieve",
    "urlopen",
    "requests.get",
    "pip download",
    "\"download\"",
];

/// A way in which the wheel differs from the request.
pub struct Objection {
    pub message: String,
    pub remedy: String,
    /// The wheel is wrong for certain, and is not written.
    pub is_grave: bool,
}

/// What the binaries of a wheel hold between them.
pub struct Binaries {
    pub code: NativeCode,
    pub cuda: CudaUse,
}

impl Binaries {
    /// The architectures that it has code for, as `--cuda-archs` spells them.
    pub fn arch_list(&self) -> Option<String> {
        let archs = BTreeSet::from_iter(
            self.cuda
                .gpu_code
                .iter()
                .map(|it| (it.architecture, it.variant)),
        );
        let spelled = archs.into_iter().map(|(number, variant)| {
            let is_its_ptx = |it: &GpuCode| {
                it.kind == GpuCodeKind::Ptx && (it.architecture, it.variant) == (number, variant)
            };
            let ptx = if self.cuda.gpu_code.iter().any(is_its_ptx) {
                "+PTX"
            } else {
                ""
            };
            let variant = variant.map(String::from).unwrap_or_default();
            format!("{}.{}{variant}{ptx}", number / 10, number % 10)
        });
        Some(Vec::from_iter(spelled).join(";")).filter(|it| !it.is_empty())
    }
}

struct Judge<'a> {
    grid: &'a Grid<'a>,
    variant: &'a Variant,
    report: &'a BackendReport,
    binaries: &'a Binaries,
}

/// The objections to a wheel, causes before their effects.
pub fn objections(
    grid: &Grid,
    variant: &Variant,
    report: &BackendReport,
    binaries: &Binaries,
) -> Vec<Objection> {
    let judge = Judge {
        grid,
        variant,
        report,
        binaries,
    };
    let gpu_code = match variant.target.gpu {
        Some(_) => judge.missing_gpu_code().or_else(|| judge.missing_archs()),
        None => judge.unasked_gpu_code(),
    };
    let native_code = judge.failed_parts().or_else(|| judge.missing_native_code());
    let all = [
        judge.other_release(),
        judge.written_files(),
        judge.reused_products(),
        judge.not_built(),
        native_code,
        gpu_code,
    ];
    all.into_iter().flatten().collect()
}

impl Judge<'_> {
    fn written_files(&self) -> Option<Objection> {
        self.report.written.first()?;
        Some(Objection {
            message: format!(
                "the backend wrote outside its copy of the checkout: {}",
                listed(&self.report.written)
            ),
            remedy:
                "keep what it builds in the project's repository, where each variant gets its own"
                    .to_owned(),
            is_grave: false,
        })
    }

    fn reused_products(&self) -> Option<Objection> {
        self.report.reused.first()?;
        Some(Objection {
            message: format!(
                "the backend used {}, which an earlier build made and git ignores",
                listed(&self.report.reused)
            ),
            remedy: "remove that if the project can build it, so that each variant gets its own"
                .to_owned(),
            is_grave: false,
        })
    }

    /// A backend that is too old for `[project]` passes over it, and builds `UNKNOWN-0.0.0`.
    fn other_release(&self) -> Option<Objection> {
        let built = WheelName::parse(&self.report.wheel_name).ok()?;
        let stated = &self.variant.settings.metadata;
        let is_known = self.variant.settings.own_backend.as_ref()?.is_version_known;
        let is_other = built.name.normalized() == "unknown"
            || (is_known && built.version.release() != stated.version.release());
        is_other.then(|| Objection {
            message: format!(
                "the backend built {} {}, which is not what the project states",
                built.name, built.version
            ),
            remedy:
                "give --python an environment with a newer backend, or an empty one and --fetch"
                    .to_owned(),
            is_grave: true,
        })
    }

    fn not_built(&self) -> Option<Objection> {
        let library = self.report.unexplained_library.as_ref()?;
        let script = self.script();
        let is_grave = DOWNLOADING.iter().any(|sign| script.contains(sign));
        Some(if is_grave {
            Objection {
                message: format!(
                    "setup.py seems to have downloaded a wheel in place of building one: nothing linked {library}"
                ),
                remedy: self.set_one_of(
                    "FORCE|BUILD|WHEEL|PREBUILT|PRECOMPILED|SOURCE",
                    "makes it compile",
                ),
                is_grave,
            }
        } else {
            Objection {
                message: format!("{library} was not linked by the compilers that xbuild chose"),
                remedy: "make the project use CC and CXX, unless it means to ship a prebuilt file"
                    .to_owned(),
                is_grave,
            }
        })
    }

    fn failed_parts(&self) -> Option<Objection> {
        self.report.failures.first()?;
        let is_grave = self.binaries.code == NativeCode::Absent;
        let outcome = if is_grave {
            "the wheel has no native code"
        } else {
            "the backend went on"
        };
        Some(Objection {
            message: format!(
                "{} failed to build, and {outcome}",
                listed(&self.report.failures)
            ),
            remedy: format!("the compiler's error is in {}", self.log()),
            is_grave,
        })
    }

    fn missing_native_code(&self) -> Option<Objection> {
        let source = self.report.native_source.as_ref()?;
        (self.binaries.code == NativeCode::Absent).then(|| Objection {
            message: format!(
                "the wheel has no native code, though the project has {}",
                source.display()
            ),
            remedy: format!(
                "{}, and see {}",
                self.set_one_of(
                    "EXT|BUILD|PURE|COMPILE|CYTHON|SPEEDUP|NATIVE|CUDA",
                    "makes it compile that"
                ),
                self.log()
            ),
            is_grave: false,
        })
    }

    fn missing_gpu_code(&self) -> Option<Objection> {
        let source = self.report.cuda_source.as_ref();
        let links_cuda = self.binaries.cuda.needs_cuda;
        if !self.binaries.cuda.gpu_code.is_empty() || (links_cuda && source.is_none()) {
            return None;
        }
        let despite = source.map(|it| format!(", though the project has {}", it.display()));
        Some(Objection {
            message: format!(
                "CUDA is on, and the wheel has no GPU code{}",
                despite.unwrap_or_default()
            ),
            remedy: format!(
                "a script that looks for a GPU finds none on a build machine: {}",
                self.set_one_of("CUDA|GPU", "turns CUDA on (xbuild sets FORCE_CUDA=1)")
            ),
            is_grave: source.is_some() && !links_cuda,
        })
    }

    fn missing_archs(&self) -> Option<Objection> {
        let held = self.binaries.arch_list()?;
        let has_code = |name: &str| {
            self.binaries
                .cuda
                .gpu_code
                .iter()
                .any(|it| it.to_string() == name)
        };
        let wanted = self.variant.choices.gpu_archs.as_ref()?.iter();
        let wanted = wanted
            .filter(|(_, code)| code.machine)
            .map(|(arch, _)| format!("sm_{}", arch.nvcc_name()));
        let missing = Vec::from_iter(wanted.filter(|name| !has_code(name)));
        missing.first()?;
        Some(Objection {
            message: format!(
                "the wheel has no code for {}, because the project chose {held} itself",
                missing.join(", ")
            ),
            remedy: self.set_one_of("ARCH|GENCODE|COMPUTE|_SM", "chooses its architectures"),
            is_grave: false,
        })
    }

    fn unasked_gpu_code(&self) -> Option<Objection> {
        let held = self.binaries.arch_list()?;
        let is_grave = self.grid.request.axes.cpu;
        Some(Objection {
            message: format!(
                "CUDA is off, and the backend found a toolkit and compiled for {held}"
            ),
            remedy: if is_grave {
                self.set_one_of("CUDA|GPU|CPU", "turns CUDA off")
            } else {
                "pass --cuda to choose the toolkit and label the wheel".to_owned()
            },
            is_grave,
        })
    }

    /// A remedy that names the project's own switches whose names match `words`.
    fn set_one_of(&self, words: &str, effect: &str) -> String {
        const SET_BY_XBUILD: [&str; 4] = [
            "CUDA_HOME",
            "CUDA_PATH",
            "FORCE_CUDA",
            "TORCH_CUDA_ARCH_LIST",
        ];
        let is_about = Regex::new(&format!("(?i){words}")).expect("the words are valid");
        let matches =
            |pattern: &str, text: &str| {
                let pattern = Regex::new(pattern).expect("the pattern is valid");
                let names = pattern.captures_iter(text).map(|it| it[1].to_owned());
                unique(names.filter(|name| {
                    is_about.is_match(name) && !SET_BY_XBUILD.contains(&name.as_str())
                }))
            };
        let read = |name: &str| {
            let bytes = std::fs::read(self.grid.source.join(name)).unwrap_or_default();
            String::from_utf8_lossy(&bytes).into_owned()
        };

        let mut switches = matches(r#"["']([A-Z][A-Z0-9]*_[A-Z0-9_]+)["']"#, &self.script());
        let of_cmake = matches(r"(?i)\boption\s*\(\s*(\w+)", &read("CMakeLists.txt"));
        switches.extend(
            of_cmake
                .iter()
                .map(|name| format!("CMAKE_ARGS=-D{name}=...")),
        );
        let of_meson = matches(
            r"\boption\s*\(\s*'([\w-]+)",
            &(read("meson.options") + &read("meson_options.txt")),
        );
        switches.extend(
            of_meson
                .iter()
                .map(|name| format!("-C setup-args=-D{name}=...")),
        );
        if switches.is_empty() {
            return format!("set the project's variable or -C setting that {effect}");
        }
        format!(
            "set what {effect}, perhaps {}",
            abbreviate(&switches, MOST_LISTED, " or ")
        )
    }

    fn script(&self) -> String {
        setup_script(&self.grid.source).unwrap_or_default()
    }

    fn log(&self) -> String {
        BackendDirs(&self.variant.dirs.build)
            .log()
            .display()
            .to_string()
    }
}

fn listed(paths: &[impl AsRef<Path>]) -> String {
    let names = Vec::from_iter(paths.iter().map(|it| it.as_ref().display().to_string()));
    abbreviate(&names, MOST_LISTED, ", ")
}
