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
