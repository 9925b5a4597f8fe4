"""The report of `xbuild detect`."""


def test_the_table_says_what_was_found_and_why(xbuild, build_python):
    report = xbuild("detect").stdout
    assert f"{build_python}3 (python3 on PATH)" in report
    assert all(f"\n{name} " in report for name in ("c++", "swig", "protoc", "cython", "cmake", "numpy", "mpi"))
    assert "Missing: a CUDA toolkit" in report and "--fetch" in report
