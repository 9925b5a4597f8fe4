"""Runs a setuptools project's setup.py once, with setup() intercepted, and describes the project as a manifest.

`intercept` runs the script as far as setup(). Then `metadata`, `members`, `versions` and `extensions` each add their
part of the manifest to one `Report`, which `__main__` writes as JSON. `extensions` gets its extensions from
`build_ext`, and has `flags` sort their flags into the manifest's keys.

Meanwhile `disguise` shows the project's `callers` the case that the `request` names: another `machine`, a `gpu` or
none, other `variables`, other answers from `programs`, or a `raised_version`. It records in `reads` which of those the
project looks at, and `watch` which files. Values are followed by `markers`, as `flag_outputs` does for pg_config.
The Rust module `survey` chooses the requests, and merges the reports.
"""
