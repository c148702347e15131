"""The encoding of a table's bytes."""

import codecs

from charset_normalizer import CharsetMatch, from_bytes

FOR_TABLES = ["utf_32", "utf_16", "utf_8", "cp1252"]
"""UTF-32 and UTF-16 count only with a byte-order mark."""
FOR_LOGS = [*FOR_TABLES, "latin_1"]
"""Latin-1 takes any byte, so that a stray one in a comment does not stop the read."""


def detect(raw: bytes, encodings: list[str]) -> CharsetMatch | None:
    # With no chunk to judge, the first of these that decodes wins. Judging how plausible the text
    # looks goes wrong on a short file, or on numbers with a single accent among them.
    return from_bytes(
        raw, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False
    ).best()


def standard_name(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise ValueError(f"{encoding!r} is not an encoding such as utf-8 or cp1252.") from None
    return codecs.lookup(encoding).name
