"""Runs a setuptools project's setup.py with setup() intercepted, and describes the project as a manifest."""
