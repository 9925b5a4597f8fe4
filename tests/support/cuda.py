"""A small kernel, and questions about the toolkit and the nvcc command that xbuild chose."""

KERNEL = """
    __global__ void fill(int *out) { *out = 1; }
    extern "C" int launch(void) { fill<<<1, 1>>>(nullptr); return cudaGetLastError(); }
"""


def nvcc_line(xbuild, project, *args, **options):
    """The command that would compile k.cu."""
    (line,) = (
        line
        for line in xbuild("build", project, "--dry-run", *args, **options).lines
        if "k.cu " in f"{line} " and "bin/nvcc" in line
    )
    return line


def detected_toolkit(xbuild, *args, **options):
    (found,) = xbuild("detect", "--json", *args, **options).json["cuda"]
    return found


# Kernels of every kind that the host's half has to register or name.
EVERY_KIND = """
    #include <cstdio>
    #include <vector>
    __constant__ float scale[4];
    __managed__ int launches;
    static __device__ int counter;
    namespace {
    __global__ void hidden(float *x) { x[threadIdx.x] *= scale[0] + 2; atomicAdd(&counter, 1); }
    }
    template <class F> __global__ void apply(float *x, F f) { x[0] = f(sinf(x[0])); printf("%f", x[0]); }
    extern "C" int launch(float *x) {
        std::vector<int> blocks(3, 1);
        hidden<<<blocks[launches], 1>>>(x);
        apply<<<1, 1>>>(x, [=] __device__(float y) { return y + 1; });
        return cudaGetLastError();
    }
"""
WITH_CUB = """
    #include <cub/block/block_reduce.cuh>
    #include <cub/device/device_reduce.cuh>
    __global__ void total(int *x) {
        __shared__ cub::BlockReduce<int, 64>::TempStorage storage;
        *x = cub::BlockReduce<int, 64>(storage).Sum(x[threadIdx.x]);
    }
    extern "C" int sum(int *x, size_t bytes) { return cub::DeviceReduce::Sum(x + 8, bytes, x, x + 4, 4); }
"""


def phases(record, outcome):
    """The phases with that outcome, of a step in `--json` or a line of XBUILD_CC_LOG. Preprocessing always runs."""
    names = [phase["label"] for phase in record["phases"] if phase["outcome"] == outcome]
    return {name for name in names if not name.startswith("preprocess")}
