"""Labels in any script: lend each a font of this machine's that has its characters.

matplotlib falls back glyph by glyph, but only among the families that a label names. So a font is
looked for only when those lack a character. Naming all would hold every font's file open.
"""

import textwrap
import unicodedata
import warnings
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

# How the Unicode names of Chinese, Japanese and Korean characters begin.
CJK = ("CJK", "HIRAGANA", "KATAKANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "FULLWIDTH", "HALFWIDTH")
PLAIN_STYLES = ("Regular", "Book", "Normal", "Roman", "Medium")

_lent: dict[str, FT2Font] = {}  # by the name under which matplotlib knows them


def fit_fonts(figure: Figure) -> str:
    """Give every label the fonts that it needs. Returns what to install, if some are lacking."""
    for axes in figure.axes:  # tick labels are blank until they are asked for
        axes.get_xticklabels()
        axes.get_yticklabels()
    lacking = {
        label: characters
        for label in figure.findobj(Text)
        if (characters := _lacked_by(label)) and label.get_visible()
    }
    if not lacking:
        return ""
    missing = _lend_fonts_for(frozenset().union(*lacking.values()))
    for label in lacking:
        own = label.get_fontfamily()
        if new := [name for name in _lent if name not in own]:
            label.set_fontfamily([*own, *new])
    return _advice(missing) if missing else ""


def watch(figure: Figure) -> None:
    """pyplot calls this with each new figure, because `PLOT_STYLE` names it as a hook."""
    hide_glyph_warnings()
    figure.add_artist(_FontFitter(0.5, -0.01, ha="center", va="top", size=9, zorder=-float("inf")))


def hide_glyph_warnings() -> None:
    """matplotlib warns of every character, with no remedy. `fit_fonts` says it once, with one."""
    warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not")


def letter_widths(text: str) -> int:
    """A text's width in Latin letters, of which a Chinese, Japanese or Korean one takes two."""
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in text)


def wrap(text: object, letters: int) -> str:
    """At most two lines, each about as wide as so many Latin letters."""
    filler = "\0"  # makes a wide letter count twice
    filled = "".join(letter + filler * (letter_widths(letter) - 1) for letter in str(text))
    lines = textwrap.wrap(filled, max(letters, 2))
    if len(lines) > 2:  # `max_lines` would drop a whole line of a script that has no spaces
        lines = [lines[0], lines[1][: max(letters - 1, 1)] + "…"]
    return "\n".join(lines).replace(filler, "")


class _FontFitter(Text):
    """Drawn before all else, it fits the fonts, and shows the advice if there is any."""

    def draw(self, renderer: Any) -> None:
        if figure := self.get_figure(root=True):
            self.set_text(fit_fonts(figure))
        super().draw(renderer)


def _lacked_by(label: Text) -> frozenset[str]:
    if label.get_text().isascii():
        return frozenset()
    characters = frozenset(filter(str.isprintable, label.get_text()))
    wanted = label.get_fontproperties().copy()
    for family in label.get_fontfamily():
        wanted.set_family(family)
        characters = _not_in(font_manager.get_font(font_manager.findfont(wanted)), characters)
    return characters


def _not_in(font: FT2Font, characters: frozenset[str]) -> frozenset[str]:
    return frozenset(letter for letter in characters if not font.get_char_index(ord(letter)))


def _lend_fonts_for(characters: frozenset[str]) -> frozenset[str]:
    """Returns the characters that no font has."""
    for font in _lent.values():
        characters = _not_in(font, characters)
    # The files are listed afresh, since matplotlib's own list can be older than a font.
    while characters and (file := _best_of(frozenset(font_manager.findSystemFonts()), characters)):
        name = f"{Path(file).stem} (feedlab {len(_lent)})"
        _lent[name] = FT2Font(file)
        for weight in (400, 700):  # or matplotlib logs that a bold label has no bold font
            entry = font_manager.FontEntry(file, name=name, weight=weight, size="scalable")
            font_manager.fontManager.ttflist.append(entry)
        characters = _not_in(_lent[name], characters)
    return characters


@cache
def _best_of(files: frozenset[str], characters: frozenset[str]) -> str | None:
    """The font that has most of the characters. Among equals, a plain one without serifs."""
    ranked = []
    for file in files:
        with suppress(OSError, RuntimeError):  # a file that FreeType cannot read
            font = FT2Font(file)
            name = font.family_name.replace(" ", "").lower()
            found = len(characters - _not_in(font, characters))
            # Last Resort has a box for every character, and colour emoji cannot be drawn.
            if found and font.scalable and "lastresort" not in name and "coloremoji" not in name:
                ranked.append((found, font.style_name in PLAIN_STYLES, "sans" in name, file))
    return max(ranked)[-1] if ranked else None


def _advice(missing: frozenset[str]) -> str:
    def package(letter: str) -> str:
        if unicodedata.name(letter, "").startswith(CJK):
            return "fonts-noto-cjk"
        return "fonts-symbola" if unicodedata.category(letter) == "So" else "fonts-noto-core"

    packages = " ".join(sorted({*map(package, missing)}))
    return (
        "No font here has some of these characters. Install one that does, and run the cell again."
        f"\nOn Debian, Ubuntu or Colab: sudo apt install {packages}"
    )
