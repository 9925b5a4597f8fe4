//! Lists of GPU architectures, in PyTorch's spelling (`8.0;9.0a+PTX`) and in CMake's (`80-real;90a`).

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

/// A compute capability: `Arch { number: 90, variant: Some('a') }` is `sm_90a`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    pub number: u32,
    pub variant: Option<char>,
}

/// What is built for one architecture.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Code {
    pub machine: bool,
    pub ptx: bool,
}

/// Architectures in ascending order, each once. Never empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ArchList(BTreeMap<Arch, Code>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// The flag, the manifest and `TORCH_CUDA_ARCH_LIST`. A bare `8.6` is machine code.
    Torch,
    /// `CUDAARCHS`. A bare `86` is machine code and PTX.
    CMake,
}

/// What one nvcc can build.
#[derive(Debug, Clone, Copy)]
pub struct Support<'a> {
    pub cuda: (u32, u32),
    /// As `nvcc --list-gpu-arch` prints them.
    pub numbers: &'a [u32],
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ArchError {
    Empty,
    Unknown {
        entry: String,
        suggestion: Option<String>,
    },
    Unsupported {
        entry: String,
    },
    NoGpu,
}

/// As in PyTorch, a name gives PTX for its newest member. Members that the toolkit lacks are left out.
const NAMES: [(&str, &[u32]); 14] = [
    ("kepler", &[35]),
    ("kepler+tesla", &[37]),
    ("maxwell", &[50, 52]),
    ("maxwell+tegra", &[53]),
    ("pascal", &[60, 61]),
    ("volta", &[70]),
    ("volta+tegra", &[72]),
    ("turing", &[75]),
    ("ampere", &[80, 86]),
    ("ampere+tegra", &[87]),
    ("ada", &[89]),
    ("hopper", &[90]),
    ("blackwell", &[100, 103, 120, 121]),
    ("blackwell+tegra", &[101, 110]),
];

/// Machine code also runs on later minor versions, so these cover every discrete GPU from Volta on.
const DEFAULT: [u32; 6] = [70, 75, 80, 90, 100, 120];

impl Arch {
    /// As nvcc writes it after `sm_`.
    pub fn nvcc_name(self) -> String {
        format!(
            "{}{}",
            self.number,
            self.variant.map(String::from).unwrap_or_default()
        )
    }

    fn parse(text: &str, spelling: Spelling) -> Option<Self> {
        let variant = text.chars().last().filter(|last| matches!(last, 'a' | 'f'));
        let text = &text[..text.len() - usize::from(variant.is_some())];
        let digits = match (spelling, text.split_once('.')) {
            (Spelling::Torch, Some((major, minor))) if minor.len() == 1 => {
                format!("{major}{minor}")
            }
            (Spelling::CMake, None) => text.to_owned(),
            _ => return None,
        };
        let is_number =
            (2..=3).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_digit());
        Some(Self {
            number: digits.parse().ok().filter(|_| is_number)?,
            variant,
        })
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}{}",
            self.number / 10,
            self.number % 10,
            self.variant.map(String::from).unwrap_or_default()
        )
    }
}

impl Support<'_> {
    /// nvcc lists no variants. `a` came with 12.0 for Hopper on, and `f` with 12.9 for Blackwell on.
    pub fn has(&self, arch: Arch) -> bool {
        self.numbers.contains(&arch.number)
            && match arch.variant {
                None => true,
                Some('a') => arch.number >= 90 && self.cuda >= (12, 0),
                Some(_) => arch.number >= 100 && self.cuda >= (12, 9),
            }
    }

    /// Machine code for those of `numbers` that are supported, and PTX for the newest of them.
    fn series(&self, numbers: &[u32]) -> Vec<(Arch, Code)> {
        let kept = || {
            numbers
                .iter()
                .copied()
                .filter(|number| self.numbers.contains(number))
        };
        let newest = kept().max();
        let entry = |number| {
            (
                Arch {
                    number,
                    variant: None,
                },
                Code {
                    machine: true,
                    ptx: Some(number) == newest,
                },
            )
        };
        kept().map(entry).collect()
    }

    fn majors(&self) -> Vec<u32> {
        let oldest = self.numbers.iter().min();
        self.numbers
            .iter()
            .filter(|number| **number % 10 == 0 || Some(*number) == oldest)
            .copied()
            .collect()
    }
}

impl ArchList {
    pub fn default_for(support: Support) -> Result<Self, ArchError> {
        Self::merge(support.series(&DEFAULT))
    }

    /// Entries are separated by `;`, `,` or spaces. `gpus` is asked only for `native`.
    pub fn parse(
        text: &str,
        spelling: Spelling,
        support: Support,
        gpus: impl Fn() -> Vec<u32>,
    ) -> Result<Self, ArchError> {
        let mut found = Vec::new();
        for entry in text
            .split(|c: char| c == ';' || c == ',' || c.is_whitespace())
            .filter(|entry| !entry.is_empty())
        {
            let lower = entry.to_ascii_lowercase();
            let name = NAMES
                .iter()
                .find(|(name, _)| *name == lower.trim_end_matches("+ptx"));
            let members = match (lower.as_str(), name, spelling) {
                ("all", ..) => support.series(support.numbers),
                ("all-major", ..) => support.series(&support.majors()),
                ("native", ..) => native(gpus(), support)?,
                // CMake then passes nothing, which leaves nvcc's own default.
                ("off", _, Spelling::CMake) => {
                    support.series(&[if support.cuda.0 >= 13 { 75 } else { 52 }])
                }
                (_, Some((_, numbers)), Spelling::Torch) => support.series(numbers),
                _ => vec![parse_entry(&lower, spelling).ok_or_else(|| unknown(entry, spelling))?],
            };
            if members.is_empty() || !members.iter().all(|(arch, _)| support.has(*arch)) {
                return Err(ArchError::Unsupported {
                    entry: entry.to_owned(),
                });
            }
            found.extend(members);
        }
        Self::merge(found)
    }

    fn merge(entries: Vec<(Arch, Code)>) -> Result<Self, ArchError> {
        let mut list = BTreeMap::<Arch, Code>::new();
        for (arch, code) in entries {
            let known = list.entry(arch).or_default();
            *known = Code {
                machine: known.machine || code.machine,
                ptx: known.ptx || code.ptx,
            };
        }
        if list.is_empty() {
            Err(ArchError::Empty)
        } else {
            Ok(Self(list))
        }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Arch, Code)> + '_ {
        self.0.iter().map(|(arch, code)| (*arch, *code))
    }

    /// One flag for each architecture, so that nvcc compiles its PTX once.
    pub fn gencode_flags(&self) -> Vec<String> {
        let flag = |(arch, code): (Arch, Code)| {
            let name = arch.nvcc_name();
            match (code.machine, code.ptx) {
                (true, true) => {
                    format!("-gencode=arch=compute_{name},code=[sm_{name},compute_{name}]")
                }
                (true, false) => format!("-gencode=arch=compute_{name},code=sm_{name}"),
                (false, _) => format!("-gencode=arch=compute_{name},code=compute_{name}"),
            }
        };
        self.iter().map(flag).collect()
    }

    /// The value of `CMAKE_CUDA_ARCHITECTURES`.
    pub fn cmake(&self) -> String {
        let entry = |(arch, code): (Arch, Code)| match (code.machine, code.ptx) {
            (true, true) => arch.nvcc_name(),
            (true, false) => arch.nvcc_name() + "-real",
            (false, _) => arch.nvcc_name() + "-virtual",
        };
        self.iter().map(entry).collect::<Vec<_>>().join(";")
    }
}

/// PyTorch's spelling, which cannot say "PTX alone".
impl fmt::Display for ArchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry =
            |(arch, code): (Arch, Code)| format!("{arch}{}", if code.ptx { "+PTX" } else { "" });
        f.write_str(&self.iter().map(entry).collect::<Vec<_>>().join(";"))
    }
}

impl Serialize for ArchList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn parse_entry(entry: &str, spelling: Spelling) -> Option<(Arch, Code)> {
    let forms: &[(&str, bool, bool)] = match spelling {
        Spelling::Torch => &[("+ptx", true, true), ("", true, false)],
        Spelling::CMake => &[
            ("-real", true, false),
            ("-virtual", false, true),
            ("", true, true),
        ],
    };
    forms.iter().find_map(|&(suffix, machine, ptx)| {
        Some((
            Arch::parse(entry.strip_suffix(suffix)?, spelling)?,
            Code { machine, ptx },
        ))
    })
}

/// A GPU newer than the toolkit gets the newest PTX that there is.
fn native(gpus: Vec<u32>, support: Support) -> Result<Vec<(Arch, Code)>, ArchError> {
    let newest = support.numbers.iter().max().copied().unwrap_or_default();
    let entry = |gpu: &u32| {
        (
            Arch {
                number: newest.min(*gpu),
                variant: None,
            },
            Code {
                machine: true,
                ptx: *gpu > newest,
            },
        )
    };
    if gpus.is_empty() {
        Err(ArchError::NoGpu)
    } else {
        Ok(gpus.iter().map(entry).collect())
    }
}

fn unknown(entry: &str, spelling: Spelling) -> ArchError {
    let lower = entry.to_ascii_lowercase();
    let bare = lower
        .trim_start_matches("sm_")
        .trim_start_matches("compute_");
    let meant = parse_entry(bare, Spelling::CMake).or_else(|| parse_entry(bare, Spelling::Torch));
    let suggestion = meant.map(|(arch, _)| {
        if spelling == Spelling::Torch {
            arch.to_string()
        } else {
            arch.nvcc_name()
        }
    });
    ArchError::Unknown {
        entry: entry.to_owned(),
        suggestion,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const CUDA_12_8: Support = Support {
        cuda: (12, 8),
        numbers: &[50, 52, 60, 70, 75, 80, 86, 90, 100, 101, 120],
    };
    const CUDA_13: Support = Support {
        cuda: (13, 0),
        numbers: &[75, 80, 86, 89, 90, 100, 110, 103, 120, 121],
    };

    fn torch(text: &str, support: Support) -> Result<String, ArchError> {
        ArchList::parse(text, Spelling::Torch, support, Vec::new).map(|list| list.to_string())
    }

    #[test]
    fn variants_and_ptx_are_kept() {
        let list =
            ArchList::parse("9.0a 8.0+PTX;10.0f", Spelling::Torch, CUDA_13, Vec::new).unwrap();
        let expected = [
            "-gencode=arch=compute_80,code=[sm_80,compute_80]",
            "-gencode=arch=compute_90a,code=sm_90a",
            "-gencode=arch=compute_100f,code=sm_100f",
        ];
        assert_eq!(list.gencode_flags(), expected);
        assert_eq!(list.cmake(), "80;90a-real;100f-real");
    }

    #[test]
    fn a_bare_cmake_number_includes_ptx() {
        let list =
            ArchList::parse("86;80-real;90-virtual", Spelling::CMake, CUDA_13, Vec::new).unwrap();
        assert_eq!(list.cmake(), "80-real;86;90-virtual");
        assert_eq!(
            list.gencode_flags()[2],
            "-gencode=arch=compute_90,code=compute_90"
        );
    }

    #[test]
    fn support_follows_the_chosen_nvcc() {
        assert_eq!(torch("10.1", CUDA_12_8).unwrap(), "10.1");
        for (entry, support) in [
            ("10.1", CUDA_13),
            ("7.0", CUDA_13),
            ("Volta", CUDA_13),
            ("10.0f", CUDA_12_8),
        ] {
            assert_eq!(
                torch(entry, support),
                Err(ArchError::Unsupported {
                    entry: entry.into()
                })
            );
        }
    }

    #[test]
    fn defaults_and_names_are_filtered_by_toolkit() {
        assert_eq!(
            ArchList::default_for(CUDA_13).unwrap().to_string(),
            "7.5;8.0;9.0;10.0;12.0+PTX"
        );
        assert_eq!(
            ArchList::default_for(CUDA_12_8).unwrap().to_string(),
            "7.0;7.5;8.0;9.0;10.0;12.0+PTX"
        );
        assert_eq!(
            torch("Ampere;Blackwell", CUDA_12_8).unwrap(),
            "8.0;8.6+PTX;10.0;12.0+PTX"
        );
        assert_eq!(
            torch("all-major", CUDA_13).unwrap(),
            "7.5;8.0;9.0;10.0;11.0;12.0+PTX"
        );
    }

    #[test]
    fn native_needs_a_gpu() {
        assert_eq!(torch("native", CUDA_13), Err(ArchError::NoGpu));
        let list = ArchList::parse("native", Spelling::Torch, CUDA_12_8, || vec![86, 130]).unwrap();
        assert_eq!(list.to_string(), "8.6;12.0+PTX");
    }

    #[test]
    fn other_spellings_get_a_suggestion() {
        let expected = ArchError::Unknown {
            entry: "sm_90a".into(),
            suggestion: Some("9.0a".into()),
        };
        assert_eq!(torch("8.0;sm_90a", CUDA_13), Err(expected));
        assert_eq!(torch(" ; ", CUDA_13), Err(ArchError::Empty));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_parses_survives_both_spellings(text in "((7\\.5|8\\.0|9\\.0|12\\.0|all|.)[af]?(\\+PTX)?[; ]?){0,4}") {
            if let Ok(list) = ArchList::parse(&text, Spelling::Torch, CUDA_13, Vec::new) {
                for (text, spelling) in [(list.to_string(), Spelling::Torch), (list.cmake(), Spelling::CMake)] {
                    prop_assert_eq!(ArchList::parse(&text, spelling, CUDA_13, Vec::new), Ok(list.clone()));
                }
            }
        }
    }
}
