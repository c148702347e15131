"""When two spellings name the same column, or the same session."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches

_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u00ad"))
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")
_UNIT = re.compile(r"\s*(\[[^\]]*\]|\([^)]*\))\s*$")


def fold(name: str) -> str:
    """A column name without what saving or typing changes: case, spacing, Unicode form."""
    plain = unicodedata.normalize("NFKC", name).translate(_INVISIBLE).casefold()
    return re.sub(r"[\s_-]+", "_", plain.strip().strip("\"'#*: "))


def without_unit(name: str) -> str:
    """`Current [A]` as `Current`."""
    return _UNIT.sub("", name)


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that suggests the closest known word, or nothing if none is close."""
    by_case = {name.casefold(): name for name in known}
    matches = get_close_matches(word.casefold(), by_case, n=1, cutoff=cutoff)
    return f" Did you mean {by_case[matches[0]]!r}?" if matches else ""


def label(cell: str) -> str:
    """A cell as the name of a session, group or state. Spreadsheets write 3 as 3.0 or 3,0."""
    text = " ".join(unicodedata.normalize("NFC", cell).translate(_INVISIBLE).split())
    whole = _WHOLE_NUMBER.fullmatch(text)
    return whole[1] if whole else text
