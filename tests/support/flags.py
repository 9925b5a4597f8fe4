"""The flags of xbuild's commands, and of another build system's for the same sources."""

import shlex
from pathlib import Path

from .toolchains import script


def planned_commands(xbuild, project, *args, **options):
    return [shlex.split(line) for line in xbuild("build", project, "--dry-run", *args, **options).lines]


def compiling(commands, name):
    """The command that compiles the source with this file name."""
    (command,) = (words for words in commands if "-c" in words and name in [Path(word).name for word in words])
    return command


def linking(commands):
    """The command that links the one shared object."""
    (command,) = (words for words in commands if "-shared" in words)
    return command


class Recorder:
    """Stands in for compilers. A command with an output is noted and leaves an empty file; any other is run."""

    def __init__(self, directory):
        self.directory = directory
        self.log = directory / "commands"

    def in_place_of(self, program):
        text = f"""
            for word; do [ "$previous" = -o ] && output=$word; previous=$word; done
            [ -z "$output" ] && exec {shlex.quote(str(program))} "$@"
            echo "$(printf '%s\\t' "$0" "$@")" >> {shlex.quote(str(self.log))}
            : > "$output"
        """
        return script(self.directory / Path(program).name, text)

    def commands(self):
        return [line.rstrip("\t").split("\t") for line in self.log.read_text().splitlines()]
