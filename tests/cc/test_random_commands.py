"""Through random edits and commands in several checkouts, `xbuild cc` has the effects of the plain command."""

import random

import pytest

from support.projects import write_files

DIRS = ["src", "src/sub", "include", "include/sub", "build", "../outside"]
NAMES = ["a.h", "b.h", "sub/a.h", "../include/b.h"]
FLAGS = ["-g", "-Wall", "-ffile-prefix-map={}=top", "-fmacro-prefix-map={}/include=include", "-include b.h"]


def random_text(rng, depth):
    """Code that shows in the object which file it is. Only the source and `a.h` include others, so nothing loops."""
    number = rng.randrange(10**6)
    names = rng.sample([NAMES, ["b.h", "../include/b.h"], []][depth], k=[2, 1, 0][depth])
    lines = [f"#pragma once\n#ifndef G{number}" if depth and rng.random() < 0.5 else f"#ifndef G{number}"]
    lines.append(f"#define G{number}")
    for name in names:
        spelled = rng.choice([f'"{name}"', f"<{name}>"])
        lines += [f"#if __has_include({spelled})", f"#include {spelled}", "#endif"]
    code = ["int v{} = 1;"] * 3 + ["int v{} = sizeof __FILE__;", "static int v{};"]
    return "\n".join([*lines, rng.choice(code).format(number), "#endif\n"])


def random_header(rng):
    name = rng.choice(["a.h", "b.h"])
    return {f"{rng.choice(DIRS)}/{name}": random_text(rng, 1 if name == "a.h" else 2)}


def random_command(rng):
    """Its words have `{}` for the checkout, and it runs in `build`."""

    def path(name):
        return rng.choice(["{}/", "{}/", "{}/build/../", "../"]) + name

    words = [rng.choice(["gcc", "clang"]), rng.choice(["-MD", "-MMD -MP"]), "-c", path("src/main.c"), "-I{}/include"]
    words += [f"{rng.choice(['-I', '-I', '-isystem', '-iquote'])} {path(name)}" for name in rng.sample(DIRS, k=2)]
    return " ".join(words + [flag for flag in FLAGS if rng.random() < 0.25])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.heavy) for seed in range(1, 30))])
def test_hits_and_misses_equal_the_plain_command(cc, tmp_path, seed):
    rng = random.Random(seed)
    checkouts = [tmp_path / name / "project" for name in ["1", "second", "third one"]]
    files = {"src/main.c": random_text(rng, 0), "include/b.h": "", "build/.keep": ""}
    for _ in range(5):
        files |= random_header(rng)
    for checkout in checkouts:
        write_files(checkout, files)

    commands, outcomes = [random_command(rng) for _ in range(4)], []
    for _ in range(60):
        checkout = rng.choice(checkouts)
        if rng.random() < 0.2:
            header = random_header(rng)
            for edited in rng.choice([[checkout], checkouts]):
                write_files(edited, header)
        outcomes.append(cc.checked(rng.choice(commands).replace("{}", f"'{checkout}'"), checkout / "build"))
    assert set(outcomes) == {"ran", "cached"}
