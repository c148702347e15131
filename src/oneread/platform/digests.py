"""SHA-256 digests that anyone can recompute with `sha256sum`."""

import hashlib
import json
from collections.abc import Mapping

Listing = dict[str, str]
"""File digests by relative path, with forward slashes."""

PARTS = ("config", "code", "normalizer", "checkpoint")
NOTHING = hashlib.sha256().hexdigest()
"""The digest of no file, and of an empty one."""


def of_bytes(content: bytes | str) -> str:
    raw = content.encode("utf-8", "surrogateescape") if isinstance(content, str) else content
    return hashlib.sha256(raw).hexdigest()


def of_json(value: object) -> str:
    return of_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")))


def sha256sum(listing: Mapping[str, str]) -> str:
    """What `sha256sum FILES | LC_ALL=C sort` prints."""
    lines = []
    for name, digest in listing.items():
        escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
        lines.append(("" if escaped == name else "\\") + f"{digest}  {escaped}\n")
    return "".join(sorted(lines))


def of_listing(listing: Mapping[str, str]) -> str:
    """The public digest of a set of files: one file's own, or else that of their listing."""
    return next(iter(listing.values())) if len(listing) == 1 else of_bytes(sha256sum(listing))


def below(listing: Mapping[str, str], folder: str) -> Listing:
    prefix = folder + "/"
    return {k.removeprefix(prefix): v for k, v in listing.items() if k.startswith(prefix)}


def split_parts(listing: Mapping[str, str]) -> dict[str, Listing]:
    """The four locked parts of a folder that holds `config.json`, `code/` and `model/`."""
    model = below(listing, "model")
    normalizer = {k: v for k, v in model.items() if k.startswith("normalizer.")}
    return {
        "config": {k: v for k, v in listing.items() if k == "config.json"},
        "code": below(listing, "code"),
        "normalizer": normalizer,
        "checkpoint": {k: v for k, v in model.items() if k not in normalizer},
    }


def of_parts(listing: Mapping[str, str]) -> dict[str, str]:
    return {part: of_listing(files) for part, files in split_parts(listing).items()}


def differences(expected: Mapping[str, object], actual: Mapping[str, object]) -> list[str]:
    """How `actual` departs from `expected`, one phrase for each key."""
    found = [f"{key} is missing" for key in expected if key not in actual]
    found += [f"{key} was added" for key in actual if key not in expected]
    return found + [f"{k} changed" for k, v in expected.items() if k in actual and actual[k] != v]
