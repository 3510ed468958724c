"""A program's output as HTML. Colours and emphasis become classes, and every other control sequence is dropped."""

import colorsys
import functools
import re
from html import escape
from typing import NamedTuple

from markupsafe import Markup

# The first group is the parameters of a change of style. Then other CSI sequences, titles and links, and short ones.
_SEQUENCE = re.compile(
    r"\x1b\[([0-9;:]{0,64})m|\x1b\[[0-?]{0,64}[ -/]{0,4}[@-~]"
    r"|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|\x1b[ -/]?[0-~]"
)
_OVERWRITTEN = re.compile(r"^[^\n]*\r(?=[^\r\n])", re.MULTILINE)
# With those that turn the direction of text, by which a line could seem to say what it does not.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_EMPHASES = {1: "bold", 2: "dim", 3: "italic", 4: "underline"}
_ENDS = {22: {"bold", "dim"}, 23: {"italic"}, 24: {"underline"}}
_BY_HUE = (1, 3, 2, 6, 4, 5)


class _Style(NamedTuple):
    ink: int | None = None  # each one of the eight basic colours, which the style sheet keeps readable
    paper: int | None = None
    emphases: frozenset[str] = frozenset()


def to_html(data: bytes, before: bytes = b"") -> Markup:
    """`before` is what came just earlier, and may have set a colour."""
    style, parts = _Style(), []
    for codes in _SEQUENCE.split(before.decode(errors="replace"))[1::2]:
        style = _changed(style, codes)
    pieces = _SEQUENCE.split(_OVERWRITTEN.sub(_only_sequences, data.decode(errors="replace")))
    for codes, text in zip([None, *pieces[1::2]], pieces[::2], strict=True):
        style = _changed(style, codes)
        if text := escape(_UNPRINTABLE.sub("", text), quote=False):
            parts.append(f'<span class="{classes}">{text}</span>' if (classes := _classes(style)) else text)
    return Markup("".join(parts))


def _only_sequences(overwritten: re.Match[str]) -> str:
    """A progress bar draws over itself, and only its last state is left."""
    return "".join(found[0] for found in _SEQUENCE.finditer(overwritten[0]))


@functools.lru_cache(maxsize=1024)
def _changed(style: _Style, codes: str | None) -> _Style:
    numbers = iter(
        [int(code or 0) for code in re.split("[;:]", codes.replace(":2::", ":2:"))] if codes is not None else []
    )
    for number in numbers:
        tens, colour = divmod(number, 10)
        if number == 0:
            style = _Style()
        elif number in _EMPHASES:
            style = style._replace(emphases=style.emphases | {_EMPHASES[number]})
        elif number in _ENDS:
            style = style._replace(emphases=style.emphases - _ENDS[number])
        elif tens in (3, 4, 9, 10):
            if colour == 8:
                is_indexed = next(numbers, 0) == 5
                colour = _of_index(next(numbers, 0)) if is_indexed else _nearest(*(next(numbers, 0) for _ in "rgb"))
            chosen = None if colour == 9 else colour
            style = style._replace(ink=chosen) if tens in (3, 9) else style._replace(paper=chosen)
    return style


def _of_index(index: int) -> int:
    if 16 <= index < 232:
        return _nearest((index - 16) // 36, (index - 16) // 6 % 6, (index - 16) % 6)
    return index % 8 if index < 16 else 0 if index < 248 else 7


def _nearest(red: int, green: int, blue: int) -> int:
    hue, saturation, _ = colorsys.rgb_to_hsv(red, green, blue)
    return _BY_HUE[round(hue * 6) % 6] if saturation > 0.2 else 7


@functools.cache
def _classes(style: _Style) -> str:
    colours = [f"{name}{colour}" for name, colour in (("ink", style.ink), ("paper", style.paper)) if colour is not None]
    return " ".join([*colours, *sorted(style.emphases)])
