"""Bytes as text, for tables and study files."""

import codecs

from charset_normalizer import CharsetMatch, from_bytes


def detect(raw: bytes) -> CharsetMatch | None:
    """Unicode by its byte-order mark, or UTF-8, or Windows-1252. `str()` of it is the text."""
    # With no chunk to judge, the first of these that decodes wins. Judging how plausible the text
    # looks goes wrong on a short file, or on numbers with a single accent among them.
    return from_bytes(
        raw,
        cp_isolation=["utf_32", "utf_16", "utf_8", "cp1252"],
        steps=1,
        chunk_size=0,
        preemptive_behaviour=False,
    ).best()


def standard_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise ValueError(f"{encoding!r} is not an encoding such as utf-8 or cp1252.") from None
    return codecs.lookup(encoding).name
