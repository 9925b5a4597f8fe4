"""Runs a setuptools project's setup.py with setup() intercepted, and describes the project as a manifest.

`intercept` runs the script as far as setup(), while `watch` notices what it reads, writes and runs. Then `metadata`,
`members`, `versions` and `extensions` each add their part of the manifest to one `Report`, which `__main__` writes as
JSON. `extensions` gets its extensions from `build_ext`, and has `flags` sort their flags into the manifest's keys.
"""
