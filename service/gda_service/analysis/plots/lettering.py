"""Make users' text safe and short enough to draw, in whichever fonts this machine has."""

import unicodedata
from contextlib import suppress
from functools import cache, lru_cache

from matplotlib.font_manager import fontManager
from matplotlib.ft2font import FT2Font

_BUNDLED = "DejaVu Sans"
# Controls, surrogates, line breaks and unassigned points, most of which XML forbids.
_UNPRINTABLE = ("Cc", "Cs", "Cn", "Zl", "Zp")
# These would reverse the text that follows a name.
_DIRECTION_OVERRIDES = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")


class Lettering:
    """`families` grows to cover the text that has been fitted."""

    def __init__(self, *, reader_has_fonts: bool) -> None:
        self._reader_has_fonts = reader_has_fonts
        # Without the generic name, a reader who lacks our font would get a serif one.
        self.families = ["sans-serif" if reader_has_fonts else _BUNDLED]

    def fit(self, text: str, ems: float) -> str:
        """At most about this wide. Long names tend to differ at one end, so the middle goes."""
        parts = [self._drawable(character) for character in text]
        widths = [_ems(part) for part in parts]
        if sum(widths) <= ems:
            return "".join(parts)
        head, tail = _count_within(widths, 0.6 * ems), _count_within(widths[::-1], 0.4 * ems - 1)
        return "".join([*parts[:head], "…", *parts[len(parts) - tail :]])

    def _drawable(self, character: str) -> str:
        if (
            unicodedata.category(character) in _UNPRINTABLE
            or unicodedata.bidirectional(character) in _DIRECTION_OVERRIDES
        ):
            return " " if character.isspace() else "\N{REPLACEMENT CHARACTER}"
        if self._reader_has_fonts:
            return character
        if (family := _family_with(character)) is None:
            # Unlike a row of empty boxes, code points still tell two labels apart.
            return f"[{ord(character):X}]"
        if family not in self.families:
            self.families.append(family)
        return character


def _ems(text: str) -> float:
    return sum(
        1 if unicodedata.east_asian_width(c) in "WF" or c in "mwMW@" else 0.6 + 0.1 * c.isupper()
        for c in text
    )


def _count_within(widths: list[float], room: float) -> int:
    for count, width in enumerate(widths):
        if (room := room - width) < 0:
            return count
    return len(widths)


@lru_cache(maxsize=4096)
def _family_with(character: str) -> str | None:
    names = (_BUNDLED, *_installed())
    return next((n for n in names if (f := _font(n)) and f.get_char_index(ord(character))), None)


@cache
def _installed() -> dict[str, str]:
    """The file of each family's regular face, sans-serif ones first."""
    faces = sorted(fontManager.ttflist, key=lambda face: ("Sans" not in face.name, face.name))
    return {
        face.name: face.fname
        for face in faces
        if (face.style, face.weight, face.stretch) == ("normal", 400, "normal")
        # These claim characters that they draw as boxes, as other symbols, or only in colour.
        and not any(word in face.name for word in ("Last Resort", "cm", "STIX", "Color"))
    }


@cache
def _font(family: str) -> FT2Font | None:
    # Matplotlib's list of fonts can outlive the files.
    with suppress(OSError, RuntimeError):
        return FT2Font(_installed()[family])
    return None
