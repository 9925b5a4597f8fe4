"""Runs a setuptools project's setup.py once, with setup() intercepted, and describes the project as a manifest.

`intercept` runs the script as far as setup(), through any `in_tree_backend`. Then `conversion` fills in one `Report`,
which `__main__` writes as JSON:

* `metadata`, `readme` and `versions` give the metadata, and find the files that it comes from.
* `build_command` runs setuptools' `build`, while `recorder` keeps the compiles and links from running.
* `members` describes the files that the build has gathered, and `extensions` the binaries. `compiled` makes the table
  of one binary, with its `includes` followed, its `directories` recognised and its `flags` sorted into keys.
* `globs` spells lists of files, and takes the script's patterns from `listings` where it takes their `twins`.
* `changes` tells which files the run has written. `generated`, `protos` and `cffi_modules` make the tables for those.

Meanwhile `disguise` shows the project's `callers` the case that the `request` names: another `machine` or `host`, a
`gpu` or none, other `variables`, other `imports`, other answers from `programs`, or a `raised_version`. It records in
`reads` which of those the project looks at, and `watch` which files. Values are followed by `markers`, as
`flag_outputs` does for pg_config.
The Rust module `survey` chooses the requests, and merges the reports.
"""
