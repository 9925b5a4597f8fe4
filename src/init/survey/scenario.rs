//! The cases that the script can be shown.

use std::collections::BTreeMap;

use super::answer::{Reads, Request};

/// The toolkit that the script finds unless it is asked about another.
pub const NEWEST_TOOLKIT: (u32, u32) = (13, 0);

/// One thing that the script may look at. Conditions name them in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Axis {
    Os,
    Arch,
    Python,
    /// Whether there are a GPU and a toolkit.
    Cuda,
    Variable(String),
    /// The version of the CUDA toolkit.
    Toolkit,
}

/// What the script finds when it looks at an axis.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Choice {
    /// A variable that is not set. For CUDA, this machine as it is.
    Unset,
    Switch(bool),
    Word(String),
    Version(u32, u32),
    /// A variable that holds none of the words that the script compares it with.
    AnyText,
}

pub type Choices = BTreeMap<Axis, Choice>;

/// A case, as the choices in which it differs from the origin.
pub type Scenario = Choices;

/// The case that all others are compared with.
#[derive(Clone)]
pub struct Origin {
    /// The system, processor and Python that really run the script.
    host: Choices,
    /// The choices for CUDA, and for the variables without which the script fails.
    pub chosen: Choices,
}

impl Axis {
    /// Whether its choices are versions, of which conditions name ranges.
    pub fn is_ordered(&self) -> bool {
        matches!(self, Self::Python | Self::Toolkit)
    }

    pub fn all_read(reads: &Reads) -> Vec<Self> {
        let fixed = [
            (Self::Os, reads.os),
            (Self::Arch, reads.arch),
            (Self::Python, reads.python),
            (Self::Cuda, reads.cuda || reads.cuda_version),
            (Self::Toolkit, reads.cuda_version),
        ];
        let fixed = fixed.into_iter().filter(|(_, is_read)| *is_read);
        let variables = reads.variables.keys().cloned().map(Self::Variable);
        fixed.map(|(axis, _)| axis).chain(variables).collect()
    }
}

impl Choice {
    pub fn word(text: &str) -> Self {
        Self::Word(text.to_owned())
    }
}

impl Origin {
    /// This machine, with no GPU and no variables.
    pub fn new(os: &str, arch: &str, python_minor: u32) -> Self {
        let (major, minor) = NEWEST_TOOLKIT;
        Self {
            host: Choices::from([
                (Axis::Os, Choice::word(os)),
                (Axis::Arch, Choice::word(arch)),
                (Axis::Python, Choice::Version(3, python_minor)),
            ]),
            chosen: Choices::from([
                (Axis::Cuda, Choice::Switch(false)),
                (Axis::Toolkit, Choice::Version(major, minor)),
            ]),
        }
    }

    /// What the script finds for `axis` in `scenario`.
    pub fn choice<'a>(&'a self, scenario: &'a Scenario, axis: &Axis) -> &'a Choice {
        let layers = [scenario, &self.chosen, &self.host];
        let found = layers.into_iter().find_map(|layer| layer.get(axis));
        found.unwrap_or(&Choice::Unset)
    }

    pub fn is_own(&self, axis: &Axis, choice: &Choice) -> bool {
        self.choice(&Scenario::new(), axis) == choice
    }

    /// `scenario` with this choice for `axis`.
    pub fn with(&self, scenario: &Scenario, axis: &Axis, choice: &Choice) -> Scenario {
        let mut changed = scenario.clone();
        changed.insert(axis.clone(), choice.clone());
        changed.retain(|axis, choice| !self.is_own(axis, choice));
        changed
    }

    pub fn request(&self, scenario: &Scenario) -> Request {
        let mut request = Request::default();
        let mut choices = self.chosen.clone();
        choices.extend(scenario.clone());
        for (axis, choice) in choices {
            match (axis, choice) {
                (Axis::Os, Choice::Word(os)) => request.os = Some(os),
                (Axis::Arch, Choice::Word(arch)) => request.arch = Some(arch),
                (Axis::Python, Choice::Version(_, minor)) => request.python_minor = Some(minor),
                (Axis::Cuda, Choice::Switch(false)) => request.cuda = Some("off".to_owned()),
                (Axis::Toolkit, Choice::Version(major, minor))
                    if *self.choice(scenario, &Axis::Cuda) == Choice::Switch(true) =>
                {
                    request.cuda = Some(format!("{major}.{minor}"));
                }
                (Axis::Variable(name), Choice::Word(value)) => {
                    request.variables.insert(name, value);
                }
                (Axis::Variable(name), Choice::AnyText) => request.marked_variables.push(name),
                _ => {}
            }
        }
        request
    }
}

/// The scenario in words, such as "on macOS, with DEMO_FAST=1".
pub fn describe(scenario: &Scenario) -> String {
    let phrases = scenario.iter().filter_map(|(axis, choice)| {
        Some(match (axis, choice) {
            (Axis::Os, Choice::Word(os)) if os == "macos" => "on macOS".to_owned(),
            (Axis::Os, _) => "on Linux".to_owned(),
            (Axis::Arch, Choice::Word(arch)) => format!("on {arch}"),
            (Axis::Python, Choice::Version(major, minor)) => format!("for Python {major}.{minor}"),
            (Axis::Cuda, _) if scenario.contains_key(&Axis::Toolkit) => return None,
            (Axis::Cuda, Choice::Switch(true)) => "with CUDA".to_owned(),
            (Axis::Cuda, _) => "without CUDA".to_owned(),
            (Axis::Toolkit, Choice::Version(major, minor)) => format!("with CUDA {major}.{minor}"),
            (Axis::Variable(name), Choice::Word(value)) => format!("with {name}={value}"),
            (Axis::Variable(name), _) => format!("with {name} set"),
            _ => return None,
        })
    });
    Vec::from_iter(phrases).join(", ")
}

/// Whether `whole` makes every choice that `part` makes.
pub fn includes(whole: &Scenario, part: &Scenario) -> bool {
    part.iter()
        .all(|(axis, choice)| whole.get(axis) == Some(choice))
}
