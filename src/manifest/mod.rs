//! Parses, validates and resolves `pyproject.toml`. Touches nothing.
