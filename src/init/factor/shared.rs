//! Moves what several build targets say alike into `defaults` and `presets`.

use indexmap::IndexSet;
use serde_json::Value;

use super::settings::Settings;
use super::{preset_name, targets_mut};
use crate::init::proposed_table::{TARGET_KINDS, Table, layers};

/// What one more table costs the reader, and what naming a preset does, in characters.
const TABLE_COST: usize = 60;
const MENTION_COST: usize = 20;

/// A build target, less what has been moved out of it so far.
struct Target {
    name: String,
    /// `None` for a table that must stay whole.
    settings: Option<Settings>,
    presets: Vec<String>,
}

pub fn extract(tool: &mut Table) {
    if tool.contains_key("defaults") || tool.contains_key("presets") {
        return;
    }
    let mut targets = Vec::from_iter(targets_mut(tool).map(|table| Target::of(table)));
    let mut shared = Table::new();

    let all = Vec::from_iter(0..targets.len());
    if !has_targets_in_branches(tool) && saving(&targets, &all, 0) > 0 {
        shared.insert("defaults".to_owned(), take(&mut targets, &all).into());
    }
    let mut presets = Table::new();
    while let Some(members) = best_group(&targets) {
        let table = take(&mut targets, &members);
        let names = |inside: bool| {
            let chosen = all.iter().filter(|it| members.contains(it) == inside);
            Vec::from_iter(chosen.map(|&index| targets[index].name.as_str()))
        };
        let name = preset_name::choose(&names(true), &names(false), &table, &presets);
        for &index in &members {
            targets[index].presets.push(name.clone());
        }
        presets.insert(name, table.into());
    }
    if !presets.is_empty() {
        shared.insert("presets".to_owned(), presets.into());
    }

    for (table, target) in targets_mut(tool).zip(targets) {
        target.write_to(table);
    }
    let mut keys = tool.keys();
    let first_targets = keys.position(|key| TARGET_KINDS.contains(&key.as_str()));
    for (key, value) in shared.into_iter().rev() {
        tool.shift_insert(first_targets.unwrap_or_default(), key, value);
    }
}

impl Target {
    fn of(table: &Table) -> Self {
        let name = table.get("name").and_then(Value::as_str);
        Self {
            name: name.unwrap_or_default().to_owned(),
            settings: Settings::of(table),
            presets: Vec::new(),
        }
    }

    fn write_to(self, table: &mut Table) {
        if let Some(settings) = self.settings {
            *table = settings.to_table();
        }
        if !self.presets.is_empty() {
            table.insert("presets".to_owned(), self.presets.into());
        }
    }
}

/// Whether an `if` of `tool` adds targets, which `defaults` would reach too.
fn has_targets_in_branches(tool: &Table) -> bool {
    let mut branches = layers(tool).into_iter().skip(1);
    branches.any(|it| TARGET_KINDS.iter().any(|kind| it.table.contains_key(*kind)))
}

/// The targets whose preset would save the most, if any would save something.
fn best_group(targets: &[Target]) -> Option<Vec<usize>> {
    let mut groups = IndexSet::new();
    for settings in targets.iter().filter_map(|it| it.settings.as_ref()) {
        for sequence in settings.sequences() {
            let lengths = Vec::from_iter(targets.iter().map(|other| {
                let other = other.settings.as_ref();
                other.map_or(0, |other| settings.shared_length(other, sequence))
            }));
            for &least in IndexSet::<_>::from_iter(lengths.iter().filter(|it| **it > 0)) {
                let members = (0..targets.len()).filter(|&index| lengths[index] >= least);
                groups.insert(Vec::from_iter(members));
            }
        }
    }
    let savings = groups.into_iter().rev();
    let savings = savings.map(|members| (saving(targets, &members, MENTION_COST), members));
    let (saved, members) = savings.max_by_key(|(saved, _)| *saved)?;
    (saved > 0).then_some(members)
}

/// How many characters a table for `members` would save, if naming it costs each `mention`.
fn saving(targets: &[Target], members: &[usize], mention: usize) -> usize {
    let repeats = members.len().saturating_sub(1);
    let cost = TABLE_COST + mention * members.len();
    (shared_by(targets, members).size() * repeats).saturating_sub(cost)
}

fn shared_by(targets: &[Target], members: &[usize]) -> Settings {
    let settings = members.iter().map(|&it| targets[it].settings.as_ref());
    match settings.collect::<Option<Vec<_>>>().as_deref() {
        Some([first, others @ ..]) => first.shared_with(others),
        _ => Settings::default(),
    }
}

/// Takes what `members` share out of them, and returns it as a table.
fn take(targets: &mut [Target], members: &[usize]) -> Table {
    let shared = shared_by(targets, members);
    for &index in members {
        if let Some(settings) = &mut targets[index].settings {
            settings.remove(&shared);
        }
    }
    shared.to_table()
}
