use super::*;

#[test]
fn a_table_that_could_not_find_the_right_library_is_refused() {
    for (keys, expected) in [
        ("name = 'x'", "does not say how to find `x`"),
        ("name = 'cudnn'\ncmake = 'X'", "finds `cudnn` itself"),
        ("name = 'demo._core'\ncmake = 'X'", "names two tables"),
        ("name = 'z'\ncmake = 'Z'", "set `version` here"),
        ("name = 'x'\nheader = '/usr/x.h'", "absolute path"),
        (
            "name = 'x'\ncmake = 'X'\nlibraries = ['x']",
            "only with `header`",
        ),
        (
            "name = 'x'\nheader = 'x.h'\ntargets = ['x']",
            "only with `cmake`",
        ),
        (
            "name = 'x'\nheader = 'x.h'\nversion = '>1'",
            "add `version-macros`",
        ),
        (
            "name = 'x'\ncmake = 'X'\nversion = '3.1'",
            "pyproject.toml:11",
        ),
        (
            "name = 'x'\ncmake = 'X'\nwhen = 'cuda'",
            "before the features",
        ),
    ] {
        let text = format!("uses = ['z >= 1']\n[[tool.xbuild.dependency]]\n{keys}");
        extension(&text).refused(&[expected]);
    }
}

#[test]
fn deps_spells_the_name_of_a_table_with_underscores() {
    let keys = "cflags = ['{{ deps.one_dnn.major }}']\n\
                [[tool.xbuild.dependency]]\nname = 'one-dnn'\ncmake = 'dnnl'";
    let sample = extension(keys).has("one-dnn", "3.1");
    assert_eq!(sample.build_target().flags.cflags, ["3"]);
}
