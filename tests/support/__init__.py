"""What the end-to-end tests share. docs/testing.md is the guide."""

from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
