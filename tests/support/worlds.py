"""Random sequences of changes to a project, after each of which its incremental wheel must equal a clean one."""

import os
import random
import shutil
import time

from . import wheels
from .projects import write_files

# The name under which a test reports how many changes it ran.
CHANGES_RUN = "random changes"


class World:
    """A project and its surroundings. Each `change_` method is one kind of change.

    `tree` is the checkout, and `project` the directory of the manifest. In a monorepo all native files are above that,
    and the manifest's paths begin with `up`.
    """

    def __init__(self, root, seed, is_monorepo):
        self.root, self.random = root, random.Random(seed)
        self.tree = root / "checkout"
        self.subdirectory, self.up = ("python", "../") if is_monorepo else (".", "")
        self.env, self.flags, self.history = {}, [], []

    @property
    def project(self):
        return self.tree / self.subdirectory

    def number(self):
        return self.random.randrange(100, 104)

    def pick(self, *patterns):
        return self.random.choice([path for pattern in patterns for path in sorted(self.tree.glob(pattern))] or [None])

    def write(self, path, text):
        """Writes a file. Its time is now, what it was, long ago or in the future."""
        path = self.tree / path
        before = path.stat().st_mtime_ns if path.exists() else None
        self.history.append((path.relative_to(self.tree), path.read_bytes() if before else None))
        write_files(self.tree, {path: text})
        if stamp := self.random.choice([None, None, before, 10**18, time.time_ns() + 10**13]):
            os.utime(path, ns=(stamp, stamp))

    def delete(self, *patterns):
        if path := self.pick(*patterns):
            self.history.append((path.relative_to(self.tree), path.read_bytes()))
            path.unlink()

    def toggle_executable(self, *patterns):
        if path := self.pick(*patterns):
            path.chmod(path.stat().st_mode ^ 0o111)

    def change_revert(self):
        path, content = self.history.pop() if self.history else (None, None)
        if content is not None:
            write_files(self.tree, {path: content})
        elif path:
            (self.tree / path).unlink(missing_ok=True)

    def change_move_checkout(self):
        self.tree = self.tree.rename(self.tree.with_name(self.tree.name + "x"))

    def change_remove_build_directory(self):
        shutil.rmtree(self.project / "build", ignore_errors=True)

    def check_changes(self, xbuild, record_property, limit=None):
        """Makes each kind of change twice, in a random order, or else the first `limit` of those."""
        kinds = [name for name in dir(self) if name.startswith("change_")]
        changes = self.random.sample(kinds * 2, k=2 * len(kinds))[:limit]
        xbuild.wheel(self.project, *self.flags, env=self.env)
        for count, change in enumerate(changes, 1):
            getattr(self, change)()
            incremental = xbuild.wheel(self.project, *self.flags, env=self.env)
            reference = self.clean_wheel(xbuild, self.root / f"clean{count}")
            assert incremental.read_bytes() == reference.read_bytes(), (
                f"{differences(incremental, reference)} differ after {changes[:count]}"
            )
        record_property(CHANGES_RUN, len(changes))

    def clean_wheel(self, xbuild, directory):
        shutil.copytree(self.tree, directory, symlinks=True, ignore=shutil.ignore_patterns("build", "dist"))
        # `--no-cache` drops results, so with the same cache it would spare the next build the stale ones.
        env = self.env | {"XBUILD_CACHE_DIR": self.root / "cache of clean builds"}
        return xbuild.wheel(directory / self.subdirectory, "--no-cache", *self.flags, env=env)


def differences(*pair):
    first, second = ({name: wheels.read(wheel, name) for name in wheels.payload(wheel)} for wheel in pair)
    return [name for name in sorted(first | second) if first.get(name) != second.get(name)] or "modes or metadata"
