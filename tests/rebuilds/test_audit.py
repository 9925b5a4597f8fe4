"""The observer as an oracle: a step that is not observed reads nothing that its evidence lacks."""

import re

import pytest

from support import calc, frameworks, projects
from support.builds import UNOPTIMISED

# What a tool reads of itself and of the system in order to start. The key has its version and its main programs.
OF_THE_TOOLS = re.compile(
    r"""
    \.so(\.\d+)*$ | ^/etc/ld\.so\. | /gconv/ | /locale/ | /zoneinfo/ | ^/etc/(localtime|locale\.alias)$
    | /bin/(da|ba)?sh$ | ^/etc/debian_version$ | /(os|lsb)-release$ | /crtbegin\.o$
    | /lib/python3\.\d+/.*\.(py|pth)$ | /pyvenv\.cfg$ | /run_cython\.py$
    | /bin/(python3[.\d]*|uname)$ | /ssl/openssl[-\w]*\.cnf$
    """,
    re.VERBOSE,
)
WITH_FRAMEWORK = {"torchop": frameworks.torch, "tfop": frameworks.tensorflow}
QUICK = ["layered", "minitensor", "ranksum", "saxpy", "tracekit"]
FIXTURES = [
    pytest.param(name, marks=[] if name in QUICK else [pytest.mark.heavy])
    for name in sorted(path.parent.name for path in projects.FIXTURES.glob("*/pyproject.toml"))
]

FILES = {
    "more/forced.h": "#define FORCED 1\n",
    "more/left.h": "#define LEFT 1\n",
    "outer.rsp": "@inner.rsp",
    "inner.rsp": "-DINNER",
    "empty.specs": "",
    "list.txt": "fun:nothing\n",
    "empty.cfg": "",
    "profile.txt": "left:1:1\n 1: 1\n",
    "native/embed.c": '__asm__(".incbin \\"list.txt\\"");',
}
# Each compiler's flags that name a file or a directory, and whether its report is enough with them.
FLAGS = [
    ("gcc", "-include more/forced.h -imacros more/forced.h", True),
    ("gcc", "-iquote more -isystem more -idirafter more -MMD", True),
    ("gcc", "-flto -fsanitize=undefined -fopenmp -g", True),
    ("gcc", "@outer.rsp", False),
    ("gcc", "-specs=empty.specs", False),
    ("gcc", "-Wp,-include,more/forced.h", False),
    ("gcc", "-Wa,-Imore", False),
    ("gcc", "-Bmore", False),
    ("gcc", "-fprofile-use=more", False),
    ("clang", "-include more/forced.h -isystem more -MMD -flto", True),
    ("clang", "-fsanitize=address", True),
    ("clang", "-fsanitize=undefined -fsanitize-ignorelist=list.txt", False),
    ("clang", "--config ./empty.cfg", False),
    ("clang", "-fprofile-sample-use=profile.txt", False),
    ("clang", "-Xclang -include -Xclang more/forced.h", False),
]


def audit(xbuild, project, *args, env):
    """Builds, and returns the steps that were audited and the result. The other steps were observed."""
    result = xbuild("build", project, "--json", *args, env=env | {"XBUILD_OBSERVE": "audit"})
    unaccounted = set(re.findall(r"^unaccounted: (.*)", result.stderr, re.MULTILINE))
    unexpected = sorted(path for path in unaccounted if not OF_THE_TOOLS.search(path))
    assert not unexpected, "\n".join(unexpected)
    return re.findall(r"^audited: (.*)", result.stderr, re.MULTILINE), result


@pytest.mark.parametrize("name", FIXTURES)
def test_a_fixtures_steps_read_only_their_evidence(xbuild, copy_fixture, cuda13, name):
    flags = [f"--cuda={cuda13}", "--cuda-archs=9.0"] if name in ["saxpy", "minitensor"] else ["--cpu"]
    if name in WITH_FRAMEWORK:
        flags += ["--python", WITH_FRAMEWORK[name]()]
    audited, result = audit(xbuild, copy_fixture(name), *flags, env=UNOPTIMISED)
    assert set(calc.labels(result)) <= set(audited)


@pytest.mark.parametrize(("compiler", "flags", "is_reported"), FLAGS)
def test_a_flag_that_names_files_is_reported_in_full_or_observed(xbuild, tmp_path, compiler, flags, is_reported):
    library = '[[tool.xbuild.library]]\nname = "a"\nkind = "static"\ndest = "demo"\nsources = ["native/*.c"]\n'
    files = {"pyproject.toml": projects.DEMO_MANIFEST + library + 'include-dirs = ["more"]'}
    files["native/left.c"] = "#include <stddef.h>\n" + calc.FILES["native/left.c"]
    project = projects.write_files(tmp_path / "demo", projects.DEMO_FILES | FILES | files)
    audited, _ = audit(xbuild, project, env={"CC": compiler, "CFLAGS": flags})
    assert ("native/left.c" in audited) == is_reported
