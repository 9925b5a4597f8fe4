//! The shortened tables are held against the full ones, through the real resolver.

use std::path::Path;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use regex_lite::Regex;
use serde_json::{Value, json};

use super::apply;
use crate::init::ProposedManifest;
use crate::init::proposed_table::{Table, append};
use crate::init::pyproject::Pyproject;
use crate::manifest::tests::{ROOT, Sample, whole};

const CONDITIONS: [&str; 3] = [
    "env.A is defined",
    "env.B is defined",
    "env.A is defined and env.B is not defined and platform.os == 'linux'",
];

fn project(text: &str, sources: &[String]) -> Sample {
    whole(text).files(&Vec::from_iter(sources.iter().map(String::as_str)))
}

fn shortened(tool: &Value, sources: &[String]) -> Value {
    let mut tool: Table = serde_json::from_value(tool.clone()).unwrap();
    apply(
        &mut tool,
        &mut Default::default(),
        Path::new(ROOT),
        &project("", sources),
    );
    tool.into()
}

/// The whole `pyproject.toml`, as `init` writes it.
fn written(tool: &Value) -> String {
    let proposal = json!({"project": {"name": "demo", "version": "1"}, "tool": tool});
    let proposal: ProposedManifest = serde_json::from_value(proposal).unwrap();
    let empty = Pyproject::read(&Path::new(ROOT).join("pyproject.toml")).unwrap();
    empty.merged_with(&proposal)
}

/// All that the resolver says of each build target, with each combination of the variables.
fn meaning(text: &str, sources: &[String]) -> Vec<Vec<String>> {
    let place = Regex::new(r"place: [^,]*").unwrap();
    let combinations: [&[&str]; 4] = [&[], &["A"], &["B"], &["A", "B"]];
    let resolve = |variables: &[&str]| {
        let names = variables.iter();
        let sample = names.fold(project(text, sources), |it, name| it.var(name, "1"));
        let mut targets =
            Vec::from_iter(sample.settings().targets.into_iter().map(|mut target| {
                // Macros have different names, so their order says nothing.
                target.flags.defines.sort_keys();
                place.replace_all(&format!("{target:?}"), "").into_owned()
            }));
        targets.sort();
        targets
    };
    combinations.map(resolve).into()
}

/// A few keys. Their values come from short lists, so that tables often have something in common.
fn keys() -> impl Strategy<Value = Table> {
    let words = |words: &'static [&'static str]| {
        prop::collection::vec(select(words), 1..4).prop_map(Value::from)
    };
    let macro_value = select(vec![json!(true), json!(false), json!("2")]);
    let macro_name = select(
        &[
            "FIRST_MACRO_WITH_A_LONG_NAME",
            "SECOND_MACRO_WITH_A_LONG_NAME",
            "C",
        ][..],
    );
    let defines = prop::collection::vec((macro_name, macro_value), 1..3);
    let entry = prop_oneof![
        3 => words(&["-fno-strict-aliasing-and-more", "-Wno-unused-parameter", "-Xlinker", "x"])
            .prop_map(|it| ("cflags", it)),
        2 => words(&["include/of/a/vendored/library", "src"]).prop_map(|it| ("include-dirs", it)),
        1 => words(&["m", "z"]).prop_map(|it| ("libraries", it)),
        3 => defines.prop_map(|it| ("defines", Value::from_iter(it))),
        1 => select(vec![json!("c11"), json!("c++17"), json!(["c99"])]).prop_map(|it| ("std", it)),
        1 => any::<bool>().prop_map(|it| ("precompile", it.into())),
    ];
    let entries = prop::collection::vec(entry, 0..5);
    entries.prop_map(|all| {
        all.into_iter()
            .map(|(key, it)| (key.to_owned(), it))
            .collect()
    })
}

fn with_branches(inner: impl Strategy<Value = Table>) -> impl Strategy<Value = Table> {
    let branches = prop::collection::vec((select(&CONDITIONS[..]), inner), 0..3);
    (keys(), branches).prop_map(|(mut table, branches)| {
        if !branches.is_empty() {
            table.insert("if".to_owned(), Value::from_iter(branches));
        }
        table
    })
}

/// A `[tool.xbuild]` and its sources. Each target is one of a few patterns, perhaps with other keys.
fn targets() -> impl Strategy<Value = (Value, Vec<String>)> {
    let patterns = prop::collection::vec(with_branches(with_branches(keys())), 1..3);
    let kind = select(&["extension", "extension", "extension", "library"][..]);
    let own = prop::option::weighted(0.4, with_branches(keys()));
    let when = subsequence(&CONDITIONS[..1], 0..=1);
    let target = (kind, select(&["", "sub/"][..]), 0..2_usize, own, when);
    (patterns, prop::collection::vec(target, 1..12)).prop_map(|(patterns, targets)| {
        let mut tool = json!({"packages": ["demo"]});
        let mut sources = Vec::new();
        for (index, (kind, directory, pattern, own, when)) in targets.into_iter().enumerate() {
            let stem = format!("demo/{directory}m{index}");
            let separator = if kind == "library" { "_" } else { "." };
            let mut table = patterns[pattern % patterns.len()].clone();
            table.extend(own.unwrap_or_default());
            table.extend(
                when.iter()
                    .filter(|_| index % 4 != 0)
                    .map(|it| ("when".to_owned(), json!(it))),
            );
            table.insert("name".to_owned(), stem.replace('/', separator).into());
            table.insert("sources".to_owned(), json!([format!("{stem}.c")]));
            append(tool.as_object_mut().unwrap(), kind, [table]);
            sources.push(format!("{stem}.c"));
        }
        (tool, sources)
    })
}

#[test]
fn shortening_changes_no_targets_meaning() {
    let mut runner = proptest::test_runner::TestRunner::new(Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(17),
        failure_persistence: None,
        ..Config::default()
    });
    let texts = std::cell::RefCell::new(String::new());
    let outcome = runner.run(&targets(), |(tool, sources)| {
        let (full, short) = (written(&tool), written(&shortened(&tool, &sources)));
        prop_assert_eq!(
            meaning(&full, &sources),
            meaning(&short, &sources),
            "{}\n{}",
            full,
            short
        );
        *texts.borrow_mut() += &short;
        Ok(())
    });
    outcome.unwrap();
    for feature in ["xbuild.defaults]", "xbuild.presets.", "each = "] {
        assert!(texts.borrow().contains(feature), "no case has {feature}");
    }
}

fn extensions(files: &[&str], keys: &Value) -> Vec<Value> {
    let extension = |file: &&str| {
        let stem = Path::new(file).file_stem().unwrap().display();
        let mut table = json!({"name": format!("demo.{stem}"), "sources": [file]});
        table
            .as_object_mut()
            .unwrap()
            .extend(keys.as_object().unwrap().clone());
        table
    };
    files.iter().map(extension).collect()
}

#[test]
fn a_glob_stands_only_for_just_its_files() {
    let files = ["src/a.c", "src/b.c", "src/c.c"];
    let mut tool = json!({"extension": extensions(&files, &json!({"std": "c11"}))});
    let mut sources = Vec::from(files.map(str::to_owned));
    let joined = json!([{"name": "demo.*", "each": ["src/*.c"], "std": "c11"}]);
    assert_eq!(shortened(&tool, &sources)["extension"], joined);

    sources.push("src/unused.c".to_owned());
    assert_eq!(shortened(&tool, &sources), tool);

    // A file that another extension has is left out by name.
    let other = extensions(&["src/unused.c"], &json!({}));
    append(tool.as_object_mut().unwrap(), "extension", other);
    let short = shortened(&tool, &sources);
    assert_eq!(
        short["extension"][0]["each"],
        json!(["src/*.c", "!src/unused.c"])
    );
    assert_eq!(
        meaning(&written(&short), &sources),
        meaning(&written(&tool), &sources)
    );
}

#[test]
fn a_preset_is_named_after_its_targets_or_its_content() {
    let flags = json!([
        "-Wall",
        "-Wextra",
        "-Wconversion",
        "-Wshadow",
        "-Wno-unused-parameter"
    ]);
    let gpu = ["x/a_cuda.c", "y/b_cuda.c", "z/c_cuda.c"];
    let others = ["x/d.c", "y/e.c", "z/f.c"];
    let all = [
        extensions(&gpu, &json!({"cflags": flags})),
        extensions(&others, &json!({"uses": ["zlib"], "ldflags": flags})),
    ];
    let short = shortened(&json!({"extension": all.concat()}), &[]);
    let presets = json!({"cuda": {"cflags": flags}, "zlib": {"uses": ["zlib"], "ldflags": flags}});
    assert_eq!(short["presets"], presets);
}

#[test]
fn a_condition_that_many_small_extensions_have_is_written_once() {
    let files = ["a/a.c", "b/b.c", "c/c.c", "d/d.c", "e/e.c"];
    let tool = json!({"extension": extensions(&files, &json!({"when": CONDITIONS[0]}))});
    let sources = files.map(str::to_owned);
    let short = written(&shortened(&tool, &sources));
    assert_eq!(short.matches(CONDITIONS[0]).count(), 1);
    assert_eq!(
        meaning(&short, &sources),
        meaning(&written(&tool), &sources)
    );
}

#[test]
fn one_long_target_does_not_give_the_others_headers() {
    let files = ["a/a.c", "b/b.c", "c/c.c", "d/d.c", "e/e.c"];
    let macros = json!({"A".repeat(60): true, "B".repeat(60): true});
    let all = [
        extensions(&files, &json!({})),
        extensions(&["f/long.c"], &json!({ "defines": macros })),
    ];
    let short = written(&shortened(&json!({"extension": all.concat()}), &[]));
    let row = r#"{ name = "demo.long", presets = ["long"], sources = ["f/long.c"] },"#;
    assert!(short.contains(row), "{short}");
}
