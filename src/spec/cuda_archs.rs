//! Lists of GPU architectures, in PyTorch's spelling (`8.0;9.0a+PTX`) and CMake's (`80-real;90a`).

use std::collections::BTreeMap;
use std::fmt;

use serde::{Serialize, Serializer};

/// A compute capability: `Arch { number: 90, variant: Some('a') }` is `sm_90a`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Arch {
    /// Ten times the major version, plus the minor.
    pub number: u32,
    /// `a` for code that runs on this architecture alone, or `f` for code that runs on its family.
    pub variant: Option<char>,
}

/// What is built for one architecture.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Code {
    /// Machine code is built.
    pub machine: bool,
    /// PTX is built, which the driver can compile for later GPUs.
    pub ptx: bool,
}

/// Architectures in ascending order, each once and with what is built for it. The list is never
/// empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ArchList(BTreeMap<Arch, Code>);

/// The syntax of a list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    /// The syntax of the flag, the manifest and `TORCH_CUDA_ARCH_LIST`. A bare `8.6` is machine
    /// code.
    Torch,
    /// The syntax of `CUDAARCHS`. A bare `86` is machine code and PTX.
    CMake,
}

/// What one nvcc can build.
#[derive(Debug, Clone, Copy)]
pub struct Support<'a> {
    /// The major and minor version of the toolkit.
    pub cuda: (u32, u32),
    /// The architectures that `nvcc --list-gpu-arch` prints, each as an `Arch::number`.
    pub numbers: &'a [u32],
}

/// Why a text gives no list.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ArchError {
    /// The list would have no architecture.
    Empty,
    /// An entry is not in the expected syntax.
    Unknown {
        entry: String,
        /// The same architecture in the expected syntax, if the entry is in another.
        suggestion: Option<String>,
    },
    /// An entry asks for what this nvcc cannot build.
    Unsupported { entry: String },
    /// The list says `native`, but the machine has no GPU.
    NoGpu,
}

/// PyTorch's names for generations of GPUs, each with its architectures.
const GENERATIONS: [(&str, &[u32]); 14] = [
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

/// The default architectures. Machine code also runs on later minor versions, so these cover every
/// discrete GPU from Volta on.
const DEFAULT_NUMBERS: [u32; 6] = [70, 75, 80, 90, 100, 120];

const MACHINE_CODE: Code = Code {
    machine: true,
    ptx: false,
};
const PTX: Code = Code {
    machine: false,
    ptx: true,
};
const MACHINE_CODE_AND_PTX: Code = Code {
    machine: true,
    ptx: true,
};

impl Arch {
    /// The architecture as nvcc writes it after `sm_`, such as `90a`.
    pub fn nvcc_name(self) -> String {
        format!("{}{}", self.number, self.variant_suffix())
    }

    /// Whether CUDA `cuda` has this variant, given that it has the plain architecture.
    pub(super) fn has_variant_in(self, cuda: (u32, u32)) -> bool {
        // nvcc lists no variants. `a` came with 12.0 for Hopper on, and `f` with 12.9 for
        // Blackwell on.
        match self.variant {
            None => true,
            Some('a') => self.number >= 90 && cuda >= (12, 0),
            Some(_) => self.number >= 100 && cuda >= (12, 9),
        }
    }

    /// Whether code for this architecture is meant for GPUs of `number`: its own, and with `f`
    /// the later ones of its family.
    pub(crate) fn is_for(self, number: u32) -> bool {
        // 10.1 is a family of its own, which CUDA 13 renamed to 11.0.
        let is_of_family = number / 10 == self.number / 10 && ![number, self.number].contains(&101);
        number == self.number || (self.variant == Some('f') && is_of_family && number > self.number)
    }

    fn variant_suffix(self) -> String {
        self.variant.map(String::from).unwrap_or_default()
    }

    /// Parses `9.0a` in PyTorch's spelling, or `90a` in CMake's.
    pub(crate) fn parse(text: &str, spelling: Spelling) -> Option<Self> {
        let (number, variant) = match text.strip_suffix(['a', 'f']) {
            Some(number) => (number, text.chars().last()),
            None => (text, None),
        };
        let digits = match (spelling, number.split_once('.')) {
            (Spelling::Torch, Some((major, minor))) if minor.len() == 1 => [major, minor].concat(),
            (Spelling::CMake, None) => number.to_owned(),
            _ => return None,
        };
        if !(2..=3).contains(&digits.len()) || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let number = digits.parse().ok()?;
        Some(Self { number, variant })
    }
}

/// Prints in PyTorch's spelling, such as `9.0a`.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let major = self.number / 10;
        let minor = self.number % 10;
        write!(f, "{major}.{minor}{}", self.variant_suffix())
    }
}

impl Support<'_> {
    /// Whether this nvcc can build for `arch`.
    pub fn has(&self, arch: Arch) -> bool {
        arch.has_variant_in(self.cuda) && self.numbers.contains(&arch.number)
    }

    /// Machine code for each of `numbers` that this nvcc supports and, as in PyTorch, PTX for the
    /// newest of those.
    fn supported_among(&self, numbers: &[u32]) -> Vec<(Arch, Code)> {
        let supported = numbers.iter().filter(|it| self.numbers.contains(it));
        let newest = supported.clone().max();
        supported
            .map(|number| machine_code_for(*number, Some(number) == newest))
            .collect()
    }

    /// The architectures of nvcc's `all-major`: the oldest one, and each `X.0`.
    fn major_numbers(&self) -> Vec<u32> {
        let oldest = self.numbers.iter().min().copied();
        let mut numbers = self.numbers.to_vec();
        numbers.retain(|number| number % 10 == 0 || Some(*number) == oldest);
        numbers
    }

    /// The architecture that nvcc builds for when it is given none.
    fn nvcc_default_number(&self) -> u32 {
        if self.cuda.0 >= 13 { 75 } else { 52 }
    }

    /// Machine code for each of `gpus`. A GPU newer than the toolkit gets the newest PTX there is.
    fn for_gpus(&self, gpus: &[u32]) -> Result<Vec<(Arch, Code)>, ArchError> {
        if gpus.is_empty() {
            return Err(ArchError::NoGpu);
        }
        let newest = self.numbers.iter().max().copied().unwrap_or_default();
        let for_gpu = |&gpu: &u32| machine_code_for(gpu.min(newest), gpu > newest);
        Ok(gpus.iter().map(for_gpu).collect())
    }
}

fn machine_code_for(number: u32, with_ptx: bool) -> (Arch, Code) {
    let arch = Arch {
        number,
        variant: None,
    };
    let code = Code {
        machine: true,
        ptx: with_ptx,
    };
    (arch, code)
}

impl ArchList {
    /// The list for a build that asks for none.
    pub fn default_for(support: Support) -> Result<Self, ArchError> {
        Self::merge(support.supported_among(&DEFAULT_NUMBERS))
    }

    /// Parses entries that are separated by `;`, `,` or spaces. `gpus` gives the architectures of
    /// the machine's GPUs, and is called only for `native`. An entry that ends in `?` is left out if
    /// this nvcc cannot build it, and its PTX then goes to the newest architecture before it.
    pub fn parse(
        text: &str,
        spelling: Spelling,
        support: Support,
        gpus: impl Fn() -> Vec<u32>,
    ) -> Result<Self, ArchError> {
        let mut all = Vec::new();
        let mut left_out = Vec::new();
        for written in entries(text) {
            let (entry, is_optional) = without_optional_mark(written);
            let archs = expand_entry(&entry, spelling, support, &gpus)?;
            if !archs.is_empty() && archs.iter().all(|(arch, _)| support.has(*arch)) {
                all.extend(archs);
            } else if is_optional {
                left_out.extend(archs);
            } else {
                return Err(ArchError::Unsupported { entry });
            }
        }
        if let (None, Some(first)) = (all.first(), entries(text).next()) {
            let entry = first.to_owned();
            return Err(ArchError::Unsupported { entry });
        }

        // PTX is asked for so that later GPUs can run the code. That of a variant serves none.
        for (lacking, _) in left_out.iter().filter(|(_, code)| code.ptx) {
            let plain = all.iter().map(|(arch, _)| *arch);
            let heir = plain
                .filter(|it| it.variant.is_none() && it < lacking)
                .max();
            all.extend(heir.map(|arch| (arch, PTX)));
        }
        Self::merge(all)
    }

    /// Makes a list in which a repeated architecture gets all the code that was asked for it.
    pub(super) fn merge(archs: Vec<(Arch, Code)>) -> Result<Self, ArchError> {
        if archs.is_empty() {
            return Err(ArchError::Empty);
        }
        let mut list = BTreeMap::<Arch, Code>::new();
        for (arch, code) in archs {
            let merged = list.entry(arch).or_default();
            merged.machine |= code.machine;
            merged.ptx |= code.ptx;
        }
        Ok(Self(list))
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (Arch, Code)> + '_ {
        self.0.iter().map(|(arch, code)| (*arch, *code))
    }

    /// nvcc's flags. There is one for each architecture, so that nvcc compiles its PTX once.
    pub fn gencode_flags(&self) -> Vec<String> {
        self.spell_each(|arch, code| {
            let name = arch.nvcc_name();
            let outputs = match code {
                MACHINE_CODE_AND_PTX => format!("[sm_{name},compute_{name}]"),
                MACHINE_CODE => format!("sm_{name}"),
                _ => format!("compute_{name}"),
            };
            format!("-gencode=arch=compute_{name},code={outputs}")
        })
    }

    /// The value of `CMAKE_CUDA_ARCHITECTURES`.
    pub fn cmake(&self) -> String {
        let entries = self.spell_each(|arch, code| match code {
            MACHINE_CODE_AND_PTX => arch.nvcc_name(),
            MACHINE_CODE => arch.nvcc_name() + "-real",
            _ => arch.nvcc_name() + "-virtual",
        });
        entries.join(";")
    }

    fn spell_each(&self, spell: impl Fn(Arch, Code) -> String) -> Vec<String> {
        self.iter().map(|(arch, code)| spell(arch, code)).collect()
    }
}

/// Prints in PyTorch's spelling, which cannot say "PTX alone".
impl fmt::Display for ArchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self.spell_each(|arch, code| {
            let suffix = if code.ptx { "+PTX" } else { "" };
            format!("{arch}{suffix}")
        });
        f.write_str(&entries.join(";"))
    }
}

impl Serialize for ArchList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The entries of a list, which `;`, `,` or spaces separate.
pub(super) fn entries(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |c: char| c == ';' || c == ',' || c.is_whitespace();
    text.split(is_separator).filter(|entry| !entry.is_empty())
}

/// `entry` without the `?` at its end or before its `+PTX`, and whether it had one.
pub(super) fn without_optional_mark(entry: &str) -> (String, bool) {
    match entry.split_once('?') {
        Some((before, after))
            if !before.is_empty() && (after.is_empty() || after.starts_with('+')) =>
        {
            ([before, after].concat(), true)
        }
        _ => (entry.to_owned(), false),
    }
}

/// The architectures that one entry of a list stands for.
fn expand_entry(
    entry: &str,
    spelling: Spelling,
    support: Support,
    gpus: impl Fn() -> Vec<u32>,
) -> Result<Vec<(Arch, Code)>, ArchError> {
    let lowercase = entry.to_ascii_lowercase();
    if spelling == Spelling::Torch
        && let Some(numbers) = generation_named(lowercase.trim_end_matches("+ptx"))
    {
        return Ok(support.supported_among(numbers));
    }
    match lowercase.as_str() {
        "all" => Ok(support.supported_among(support.numbers)),
        "all-major" => Ok(support.supported_among(&support.major_numbers())),
        "native" => support.for_gpus(&gpus()),
        // With `OFF`, CMake passes no architecture to nvcc.
        "off" if spelling == Spelling::CMake => {
            Ok(support.supported_among(&[support.nvcc_default_number()]))
        }
        numbered => match parse_numbered_entry(numbered, spelling) {
            Some(arch_and_code) => Ok(vec![arch_and_code]),
            None => Err(ArchError::Unknown {
                entry: entry.to_owned(),
                suggestion: respell(numbered, spelling),
            }),
        },
    }
}

pub(super) fn generation_named(name: &str) -> Option<&'static [u32]> {
    let (_, numbers) = GENERATIONS.iter().find(|(known, _)| *known == name)?;
    Some(numbers)
}

/// Parses a lowercase entry that names one architecture, such as `8.0+ptx` or `80-real`.
pub(super) fn parse_numbered_entry(entry: &str, spelling: Spelling) -> Option<(Arch, Code)> {
    let suffixes: &[(&str, Code)] = match spelling {
        Spelling::Torch => &[("+ptx", MACHINE_CODE_AND_PTX), ("", MACHINE_CODE)],
        Spelling::CMake => &[
            ("-real", MACHINE_CODE),
            ("-virtual", PTX),
            ("", MACHINE_CODE_AND_PTX),
        ],
    };
    suffixes.iter().find_map(|&(suffix, code)| {
        let arch = Arch::parse(entry.strip_suffix(suffix)?, spelling)?;
        Some((arch, code))
    })
}

/// Writes in `spelling` the architecture that a lowercase entry names in nvcc's or either other.
pub(super) fn respell(entry: &str, spelling: Spelling) -> Option<String> {
    let bare = entry
        .trim_start_matches("sm_")
        .trim_start_matches("compute_");
    let (arch, _) = parse_numbered_entry(bare, Spelling::CMake)
        .or_else(|| parse_numbered_entry(bare, Spelling::Torch))?;
    Some(match spelling {
        Spelling::Torch => arch.to_string(),
        Spelling::CMake => arch.nvcc_name(),
    })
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
    fn an_optional_entry_is_left_out_where_nvcc_lacks_it() {
        let text = "7.0?;Volta?;8.0;10.0f?;11.0?";
        assert_eq!(torch(text, CUDA_12_8).unwrap(), "7.0+PTX;8.0");
        assert_eq!(torch(text, CUDA_13).unwrap(), "8.0;10.0f;11.0");
        let entry = "11.0?".into();
        assert_eq!(
            torch("11.0?", CUDA_12_8),
            Err(ArchError::Unsupported { entry })
        );
        for text in ["8.0;?", "8.0;8.x?", "8.0;9?.0", "8.0;9.0??"] {
            assert!(
                matches!(torch(text, CUDA_13), Err(ArchError::Unknown { .. })),
                "{text}"
            );
        }
    }

    #[test]
    fn the_ptx_of_an_entry_that_is_left_out_goes_to_the_one_before() {
        for text in ["8.0;9.0a;12.1+PTX?", "8.0;9.0a;12.1?+PTX"] {
            assert_eq!(torch(text, CUDA_12_8).unwrap(), "8.0+PTX;9.0a");
            assert_eq!(torch(text, CUDA_13).unwrap(), "8.0;9.0a;12.1+PTX");
        }
        assert_eq!(torch("7.0+PTX?;8.0", CUDA_13).unwrap(), "8.0");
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
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn whatever_parses_survives_both_spellings(
            text in "((7\\.5|8\\.0|9\\.0|12\\.0|all|.)[af]?(\\+PTX)?\\??[; ]?){0,4}",
        ) {
            let parse = |text: &str, spelling| ArchList::parse(text, spelling, CUDA_13, Vec::new);
            if let Ok(list) = parse(&text, Spelling::Torch) {
                prop_assert_eq!(parse(&list.to_string(), Spelling::Torch), Ok(list.clone()));
                prop_assert_eq!(parse(&list.cmake(), Spelling::CMake), Ok(list));
            }
        }
    }
}
