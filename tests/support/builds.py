"""Questions about what a build did."""

import shutil

from . import projects

# For large sources, where optimising takes several times as long and proves nothing more.
UNOPTIMISED = {"CFLAGS": "-O0", "CXXFLAGS": "-O0"}


def steps_run(xbuild, project, *args, **options):
    """Builds, and returns the labels of the steps whose command ran."""
    report = xbuild("build", project, "--json", *args, **options).json
    return sorted(step["label"] for step in report["steps"] if step["outcome"] == "ran")


def rebuilt_wheel(xbuild, project, *args, **options):
    """Builds a wheel, and checks that the cache alone gives the same one to an empty build directory."""
    incremental = xbuild.wheel(project, *args, **options).read_bytes()
    kept = (project / "build").rename(project.with_name("kept build"))
    wheel = xbuild.wheel(project, *args, **options)
    assert wheel.read_bytes() == incremental
    shutil.rmtree(project / "build")
    kept.rename(project / "build")
    return wheel


def checked_wheel(xbuild, project, *args, **options):
    """Builds a wheel, and checks that the sources are left alone and that a second build runs nothing."""
    sources = projects.snapshot(project)
    wheel = xbuild.wheel(project, *args, **options)
    assert steps_run(xbuild, project, *args, **options) == []
    assert projects.snapshot(project) == sources
    return wheel
