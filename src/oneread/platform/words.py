"""Phrases that many messages need."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def span(numbers: Sequence[int]) -> str:
    low, high = min(numbers), max(numbers)
    return f"{low:,}" if low == high else f"{low:,} to {high:,}"


def some(items: Iterable[object], most: int = 5) -> str:
    """A list short enough for one line."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def listing(names: Sequence[str], most: int = 5) -> str:
    """As `some`, for a sentence: A, B and C."""
    if len(names) == 1 or len(names) > most:
        return some(names, most)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def lead(leaders: Sequence[str]) -> str:
    """Of the candidates that share the best score."""
    if len(leaders) > 1:
        return f"{listing(leaders)} tie"
    return f"{leaders[0] if leaders else 'nobody'} leads"


def nearest(word: str, valid: Iterable[str]) -> str:
    """A sentence that points from a mistyped word to the right one."""
    options = list(valid)
    close = difflib.get_close_matches(word.strip().lower(), options, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {some(options, 20)}."


def folded(text: str) -> str:
    """The same for spellings that a person would read as one label."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def marked(text: str, simulated: bool = False, post_selection: bool = False) -> str:
    """A heading or a figure, with the labels that it must never go without."""
    if simulated:
        text += " (simulated data)"
    if post_selection:
        text += " (post-selection)"
    return text
