"""`xbuild cache`."""

import signal
from concurrent.futures import ThreadPoolExecutor

from support import calc
from support.projects import DEMO_FILES, DEMO_MANIFEST, write_files


def fill(cache):
    write_files(cache, {"store/v1/blobs/a/abc": b"x" * 3000, "tools/cuda/bin/nvcc": b"x" * 500})


def test_the_directory_follows_the_environment(xbuild, tmp_path):
    assert xbuild("cache", "dir").lines == [str(xbuild.cache)]
    by_xdg = xbuild("cache", "dir", "--json", env={"XBUILD_CACHE_DIR": None, "XDG_CACHE_HOME": tmp_path})
    assert by_xdg.json == {"dir": str(tmp_path / "xbuild")}


def test_size_counts_results_and_tools(xbuild):
    assert xbuild("cache", "size").lines == ["0 B"]
    fill(xbuild.cache)
    sizes = xbuild("cache", "size", "--json", env={"XBUILD_CACHE_SIZE": "1M"}).json
    assert sizes == {"bytes": 3500, "results": 3000, "tools": 500, "limit": 1 << 20}


def test_clean_empties_the_cache_and_can_keep_tools(xbuild):
    assert xbuild("cache", "clean", "--json").json == {"removed": 0}
    fill(xbuild.cache)
    assert xbuild("cache", "clean", "--keep-tools", "--json").json == {"removed": 3000}
    assert xbuild("cache", "clean", "--json").json == {"removed": 500}
    assert xbuild("cache", "size").lines == ["0 B"]


def test_clean_spares_the_users_files_in_a_shared_directory(xbuild):
    own = {"notes.txt": "mine", "tools/deploy.sh": "mine", "store/harness.py": "mine"}
    write_files(xbuild.cache, own | {"store/v1/blobs/a/abc": "cached"})
    assert "kept" in xbuild("cache", "clean").stderr
    assert {str(path.relative_to(xbuild.cache)) for path in xbuild.cache.rglob("*") if path.is_file()} == set(own)


def test_clean_works_while_builds_write(xbuild, tmp_path):
    project = calc.create(tmp_path / "calc", {f"native/more{n}.c": f"int more{n};" for n in range(40)})
    with ThreadPoolExecutor() as pool:
        build = pool.submit(xbuild, "wheel", project)
        while not build.done():
            xbuild("cache", "clean")
    assert "warning" not in build.result().stderr


def test_the_limit_holds_for_builds_that_never_finish(xbuild, tmp_path):
    ends_the_build = """
        [[tool.xbuild.command]]
        run = ["sh", "-c", 'head -c 40000 /dev/urandom > "$0"', "{{ dirs.build }}/noise", "{{ env.ROUND }}"]
        outputs = ["{{ dirs.build }}/noise"]
        [[tool.xbuild.command]]
        run = ["sh", "-c", "kill -TERM $PPID; sleep 60", "{{ dirs.build }}/noise"]
        outputs = ["{{ dirs.build }}/never"]
    """
    project = write_files(tmp_path / "demo", DEMO_FILES | {"pyproject.toml": DEMO_MANIFEST + ends_the_build})
    for number in range(6):
        xbuild("build", project, env={"XBUILD_CACHE_SIZE": "100K", "ROUND": number}, status=-signal.SIGTERM)
    assert 40000 < xbuild("cache", "size", "--json").json["results"] <= 101 * 1024
