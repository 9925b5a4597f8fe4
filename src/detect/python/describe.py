"""Prints what xbuild needs to know of this interpreter. It runs on any version, so that an old one can be named."""

import json
import os
import site
import sys
import sysconfig

includes = [sysconfig.get_path("include"), sysconfig.get_path("platinclude"), sysconfig.get_config_var("INCLUDEPY")]
customizers = [getattr(sys.modules.get(name), "__file__", None) for name in ("sitecustomize", "usercustomize")]
facts = {
    "executable": sys.executable,
    "implementation": getattr(getattr(sys, "implementation", None), "name", "cpython"),
    "version": sys.version.split()[0],
    "abi_flags": getattr(sys, "abiflags", ""),
    "platform": sysconfig.get_platform(),
    "host_triple": sysconfig.get_config_var("HOST_GNU_TYPE") or "",
    "ext_suffix": sysconfig.get_config_var("EXT_SUFFIX") or ".so",
    "include_dirs": [path for path in includes if path],
    "prefix": sys.prefix,
    "standard_library": os.path.dirname(os.__file__),
    "path": sys.path,
    # What would change the path if it appeared or changed.
    "influences": [path for path in customizers if path] + getattr(site, "getsitepackages", list)(),
    "user_site": getattr(site, "getusersitepackages", lambda: None)(),
}
print("\n" + json.dumps(facts))
