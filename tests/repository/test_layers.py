"""The rules of docs/architecture.md that a machine can check."""

import re

from support import REPO

ORDER = re.findall(r"^\| `(\w+)` \|", (REPO / "docs/architecture.md").read_text(), re.MULTILINE)


def sources():
    for path in sorted(REPO.glob("src/*/**/*.rs")):
        if path.stem != "tests" and path.parent.name != "tests":
            yield path.relative_to(REPO / "src"), path.read_text().partition("#[cfg(test)]\nmod tests {")[0]


def test_imports_go_one_way():
    assert {path.parts[0] for path, _ in sources()} == set(ORDER)
    upward = [
        f"{path} uses {used}"
        for path, text in sources()
        for used in re.findall(r"crate::(\w+)", text)
        if ORDER.index(used) < ORDER.index(path.parts[0])
    ]
    assert upward == []


def test_only_ui_prints_and_only_sys_reads_the_environment():
    assert [path for path, text in sources() if re.search(r"\be?print(ln)?!", text) and path.parts[0] != "ui"] == []
    assert [path for path, text in sources() if "std::env::var" in text and path.parts[0] != "sys"] == []


def test_exec_knows_no_language():
    """A step declares how it is run. Its `Kind` is only passed on to reports."""
    imports = r"crate::(?:manifest|detect)\b|\bcmake_job\b"
    branches = r"\bKind::|\.kind\s*[!=]=|match\s+[\w.]+\.kind\s*\{"
    in_exec = [(path, text) for path, text in sources() if path.parts[0] == "exec"]
    assert in_exec
    assert [f"{path}: {found}" for path, text in in_exec for found in re.findall(f"{imports}|{branches}", text)] == []


def test_the_plan_asks_languages_and_does_not_tell_them_apart():
    branches = r"[!=]=\s*(?:Some\()?SourceKind::\w+|SourceKind::\w+\)?\s*(?:=>|\|)|matches!\(.*SourceKind::"
    shared = [(path, text) for path, text in sources() if path.parts[0] == "plan" and path.parts[1] != "languages"]
    assert shared
    assert [f"{path}: {found}" for path, text in shared for found in re.findall(branches, text)] == []
