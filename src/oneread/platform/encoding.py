"""Bytes as text."""

import codecs
import contextlib


def decode(raw: bytes) -> str | None:
    """Text as editors and spreadsheets save it, or None if it is in none of their encodings."""
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ["utf-16"] if wide else ["utf-8-sig", "cp1252"]:
        with contextlib.suppress(UnicodeDecodeError):
            return raw.decode(encoding)
    return None
