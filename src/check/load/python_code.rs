//! Signs in a wheel's Python code that it steers the loader itself.

use std::cell::OnceCell;
use std::io::Read;

use anyhow::Result;
use memchr::memmem;

use crate::package::Wheel;

/// How much of each file is read. Longer ones are generated data.
const MAX_READ: u64 = 4 << 20;

/// Something that Python code can do to make a binary load which would not load by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Habit {
    /// It lets one file's symbols serve all later ones, or defers the look-up of functions.
    SharesSymbols,
    /// It opens libraries or modules by their paths.
    LoadsFilesItself,
}

const SIGNS: [(Habit, &[&str]); 2] = [
    (
        Habit::SharesSymbols,
        &["RTLD_GLOBAL", "RTLD_LAZY", "setdlopenflags"],
    ),
    (
        Habit::LoadsFilesItself,
        &[
            "CDLL",
            "LoadLibrary",
            "load_library",
            "dlopen(",
            "spec_from_file_location",
            "ExtensionFileLoader",
            "load_dynamic",
        ],
    ),
];

/// A wheel's Python code, which is read only if a finding depends on it.
pub struct PythonCode<'a> {
    wheel: &'a Wheel,
    habits: OnceCell<Vec<Habit>>,
}

pub fn is_python_code(member: &str) -> bool {
    member.ends_with(".py") || member.ends_with(".pth")
}

impl<'a> PythonCode<'a> {
    pub fn of(wheel: &'a Wheel) -> Self {
        Self {
            wheel,
            habits: OnceCell::new(),
        }
    }

    pub fn was_read(&self) -> bool {
        self.habits.get().is_some()
    }

    pub fn has(&self, habit: Habit) -> Result<bool> {
        let habits = match self.habits.get() {
            Some(habits) => habits,
            None => {
                let habits = self.read_habits()?;
                self.habits.get_or_init(|| habits)
            }
        };
        Ok(habits.contains(&habit))
    }

    fn read_habits(&self) -> Result<Vec<Habit>> {
        let mut habits = Vec::new();
        let mut text = Vec::new();
        let members = self.wheel.members.iter();
        for member in members.filter(|it| is_python_code(&it.path)) {
            text.clear();
            member
                .content
                .open()?
                .take(MAX_READ)
                .read_to_end(&mut text)?;
            for (habit, signs) in SIGNS {
                if !habits.contains(&habit) && signs.iter().any(|sign| has_code(&text, sign)) {
                    habits.push(habit);
                }
            }
            if habits.len() == SIGNS.len() {
                break;
            }
        }
        Ok(habits)
    }
}

/// Whether `sign` occurs on a line of `text` that is not a comment.
fn has_code(text: &[u8], sign: &str) -> bool {
    let is_code = |line: &[u8]| !line.trim_ascii_start().starts_with(b"#");
    let has_sign = |part: &[u8]| memmem::find(part, sign.as_bytes()).is_some();
    let mut lines = text.split(|byte| *byte == b'\n');
    has_sign(text) && lines.any(|line| is_code(line) && has_sign(line))
}
