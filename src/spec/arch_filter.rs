//! `only-archs`: which of a wheel's GPU architectures some sources are compiled for.

use super::cuda_archs::{
    Arch, ArchError, ArchList, Code, Spelling, entries, generation_named, parse_numbered_entry,
    respell, without_optional_mark,
};
use super::version::{Version, VersionSpecifiers, parse_specifiers};

/// Keeps the architectures that any of its entries names.
#[derive(Debug, Clone, Default)]
pub struct ArchFilter {
    named: Vec<NamedArch>,
    /// Entries such as `>=8.0,<9.0`.
    ranges: Vec<VersionSpecifiers>,
}

#[derive(Debug, Clone, Copy)]
struct NamedArch {
    arch: Arch,
    /// It has `+PTX`, which adds PTX where the wheel has none.
    adds_ptx: bool,
    /// It has `?`, and names nothing under a toolkit that lacks its variant.
    is_optional: bool,
}

impl ArchFilter {
    /// Parses entries that `;` separates. Outside a range, `,` and spaces do too.
    pub fn parse(text: &str) -> Result<Self, ArchError> {
        let mut filter = Self::default();
        for part in text.split(';').map(str::trim) {
            if part.starts_with(['<', '>', '=', '!']) {
                filter.ranges.push(parse_range(part)?);
            } else {
                for entry in entries(part) {
                    filter.named.extend(parse_named(entry)?);
                }
            }
        }
        if filter.named.is_empty() && filter.ranges.is_empty() {
            return Err(ArchError::Empty);
        }
        Ok(filter)
    }

    /// What is left of `archs` under CUDA `cuda`, or `None` if nothing is.
    pub fn keep(
        &self,
        archs: impl IntoIterator<Item = (Arch, Code)>,
        cuda: (u32, u32),
    ) -> Result<Option<ArchList>, ArchError> {
        let mut kept = Vec::new();
        for (arch, code) in archs {
            let variants = self.variants_for(arch, cuda)?;
            // A variant takes the place of the plain machine code. Only plain PTX serves later GPUs.
            let plain = self.plain_code(arch, code).map(|code| Code {
                machine: code.machine && variants.is_empty(),
                ..code
            });
            let plain = plain.filter(|code| code.machine || code.ptx);
            kept.extend(plain.map(|code| (arch, code)));
            for variant in variants {
                let ptx = variant.adds_ptx || (variant.arch == arch && code.ptx);
                kept.push((variant.arch, Code { machine: true, ptx }));
            }
        }
        Ok(ArchList::merge(kept).ok())
    }

    /// The entries such as `9.0a` that are for the GPUs of `arch`.
    fn variants_for(&self, arch: Arch, cuda: (u32, u32)) -> Result<Vec<NamedArch>, ArchError> {
        let mut variants = Vec::new();
        for named in &self.named {
            if named.arch.variant.is_none() || !named.arch.is_for(arch.number) {
                continue;
            }
            if named.arch.has_variant_in(cuda) {
                variants.push(*named);
            } else if !named.is_optional {
                let entry = named.arch.to_string();
                return Err(ArchError::Unsupported { entry });
            }
        }
        // Code for a whole family is not needed where one for the very GPU is asked for.
        if variants.iter().any(|it| it.arch.variant == Some('a')) {
            variants.retain(|it| it.arch.variant == Some('a'));
        }
        Ok(variants)
    }

    /// What is built for `arch` as the wheel has it, if a range or an entry with no variant names it.
    fn plain_code(&self, arch: Arch, code: Code) -> Option<Code> {
        let version = Version::new([arch.number / 10, arch.number % 10].map(u64::from));
        let is_in_range = self.ranges.iter().any(|range| range.contains(&version));
        let names_it = |it: &&NamedArch| it.arch.variant.is_none() && it.arch.number == arch.number;
        let named = Vec::from_iter(self.named.iter().filter(names_it));
        (is_in_range || !named.is_empty()).then(|| Code {
            ptx: code.ptx || named.iter().any(|it| it.adds_ptx),
            ..code
        })
    }
}

fn parse_range(text: &str) -> Result<VersionSpecifiers, ArchError> {
    // PEP 440 would read `9.0a` as a pre-release, and `80` as far above every architecture.
    let is_bound = |version: &Version| {
        !version.any_prerelease() && matches!(version.release(), [0..30] | [0..30, 0..10])
    };
    parse_specifiers(text)
        .ok()
        .filter(|range| range.iter().all(|clause| is_bound(clause.version())))
        .ok_or_else(|| ArchError::Unknown {
            entry: text.to_owned(),
            suggestion: None,
        })
}

fn parse_named(written: &str) -> Result<Vec<NamedArch>, ArchError> {
    let (entry, is_optional) = without_optional_mark(&written.to_ascii_lowercase());
    let named = |arch, adds_ptx| NamedArch {
        arch,
        adds_ptx,
        is_optional,
    };
    if let Some(numbers) = generation_named(&entry) {
        let plain = |&number| Arch {
            number,
            variant: None,
        };
        return Ok(numbers.iter().map(|it| named(plain(it), false)).collect());
    }
    match parse_numbered_entry(&entry, Spelling::Torch) {
        // No toolkit has `8.0a` or `9.0f`.
        Some((arch, code)) if arch.has_variant_in((u32::MAX, 0)) => Ok(vec![named(arch, code.ptx)]),
        parsed => Err(ArchError::Unknown {
            entry: written.to_owned(),
            suggestion: respell(&entry, Spelling::Torch).filter(|_| parsed.is_none()),
        }),
    }
}

/// The message and remedy for a fault in a filter.
pub fn explain(error: ArchError) -> (String, String) {
    let how_to_write = "write entries such as 8.0, 9.0a, Hopper, >=8.0 or >=8.0,<9.0".to_owned();
    match error {
        ArchError::Unknown { entry, suggestion } => (
            format!("`{entry}` is not a GPU architecture or a range of them"),
            suggestion.map_or(how_to_write, |meant| format!("write it as {meant}")),
        ),
        ArchError::Unsupported { entry } => (
            format!("this CUDA toolkit cannot build `{entry}`"),
            format!(
                "choose a newer one with --cuda=VERSION, or write `{entry}?` to do without it there"
            ),
        ),
        ArchError::Empty | ArchError::NoGpu => {
            ("no architecture is named".to_owned(), how_to_write)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::cuda_archs::Support;

    /// What is left, in CMake's spelling, since that can say "PTX alone".
    fn kept(filter: &str, wheel: &str, cuda: (u32, u32)) -> Result<String, ArchError> {
        let numbers = &[75, 80, 86, 89, 90, 100, 101, 103, 120, 121];
        let wheel = ArchList::parse(wheel, Spelling::Torch, Support { cuda, numbers }, Vec::new)?;
        let left = ArchFilter::parse(filter)?.keep(wheel.iter(), cuda)?;
        Ok(left.map(|list| list.cmake()).unwrap_or_default())
    }

    #[test]
    fn a_filter_keeps_what_it_names() {
        for (filter, wheel, expected) in [
            ("8.0, 9.0", "7.5;8.0;9.0+PTX", "80-real;90"),
            ("9.0", "8.0;9.0a", "90a-real"),
            ("8.9", "8.0;9.0", ""),
            ("8.0+PTX", "8.0;9.0", "80"),
            ("Ampere", "7.5;8.6;8.9", "86-real"),
            (">=8.0", "7.5;8.0;9.0a;12.0+PTX", "80-real;90a-real;120"),
            (
                ">=8.0, <9.0; ==12.*",
                "7.5;8.9;9.0;12.1",
                "89-real;121-real",
            ),
            ("9.0a", "8.0;9.0", "90a-real"),
            ("9.0a", "9.0+PTX", "90a-real"),
            ("9.0a", "9.0a+PTX", "90a"),
            ("9.0a", "8.0+PTX;10.0", ""),
            (">=8.0;9.0a", "8.0;9.0+PTX", "80-real;90-virtual;90a-real"),
            ("10.0f", "10.1;10.3;12.0", "100f-real"),
            ("10.0f", "10.1", ""),
            ("10.0f;10.0a", "10.0", "100a-real"),
        ] {
            assert_eq!(
                kept(filter, wheel, (12, 9)).unwrap(),
                expected,
                "{filter} of {wheel}"
            );
        }
    }

    #[test]
    fn a_variant_that_the_toolkit_lacks_matters_only_if_it_is_needed() {
        assert_eq!(kept("9.0a;10.0f", "8.0", (11, 8)).unwrap(), "");
        assert_eq!(kept("9.0a?;8.0", "8.0;9.0", (11, 8)).unwrap(), "80-real");
        let entry = "9.0a".into();
        assert_eq!(
            kept("9.0a", "9.0", (11, 8)),
            Err(ArchError::Unsupported { entry })
        );
    }

    #[test]
    fn what_would_silently_match_nothing_is_refused() {
        for text in [
            ">=80", ">=9.0a", "90", "8.0a", "native", "8.0,<9.0", ">=", " ; ",
        ] {
            assert!(ArchFilter::parse(text).is_err(), "{text}");
        }
    }
}
