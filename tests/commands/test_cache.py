"""`xbuild cache`."""

from support.projects import write_files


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
