"""Stands between the project and the programs that it runs, to notice their answers and to change them."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

from . import flag_outputs
from .callers import Callers
from .flag_outputs import MPI_WRAPPER, PKG_CONFIG, FlagOutputs
from .gpu import GPU_PROGRAMS, Gpu
from .machine import Machine
from .reads import Reads
from .recorder import split_output
from .report import Report, Severity
from .request import Request

COMPILER = re.compile(r"(.*-)?(g?cc|[cg]\+\+|clang(\+\+)?)(-[\d.]+)?")
# What a trial's command or source says that only one processor's compiler accepts.
NEEDS_PROCESSOR = {
    "x86_64": re.compile(
        r"(?<!\S)-m(s?sse|avx|aes|pclmul|bmi|fma|f16c|popcnt|lzcnt|sha|adx|mmx|64\b|arch=(x86|core|haswell|skylake))"
        r"|<(\w*mmintrin|x86intrin|cpuid)\.h>|__builtin_cpu_supports"
    ),
    "aarch64": re.compile(r"-march=armv8|-mcpu=(neoverse|cortex-a|apple)|<arm_(neon|acle|sve)\.h>"),
}
SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx")
VERSION_NUMBER = re.compile(r"\d+(\.\d+)+")
# Programs that change nothing, so that xbuild need not run them.
HARMLESS = re.compile(r".*[-_]config|git|uname|which|ldconfig|ld|nproc|sysctl|getconf|echo|true|mkdir|rm")
# The `$0` of the shell that prints a recorded or invented answer.
REPLAY = "xbuild-replay"
# Takes a trial's output and its command. The project may go on to link, run or remove the output, so there is one.
PASSING_TRIAL = """output=$1; shift; "$@" || [ -z "$output" ] || { echo '#!/bin/sh' >"$output"; chmod +x "$output"; }"""


class Programs:
    def __init__(self, request: Request, callers: Callers, reads: Reads, machine: Machine, gpu: Gpu) -> None:
        self.request = request
        self.callers = callers
        self.reads = reads
        self.machine = machine
        self.gpu = gpu
        self.flag_outputs = FlagOutputs(request.scratch)
        self.outputs: list[tuple[list[str], str]] = []
        """The command and the output of each query that gave neither flags nor a path."""
        self.actions: dict[str, str] = {}
        """Each program that was run for its effect, with the first line that ran it."""
        self.replays = 0
        self.is_busy = False

    def disguise(self) -> None:
        popen: Any = subprocess.Popen
        real_init, real_system = popen.__init__, os.system
        programs = self

        def __init__(process: Any, args: Any, *more: Any, **options: Any) -> None:
            # Popen complains when it is collected, if `stand_in` raises before it is set up.
            process._child_created = False
            command = None if more else programs.stand_in(args, options)
            if command is None:
                real_init(process, args, *more, **options)
            else:
                real_init(process, command, **{**options, "shell": False, "executable": None})
                process.args = args

        def system(command: Any) -> int:
            replacement = self.stand_in(command, {"shell": True})
            return real_system(command if replacement is None else shlex.join(replacement))

        popen.__init__ = __init__
        os.system = system

    def stand_in(self, args: Any, options: dict[str, Any]) -> list[str] | None:
        """The command to run in place of the one that Popen was given, if any."""
        words, is_plain = words_of(args, is_shell=bool(options.get("shell")))
        line = None if self.is_busy or not words else self.callers.line_behind_libraries()
        if not line:
            return None
        name = os.path.basename(words[0])
        is_captured = options.get("stdout") == subprocess.PIPE and options.get("stdin") != subprocess.PIPE

        if name in GPU_PROGRAMS and self.gpu.is_disguised:
            self.gpu.notice_program(name, line)
            return [self.gpu.redirect(words[0], is_project=True), *words[1:]] if is_plain else None
        if name == "uname" and is_plain:
            output = self.machine.output_of_uname(words[1:]) if self.callers.frame() else None
            return None if output is None else self.replay(output.encode())
        if is_trial(name, words):
            self.reads.trials.append(line)
            return self.trial(words, options) if is_plain else None
        # What a library runs is its own business, unless it is a wrapper of pkg-config.
        if not self.callers.frame() and not PKG_CONFIG.fullmatch(name):
            return None
        if is_captured:
            return self.query(args, options, words if is_plain else ["sh", "-c", os.fsdecode(args)], line)
        if not HARMLESS.fullmatch(name) and not COMPILER.fullmatch(name):
            self.actions.setdefault(name, line)
        return None

    def trial(self, words: list[str], options: dict[str, Any]) -> list[str]:
        """The command for a trial. This machine's compiler cannot speak for another processor's."""
        words = self.flag_outputs.unmarked(words)
        sources = [Path(options.get("cwd") or ".", word) for word in words if word.endswith(SOURCE_SUFFIXES)]
        text = " ".join([*words, *(path.read_text("latin-1") for path in sources if path.is_file())])
        needed = [arch for arch, pattern in NEEDS_PROCESSOR.items() if pattern.search(text)]
        self.reads.arch |= len(needed) == 1
        is_foreign = len(needed) == 1 and self.machine.arch != self.machine.real_arch

        if self.request.doubt == "trials-fail" or (is_foreign and self.machine.arch not in needed):
            return self.replay(b"", status=1)
        if self.request.doubt == "trials-pass" or is_foreign:
            output = split_output(words)[0] or ""
            return ["sh", "-c", PASSING_TRIAL, REPLAY, "" if output.startswith("/dev/") else output, *words]
        return words

    def query(self, args: Any, options: dict[str, Any], words: list[str], line: str) -> list[str]:
        """Runs a program whose output the project reads, and returns a command that prints what it is to see."""
        kept = {key: options[key] for key in ("cwd", "env", "shell", "executable", "stdin") if key in options}
        errors = subprocess.STDOUT if options.get("stderr") == subprocess.STDOUT else subprocess.PIPE
        self.is_busy = True
        try:
            result = subprocess.run(args, stdout=subprocess.PIPE, stderr=errors, check=False, **kept)
        finally:
            self.is_busy = False
        output = os.fsdecode(result.stdout)
        if result.returncode == 0:
            output = self.disguised_output(words, output, line)
        elif re.search("config|pkgconf", os.path.basename(words[0])):
            self.reads.trials.append(line)
        status = 0 if self.request.doubt == "trials-pass" else result.returncode
        return self.replay(os.fsencode(output), result.stderr or b"", status)

    def disguised_output(self, words: list[str], output: str, line: str) -> str:
        if os.path.basename(words[0]) == "git":
            raised = self.request.raised_version
            self.outputs.append((words, output.strip()))
            names_tags = "describe" in words or "tag" in words
            return VERSION_NUMBER.sub(raised["new"], output) if raised and names_tags else output
        if flag_outputs.is_path(output) or flag_outputs.kinds_printed(words, output):
            self.reads.flag_outputs.append(output.strip())
            self.reads.flag_queries.append(line)
            return self.flag_outputs.marked_output(words, output) if self.request.marks_outputs else output

        self.outputs.append((words, output.strip()))
        self.reads.other_queries.append(line)
        if self.request.doubt != "other-output":
            return output
        return VERSION_NUMBER.sub("0.0.1", output) if VERSION_NUMBER.search(output) else ""

    def replay(self, output: bytes, errors: bytes = b"", status: int = 0) -> list[str]:
        self.replays += 1
        files = [self.request.scratch / f"replay{self.replays}.{stream}" for stream in ("out", "err")]
        files[0].write_bytes(output)
        files[1].write_bytes(errors)
        script = f'command -p cat "$1"; command -p cat "$2" >&2; exit {status & 0xFF}'
        return ["/bin/sh", "-c", script, REPLAY, *map(str, files)]

    def replace_outputs(self, report: Report) -> None:
        """Writes an expression wherever the output of a program has ended up, and notes what remains."""
        if self.request.marks_outputs:
            self.flag_outputs.replace_markers(report)
        for words, output in self.outputs:
            # The run with a raised version follows the version itself.
            if len(output) > 1 and output.lstrip("v") != report.project.get("version"):
                follow_output(flag_outputs.Query(words, output), report)
        for name, line in self.actions.items():
            if name not in report.converted_programs:
                report.note(Severity.CHECK, f"{line} runs {name}, and xbuild will not; a `command` table can")


def follow_output(query: flag_outputs.Query, report: Report) -> None:
    """Replaces the macros whose whole value is the output of `query`."""
    is_git = os.path.basename(query.words[0]) == "git"
    if is_git and re.fullmatch(r"[0-9a-f]{7,40}", query.output):
        expression = "project.git_hash" if len(query.output) == 40 else f"project.git_hash[:{len(query.output)}]"
        report.tool = flag_outputs.replace_text(report.tool, query.output, f"{{{{ {expression} }}}}")
    elif is_git:
        if any(str(value).strip('"') == query.output for defines in all_defines(report) for value in defines.values()):
            command = shlex.join(query.words)
            report.note(Severity.STALE, f"the output of `{command}` is now fixed at {query.output} in a macro")
    else:
        call = query.call(report)
        spellings = {query.output: f"{{{{ {call} }}}}", f'"{query.output}"': f"{{{{ {call} | quote }}}}"}
        for defines in all_defines(report):
            defines.update({name: spellings[value] for name, value in defines.items() if value in spellings})


def all_defines(report: Report) -> list[dict[str, Any]]:
    kinds = (*flag_outputs.TABLES_WITH_FLAGS, "header")
    return [table.get("defines", {}) for kind in kinds for table in report.tool.get(kind, [])]


def is_trial(name: str, words: list[str]) -> bool:
    """Whether the command is run to see if it succeeds."""
    if PKG_CONFIG.fullmatch(name):
        return any(word.startswith(("--exists", "--atleast", "--exact", "--max")) for word in words)
    is_compiler = COMPILER.fullmatch(name) or MPI_WRAPPER.fullmatch(name) or name in ("ccache", "sccache")
    return bool(is_compiler) and any(word.endswith((*SOURCE_SUFFIXES, ".o")) or word in ("-", "-c") for word in words)


def words_of(args: Any, *, is_shell: bool) -> tuple[list[str], bool]:
    """The words of a command that Popen takes, and whether they say all: a shell may also pipe and expand."""
    if not isinstance(args, (str, bytes, os.PathLike)):
        words = [os.fsdecode(word) for word in args] if isinstance(args, (list, tuple)) else []
        return ([] if is_shell else words), True
    text = os.fsdecode(args)
    if not is_shell:
        return [text], True
    text = re.sub(r"\s2>\s*(/dev/null|&1)", "", text)
    unquoted = re.sub(r"'[^']*'|\"[^\"$`]*\"", "", text)
    is_plain = not re.search(r"[|&;<>$`*?()~'\"\\\n]|^\s*\w+=", unquoted)
    return (shlex.split(text), True) if is_plain else (text.split(), False)
