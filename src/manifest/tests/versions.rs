use super::*;

fn dynamic(keys: &str) -> Sample {
    whole(&format!(
        "[project]\nname = 'demo'\ndynamic = ['version']\n[tool.xbuild.version]\n{keys}"
    ))
}

fn tagged(sample: Sample, tag: &str, distance: u64, is_dirty: bool) -> Sample {
    Sample {
        git: Some(GitDescription {
            tag: tag.to_owned(),
            distance,
            is_dirty,
        }),
        ..sample
    }
}

#[track_caller]
fn version(sample: &Sample) -> String {
    sample.settings().metadata.version.to_string()
}

#[test]
fn the_first_source_that_answers_wins() {
    let sample = dynamic("env = 'V'\nfile = 'v.txt'\ngit = true\ndefault = '0'");
    assert_eq!(version(&sample), "0");
    let sample = tagged(sample, "v1.0", 0, false);
    assert_eq!(version(&sample), "1.0");
    let sample = sample.file("v.txt", "2.0");
    assert_eq!(version(&sample), "2.0");
    assert_eq!(version(&sample.var("V", "v3.0-RC1")), "3.0rc1");
    dynamic("env = 'V'\ngit = true").refused(&[
        "V is not set; this is not a git checkout",
        "git fetch --tags",
    ]);
    dynamic("env = 'V'")
        .var("V", "latest")
        .refused(&["cannot use V", "`latest`"]);
    dynamic("file = 'v.txt'").refused(&["`v.txt` does not exist"]);
}

#[test]
fn a_version_is_static_or_has_a_source() {
    sample("dynamic = ['version']").refused(&["also listed in `dynamic`"]);
    sample("[tool.xbuild.version]\ngit = true").refused(&["never read"]);
    dynamic("").refused(&["nothing gives it"]);
    whole("[project]\nname = 'demo'").refused(&["no `version`"]);
    whole("[project]\nname = 'demo'\nversion = 'one'").refused(&["not a valid version", ":3:11"]);
}

#[test]
fn version_files_may_have_comments_or_be_searched() {
    assert_eq!(
        version(&dynamic("file = 'v'").file("v", "# Версия\n\n  1.4  # next: 1.5\n9")),
        "1.4"
    );
    let searched = |pattern: &str| {
        dynamic(&format!("file = 'v'\npattern = '{pattern}'")).file("v", "x\nv = \"2.1\"\n")
    };
    assert_eq!(version(&searched("^v = \"(.+)\"$")), "2.1");
    searched("v = .+").refused(&["no group"]);
    searched("w = (.+)").refused(&["matches nothing in v"]);
    searched("(").refused(&["invalid regular expression"]);
    let formatted = |keys: &str| {
        let pattern = r"pattern = 'A (\d+)\s+B (?P<b>\d+)(rc\d)?'";
        dynamic(&format!("file = 'v'\n{pattern}\n{keys}")).file("v", "A 3\nB 14")
    };
    assert_eq!(version(&formatted("format = '{1}.{b}{3}'")), "3.14");
    let without_dev = formatted("format = '{2}.dev0'\nremove = '.dev0$'");
    assert_eq!(version(&without_dev), "14");
    formatted("format = '{4}'").refused(&["no group `4`"]);
    dynamic("file = 'v'\nformat = '{1}'").refused(&["add `pattern`"]);
    dynamic("file = 'v'")
        .file("v", "__version__ = '1'")
        .refused(&["`pattern`"]);
    dynamic("file = 'v'")
        .file("v", "# none\n")
        .refused(&["holds no version"]);
}

#[test]
fn commits_after_a_tag_lead_to_the_next_version() {
    for (tag, distance, is_dirty, expected) in [
        ("demo-1.2", 0, false, "1.2"),
        ("v1.2", 3, false, "1.2.1.dev3+gabc123def"),
        ("release/v1.2.3", 0, true, "1.2.4.dev0+gabc123def.dirty"),
        ("v2.0-rc1", 1, false, "2.0rc2.dev1+gabc123def"),
        ("v2.0.post1", 1, false, "2.0.post2.dev1+gabc123def"),
        ("v2.0.dev0", 5, false, "2.0.dev5+gabc123def"),
    ] {
        assert_eq!(
            version(&tagged(dynamic("git = true"), tag, distance, is_dirty)),
            expected
        );
    }
    tagged(dynamic("git = true"), "1st", 0, false).refused(&["only others, such as 1st"]);
}

#[test]
fn an_sdist_remembers_its_version_and_commit_even_inside_another_repository() {
    let sample = || {
        dynamic("git = true\n[[tool.xbuild.template]]\ninput = 't'\npath = 'p'")
            .file("t", "{{ project.git_hash }}")
    };
    let sdist = tagged(sample(), "v1.0", 2, false).sdist();
    let (name, text) = &sdist.remembered[0];
    let unpacked = sample()
        .file("PKG-INFO", &sdist.metadata.render_for_sdist())
        .file(name, text);
    let unpacked = tagged(unpacked, "v9", 0, false);
    assert_eq!(version(&unpacked), "1.0.1.dev2+gabc123def");
    assert_eq!(unpacked.settings().generated[0].text, "abc123def4567");
    assert!(unpacked.asked.borrow().is_empty());
    sample()
        .file("PKG-INFO", "Name: other\nVersion: 5\n")
        .refused(&["no source gives the version"]);
    let overridden = dynamic("env = 'V'\nfile = 'v'")
        .file("v", "1")
        .file("PKG-INFO", "Name: Demo\nVersion: 5\n");
    assert_eq!(version(&overridden), "5");
}

#[test]
fn git_is_not_asked_unless_the_manifest_needs_it() {
    let sample = extension("cflags = ['{{ project.version }}']");
    assert_eq!(
        (
            sample.build_target().flags.cflags,
            sample.sdist().remembered
        ),
        (vec!["1.2".to_owned()], vec![])
    );
    assert!(sample.asked.borrow().is_empty());
}

#[test]
fn only_cuda_builds_get_a_label_unless_one_is_asked_for() {
    let with = |sample: Sample, label| Sample {
        version_flags: VersionFlags {
            label,
            ..VersionFlags::default()
        },
        ..sample
    };
    let custom = || {
        sample("[tool.xbuild.version]\nlocal = 'CUDA{{ deps.cuda.major }}_{{ deps.cuda.minor }}'")
    };
    assert_eq!(version(&sample("").on("cuda")), "1.2+cu130");
    assert_eq!(version(&custom()), "1.2");
    assert_eq!(version(&custom().on("cuda")), "1.2+cuda13.0");
    assert_eq!(
        version(&with(custom().on("cuda"), LabelChoice::None)),
        "1.2"
    );
    assert_eq!(
        version(&with(custom(), LabelChoice::Given("CPU".into()))),
        "1.2+cpu"
    );
    assert_eq!(
        version(&dynamic("env = 'V'").var("V", "1+abc").on("cuda")),
        "1+abc.cu130"
    );
    assert_eq!(
        sample("")
            .files(&["k.cu"])
            .on("cuda")
            .sdist()
            .metadata
            .version
            .to_string(),
        "1.2"
    );
    with(custom(), LabelChoice::Given("a b".into())).refused(&["--local-version"]);
    sample("[tool.xbuild.version]\nlocal = '{{ project.version }}'")
        .on("cuda")
        .refused(&["public_version"]);
}

#[test]
fn the_versions_parts_can_be_read() {
    let list = "cflags = ['{{ project.version }} {{ project.public_version }} {{ project.minor }}.{{ project.patch }}']";
    assert_eq!(
        extension(list).on("cuda").build_target().flags.cflags,
        ["1.2+cu130 1.2 2.0"]
    );
}

#[test]
fn the_build_number_is_optional_and_checked() {
    let sample = || sample("[tool.xbuild.version]\nbuild-number = \"{{ env.N | default('') }}\"");
    assert_eq!(sample().settings().build_number, None);
    assert_eq!(sample().var("N", "7").settings().build_number.unwrap(), "7");
    let version_flags = VersionFlags {
        build_number: Some("8".into()),
        ..Default::default()
    };
    assert_eq!(
        Sample {
            version_flags,
            ..sample().var("N", "7")
        }
        .settings()
        .build_number
        .unwrap(),
        "8"
    );
    sample()
        .var("N", "a-1")
        .refused(&["not a valid build number", ":5:"]);
}
