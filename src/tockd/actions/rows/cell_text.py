"""A spreadsheet's number as the text that its owner sees, short of rounding it or spelling it for one country."""

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta
from decimal import Decimal
from functools import partial

from openpyxl.styles.numbers import is_date_format, is_timedelta_format
from openpyxl.utils.datetime import from_excel

_DIGIT_MASK = re.compile(r"[-+() 0]*0[-() 0]*")
_DECIMAL_PLACES = re.compile(r"[#,]*(0*)\.(0+)#*")
_LITERALS = re.compile(r'"[^"]*"|\[[^]]*\]|\\.')


def formatter(number_format: str, epoch: datetime) -> Callable[[str], str]:
    """A function from the number as it is saved to its text."""
    positive = number_format.partition(";")[0]
    if is_timedelta_format(positive):
        return _duration
    if is_date_format(positive):
        return partial(_moment, epoch, "h" in _LITERALS.sub("", positive).lower())
    mask = positive.replace("\\", "").replace('"', "")
    if _DIGIT_MASK.fullmatch(mask):
        return partial(_masked, mask)
    if places := _DECIMAL_PLACES.fullmatch(mask):
        return partial(_padded, len(places[1]), len(places[2]))
    return _plain


def _plain(saved: str) -> str:
    if saved.isdecimal():
        return saved
    # Spreadsheets show 15 digits; the rest is the noise of binary fractions.
    return format(Decimal(f"{float(saved) + 0.0:.15g}"), "f")


def _masked(mask: str, saved: str) -> str:
    """For postal codes and the like, such as 00000 and 000-0000."""
    plain = _plain(saved)
    if not plain.isdecimal():
        return plain
    digits = plain.zfill(mask.count("0"))
    surplus = len(digits) - mask.count("0") + 1
    return mask.replace("0", "{}").format(digits[:surplus], *digits[surplus:])


def _padded(whole_digits: int, places: int, saved: str) -> str:
    whole, _, fraction = _plain(saved).partition(".")
    return f"{whole.zfill(whole_digits)}.{fraction.ljust(places, '0')}"


def _moment(epoch: datetime, shows_time: bool, saved: str) -> str:
    try:
        moment = from_excel(float(saved), epoch)
    except (OverflowError, ValueError):
        return _plain(saved)
    if isinstance(moment, datetime) and not shows_time and moment.time() == time():
        return moment.date().isoformat()
    return str(moment.isoformat(timespec="milliseconds")).removesuffix(".000")


def _duration(saved: str) -> str:
    seconds = round(timedelta(days=float(saved)).total_seconds(), 3)
    minutes, rest = divmod(abs(seconds), 60)
    return f"{'-' * (seconds < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:06.3f}".removesuffix(".000")
