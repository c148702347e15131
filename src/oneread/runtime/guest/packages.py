"""An interpreter's installed packages. Run as a script, this prints them."""

from __future__ import annotations

import sys

if __name__ == "__main__":
    del sys.path[0]  # this folder's modules must not stand in for the standard library's

import json
import os
import platform
from importlib import metadata
from urllib.parse import unquote, urlparse


def environment() -> str:
    """The interpreter and every installed package, in the form of a requirements file.

    A package that was installed from a folder is a comment, since an index may have a stranger's
    package of that name."""
    lines = {
        pin if _has_a_pin(found) else f"# {pin}, installed from a folder"
        for found in metadata.distributions()
        if (pin := _pin(found))
    }
    system = f"# Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return "\n".join([system, *sorted(lines, key=str.lower), ""])


def modules() -> dict[str, list[str]]:
    """By name, the top-level modules of each installed package."""
    found = ((one.metadata, _modules(one)) for one in metadata.distributions())
    return {fields["Name"]: sorted(names) for fields, names in found if fields and "Name" in fields}


def _modules(distribution: metadata.Distribution) -> set[str]:
    files = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or ""
    names = {line.partition("/")[0].partition(".")[0] for line in files.splitlines()}
    return {name for name in names if name.removesuffix("-stubs").isidentifier()} - {"__pycache__"}


def note_imported(file: str) -> None:
    """Add to `file` the pins of the packages that this process has imported."""
    imported = {name.partition(".")[0] for name in list(sys.modules)}
    with open(file, "a", encoding="utf-8") as pins:  # noqa: PTH123
        for found in metadata.distributions():
            is_used = _modules(found) & imported
            if is_used and _has_a_pin(found) and found.metadata["Name"] != "oneread":
                pins.write(f"{_pin(found)}\n")


def local_folder(direct_url: str | None) -> str | None:
    """The folder that a package was installed from, by the text of its `direct_url.json`."""
    origin = json.loads(direct_url or "{}")
    return os.path.realpath(unquote(urlparse(origin["url"]).path)) if "dir_info" in origin else None


def _pin(distribution: metadata.Distribution) -> str | None:
    fields = distribution.metadata
    return f"{fields['Name']}=={fields['Version']}" if fields and "Name" in fields else None


def _has_a_pin(distribution: metadata.Distribution) -> bool:
    """oneread is never fetched by its pin, so that stays in any case."""
    from_folder = local_folder(distribution.read_text("direct_url.json"))
    return not from_folder or distribution.metadata["Name"] == "oneread"


if __name__ == "__main__":
    sys.stdout.buffer.write(json.dumps([environment(), modules()]).encode())
