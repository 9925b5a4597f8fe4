//! `scripts`, `gui-scripts` and `entry-points`.

use anyhow::Result;

use crate::manifest::field::Map;
use crate::manifest::place::Located;
use crate::manifest::tables::ProjectFields;
use crate::spec::entry_points::{CONSOLE_SCRIPTS, EntryPoints, GUI_SCRIPTS};

pub fn read(fields: &ProjectFields) -> Result<EntryPoints> {
    let mut entry_points = EntryPoints::default();
    add_group(&mut entry_points, CONSOLE_SCRIPTS, &fields.scripts)?;
    add_group(&mut entry_points, GUI_SCRIPTS, &fields.gui_scripts)?;
    for (group, entries) in &fields.entry_points.0 {
        check_group(group)?;
        add_group(&mut entry_points, group, entries)?;
    }
    Ok(entry_points)
}

fn add_group(entry_points: &mut EntryPoints, group: &str, entries: &Map<Located>) -> Result<()> {
    for (name, object) in &entries.0 {
        object.parse(|object| entry_points.insert(group, name, object))?;
    }
    Ok(())
}

/// Refuses the two groups that have keys of their own in `[project]`, as PEP 621 requires.
fn check_group(group: &Located) -> Result<()> {
    let own_key = match group.as_str() {
        CONSOLE_SCRIPTS => "scripts",
        GUI_SCRIPTS => "gui-scripts",
        _ => return Ok(()),
    };
    Err(group.error(
        format!("`{group}` cannot be an entry point group"),
        format!("use `{own_key}`"),
    ))
}
