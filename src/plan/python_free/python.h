/* xbuild gives this to the sources of `python-free` in place of Python's own. */
#error "this source is in `python-free` of [tool.xbuild.torch], so it cannot include Python.h or pybind11"
