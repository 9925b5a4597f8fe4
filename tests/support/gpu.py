"""The one reason for which a test may be skipped."""

import ctypes

import pytest


def has_gpu():
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return driver.cuInit(0) == 0 and driver.cuDeviceGetCount(ctypes.byref(count)) == 0 and count.value > 0


def require_gpu():
    if not has_gpu():
        pytest.skip("no NVIDIA GPU, so the kernel's answer is not checked")
