"""A database's values as text and as JSON, with nothing rounded."""

import json
import math
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

_quoted = json.JSONEncoder(ensure_ascii=False).encode


def as_text(cell: Any) -> str:
    match cell:
        case str():
            return cell
        case None:
            return ""
        case Decimal():
            return format(cell, "f")
        case float():
            return str(cell if math.isfinite(cell) else Decimal(cell))
        case bool():
            return "true" if cell else "false"
        case int() | date():
            return str(cell)
        case timedelta():
            return _duration(cell)
        case bytes() | bytearray() | memoryview():
            return f"\\x{cell.hex()}"
        case dict() | list() | tuple():
            return as_json(cell)
    return str(cell)


def json_safe(cell: Any) -> Any:
    """For results and rows. A decimal with a fraction becomes text, since its reader would round a number."""
    match cell:
        case str() | int() | None:
            return cell
        case float() if math.isfinite(cell):
            return cell
        case Decimal() if cell.is_finite() and cell.adjusted() < 1000 and "." not in as_text(cell):
            return int(cell)
        case datetime() | date() | time():
            return cell.isoformat()
        case dict():
            return {str(key): json_safe(value) for key, value in cell.items()}
        case list() | tuple():
            return [json_safe(item) for item in cell]
    return as_text(cell)


def as_json(cell: Any) -> str:
    """For files, where a decimal can be a number with all of its digits."""
    match cell:
        case str():
            return _quoted(cell)
        case Decimal() if cell.is_finite():
            return format(cell, "f")
        case dict():
            return "{" + ", ".join(f"{_quoted(str(key))}: {as_json(value)}" for key, value in cell.items()) + "}"
        case list() | tuple():
            return "[" + ", ".join(map(as_json, cell)) + "]"
    safe = json_safe(cell)
    return repr(safe) if type(safe) in (int, float) else _quoted(safe)


def _duration(span: timedelta) -> str:
    minutes, rest = divmod(abs(span), timedelta(minutes=1))
    fraction = f".{rest.microseconds:06}" if rest.microseconds else ""
    return f"{'-' if span.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{rest.seconds:02}{fraction}"
