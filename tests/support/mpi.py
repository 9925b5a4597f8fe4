"""Runs Python code as an MPI job on this machine."""

import textwrap

from .commands import run


def on_two_ranks(python, code):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n", "2"]
    return run(*mpirun, python, "-P", "-c", textwrap.dedent(code), timeout=300).stdout.strip()
