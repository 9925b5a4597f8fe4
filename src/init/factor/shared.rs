//! Moves what several build targets say alike into `defaults` and `presets`.

use indexmap::IndexSet;

use super::preset_name::Traits;
use super::settings::Settings;
use super::{preset_name, targets_mut};
use crate::init::proposed_table::{TARGET_KINDS, Table, layers};
use crate::init::pyproject::{are_written_as_rows, can_be_a_row};

/// What one more table costs the reader, and what naming a preset does, in characters.
const TABLE_COST: usize = 60;
const MENTION_COST: usize = 20;
/// One target in this many is few.
const FEW: usize = 4;
/// The keys that say which target a table is about, and so come first in it.
const LEADING_KEYS: [&str; 6] = ["name", "each", "kind", "when", "presets", "sources"];

/// A build target, less what has been moved out of it so far.
struct Target {
    traits: Traits,
    /// `None` for a table that must stay whole.
    settings: Option<Settings>,
    original: Table,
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
        add_preset(&mut targets, &members, &mut presets);
    }
    for index in too_long_among_rows(&targets) {
        add_preset(&mut targets, &[index], &mut presets);
    }
    if !presets.is_empty() {
        shared.insert("presets".to_owned(), presets.into());
    }

    for (table, target) in targets_mut(tool).zip(targets) {
        *table = target.to_table();
    }
    let mut keys = tool.keys();
    let first_targets = keys.position(|key| TARGET_KINDS.contains(&key.as_str()));
    for (key, value) in shared.into_iter().rev() {
        tool.shift_insert(first_targets.unwrap_or_default(), key, value);
    }
}

impl Target {
    fn of(table: &Table) -> Self {
        Self {
            traits: Traits::of(table),
            settings: Settings::of(table),
            original: table.clone(),
            presets: Vec::new(),
        }
    }

    fn to_table(&self) -> Table {
        let Some(settings) = &self.settings else {
            return self.original.clone();
        };
        let mut table = settings.to_table();
        if !self.presets.is_empty() {
            table.insert("presets".to_owned(), self.presets.clone().into());
        }
        for key in LEADING_KEYS.into_iter().rev() {
            if let Some(value) = table.shift_remove(key) {
                table.shift_insert(0, key.to_owned(), value);
            }
        }
        table
    }
}

/// Moves what `members` share into a new preset.
fn add_preset(targets: &mut [Target], members: &[usize], presets: &mut Table) {
    let table = take(targets, members);
    if table.is_empty() {
        return;
    }
    let traits = |inside: bool| {
        let chosen = (0..targets.len()).filter(|it| members.contains(it) == inside);
        Vec::from_iter(chosen.map(|index| &targets[index].traits))
    };
    let name = preset_name::choose(&traits(true), &traits(false), &table, presets);
    for &index in members {
        targets[index].presets.push(name.clone());
    }
    presets.insert(name, table.into());
}

/// The few targets that keep many small ones from getting a line each. TOML has no list of which only
/// some tables have headers, but a preset can hold the settings of such a target.
fn too_long_among_rows(targets: &[Target]) -> Vec<usize> {
    let tables = targets.iter().map(|it| it.to_table().into()).enumerate();
    let (small, long): (Vec<_>, Vec<_>) = tables.partition(|(_, table)| can_be_a_row(table));
    // Small targets with one `when` will be gathered under it.
    let small = Vec::from_iter(small.into_iter().map(|(_, mut table)| {
        if let Some(keys) = table.as_object_mut() {
            keys.shift_remove("when");
        }
        table
    }));
    if long.len() * FEW > small.len() || !are_written_as_rows(&small) {
        return Vec::new();
    }
    long.into_iter().map(|(index, _)| index).collect()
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
    let saved = |members: &Vec<usize>| saving(targets, members, MENTION_COST);
    let mut best = groups.iter().rev().max_by_key(|it| saved(it))?.clone();
    // Without a few of its members, a group may have much more in common.
    loop {
        let within = |other: &Vec<usize>| {
            Vec::from_iter(other.iter().copied().filter(|it| best.contains(it)))
        };
        match groups.iter().map(within).max_by_key(saved) {
            Some(narrower) if saved(&narrower) > saved(&best) => best = narrower,
            _ => return (saved(&best) > 0).then_some(best),
        }
    }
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
        Some(all @ [first, ..]) => first.shared_with(all),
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
