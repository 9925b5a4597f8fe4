"""Reads the site that `xbuild index` wrote."""

from __future__ import annotations

import email
import hashlib
import io
import json
import re
import sys
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import quote

from .errors import Unavailable
from .machine import Machine, numbers
from .network import Client, NotFound, without_password

_WHEEL_NAME = re.compile(r"(\w+)-([\w.+!]+)(?:-(\d[\w.]*))?-([\w.]+)-([\w.]+)-([\w.]+)\.whl")
_MAX_PAGE_SIZE = 64 << 20
# How much of a wheel's end is sure to hold `.dist-info` and the archive's directory.
_TAIL_SIZE = 2 << 20


class PublishedWheel:
    """An entry of `wheels.json`."""

    def __init__(self, entry: dict[str, Any]) -> None:
        self.filename: str = entry["filename"]
        # Relative to the site.
        self.url = str(entry["url"])
        self.sha256 = str(entry["sha256"])
        self.size = int(entry["size"])
        self.requires = [str(text) for text in entry["requires"]]
        self.xbuild = dict(entry["xbuild"])
        parts = _WHEEL_NAME.fullmatch(self.filename)
        if not parts:
            raise ValueError(f"{self.filename} is not a wheel's name")
        self.version: str = parts[2]
        self.build_tag: str = parts[3] or ""
        self.tags = (parts[4], parts[5], parts[6])
        self.cuda = numbers(self.xbuild.get("cuda"))[:2]
        self.torch: dict[str, Any] | None = self.xbuild.get("torch")


class Site:
    def __init__(self, address: str, client: Client) -> None:
        self.address = address.rstrip("/")
        self._client = client

    def wheels(self, project: str, version: str) -> list[PublishedWheel]:
        """The wheels of one release, under any label."""
        shown = without_password(self.address)
        try:
            try:
                entries = json.loads(self._page("wheels.json"))["wheels"]
            except NotFound:
                entries = list(self._entries_from_pages(project, version))
            wheels = [PublishedWheel(entry) for entry in entries if _is_of(entry["filename"], project, version)]
        except (ValueError, LookupError, TypeError, zipfile.BadZipFile, zlib.error) as error:
            raise Unavailable(f"{shown} does not answer as a site of `xbuild index` does ({error!r})") from error
        if not wheels:
            raise Unavailable(f"{shown} has none of this version")
        return wheels

    def index_of(self, wheel: PublishedWheel) -> str:
        return f"{self.address}/{wheel.url.partition('/')[0]}/"

    def download(self, wheel: PublishedWheel, path: Path) -> None:
        """Ends the process if the file is not the one that the index lists."""
        url, digest = f"{self.address}/{wheel.url}", hashlib.sha256()
        with path.open("w+b") as file:
            self._client.get(url, file, limit=wheel.size + 1, is_download=True)
            file.seek(0)
            while chunk := file.read(1 << 20):
                digest.update(chunk)
        if digest.hexdigest() != wheel.sha256:
            sys.exit(
                f"error: {without_password(url)} has the wrong hash\n"
                f"  the index says sha256 {wheel.sha256}\n  the download has sha256 {digest.hexdigest()}\n"
                "hint: the file is damaged or was replaced; tell the project, or compile with -C prebuilt=false"
            )

    def _page(self, path: str) -> bytes:
        page = io.BytesIO()
        self._client.get(f"{self.address}/{path}", page, limit=_MAX_PAGE_SIZE)
        return page.getvalue()

    def _entries_from_pages(self, project: str, version: str) -> Iterator[dict[str, Any]]:
        """For a site of xbuild 0.2, which has no `wheels.json`. Its landing page lists the labels."""
        for label in re.findall(r'<section id="([\w.]+)">', self._page("index.html").decode()):
            try:
                files = json.loads(self._page(f"{label}/{project}/index.json"))["files"]
            except NotFound:
                continue
            for file in files:
                if not _is_of(file["filename"], project, version):
                    continue
                url = f"{label}/{project}/{quote(file['filename'])}"
                entry = {**file, **file["hashes"], "url": url, "requires": [], "xbuild": {}}
                if Machine().tag_rank(*PublishedWheel(entry).tags):
                    facts = self._facts_from_wheel(url, file["size"])
                    yield from [{**entry, **facts}] if facts else []
                else:
                    yield entry

    def _facts_from_wheel(self, url: str, size: int) -> dict[str, Any] | None:
        """Reads only the wheel's end, if the server sends ranges. `None` for a wheel of another tool."""
        with tempfile.TemporaryFile() as file:
            self._client.get(f"{self.address}/{url}", file, limit=size, start=max(0, size - _TAIL_SIZE))
            with zipfile.ZipFile(file) as wheel:
                for name in wheel.namelist():
                    if re.fullmatch(r"[^/]+\.dist-info/xbuild\.json", name):
                        metadata = email.message_from_bytes(wheel.read(name.replace("xbuild.json", "METADATA")))
                        return {
                            "xbuild": json.loads(wheel.read(name)),
                            "requires": metadata.get_all("Requires-Dist", []),
                        }
        return None


def _is_of(filename: str, project: str, version: str) -> bool:
    """Whether a wheel has `version`, perhaps with a label. A build of some other commit does not."""
    parts = _WHEEL_NAME.fullmatch(filename)
    if not parts or parts[1].lower() != project.replace("-", "_"):
        return False
    labelled = version + ("." if "+" in version else "+")
    if not parts[2].startswith(labelled):
        return parts[2] == version
    return not any(re.fullmatch(r"dirty|[gd][0-9a-f]{7,}", part) for part in parts[2][len(labelled) :].split("."))
