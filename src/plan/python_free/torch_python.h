// xbuild gives this to the sources of `python-free` in place of torch's own. It has what that header
// brings besides Python and pybind11.
#ifndef XBUILD_PYTHON_FREE_TORCH_PYTHON_H
#define XBUILD_PYTHON_FREE_TORCH_PYTHON_H

// Python.h includes these. Code may compile without them and mean something else: only with <math.h>
// or <stdlib.h> does a plain `abs` take a double.
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

// Those of pybind11's that torch does not include itself.
#include <cxxabi.h>
#include <forward_list>
#include <valarray>
#if __has_include(<version>)
#include <version>
#endif

// The parts of torch's C++ API, which differ from release to release.
#if __has_include(<ATen/detail/FunctionTraits.h>)
#include <ATen/detail/FunctionTraits.h>
#endif
#if __has_include(<torch/csrc/jit/frontend/tracer.h>)
#include <torch/csrc/jit/frontend/tracer.h>
#endif
#if __has_include(<torch/csrc/jit/runtime/jit_exception.h>)
#include <torch/csrc/jit/runtime/jit_exception.h>
#endif
#if __has_include(<torch/csrc/utils/cpp_stacktraces.h>)
#include <torch/csrc/utils/cpp_stacktraces.h>
#endif
#if __has_include(<torch/detail/static.h>)
#include <torch/detail/static.h>
#endif
#if __has_include(<torch/nn/module.h>)
#include <torch/nn/module.h>
#endif
#if __has_include(<torch/ordered_dict.h>)
#include <torch/ordered_dict.h>
#endif
#if __has_include(<torch/types.h>)
#include <torch/types.h>
#endif

// A source can still reach some Python by a path such as <python3.12/Python.h>.
#ifdef Py_PYTHON_H
#error "this source is in `python-free` of [tool.xbuild.torch], so it cannot include Python.h"
#endif

// In an `#if`, these would count as 0 and choose a branch without a word.
#pragma GCC poison PY_VERSION_HEX PY_MAJOR_VERSION PY_MINOR_VERSION PY_MICRO_VERSION PY_VERSION
#pragma GCC poison PY_RELEASE_LEVEL PY_RELEASE_SERIAL PYTHON_API_VERSION PYTHON_ABI_VERSION
#pragma GCC poison Py_PYTHON_H Py_GIL_DISABLED Py_DEBUG Py_REF_DEBUG Py_TRACE_REFS
#pragma GCC poison PYBIND11_VERSION_MAJOR PYBIND11_VERSION_MINOR PYBIND11_VERSION_PATCH PYBIND11_VERSION_HEX
#pragma GCC poison Py_PYCONFIG_H Py_ENABLE_SHARED Py_UNICODE_SIZE PYLONG_BITS_IN_DIGIT PY_LONG_LONG
#pragma GCC poison Py_BEGIN_ALLOW_THREADS Py_END_ALLOW_THREADS Py_BLOCK_THREADS Py_UNBLOCK_THREADS
#pragma GCC poison PY_LITTLE_ENDIAN PY_BIG_ENDIAN PY_SSIZE_T_MAX PY_SSIZE_T_MIN
// This one would fail anyway, but only after minutes of compiling.
#pragma GCC poison PYBIND11_MODULE

#endif
