//! Where a patched file goes in the wheel.
//!
//! Nearly always it stays where it is. But no fixed path leads from `bin` to site-packages, so a
//! program that needs a library there moves to `<package>.scripts`, and leaves a launcher behind.

use anyhow::Result;

use crate::loader::InstallLayout;
use crate::package::{Member, MemberContent, Members};
use crate::run_path::RunPath;
use crate::spec::launcher::launcher_script;
use crate::sys::error::failure;

/// A place in the wheel from which a file can reach all that it needs.
pub struct Placement {
    old_path: String,
    path: String,
    /// The entries of the file's run path in that place.
    pub entries: Vec<String>,
    /// What stands in for a program that moves.
    launcher: Option<Member>,
}

/// A member to add, or to put in the place of another.
pub struct MemberChange {
    /// The path of the member that goes, if it is not the new member's.
    removes: Option<String>,
    pub member: Member,
}

impl Placement {
    /// Places the file that is now at `path`.
    pub fn choose(
        path: &str,
        run_path: &RunPath,
        layout: &InstallLayout,
        package: &str,
    ) -> Result<Self> {
        let origin = layout.dir_of(path);
        let mut dirs = run_path.installed_dirs();
        if dirs.all(|dir| layout.has_fixed_path(&origin, dir)) {
            return Ok(Self {
                old_path: path.to_owned(),
                path: path.to_owned(),
                entries: run_path.spell_for_wheel(&origin, &origin)?,
                launcher: None,
            });
        }

        let (data_dir, inside) = path.split_once('/').unwrap_or_default();
        let program = inside.strip_prefix("scripts/");
        let Some(program) = program.or(inside.strip_prefix("data/bin/")) else {
            return Err(failure(
                format!(
                    "{path} needs libraries in site-packages, \
                     and no fixed path leads there from where it is installed"
                ),
                "move it into a package, or put the libraries beside it with --lib-dir",
            ));
        };
        let new_path = format!("{package}.scripts/{program}");
        let launcher_path = format!("{data_dir}/scripts/{program}");
        let launcher = Member {
            executable: true,
            ..Member::bytes(launcher_path, launcher_script(&new_path))
        };
        Ok(Self {
            old_path: path.to_owned(),
            entries: run_path.spell_for_wheel(&origin, &layout.dir_of(&new_path))?,
            path: new_path,
            launcher: Some(launcher),
        })
    }

    pub fn moves(&self) -> bool {
        self.launcher.is_some()
    }

    /// The changes that put `content` in this place. A program that moves is always executable.
    pub fn into_changes(self, content: MemberContent, is_executable: bool) -> Vec<MemberChange> {
        let moves = self.moves();
        let mut changes = vec![MemberChange {
            removes: moves.then_some(self.old_path),
            member: Member {
                path: self.path,
                executable: is_executable || moves,
                content,
            },
        }];
        if let Some(member) = self.launcher {
            changes.push(MemberChange {
                removes: None,
                member,
            });
        }
        changes
    }
}

impl MemberChange {
    pub fn apply_to(self, members: &mut Members) -> Result<()> {
        match self.removes {
            Some(old_path) => {
                members.remove(&old_path);
                members.insert(self.member)
            }
            None => members.replace(self.member),
        }
    }
}
