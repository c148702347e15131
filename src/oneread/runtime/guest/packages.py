"""An interpreter's installed packages. Run as a script, this prints them."""

from __future__ import annotations

import sys

if __name__ == "__main__":
    del sys.path[0]  # this folder's modules must not stand in for the standard library's

import platform
from importlib import metadata


def environment() -> str:
    """The interpreter and every installed package, in the form of a requirements file."""
    found = (distribution.metadata for distribution in metadata.distributions())
    pins = sorted({f"{m['Name']}=={m['Version']}" for m in found if "Name" in m}, key=str.lower)
    system = f"# Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return "\n".join([system, *pins, ""])


def note_imported(file: str) -> None:
    """Add to `file` the pins of the packages that this process has imported."""
    imported = {name.partition(".")[0] for name in list(sys.modules)}
    with open(file, "a", encoding="utf-8") as pins:  # noqa: PTH123
        for distribution in metadata.distributions():
            lines = (distribution.read_text("RECORD") or "").splitlines()
            modules = {line.partition("/")[0].partition(".")[0] for line in lines}
            if modules & imported and distribution.metadata["Name"] != "oneread":
                pins.write(f"{distribution.metadata['Name']}=={distribution.version}\n")


if __name__ == "__main__":
    sys.stdout.buffer.write(environment().encode())
