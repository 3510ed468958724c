"""A crontab's five time fields, as a cron line that means the same to tockd."""

import re
import zlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tockd.model.schedule import BOOT
from tockd.timing.calendars import DAY_NAMES
from tockd.timing.cron import Cron
from tockd.timing.words import MONTH_NAMES


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    words: Sequence[str] = ()


_FIELDS = (
    _Field("minute", 0, 59),
    _Field("hour", 0, 23),
    _Field("day of the month", 1, 31),
    _Field("month", 1, 12, MONTH_NAMES),
    _Field("day of the week", 0, 6, DAY_NAMES),
)
_VALUE = r"(?:[0-9]{1,4}|[a-z]{3})"
_ITEM = re.compile(rf"(\*|{_VALUE}(?:-{_VALUE})?)(?:/([0-9]{{1,9}}))?")
_RANDOM = re.compile(r"([0-9]{1,2})?~([0-9]{1,2})?")


def cron_line(fields: Sequence[str], seed: str, note: Callable[[str], None]) -> str:
    """`fields` is one `@` word, or all five. `seed` settles cronie's `~`. Raises ValueError."""
    if len(fields) == 1:
        line = fields[0].lower()
    else:
        line = " ".join(
            ",".join(_item(item, field, seed, note) for item in text.lower().split(","))
            for field, text in zip(_FIELDS, fields, strict=True)
        )
    if line != BOOT:
        Cron(line)
    return line


def _item(item: str, field: _Field, seed: str, note: Callable[[str], None]) -> str:
    if chance := _RANDOM.fullmatch(item):
        choices = range(int(chance[1] or field.low), int(chance[2] or field.high) + 1)
        if choices:
            chosen = choices[zlib.crc32(f"{field.name} {seed}".encode()) % len(choices)]
            note(f'the random {field.name} "{item}" is now always {chosen}')
            return str(chosen)
    for word in field.words:
        item = item.replace(word.lower(), word[:3].lower())
    if not (found := _ITEM.fullmatch(item)):
        raise ValueError(f'bad {field.name} "{item[:80]}"; use a value, *, a list (1,2), a range (1-5) or a step (*/2)')
    if re.fullmatch(r"(?!sun|0)\w+-sun", found[1]):
        note(f'"{item}" runs through to Sunday, though Debian\'s cron never runs a range that ends there')
    size = field.high - field.low + 1
    if found[2] and int(found[2]) > size:
        first = field.low if found[1] == "*" else found[1].partition("-")[0]
        note(f'cron takes the {field.name} "{item}" to mean only {first}, as does this job; "every" gives an interval')
        # A leading * counts in the rule for days, and at a clock change.
        return f"*/{size}" if found[1] == "*" else str(first)
    return item
