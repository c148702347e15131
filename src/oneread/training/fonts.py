"""The fonts for names in a figure. The platform's figures use this too."""

from collections.abc import Callable, Iterable

from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font

_FONT = "DejaVu Sans"
"""matplotlib's own."""


def fonts_for(texts: Iterable[str]) -> tuple[list[str], Callable[[str], str]]:
    """The installed fonts that these texts need, and a function that writes a letter which none of
    them has as its code point, and not as a box."""
    lacking, needed = {c for text in texts for c in text if not c.isascii()}, [_FONT]
    upright = (f.name for f in fontManager.ttflist if f.style == "normal" and f.weight == 400)
    for name in dict.fromkeys([_FONT, *upright]):
        if not lacking:
            break
        if name.startswith("Last Resort"):  # which has a box for every letter
            continue
        font = get_font(findfont(FontProperties(family=[name])))
        if found := {c for c in lacking if font.get_char_index(ord(c))}:
            lacking -= found
            needed.append(name)
    return needed, lambda text: "".join(f"U+{ord(c):X} " if c in lacking else c for c in text)
