"""Imports a module, and then creates a receipt: a module can end the process with status 0.

The arguments are the module's name, the receipt's path, and for an extension module the files that it may come from.
"""

import importlib
import os
import sys

name, receipt, *files = sys.argv[1:]
del sys.argv[1:]
spec = getattr(importlib.import_module(name), "__spec__", None)
if files and spec and spec.origin not in files:
    found = spec.origin or "a directory of that name"
    sys.exit(f"`import {name}` finds {found}, which hides the wheel's {os.path.basename(files[0])}")
open(receipt, "w").close()
